"""What the process manager knows."""

from datetime import datetime

from msgspec import Struct, field

from covey_schemas.adjusting import Adjustment
from covey_schemas.allocations import RequestAllocation
from covey_schemas.nodes import NodeJoined
from covey_schemas.processes import Bundle, Exit, Fence, Owner, ProcessSpec, StopProcesses
from covey_schemas.quotas import Config
from covey_services.process_manager.accounts.books import Books


class Node(Struct, omit_defaults=True):
    """A node, as of its latest report."""

    # What the node has said.
    report: NodeJoined
    join: str
    joined: datetime
    alive: set[str]
    """The trees that it reported, kept up to date by its starts and exits."""
    left: bool = False

    # What the process manager has said, each of one report.
    lost_join: str | None = None
    ready_join: str | None = None

    ends: float | None = None
    """On the steady clock, as the scheduler has dated the report."""

    @property
    def gone(self) -> bool:
        """Whether it has left or is lost."""
        return self.left or self.lost_join == self.join

    @property
    def settling(self) -> bool:
        """Whether it may still run something that the log knows nothing of."""
        return bool(self.report.processes) and self.ready_join != self.join


class Unstarted(Struct, frozen=True):
    """What it takes to send a launch again."""

    spec: ProcessSpec
    sealed_env: bytes | None
    env: dict[str, str]
    cause: str
    bundle: Bundle | None = None
    owner: Owner | None = None


class Process(Struct, omit_defaults=True):
    """A process, until it is cleared or its job's attempt is over."""

    id: str
    node: str
    job: str | None
    in_lane: bool = False
    """An array's task, which is forgotten as soon as it has ended."""
    user: str | None = None
    """Its verified owner."""
    fence: str | None = None
    """For a process of no job: what it runs within."""
    is_beside: bool = False
    """It is forgotten as soon as it has ended too, since its sender may be gone."""

    # What the node has said.
    unstarted: Unstarted | None = None
    pid: int | None = None
    exit: Exit | None = None

    # What the process manager has said.
    stopping: bool = False
    lost: bool = False
    adjustment: Adjustment | None = None

    @property
    def live(self) -> bool:
        """Whether it is starting or running."""
        return self.exit is None and not self.lost


class Stop(Struct, frozen=True):
    """A `process.stop` that is answered once its processes have ended."""

    command: StopProcesses
    subject: str


class Grant(Struct):
    """An allocation of no job. It has `fences` once it is granted."""

    request: RequestAllocation
    user: str | None
    fences: dict[str, Fence] = {}


class ManagerState(Struct):
    """Nodes and processes by name, and unanswered stops by ticket."""

    nodes: dict[str, Node] = {}
    processes: dict[str, Process] = {}
    stops: dict[str, Stop] = {}
    drained: dict[str, str | None] = {}
    """The scheduler's reasons, kept only to be shown."""
    grants: dict[str, Grant] = {}
    books: Books = field(default_factory=Books)
    config: Config = field(default_factory=Config)
