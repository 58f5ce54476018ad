"""How nodes come, go and report on themselves."""

from datetime import datetime
from typing import Annotated, ClassVar

from msgspec import Meta

from covey_schemas import base
from covey_schemas.base import Command, Event, Label, Name, Order, Port, Query, Record, check
from covey_schemas.lenient import at_the_door
from covey_schemas.units import MOST_SECONDS, Memory, mebibytes

DEFAULT_PORTS = (20000, 29999)
"""Below the range from which Linux picks the ports of outgoing connections."""


class Device(Record, frozen=True, omit_defaults=True):
    """A device that a node offers. An unknown model or memory is left out, never zero."""

    type: Name
    id: str
    model: str | None = None
    memory: Memory | None = None
    uuid: str | None = None
    """The hardware's own name. Of several nodes that report it, only one hands it out."""
    withheld: str | None = None
    """Why it must not be assigned now. The node reports again when that changes."""

    @property
    def is_mig_instance(self) -> bool:
        """By NVIDIA's names, which declared devices have too. Its holder can use no other GPU."""
        named = any(name.startswith("MIG-") for name in (self.id, self.uuid or ""))
        return named or "MIG" in (self.model or "").split()

    @at_the_door
    def __post_init__(self) -> None:
        check("memory", mebibytes, self.memory)


class Dataset(Record, frozen=True):
    """The files that a node holds of one data set, by their names below the folder `path`."""

    path: str
    partitions: list[str]


class NodeJoined(Event, frozen=True):
    """A node's report of all that it has, sent on each connection and when asked."""

    TYPE: ClassVar = "node.joined"
    node: Name
    cpus: Annotated[float, Meta(ge=0, le=1_000_000)]
    memory: Memory
    rack: str | None = None
    runtime: str | None = None
    devices: list[Device] = []
    links: dict[str, list[list[str]]] = {}
    """By type: a matrix over that type's devices in order, as `nvidia-smi topo -m` prints it."""
    datasets: dict[str, Dataset] = {}
    host: str | None = None
    """Equal for nodes that share one network stack, and so one set of ports."""
    address: str = "127.0.0.1"
    ports: tuple[Port, Port] = DEFAULT_PORTS
    processes: list[str] = []
    """The ids of every process tree that is still alive there."""
    leaving: bool = False
    """It is stopping its processes in order to shut down, and takes no more."""
    version: str | None = None
    capabilities: list[str] = []
    """What both its runtime and its keeper can do beyond the first release."""
    fences: dict[str, str] = {}
    """With many users: how `cores`, `memory`, `processes` and `devices` are each fenced."""
    ends_in: Annotated[float, Meta(ge=0, le=MOST_SECONDS)] | None = None
    """The seconds from this report until it ends, if it knows."""

    @at_the_door
    def __post_init__(self) -> None:
        check("memory", mebibytes, self.memory)


class NodeLeft(Event, frozen=True):
    """A node stopped its processes and shut down."""

    TYPE: ClassVar = "node.left"
    node: str


class NodeEnding(Event, frozen=True):
    """By its report `join`, the node ends so many `seconds` after this event."""

    TYPE: ClassVar = "node.ending"
    node: str
    join: str
    seconds: float


class NodeReady(Event, frozen=True):
    """The node runs nothing unaccounted for. Follows each report `join` that lists processes."""

    TYPE: ClassVar = "node.ready"
    node: str
    join: str


class NodeLost(Event, frozen=True):
    """The node fell silent after the report `join`. It says nothing of a later report."""

    TYPE: ClassVar = "node.lost"
    node: str
    join: str


class Report(Order, frozen=True):
    """Send `node.joined` again."""

    TYPE: ClassVar = "node.report"


class Recheck(Order, frozen=True):
    """Lift every quarantine, look at the devices afresh, and report if anything changed."""

    TYPE: ClassVar = "node.recheck"


class Leave(Order, frozen=True):
    """Shut down, as on SIGTERM."""

    TYPE: ClassVar = "node.leave"


class DrainNotice(Order, frozen=True):
    """Whether the node is drained. It follows each report and each change."""

    TYPE: ClassVar = "node.drain_notice"
    drained: bool


class DrainNode(Command, frozen=True):
    """Give a node no new work. What runs there carries on."""

    TYPE: ClassVar = "node.drain"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    node: Name
    reason: Label | None = None


class ResumeNode(Command, frozen=True):
    """End a node's drain or suspension, and lift the quarantine of its devices."""

    TYPE: ClassVar = "node.resume"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    node: Name


class StopNode(Command, frozen=True):
    """Tell a node to shut down. It must be drained, with nothing allocated."""

    TYPE: ClassVar = "node.stop"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    node: Name


class NodeStopping(Event, frozen=True):
    """The node is told, once, to shut down. If it hears that, `node.left` follows."""

    TYPE: ClassVar = "node.stopping"
    node: str


class RemoveNode(Command, frozen=True):
    """Forget a node that is gone, and its drain. If it comes back, it joins as a new one."""

    TYPE: ClassVar = "node.remove"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    node: Name


class NodeRemoved(Event, frozen=True):
    """The node is forgotten, unless it has reported again since the report `join`."""

    TYPE: ClassVar = "node.removed"
    node: str
    join: str


class NodeSuspected(Event, frozen=True):
    """Jobs fail there at once that succeed elsewhere. The scheduler may suspend it for a while."""

    TYPE: ClassVar = "node.suspected"
    node: str


class NodeDrained(Event, frozen=True):
    """The node gets no new work: until it is resumed, or for `seconds` if covey suspended it."""

    TYPE: ClassVar = "node.drained"
    node: str
    reason: str | None = None
    seconds: float | None = None


class NodeResumed(Event, frozen=True):
    """The node gets work again."""

    TYPE: ClassVar = "node.resumed"
    node: str


class DeviceUsage(Record, frozen=True, omit_defaults=True):
    """A device's load from 0 to 1 and its MiB in use, as measured. Unknown is null."""

    type: str
    id: str
    load: float | None = None
    memory: int | None = None


class Usage(Record, frozen=True, omit_defaults=True):
    """Cores kept busy and MiB in use, as measured."""

    cpus: float = 0
    memory: int = 0
    devices: list[DeviceUsage] = []


class Heartbeat(Record, frozen=True):
    """A node's sign of life, with its usage. It is not logged."""

    TYPE: ClassVar = "node.heartbeat"
    node: str
    usage: Usage = Usage()
    processes: dict[str, Usage] = {}


class NodeView(Record, frozen=True):
    """A node as `covey nodes` shows it. `state` is `ready`, `draining` or `lost`."""

    name: str
    state: str
    cpus: float
    memory: int
    address: str
    joined: datetime
    rack: str | None = None
    runtime: str | None = None
    devices: list[Device] = []
    processes: int = 0
    version: str | None = None
    reason: str | None = None
    usage: Usage | None = None
    fences: dict[str, str] = {}
    ends_in: float | None = None
    """The seconds until it ends, if it knows."""
    capabilities: list[str] = []


class ListNodes(Query[list[NodeView]], frozen=True):
    """Ask for every known node."""

    TYPE: ClassVar = "node.list"
    SERVICE: ClassVar = base.PROCESS_MANAGER
    REPLY: ClassVar = "node.views"
    RETURNS: ClassVar = list[NodeView]
