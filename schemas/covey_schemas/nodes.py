"""How nodes come, go and report on themselves."""

from datetime import datetime
from typing import Annotated, ClassVar

from msgspec import Meta

from covey_schemas.base import PROCESS_MANAGER, Event, Name, Order, Port, Query, Record, check
from covey_schemas.units import Memory, mebibytes

DEFAULT_PORTS = (20000, 29999)
"""Below the range from which Linux picks the ports of outgoing connections."""


class Device(Record, frozen=True, omit_defaults=True):
    """A device that a node offers. An unknown model or memory is left out, never zero."""

    type: Name
    id: str
    model: str | None = None
    memory: Memory | None = None

    def __post_init__(self) -> None:
        check("memory", mebibytes, self.memory)


class NodeJoined(Event, frozen=True):
    """A node's report of all that it has, sent on each connection and when asked."""

    TYPE: ClassVar = "node.joined"
    node: Name
    cpus: Annotated[float, Meta(ge=0, le=1_000_000)]
    memory: Memory
    rack: str | None = None
    runtime: str | None = None
    devices: list[Device] = []
    host: str | None = None
    """Equal for nodes that share one network stack, and so one set of ports."""
    address: str = "127.0.0.1"
    ports: tuple[Port, Port] = DEFAULT_PORTS
    processes: list[str] = []
    """The ids of every process tree that is still alive there."""
    version: str | None = None

    def __post_init__(self) -> None:
        check("memory", mebibytes, self.memory)


class NodeLeft(Event, frozen=True):
    """A node stopped its processes and shut down."""

    TYPE: ClassVar = "node.left"
    node: str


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


class Usage(Record, frozen=True, omit_defaults=True):
    """Cores kept busy and MiB in use, as measured."""

    cpus: float = 0
    memory: int = 0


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


class ListNodes(Query[list[NodeView]], frozen=True):
    """Ask for every known node."""

    TYPE: ClassVar = "node.list"
    SERVICE: ClassVar = PROCESS_MANAGER
    REPLY: ClassVar = "node.views"
    RETURNS: ClassVar = list[NodeView]
