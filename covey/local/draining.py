"""What `down` does about the jobs on its node before it stops any part, and `up` afterwards."""

import asyncio
import time
from contextlib import suppress
from pathlib import Path

from covey.client.cluster import AsyncCluster
from covey.local.state import Announce, State
from covey.local.supervisor import NODE_GRACE
from covey_node import journal_format
from covey_schemas.allocations import ListDevices
from covey_schemas.cluster import STATUS_QUERIES
from covey_schemas.errors import CoveyError, Rejected
from covey_schemas.jobs import TERMINAL, CancelJob, GetJob, JobView
from covey_schemas.nodes import DrainNode, NodeView, ResumeNode
from covey_schemas.units import plural

_ANSWER_SECONDS = 3.0
_LAUNCH_SECONDS = 3.0
_LAST_READ_SECONDS = 0.5
_NAMED = 20
_REASON = "stopped by `covey down`; `covey up` resumes it"


def settle_jobs(home: Path, state: State, requeue: bool, announce: Announce) -> None:
    """Cancel the jobs on the cluster's own node, unless `requeue`, and say what becomes of each."""
    if (node := state.plan.node) is None or state.url is None:
        return

    async def settle() -> None:
        cluster = AsyncCluster(state.url)
        try:
            async with asyncio.timeout(_ANSWER_SECONDS):
                await cluster.link.connection()
                await asyncio.gather(*(cluster.ask(query()) for query in STATUS_QUERIES.values()))
            await _drain(cluster, home, node)
            if not requeue:
                await _cancel_all(cluster, home, state, announce)
            elif here := await _jobs_here(cluster, home, node):
                announce(f"stopping {_name(here)}, to run again from the start when a node is up")
            with suppress(CoveyError):
                if waiting := len(await cluster.jobs(states=["waiting"])):
                    stay = "stays" if waiting == 1 else "stay"
                    announce(f"{plural(waiting, 'waiting job')} {stay} queued")
        finally:
            await cluster.close()

    try:
        asyncio.run(settle())
    except (CoveyError, TimeoutError):
        announce(
            f"the cluster does not answer, so any job on node {node} is stopped, not cancelled, "
            "and can run again at the next start"
        )


def reopen_node(home: Path, state: State, view: NodeView | None = None) -> None:
    """End the drain that `down` began. If the cluster does not answer, the next `up` tries."""
    marker = home / "drained"
    # The marker knows a node that has since been renamed. The view knows one whose home was lost.
    nodes = {view.name} if view and view.reason == _REASON else set()
    if marker.exists():
        nodes.update(marker.read_text(errors="replace").split())

    async def resume() -> None:
        async with AsyncCluster(state.url) as cluster:
            for node in nodes:
                with suppress(Rejected):
                    await cluster.send(ResumeNode(node))
        marker.unlink(missing_ok=True)

    if nodes:
        with suppress(CoveyError):
            asyncio.run(resume())


def cancel_unverified(state: State, announce: Announce) -> None:
    """No node of many users runs a job from before the switch, so it must not wait for one."""

    async def cancel() -> None:
        async with AsyncCluster(state.url) as cluster:
            unended = await cluster.jobs(states=["waiting", "running"])
            for view in (found := [view for view in unended if not view.verified]):
                with suppress(Rejected):
                    await cluster.send(CancelJob(view.job))
        if found:
            announce(
                f"cancelled {_name(found, False)}, from before users were verified. Submit again"
            )

    with suppress(CoveyError):
        asyncio.run(cancel())


async def _drain(cluster: AsyncCluster, home: Path, node: str) -> None:
    """Otherwise jobs would start on the node after it has been searched for them."""
    if any(view.name == node and view.state == "ready" for view in await cluster.nodes()):
        with suppress(OSError):
            (home / "drained").write_text(node)
        await cluster.send(DrainNode(node, _REASON))


async def _cancel_all(cluster: AsyncCluster, home: Path, state: State, announce: Announce) -> None:
    """Go on until nothing is allocated, since a job shows on a node only once it is launched."""
    node = str(state.plan.node)
    cancelled: set[str] = set()
    deadline = time.monotonic() + _LAUNCH_SECONDS
    while await _is_allocated(cluster, node):
        here = await _jobs_here(cluster, home, node)
        if found := [view for view in here if view.job not in cancelled]:
            await asyncio.gather(*(cluster.job(view.job).cancel() for view in found))
            announce(f"cancelling {_name(found)}")
            cancelled.update(view.job for view in found)
            await _await_ends(cluster, state, found)
            deadline = time.monotonic() + _LAUNCH_SECONDS
        elif time.monotonic() > deadline:
            break
        await asyncio.sleep(0.05)
    if cancelled:
        # An attached `covey run` has yet to fetch its job's last output.
        await asyncio.sleep(_LAST_READ_SECONDS)


async def _is_allocated(cluster: AsyncCluster, node: str) -> bool:
    ledger = await cluster.ask(ListDevices())
    return any(one.node == node and one.cpus_used for one in ledger.nodes)


async def _jobs_here(cluster: AsyncCluster, home: Path, node: str) -> list[JobView]:
    """A view lists only some of an array's tasks, but the node's journal has all that run."""
    kept = set()
    with suppress(OSError, CoveyError):
        entries = journal_format.read(home / "nodes" / node / "journal").entries.values()
        kept = {entry.job for entry in entries if entry.end is None}
    return [
        view
        for view in await cluster.jobs(states=["waiting", "running"])
        if view.job in kept or any(process.node == node for process in view.processes)
    ]


async def _await_ends(cluster: AsyncCluster, state: State, jobs: list[JobView]) -> None:
    deadline = time.monotonic() + NODE_GRACE
    for view in jobs:
        while view.state not in TERMINAL:
            if state.pid("node") is None or time.monotonic() > deadline:
                return
            view = await cluster.ask(GetJob(view.job, wait=1))


def _name(jobs: list[JobView], with_users: bool = True) -> str:
    named = ", ".join(
        f"{v.job} ({v.user})" if with_users and v.user else v.job for v in jobs[:_NAMED]
    )
    rest = f" and {len(jobs) - _NAMED} more" if len(jobs) > _NAMED else ""
    return f"job{'s' * (len(jobs) > 1)} {named}{rest}"
