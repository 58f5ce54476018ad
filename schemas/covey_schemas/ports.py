"""The port allocator's messages, and those that it exchanges with nodes."""

from typing import Annotated, ClassVar

from msgspec import Meta

from covey_schemas import limits
from covey_schemas.base import PORT_ALLOCATOR, Command, Event, Name, Order, Query, Reason, Record


class AcquirePorts(Command, frozen=True):
    """Lease so many ports on each node, all or none. Each is bind-tested on its node."""

    TYPE: ClassVar = "ports.acquire"
    SERVICE: ClassVar = PORT_ALLOCATOR
    lease: Name
    nodes: Annotated[
        dict[Name, Annotated[int, Meta(ge=1, le=65535)]],
        Meta(min_length=1, max_length=limits.REPLICAS),
    ]


class ReleasePorts(Command, frozen=True):
    """End a lease. Releasing one that does not exist does nothing."""

    TYPE: ClassVar = "ports.release"
    SERVICE: ClassVar = PORT_ALLOCATOR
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


class PortsView(Record, frozen=True):
    """Every lease."""

    leases: list[LeaseView]


class ListPorts(Query[PortsView], frozen=True):
    """Ask who holds which ports."""

    TYPE: ClassVar = "ports.list"
    SERVICE: ClassVar = PORT_ALLOCATOR
    REPLY: ClassVar = "ports.view"
    RETURNS: ClassVar = PortsView
