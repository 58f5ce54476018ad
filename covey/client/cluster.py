"""The asynchronous client. What only some calls need is imported by them, for a quick start."""

from __future__ import annotations

import asyncio
import math
import time
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, nullcontext, suppress
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self, TypeVar, Unpack

from msgspec.structs import replace

from covey.client.finding import JobFilters, find_job, with_dependencies
from covey.client.identity import Identity, identify
from covey.client.link import Link
from covey.client.watch import Watch
from covey_bus.caller import TIMEOUT
from covey_schemas import job_changes, jobs, limits, senders
from covey_schemas.allocations import Ledger, ListDevices
from covey_schemas.base import NAME_RULE, Command, Event, Query, check, is_name
from covey_schemas.cluster import ClusterView, GetCluster
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.jobs import TERMINAL, GetJob, JobState, JobView, ProcessView, SubmitJob
from covey_schemas.nodes import DrainNode, ListNodes, NodeView, RemoveNode, ResumeNode
from covey_schemas.processes import Attach
from covey_schemas.quotas import (
    ClearQuota,
    Config,
    ListConfig,
    ListQuotas,
    QuotaView,
    SetConfig,
    SetQuota,
)
from covey_schemas.units import Duration, read_moment, seconds
from covey_schemas.usage import GetUsage, UsageRow
from covey_schemas.validation import convert

if TYPE_CHECKING:
    from subprocess import CompletedProcess

    from covey.client.beside import Beside, Group, GroupOptions
    from covey.client.events import EventOptions, LoggedEvent
    from covey.client.forwarding import Forward
    from covey.client.output import Output
    from covey.client.submission import CommandLine, JobOptions, StrPath
    from covey.client.syncing import Meter
    from covey.client.why import Why
    from covey.executor.pool import Executor

T = TypeVar("T")

_PAGE = 5000


class AsyncJob:
    """A handle on one job. Dropping it leaves the job running."""

    def __init__(self, link: Link, job: str | int) -> None:
        self.id = str(job)
        self.link = link
        if not is_name(self.id):
            raise UsageError(f"{self.id!r:.80} is not a job id: expected {NAME_RULE}.")

    def __repr__(self) -> str:
        return f"<covey job {self.id}>"

    async def view(self, attempt: int | None = None) -> JobView:
        """The job now, with the processes of its latest attempt or of `attempt`."""
        return await self.link.ask(GetJob(self.id, attempt))

    async def why(self) -> Why:
        """Why the job waits, or how it stands if it does not."""
        from covey.client.why import explain

        return await explain(self.link, self.id)

    async def watch(self) -> Watch:
        """Follow the job from change to change."""
        return Watch(self.link, await self.link.insist(GetJob(self.id)))

    async def wait(self, timeout: Duration | timedelta | None = None) -> JobView:
        """The job once it has ended, however it ended. Raises TimeoutError after `timeout`."""
        if isinstance(timeout, str | timedelta):
            timeout = seconds(timeout) if isinstance(timeout, str) else timeout.total_seconds()
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        # The extra second lets even a timeout of 0 hear that the job has ended.
        with suppress(TimeoutError):
            async with asyncio.timeout(None if timeout is None else max(timeout, 0) + 1):
                while True:
                    wait = min(max(deadline - time.monotonic(), 0), limits.WATCH_SECONDS)
                    view = await self.link.insist(GetJob(self.id, wait=wait))
                    if view.state in TERMINAL:
                        return view
                    if time.monotonic() >= deadline:
                        break
        raise TimeoutError(f"job {self.id} has not ended after {timeout} s. It was not cancelled.")

    async def cancel(self, task: int | None = None) -> bool:
        """Tell the job, or one task, to stop, without waiting. False if it had already ended."""
        try:
            await self._change(jobs.CancelJob, task=task)
        except Rejected as error:
            if error.code != Code.ENDED:
                raise
            return False
        return True

    async def update(
        self,
        *,
        time_limit: Duration | timedelta | None = None,
        priority: int | None = None,
        max_parallel: int | None = None,
        name: str | None = None,
    ) -> None:
        """Change these options. A `time_limit` such as "+1h" is added to the present one."""
        limit = time_limit.total_seconds() if isinstance(time_limit, timedelta) else time_limit
        changes = {"time_limit": limit, "priority": priority, "max_parallel": max_parallel}
        await self._change(job_changes.UpdateJob, name=name, **changes)

    async def hold(self) -> None:
        """Start nothing more of the job until `release`. What runs carries on."""
        await self._change(job_changes.HoldJob)

    async def release(self) -> None:
        """Let a held job queue."""
        await self._change(job_changes.ReleaseJob)

    async def requeue(self, task: int | None = None) -> None:
        """Stop what runs, or one task, with its grace, and queue it again. It spends no retry."""
        await self._change(job_changes.RequeueJob, task=task)

    async def signal(
        self, signal: str | int, *, rank: int | None = None, task: int | None = None
    ) -> None:
        """Signal the program of each running process, or of one `rank` or `task`."""
        number = int(signal) if isinstance(signal, int) else signal
        await self._change(job_changes.SignalJob, signal=number, rank=rank, task=task)

    async def _change(self, kind: type[Command], **fields: object) -> None:
        await self.link.send(convert({"job": self.id, **fields}, kind))

    async def rerun(
        self,
        command: CommandLine | None = None,
        *,
        every_task: bool = False,
        dependents: bool = False,
        without: Sequence[str] = (),
        **options: Unpack[JobOptions],
    ) -> AsyncJob:
        """Submit an ended job again, with any changes. Of an array, what did not succeed.

        With `dependents`, the jobs that depended on it follow the new one. The options that
        `without` names go back to their defaults.
        """
        from covey.client import reruns

        new = await reruns.rerun(self.link, self.id, command, options, every_task, without=without)
        if dependents:
            async for _ in reruns.rerun_dependents(self.link, self.id, new):
                pass
        return AsyncJob(self.link, new)

    async def tasks(self, *, failed: bool = False) -> AsyncGenerator[ProcessView, None]:
        """An array's tasks that have been sent to a node, by number, or `failed` as they failed."""
        skip = 0
        while page := await self.link.ask(jobs.ListTasks(self.id, failed, skip, _PAGE)):
            skip += len(page)
            for task in page:
                yield task

    async def logs(
        self,
        *,
        rank: int | None = None,
        task: int | None = None,
        attempt: int | None = None,
        tail: int | None = None,
        follow: bool = False,
    ) -> AsyncGenerator[Output, None]:
        """The output so far, of the latest attempt or of `attempt`. `follow` reads to the end."""
        from covey.client.output import Gap, Output
        from covey.client.task_output import reader_for

        watch = await self.watch() if follow else Watch(self.link, await self.view())
        reader = reader_for(watch, rank=rank, task=task, attempt=attempt, tail=tail, follow=follow)
        async with aclosing(reader.read()) as stream:
            async for news in stream:
                if isinstance(news, Output):
                    yield news
                elif isinstance(news, Gap):
                    self.link.announce(news.message)

    async def exec(
        self,
        command: CommandLine,
        *,
        rank: int | None = None,
        task: int | None = None,
        node: str | None = None,
        input: bytes | str | None = None,
        env: Mapping[str, str] | None = None,
        cwd: StrPath | None = None,
        time_limit: Duration | None = None,
    ) -> CompletedProcess[bytes]:
        """Run a command beside one of the job's processes, and return its code and output."""
        from covey.client.beside import Beside

        attach: Attach | None = None if input is None else "pipe"
        one = Beside(command, rank=rank, task=task, node=node, cwd=cwd, attach=attach)
        async with await self.start([one], env=env, time_limit=time_limit) as group:
            return await group.communicate(input.encode() if isinstance(input, str) else input)

    async def start(self, processes: Sequence[Beside], **options: Unpack[GroupOptions]) -> Group:
        """Start processes beside the job's own, in one command."""
        from covey.client.beside import start

        return await start(self.link, self.id, processes, options)

    def forward(
        self,
        port: int | None = None,
        *,
        local: int | None = None,
        rank: int | None = None,
        task: int | None = None,
    ) -> Forward:
        """For `async with`: the `url` and `port` here of the job's `port`, or first leased one."""
        from covey.client.forwarding import Forward

        return Forward(self.link, self.id, port, local, rank, task)


class AsyncCluster:
    """One connection to a cluster. Any number of tasks may share it."""

    def __init__(self, url: str | None = None) -> None:
        self.link = Link(url)
        self.meter: Meter = lambda title: nullcontext(lambda done, total: None)
        """Shows the progress of packing and uploading a synced folder."""
        self._about: ClusterView | None = None

    async def __aenter__(self) -> Self:
        await self.link.connect()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Disconnect. Jobs keep running."""
        await self.link.close()

    async def submit(self, command: CommandLine, **options: Unpack[JobOptions]) -> AsyncJob:
        """Queue a job that runs in this process's directory and environment."""
        from covey.client import submission

        return await self.submit_spec(submission.describe_job(command, options))

    async def submit_spec(self, spec: SubmitJob) -> AsyncJob:
        """Queue a job that is already described, adding this process's environment."""
        from covey.client import submission, way_back

        if self._about is None:
            self._about = await self.ask(GetCluster())
        spec = await with_dependencies(self.link, spec)
        if warning := submission.proxy_warning(spec):
            self.link.announce(warning)
        if isinstance(spec, submission.SyncedJob):
            from covey.client.syncing import ship

            spec = await ship(self.link.url, spec, self.meter)
        if spec.is_solo and not spec.env.keys() & {"COVEY_TOKEN", "COVEY_URL", "COVEY_HOME"}:
            spec = replace(spec, env=await way_back.variables(self.link) | spec.env)
        sender = senders.of_url(self.link.url)
        spec, key = submission.with_parent(spec, self._about), self._about.public_key
        accepted = await self.send(submission.seal_job(spec, key, sender and sender.user))
        assert isinstance(accepted, jobs.JobAccepted)
        return self.job(accepted.job)

    def job(self, job: str | int) -> AsyncJob:
        """A handle on an existing job."""
        return AsyncJob(self.link, job)

    async def find(self, job: str | int) -> AsyncJob:
        """A handle on the job that has this id, or else this name. Raises if there is none."""
        return self.job(await find_job(self.link, str(job)))

    async def jobs(
        self,
        *,
        states: Sequence[JobState] = (),
        since: datetime | str | None = None,
        limit: int | None = None,
        **filters: Unpack[JobFilters],
    ) -> list[JobView]:
        """Matching jobs, oldest first: all of them, or the newest `limit`."""
        fields = {
            **{name: value for name, value in filters.items() if value not in (None, {})},
            "states": [states] if isinstance(states, str) else states,
            "since": since and read_moment(since),
        }
        found: list[JobView] = []
        while limit is None or len(found) < limit:
            before = found[0].job if found else None
            size = _PAGE if limit is None else min(_PAGE, limit - len(found))
            query = convert({**fields, "before": before, "limit": size}, jobs.ListJobs)
            if not (page := await self.ask(query)):
                break
            found[:0] = page
        return found

    async def nodes(self) -> list[NodeView]:
        """Every known node."""
        return await self.ask(ListNodes())

    def events(self, **options: Unpack[EventOptions]) -> AsyncGenerator[LoggedEvent, None]:
        """Events in the log's order, with no gap or repeat across lost connections."""
        from covey.client.events import read_events

        return read_events(self.link.url, **options)

    def executor(
        self, *, python: StrPath | None = None, **options: Unpack[JobOptions]
    ) -> Executor[AsyncJob]:
        """For `loop.run_in_executor`: an executor whose calls are jobs with these options."""
        from covey.executor.pool import Executor

        return Executor(self.link, self.job, python, options)

    async def whoami(self) -> Identity:
        """Who the cluster takes this caller for."""
        return await identify(await self.link.connection())

    async def devices(self) -> Ledger:
        """Every device, with who holds it."""
        return await self.ask(ListDevices())

    async def usage(
        self,
        by: str = "user",
        *,
        since: datetime | str | None = None,
        until: datetime | str | None = None,
    ) -> list[UsageRow]:
        """What was held, by `user`, `group`, `node` or `label:KEY`, with the most GPUs first."""
        return (await self.ask(usage_query(by, since, until))).rows

    async def quotas(self) -> list[QuotaView]:
        """Every quota, with what is held under it."""
        return await self.ask(ListQuotas())

    async def set_quota(self, **fields: object) -> None:
        """Name a `user`, a `group` or `default=True`, and the fields to change."""
        await self.send(convert(fields, SetQuota))

    async def clear_quota(self, **whose: object) -> None:
        """Name a `user`, a `group` or `default=True`."""
        await self.send(convert(whose, ClearQuota))

    async def config(self) -> Config:
        """The cluster's settings."""
        return await self.ask(ListConfig())

    async def set_config(self, key: str, value: str | float) -> None:
        """Change one setting."""
        await self.send(convert({"key": key, "value": value}, SetConfig))

    async def drain(self, node: str, reason: str | None = None) -> None:
        """Give a node no new work. What runs there carries on."""
        await self.send(convert({"node": node, "reason": reason}, DrainNode))

    async def resume(self, node: str) -> None:
        """Give a node work again, and lift the quarantine of its devices."""
        await self.send(convert({"node": node}, ResumeNode))

    async def remove(self, node: str) -> None:
        """Forget a node that is gone."""
        await self.send(convert({"node": node}, RemoveNode))

    async def send(
        self, command: Command, *, call_id: str | None = None, timeout: float = TIMEOUT
    ) -> Event:
        """Send any command as it is, and return the event that answers it."""
        return await self.link.send(command, call_id=call_id, timeout=timeout)

    async def ask(self, query: Query[T], *, timeout: float = TIMEOUT) -> T:
        """Ask any query."""
        return await self.link.ask(query, timeout=timeout)


def usage_query(by: str, since: datetime | str | None, until: datetime | str | None) -> GetUsage:
    """The query for a window as people write it. Raises UsageError."""
    window = {"since": since, "until": until}
    moments = {name: check(name, read_moment, moment) for name, moment in window.items()}
    return convert({"by": by, **moments}, GetUsage)


def aconnect(url: str | None = None) -> AsyncCluster:
    """For `async with`: the cluster of a URL or token, else the environment's, else the local."""
    return AsyncCluster(url)
