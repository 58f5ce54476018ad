"""The device scheduler's messages."""

from datetime import datetime
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from covey_schemas import base, limits
from covey_schemas.base import Command, Event, Input, Label, Name, Query, Reason, Record, check
from covey_schemas.errors import UsageError
from covey_schemas.lenient import at_the_door
from covey_schemas.resources import Resources, Slot
from covey_schemas.units import MOST_SECONDS, Duration, seconds

Count = Annotated[int, Meta(ge=1, le=limits.REPLICAS)]
Priority = Annotated[int, Meta(ge=-1_000_000, le=1_000_000)]
ARRAY_SIGNATURE = "array-"
"""In logs of format 1, begins the signature of an array's allocation."""

Topology = Literal["pack", "spread"]


class Group(Input, frozen=True):
    """Some of a request's slots, with needs of their own. With `node`, they must be there."""

    count: Count = 1
    resources: Resources = Resources()
    per_node: Count | None = None
    node: Name | None = None

    @at_the_door
    def __post_init__(self) -> None:
        check_placement(self.count, self.per_node)


class RequestAllocation(Command, frozen=True):
    """Ask for `count` slots, all or none."""

    TYPE: ClassVar = "allocation.request"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    allocation: Name
    count: Count = 1
    resources: Resources = Resources()
    per_node: Count | None = None
    groups: Annotated[list[Group], Meta(max_length=limits.REPLICAS)] = []
    """Unlike slots, in this order, in place of the three fields above."""
    nodes: list[Name] = []
    racks: list[Label] = []
    strict: bool = False
    runtime: Label | None = None
    topology: Topology = "pack"
    priority: Priority = 0
    wait: bool = True
    time_limit: Duration | None = None
    """A promise to release within this time. It lets the request backfill."""
    avoid: list[Name] = []
    """Nodes to use only if no others will do."""
    replaces: Name | None = None
    """An allocation that is released in the same step, so that nobody younger slips in."""
    age: Annotated[float, Meta(ge=0)] | None = None
    """When the job was accepted, in Unix seconds. Only the job driver may set it."""
    signature: Name | None = None
    """Only in logs of format 1: equal for jobs that run the same command."""
    capabilities: Annotated[list[Name], Meta(max_length=64)] = []
    """What each node must list in its report."""
    even: bool = False
    """Put equally many slots on each node that is used, if what is free allows it."""
    avoid_for: Duration | None = None
    """Wait so long for other nodes than those to `avoid`, provided that they could ever hold it."""
    user: Label | None = None
    """Whose use it counts as. A verified sender's is their own."""
    preemptible: bool = False
    """Only the job driver sets this, `parent` and `waited`."""
    parent: Name | None = None
    """The running job that submitted its job, and may be waiting for it."""
    waited: Annotated[float, Meta(ge=0)] | None = None
    """For work that was pre-empted, the seconds that it has waited so far."""
    more: Annotated[int, Meta(ge=0, lt=limits.REPLICAS)] = 0
    """Further slots like its last, which it takes while there is room. Only the job driver sets
    this and `resizes`."""
    resizes: Annotated[int, Meta(ge=0)] = 0
    """How often its gang has lately changed size. Above 0, it keeps what it can of `replaces`."""
    lasts: Annotated[float, Meta(ge=0, le=MOST_SECONDS)] | None = None
    """The seconds that a node which ends must have left. Default: `time_limit`, or else 60."""

    @at_the_door
    def __post_init__(self) -> None:
        check("time_limit", seconds, self.time_limit)
        check("avoid_for", seconds, self.avoid_for)
        check_placement(self.count, self.per_node, self.strict, bool(self.nodes or self.racks))
        if not self.groups:
            return
        if self.count > 1 or self.per_node or self.resources != Resources():
            raise UsageError(
                "groups replaces count, resources and per_node. Give those in a group."
            )
        if (total := sum(group.count for group in self.groups)) > limits.REPLICAS:
            raise UsageError(f"groups: {total} slots exceed the limit of {limits.REPLICAS}.")

    def drivers_fields(self) -> list[str]:
        """Those that are set, of the fields that only the job driver may set."""
        fields = "age", "signature", "parent", "waited"
        given = [field for field in fields if getattr(self, field) is not None]
        return given + [
            field for field in ("preemptible", "more", "resizes") if getattr(self, field)
        ]

    def needs(self, slots: int = 0) -> list[Resources]:
        """Those of each slot, in order. With `more`, it may have been granted so many `slots`."""
        groups = [group.resources for group in self.groups for _ in range(group.count)]
        least = groups or [self.resources] * self.count
        return least + least[-1:] * (slots - len(least))


def check_placement(
    count: int, per_node: int | None, strict: bool = False, located: bool = False
) -> None:
    """Refuse placement options that contradict one another."""
    if per_node and count % per_node:
        raise UsageError(
            f"per_node: {count} processes cannot be split into nodes of exactly {per_node}. "
            f"Ask for a multiple of {per_node}."
        )
    if strict and not located:
        raise UsageError("strict makes nodes and racks binding, but none is named. Name one.")


class ReleaseAllocation(Command, frozen=True):
    """Give back a granted allocation, or withdraw a waiting one."""

    TYPE: ClassVar = "allocation.release"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    allocation: Name


class UpdateAllocations(Command, frozen=True):
    """Give a job's allocations the fields that are not null. Only the job driver sends it."""

    TYPE: ClassVar = "allocation.update"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    priority: Priority | None = None
    time_limit: float | None = None
    lasts: float | None = None


class AllocationsUpdated(Event, frozen=True):
    """All allocations of the job that is its subject have the fields that are not null."""

    TYPE: ClassVar = "allocation.updated"
    priority: int | None = None
    time_limit: float | None = None
    lasts: float | None = None


class AllocationGranted(Event, frozen=True):
    """Every slot is held until it is released. Slots on one node are consecutive."""

    TYPE: ClassVar = "allocation.granted"
    allocation: str
    slots: list[Slot]
    backfilled: bool = False
    """Its slots are kept for another, which its time limit lets it go before."""


class AllocationWaiting(Event, frozen=True):
    """The request is queued: `no_fit` if no present nodes could hold it, `quota`, or `busy`."""

    TYPE: ClassVar = "allocation.waiting"
    allocation: str
    reason: Reason
    avoiding: bool = False
    """It takes none of the nodes to `avoid`, until a later `allocation.waiting` says otherwise."""


class AllocationPreempted(Event, frozen=True):
    """Its job must stop what runs there, with its grace, and release it for `claimant`."""

    TYPE: ClassVar = "allocation.preempted"
    allocation: str
    claimant: str
    """The waiting allocation for which room is made."""
    reason: Reason
    waited: float = 0
    """The seconds that its work has waited so far, which count towards its next start."""


class AllocationResizing(Event, frozen=True):
    """Its job must stop what runs there, with its grace, and ask for another in its place."""

    TYPE: ClassVar = "allocation.resizing"
    allocation: str
    reason: Reason
    ceded: list[int] = []
    """The places of the slots that go to the waiting allocation `claimant`."""
    claimant: str | None = None


class AllocationReleased(Event, frozen=True):
    """The allocation is gone. `reason` is set if it was revoked."""

    TYPE: ClassVar = "allocation.released"
    allocation: str
    reason: Reason | None = None


class Holder(Record, frozen=True):
    """An allocation's part in one device."""

    allocation: str
    job: str | None
    share: float
    since: datetime
    user: str | None = None


class DeviceView(Record, frozen=True):
    """One line of the ledger. `state` is `free`, `shared`, `used` or `withheld`."""

    node: str
    type: str
    id: str
    state: str
    free: float
    model: str | None = None
    memory: int | None = None
    reason: str | None = None
    holders: list[Holder] = []


class DeviceTypeView(Record, frozen=True):
    """The totals of one type of device."""

    type: str
    allowed: int
    used: float
    free: float
    chooser: str


class CapacityView(Record, frozen=True):
    """How much of one node is allocated. `state` is why it gets no work, or `ready`."""

    node: str
    state: str
    cpus: float
    cpus_used: float
    memory: int
    memory_used: int


class Ledger(Record, frozen=True):
    """Who holds what."""

    types: list[DeviceTypeView]
    devices: list[DeviceView]
    nodes: list[CapacityView]


class ListDevices(Query[Ledger], frozen=True):
    """Ask for the ledger."""

    TYPE: ClassVar = "device.list"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    REPLY: ClassVar = "device.ledger"
    RETURNS: ClassVar = Ledger


class Shortfall(Record, frozen=True):
    """Nodes that cannot take a process now, all for the same reason."""

    nodes: list[str]
    """The first few of `count`."""
    count: int
    problem: str


class Explanation(Record, frozen=True):
    """Why an allocation waits. `reason` is null if it is granted."""

    allocation: str
    reason: Reason | None
    need: str
    groups: list[Shortfall] = []
    ahead: list[str] = []
    """The first few of the `ahead_count` jobs or allocations before it in the queue."""
    ahead_count: int = 0
    remedy: str | None = None
    holders: list[str] = []
    """The first few of the `holder_count` jobs or allocations on the nodes where it could run."""
    holder_count: int = 0
    place: int | None = None
    """Its place in the queue, from 1. Null if it could never start as things are."""
    rule: str | None = None
    """What puts it there."""
    users: dict[str, str] = {}
    """Whose the jobs in `ahead` and `holders` are."""
    quota: str | None = None
    """The quota that keeps it waiting."""
    starts_in: float | None = None
    """Seconds until it starts if all jobs use their whole time limits, and no others go ahead."""
    bound: str | None = None
    """How long it can be passed."""
    size: str | None = None
    """For an elastic gang: how many slots it has or will get, and why."""
    supply: str | None = None
    """While a provisioner runs: that a node is on its way for it, or why none is."""


class ExplainWait(Query[Explanation], frozen=True):
    """Ask why a job, or an outside caller's allocation, waits."""

    TYPE: ClassVar = "allocation.why"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    REPLY: ClassVar = "allocation.explanation"
    RETURNS: ClassVar = Explanation
    job: Name | None = None
    allocation: Name | None = None
