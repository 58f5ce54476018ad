"""One chaos run: submit jobs while faults happen, let everything heal, and audit."""

import asyncio
import itertools
import time
from collections import Counter
from random import Random

import covey
from covey_schemas.errors import Unavailable
from covey_schemas.jobs import CancelJob
from tests.chaos import audit, workload
from tests.chaos.faults import Faults

SETTLE_SECONDS = 240
LEAK_SECONDS = 60
NAME_TAKEN = "already has a node named"


class Run:
    def __init__(self, testbed, folder, seed):
        self._bed, self._folder, self._seed = testbed, folder, seed
        self._began = time.monotonic()
        self.problems = []
        (folder / "locks").mkdir()

    def note(self, text):
        print(f"{time.strftime('%T')} {text}", flush=True)

    async def perform(self, jobs, faults):
        """Returns a summary. What went wrong is in `problems`."""
        random = Random(f"jobs {self._seed}")
        works = [workload.invent(random, number, self._folder) for number in range(jobs)]
        nemesis = Faults(self._bed, Random(f"faults {self._seed}"), self.note)
        async with covey.aconnect(self._bed.url) as client:
            supervising = asyncio.ensure_future(self._supervise(client))
            unsent = iter(works)
            async with asyncio.TaskGroup() as group:

                def submit(count):
                    for work in itertools.islice(unsent, count):
                        group.create_task(self._submit(client, work, random.uniform(0, 2)))

                await nemesis.inflict(faults, lambda: submit(-(-jobs // faults)))
                submit(jobs)
            self.note("the faults are over")
            await self._until_none(lambda: self._open_jobs(client), SETTLE_SECONDS)
            await self._until_none(lambda: audit.leaks(client, self._bed), LEAK_SECONDS)
            supervising.cancel()
            events = [event.data async for event in client.events()]
        self.problems += audit.judge(works, events, self._folder)
        for host in (self._bed.head, *self._bed.workers):
            keepers = (path.read_text() for path in host.home.glob("nodes/*/keeper.log"))
            if "Traceback" in host.logs() + "".join(keepers):
                self.problems.append(f"a log in {host.home} has a traceback")
        seen = Counter(event.TYPE for event in events)
        return (
            ", ".join(f"{kind}: {count}" for kind, count in sorted(nemesis.done.items()))
            + f"\n{jobs:,} jobs, {len(audit.records(self._folder, 'starts')):,} processes, "
            f"{nemesis.done.total()} faults, {seen['node.lost']} nodes lost, "
            f"{seen['service.started']} takeovers, {seen['job.retrying']} retries, "
            f"{time.monotonic() - self._began:.0f} s: {len(self.problems)} problems"
        )

    async def _submit(self, client, work, delay):
        await asyncio.sleep(delay)
        await client.send(work.spec, timeout=SETTLE_SECONDS)
        if work.cancel_after is not None:
            await asyncio.sleep(work.cancel_after)
            await client.send(CancelJob(work.spec.job), timeout=SETTLE_SECONDS)

    async def _open_jobs(self, client):
        views = await client.jobs(states=["waiting", "running"])
        return [f"{view.job} never ended: {view.phase}, {view.reason}" for view in views]

    async def _until_none(self, look, seconds):
        deadline = time.monotonic() + seconds
        while True:
            try:
                found = await look()
            except Unavailable as error:
                found = [str(error)]
            if not found or time.monotonic() > deadline:
                self.problems += found
                return
            await asyncio.sleep(1)

    async def _supervise(self, client):
        """Do an operator's part: restart what gave up, and reopen nodes that were suspended."""
        while True:
            await asyncio.sleep(1)
            for part in (*self._bed.services, *self._bed.nodes):
                if (code := part.process.poll()) not in (None, -9):
                    # The broker can take a heartbeat's time to notice that a predecessor is dead.
                    if NAME_TAKEN not in part.host.logs().splitlines()[-1]:
                        self.problems.append(f"{part.name} exited {code} by itself")
                    self.note(f"restarting {part.name}")
                    part.start()
            try:
                for node in await client.nodes():
                    if node.state == "draining":
                        await client.resume(node.name)
            except Unavailable:
                continue
