"""The life of a holding, from the request for its slots to the release of its ports."""

from enum import Enum, auto
from typing import Any

from covey_schemas import capabilities, lenient, lifetimes
from covey_schemas.allocations import Group, ReleaseAllocation, RequestAllocation
from covey_schemas.base import Command
from covey_schemas.ports import AcquirePorts, ReleasePorts
from covey_schemas.units import MOST_SECONDS, seconds
from covey_services.job_driver import launch, roles
from covey_services.job_driver.state import Holding, Job
from covey_services.kernel.decisions import Decisions, Send


class Status(Enum):
    QUEUED = auto()
    GRANTED = auto()
    LEASING = auto()
    READY = auto()
    REFUSED = auto()
    FREED = auto()


def send(job: Job, data: Command, cause: str | None) -> Send:
    """A command for a job. Its id follows from the state, so it is only ever sent once."""
    return Send(f"{job.nonce}-c{job.commands}", job.id, data, cause)


def _lease(job: Job, holding: Holding) -> Send:
    needed = launch.ports_needed(job.spec, holding.slots)
    return send(job, AcquirePorts(holding.id, needed), holding.news)


def _free(job: Job, holding: Holding) -> Send:
    return send(job, ReleaseAllocation(holding.id), job.step)


def _unlease(job: Job, holding: Holding) -> Send:
    return send(job, ReleasePorts(holding.id), job.step)


TRANSITIONS = {
    # The next command while the job wants the holding, and once it does not.
    Status.QUEUED: (None, _free),
    Status.GRANTED: (_lease, _free),
    Status.LEASING: (None, _free),
    Status.READY: (None, _free),
    Status.REFUSED: (None, _free),
    Status.FREED: (_unlease, _unlease),
}


def status(job: Job, holding: Holding) -> Status:
    """How far a holding has come."""
    if holding.freed:
        return Status.FREED
    if holding.refusal is not None:
        return Status.REFUSED
    if not holding.slots:
        return Status.QUEUED
    if holding.used or holding.ports or not launch.needs_ports(job.spec):
        return Status.READY
    return Status.LEASING if holding.leasing else Status.GRANTED


def advance(job: Job, holding: Holding, wanted: bool) -> Decisions:
    """Follow the table until the holding waits, is ready or is gone."""
    while holding.id in job.holdings and (step := TRANSITIONS[status(job, holding)][not wanted]):
        yield step(job, holding)


def promise(job: Job) -> float | None:
    """How long a holding is kept at most. A task's time limit says nothing of a lane's."""
    if (limit := job.time_limit) is None or job.array is not None:
        return None
    return min(seconds(limit) + seconds(job.spec.grace), MOST_SECONDS)


def lasts(job: Job) -> float:
    """What a node that ends must have left: for the gang, or for each task of a lane."""
    return lifetimes.lasts(job.time_limit, job.spec.grace)


def request(job: Job, **fields: Any) -> Send:
    """Ask for a new holding, with slots for the job's processes. `fields` add to the request."""
    spec, resolved = job.spec, job.attempts[-1].resolved
    parts = roles.parts(spec, resolved)
    if spec.min_replicas is not None:
        fields["more"] = parts[-1].copies - spec.min_replicas
        parts[-1] = parts[-1]._replace(copies=spec.min_replicas)
    if len(parts) == 1 and parts[0].node is None:
        (one,) = parts
        fields |= {"count": one.copies, "resources": one.resources, "per_node": one.per_node}
        # Lightning, for one, takes the world to be so many nodes of one size.
        fields["even"] = one.copies + fields.get("more", 0) > 1 and roles.framework(spec) == "torch"
    else:
        fields["groups"] = [Group(p.copies, p.resources, p.per_node, p.node) for p in parts]
    needs = {
        capabilities.PARTITION_LISTS: resolved and resolved.selections,
        capabilities.SIGNAL_ALL: spec.signal_all,
        capabilities.ADJUST: spec.warn,
        capabilities.for_image(spec.image or ""): spec.image,
        capabilities.BESIDE: spec.is_solo,
        capabilities.STALL: spec.stall,
        capabilities.OWNERS: job.verified,
    }
    with lenient.accepted():
        asked = RequestAllocation(
            f"{job.nonce}-h{job.commands}",
            nodes=spec.nodes,
            racks=spec.racks,
            strict=spec.strict,
            runtime=spec.runtime,
            topology=spec.topology,
            priority=spec.priority,
            user=spec.user,
            preemptible=spec.preemptible,
            parent=spec.parent,
            lasts=lasts(job),
            capabilities=[name for name, needed in needs.items() if needed],
            **fields,
        )
    return send(job, asked, job.step)
