"""The port allocator's messages, and those that it exchanges with nodes."""

from typing import Annotated, ClassVar

from msgspec import Meta

from covey_schemas import base, limits
from covey_schemas.base import Command, Event, Name, Order, Port, Query, Reason, Record
from covey_schemas.errors import UsageError
from covey_schemas.lenient import at_the_door

LAST_PORT = 65535


def endpoint(address: str, port: int) -> str:
    """`host:port`, with an IPv6 address in brackets."""
    return f"[{address}]:{port}" if ":" in address else f"{address}:{port}"


class CreatePool(Command, frozen=True):
    """Name a range of `count` ports from `first`, which every host has once."""

    TYPE: ClassVar = "pool.create"
    SERVICE: ClassVar = base.PORT_ALLOCATOR
    pool: Name
    first: Port
    count: Port

    @at_the_door
    def __post_init__(self) -> None:
        if (last := self.first + self.count - 1) > LAST_PORT:
            raise UsageError(
                f"the range would end at {last}, past port {LAST_PORT}. Lower first or count."
            )


class DestroyPool(Command, frozen=True):
    """Forget a pool that has no leases."""

    TYPE: ClassVar = "pool.destroy"
    SERVICE: ClassVar = base.PORT_ALLOCATOR
    pool: Name


class PoolCreated(Event, frozen=True):
    """The pool can be leased from."""

    TYPE: ClassVar = "pool.created"
    pool: str
    first: int
    count: int


class PoolDestroyed(Event, frozen=True):
    """The pool is gone."""

    TYPE: ClassVar = "pool.destroyed"
    pool: str


class ResolveCluster(Command, frozen=True):
    """Lease a port for a worker on each node that owns part of a data set, and one for a chief."""

    TYPE: ClassVar = "cluster.resolve"
    SERVICE: ClassVar = base.JOB_DRIVER
    lease: Name
    dataset: Name
    pool: Name | None = None


class PartitionsAssigned(Event, frozen=True):
    """Who owns what for the `cluster.resolve` with the ticket `request`. Its ports come next."""

    TYPE: ClassVar = "partitions.assigned"
    lease: str
    request: str
    partitions: dict[str, list[str]]
    pool: str | None = None
    sender: str | None = None
    """The command's login, if the broker proved it."""


class ClusterResolved(Event, frozen=True):
    """`host:port` by role, held until the lease is released. Workers are in `partitions`' order."""

    TYPE: ClassVar = "cluster.resolved"
    lease: str
    cluster: dict[str, list[str]]
    partitions: dict[str, list[str]]


class AcquirePorts(Command, frozen=True):
    """Lease so many ports on each node, all or none. Each is bind-tested on its node."""

    TYPE: ClassVar = "ports.acquire"
    SERVICE: ClassVar = base.PORT_ALLOCATOR
    lease: Name
    nodes: Annotated[
        dict[Name, Annotated[int, Meta(ge=1, le=LAST_PORT)]],
        Meta(min_length=1, max_length=limits.REPLICAS),
    ]
    pool: Name | None = None
    """Without it, ports come from each node's own range."""


class ReleasePorts(Command, frozen=True):
    """End a lease. Releasing one that does not exist does nothing."""

    TYPE: ClassVar = "ports.release"
    SERVICE: ClassVar = base.PORT_ALLOCATOR
    lease: Name


class PortsReserved(Event, frozen=True):
    """Candidates are held for the command `request` while their nodes test them."""

    TYPE: ClassVar = "ports.reserved"
    lease: str
    request: str
    round: int
    ports: dict[str, list[int]]
    hosts: dict[str, str]
    job: str | None = None
    refused: dict[str, list[int]] = {}
    """Ports that earlier rounds found busy, by host."""
    pool: str | None = None
    partitions: dict[str, list[str]] = {}
    """For `cluster.resolve`, the partitions that each node owns."""
    user: str | None = None
    """The lease's verified owner, unless it is a job's."""


class Probe(Order, frozen=True):
    """Try to bind each port, and answer with `ports.probed` under `subject`."""

    TYPE: ClassVar = "ports.probe"
    lease: str
    request: str
    round: int
    ports: list[int]
    subject: str


class PortsProbed(Event, frozen=True):
    """A node's test of one round's candidates: `busy` are those that it could not bind."""

    TYPE: ClassVar = "ports.probed"
    lease: str
    request: str
    round: int
    node: str
    busy: list[int]


class PortsAcquired(Event, frozen=True):
    """The lease holds these ports until it is released."""

    TYPE: ClassVar = "ports.acquired"
    lease: str
    ports: dict[str, list[int]]


class PortsReleased(Event, frozen=True):
    """The lease is gone. `reason` is set if nobody asked for that."""

    TYPE: ClassVar = "ports.released"
    lease: str
    reason: Reason | None = None


class LeaseView(Record, frozen=True):
    """One lease. `state` is `testing` or `held`."""

    lease: str
    state: str
    job: str | None
    ports: dict[str, list[int]]
    pool: str | None = None
    user: str | None = None
    """Its job's, or else its verified owner."""


class PoolView(Record, frozen=True):
    """One pool, and how many ports its leases hold on all hosts together."""

    pool: str
    first: int
    count: int
    leased: int


class PortsView(Record, frozen=True):
    """Every lease and pool."""

    leases: list[LeaseView]
    pools: list[PoolView] = []


class ListPorts(Query[PortsView], frozen=True):
    """Ask who holds which ports."""

    TYPE: ClassVar = "ports.list"
    SERVICE: ClassVar = base.PORT_ALLOCATOR
    REPLY: ClassVar = "ports.view"
    RETURNS: ClassVar = PortsView
