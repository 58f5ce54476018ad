"""Nodes that could be had: which of them waiting work would use, and what is being done."""

from typing import Annotated, ClassVar

from msgspec import Meta

from covey_schemas import base, limits
from covey_schemas.base import Command, Event, Input, Label, Name, Query, Record
from covey_schemas.units import MOST_SECONDS

MOST_KINDS = 32
MOST_NODES = 1000
"""Of one kind."""
REPORT_SECONDS = 20
"""A report counts for so long, so a provisioner that has died is soon forgotten."""

Cores = Annotated[float, Meta(ge=0.001, le=1_000_000)]
DeviceCount = Annotated[int, Meta(ge=0, le=256)]
DeviceCounts = Annotated[dict[Name, DeviceCount], Meta(max_length=8)]
_Mebibytes = Annotated[int, Meta(ge=0, le=2**40)]
_Nodes = Annotated[int, Meta(ge=0, le=MOST_NODES)]


class Offer(Input, frozen=True):
    """A kind of node. A null `memory` or `capabilities` is not known yet, and counts as enough."""

    kind: Name
    cpus: Cores
    memory: _Mebibytes | None = None
    gpus: DeviceCount = 0
    gpu_model: Label | None = None
    gpu_memory: _Mebibytes | None = None
    devices: DeviceCounts = {}
    rack: Label | None = None
    runtime: Label | None = None
    capabilities: Annotated[list[Name], Meta(max_length=64)] | None = None
    life: Annotated[float, Meta(ge=0, le=MOST_SECONDS)] | None = None
    """The seconds from joining until it ends."""
    max: _Nodes = 0
    nodes: Annotated[list[Name], Meta(max_length=MOST_NODES)] = []
    """Those that exist. Any that the cluster does not know are on their way."""
    room: _Nodes = 0
    """How many more could be started now."""
    note: Label | None = None
    """What delays those that are on their way."""
    problem: Label | None = None
    """Why its latest start failed, until one succeeds."""


Offers = Annotated[list[Offer], Meta(max_length=MOST_KINDS)]


class Demand(Record, frozen=True):
    """What waiting work would use of some offers."""

    start: dict[str, int] = {}
    """How many more nodes of each kind."""
    needed: list[str] = []
    """Those of the offers' nodes, present or on their way, that it counts on."""
    unused: dict[str, float | None] = {}
    """Those on which nothing is allocated, with the seconds since anything was, if known."""
    waiting: int = 0
    """How many allocations wait, for whatever reason."""


class GetDemand(Query[Demand], frozen=True):
    """Ask which of these nodes the scheduler would use, in the queue's order and within quotas."""

    TYPE: ClassVar = "supply.demand"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    REPLY: ClassVar = "supply.demanded"
    RETURNS: ClassVar = Demand
    offers: Offers = []
    lanes: dict[Name, Annotated[int, Meta(ge=0, le=limits.LANES)]] = {}
    """How many allocations each array could use in all. It queues only the next ones."""


class ReportSupply(Command, frozen=True):
    """Say for 20 seconds which nodes can be had. Meanwhile nobody else may report these kinds."""

    TYPE: ClassVar = "supply.report"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    provisioner: Name
    offers: Offers = []


class SupplyReported(Event, frozen=True):
    """These offers replace the provisioner's earlier ones."""

    TYPE: ClassVar = "supply.reported"
    provisioner: str
    offers: list[Offer] = []
