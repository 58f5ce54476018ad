"""The faults of a chaos run. They overlap, but each target suffers one at a time."""

import asyncio
import signal
from collections import Counter
from contextlib import suppress

import psutil

from tests.chaos.testbed import NODE_TIMEOUT

SECONDS_APART = 2.0
WEIGHTS = {
    "kill service": 4,
    "kill runtime": 4,
    "kill keeper": 3,
    "kill broker": 1,
    "partition": 4,
    "cut node": 2,
    "cut head": 1,
    "stop service": 2,
    "stop runtime": 2,
    "stop keeper": 1,
    "stop broker": 1,
}


class Faults:
    def __init__(self, testbed, random, note):
        self._bed, self._random, self._note = testbed, random, note
        self._busy = set()
        self.done = Counter()

    async def inflict(self, count, before_each):
        """Every kind comes up in turn, by weight. Returns once all have healed."""
        deck = []
        async with asyncio.TaskGroup() as group:
            for _ in range(count):
                if not deck:
                    extra = [kind for kind, weight in WEIGHTS.items() for _ in range(weight - 1)]
                    for kinds in (extra, list(WEIGHTS)):
                        deck += self._random.sample(kinds, len(kinds))
                kind = deck.pop()
                pause, choice = self._random.uniform(0, SECONDS_APART), self._random.random()
                # Either well within the cluster's patience, or beyond it.
                seconds = self._random.uniform(*self._random.choice([(0.1, 0.4), (1.2, 2)]))
                while not (free := [one for one in self._targets(kind) if one not in self._busy]):
                    await asyncio.sleep(0.1)
                target = free[int(choice * len(free))]
                self._busy.add(target)
                before_each()
                await asyncio.sleep(pause)
                task = group.create_task(self._one(kind, target, seconds * NODE_TIMEOUT))
                # While the broker is away, another fault would have nothing to disturb.
                await (task if kind == "kill broker" else asyncio.sleep(SECONDS_APART - pause))

    def _targets(self, kind):
        bed = self._bed
        places = {"service": bed.services, "broker": [bed.broker], "head": [bed.broker]}
        return places.get(kind.split()[-1], bed.nodes)

    async def _one(self, kind, part, seconds):
        self._note(f"{kind}: {part.name}, {seconds:.1f} s")
        match kind.split():
            case ["partition"]:
                await self._filter(part.host, "drop", seconds)
            case ["cut", _]:
                await self._filter(part.host, "reject with tcp reset", min(seconds, 2))
            case ["kill", "keeper"]:
                for keeper in await self._keepers(part):
                    _signal(keeper, signal.SIGKILL)
            case ["kill", "broker"]:
                part.kill()
                part.start()
                await asyncio.to_thread(self._bed.wait_for_broker)
            case ["kill", _]:
                part.kill()
                await asyncio.sleep(seconds)
                part.start()
            case ["stop", whom]:
                stopped = await self._keepers(part) if whom == "keeper" else [part.process]
                for number, pause in ((signal.SIGSTOP, seconds), (signal.SIGCONT, 0)):
                    for process in stopped:
                        _signal(process, number)
                    await asyncio.sleep(pause)
        self.done[kind] += 1
        self._busy.remove(part)

    async def _keepers(self, part):
        async with asyncio.timeout(60):
            while not (found := await asyncio.to_thread(self._bed.keepers, part.host)):
                await asyncio.sleep(0.2)
        return found

    async def _filter(self, host, verdict, seconds):
        port = self._bed.port
        rules = f"""table inet chaos {{
            chain inward {{
                type filter hook input priority 0;
                tcp flags & rst == rst {"drop" if verdict == "drop" else "accept"};
                tcp sport {port} {verdict}; tcp dport {port} {verdict};
            }}
            chain outward {{
                type filter hook output priority 0;
                {f"tcp dport {port} drop;" if verdict == "drop" else ""}
            }}
        }}"""
        await asyncio.to_thread(host.run, "nft", rules)
        await asyncio.sleep(seconds)
        await asyncio.to_thread(host.run, "nft", "delete table inet chaos")


def _signal(process, number):
    with suppress(psutil.NoSuchProcess):
        process.send_signal(number)
