"""The process manager's messages, and those that it exchanges with nodes."""

from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from covey_schemas import limits
from covey_schemas.base import (
    PROCESS_MANAGER,
    Argv,
    Command,
    Environment,
    Event,
    Input,
    Name,
    Order,
    Port,
    Query,
    Reason,
    Record,
    Text,
    check,
    check_environment,
)
from covey_schemas.errors import UsageError
from covey_schemas.lenient import at_the_door
from covey_schemas.nodes import Usage
from covey_schemas.partitions import Selection
from covey_schemas.resources import Assigned, Resources, Slot
from covey_schemas.senders import User
from covey_schemas.stalls import LEAST_SECONDS
from covey_schemas.units import Duration, Memory, mebibytes, seconds, signal_number

Attach = Literal["pipe", "pty"]
DEFAULT_GRACE = 10
Digest = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}$(?!\n)")]
Window = tuple[Annotated[int, Meta(ge=0, le=65535)], Annotated[int, Meta(ge=0, le=65535)]]
"""A terminal's rows and columns."""


class Bundle(Input, frozen=True):
    """An archive of code in the broker, by its SHA-256. A process's `cwd` is relative to it."""

    sha256: Digest
    size: Annotated[int, Meta(ge=1)]


@lru_cache(maxsize=256)
def check_stopping(stop_signal: str | int, grace: Duration, time_limit: Duration | None) -> None:
    """Refuse a signal or a duration that cannot be read."""
    check("stop_signal", signal_number, stop_signal)
    check("grace", seconds, grace)
    check("time_limit", seconds, time_limit)


def check_stall(stall: Duration | None) -> None:
    """Refuse a `stall` that cannot be read, or is too short."""
    if stall is not None:
        check("stall", seconds, stall)
        if seconds(stall) < LEAST_SECONDS:
            raise UsageError(
                f"stall: {stall} is below the least, {LEAST_SECONDS}s. Give more than the longest "
                "silence of a sound run, or leave it out."
            )


def read_warning(text: str) -> tuple[int, float]:
    """The signal of `SIGNAL@TIME`, and the seconds before the time limit."""
    name, at, before = text.partition("@")
    if not at:
        raise UsageError(f"{text!r:.50} has no `@`. Write a signal and a time, as in USR1@5m.")
    return signal_number(name), seconds(before)


class ProcessSpec(Input, frozen=True):
    """One process to run on `node`."""

    node: Name
    command: Argv
    env: Environment = {}
    cwd: Text | None = None
    stdin: str | None = None
    """Text for standard input, which then ends. Without it or `attach`, input is empty."""
    attach: Attach | None = None
    """Standard input stays open for `input.write`, as a pipe or as a terminal."""
    memory: Memory | None = None
    stop_signal: str | int = "TERM"
    grace: Duration = DEFAULT_GRACE
    output: Text | None = None
    """A file that both output streams are appended to, relative to `cwd`."""
    defaults: Environment = {}
    """Variables that are set only if the environment lacks them."""
    time_limit: Duration | None = None
    """From its start. The node then stops it, and its `cause` is `time_limit`."""
    id: Name | None = None
    """This and the fields below are the job driver's to set."""
    ports: list[Port] = []
    devices: list[Assigned] = []
    """What the process holds."""
    visible: list[Assigned] | None = None
    """What it sees, in this order, if that is more than it holds."""
    lane: Name | None = None
    """Processes of one lane run one after another. Those behind a long one end as `stopped`."""
    partitions: Selection | None = None
    """Its part of a data set, where that is too long for COVEY_PARTITIONS in `env`."""
    signal_all: bool = False
    """The stop signal goes to its whole tree at once, and not to its program first."""
    warn: str | None = None
    """`SIGNAL@TIME`: a signal for its program, so long before its `time_limit`."""
    image: Text | None = None
    """A container image to run in."""
    beside: Name | None = None
    """A job's running process on `node`, whose user, environment, devices and fences this shares.

    Its `cwd` is relative to that process's. It is stopped with it, and forgotten once it has ended.
    """
    own_env: bool = False
    """With `beside`: it takes only covey's and the devices' variables from that process."""
    only_gpus: list[Annotated[int, Meta(ge=0)]] | None = None
    """With `beside`: which of that process's GPUs it sees, by their places from 0."""
    key_digest: Digest | None = None
    """With `beside`: the SHA-256 of the `key` that `output.read` needs on a cluster of one user."""
    window: Window | None = None
    """The first size of its terminal."""
    stall: Duration | None = None
    """Its node tells when it has shown no progress for so long. It is not stopped for that."""

    @at_the_door
    def __post_init__(self) -> None:
        check_environment("env", self.env)
        if self.defaults:
            check_environment("defaults", self.defaults)
        if self.memory is not None:
            check("memory", mebibytes, self.memory)
        check_stopping(self.stop_signal, self.grace, self.time_limit)
        check("warn", read_warning, self.warn)
        check_stall(self.stall)


class Fence(Input, frozen=True):
    """All that one allocation holds on one node, for all its processes there. No other has `id`."""

    id: Name
    cpus: float
    memory: int = 0
    """The MiB of the slots that ask for memory."""
    unsized_cpus: float = 0
    """The cores of the other slots, which get those cores' share of the node's memory."""
    devices: list[Assigned] = []


def fences(allocation: str, slots: list[Slot], needs: Iterable[Resources]) -> dict[str, Fence]:
    """By node, from each slot and what was asked for it."""
    found: dict[str, Fence] = {}
    for slot, need in zip(slots, needs, strict=True):
        before = found.get(slot.node) or Fence(allocation, 0)
        found[slot.node] = Fence(
            allocation,
            before.cpus + need.cpus,
            before.memory + (mebibytes(need.memory) if need.memory else 0),
            before.unsized_cpus + (0 if need.memory else need.cpus),
            before.devices + slot.devices,
        )
    return found


class Owner(Input, frozen=True):
    """The verified user that processes run as. `nonce` is their job's, or else their command's."""

    user: User
    nonce: Name
    fences: dict[Name, Fence] = {}


class StartProcesses(Command, frozen=True):
    """Start every process, or none if one of the nodes is not there."""

    TYPE: ClassVar = "process.start"
    SERVICE: ClassVar = PROCESS_MANAGER
    processes: Annotated[list[ProcessSpec], Meta(min_length=1, max_length=limits.REPLICAS)]
    sealed_env: bytes | None = None
    """An environment sealed with the cluster's key. It replaces the node's own.

    For a process `beside` another, it is added to that one's, unless it has `own_env`.
    """
    env: Environment = {}
    """Added for every process, before the process's own `env`."""
    bundle: Bundle | None = None
    allocation: Name | None = None
    """A granted one, within which they run. They are stopped when it is released."""
    owner: Owner | None = None
    """The job driver's to set. Other processes are their sender's."""

    @at_the_door
    def __post_init__(self) -> None:
        check_environment("env", self.env)


class StopProcesses(Command, frozen=True):
    """Send the stop signal, then SIGKILL after the grace. Answered once all have ended."""

    TYPE: ClassVar = "process.stop"
    SERVICE: ClassVar = PROCESS_MANAGER
    processes: dict[Name, list[Name]]
    clear: bool = False
    reason: Reason | None = None
    vacates: Name | None = None
    """The job driver's note that these are all that run in this pre-empted allocation."""
    alone: bool = False
    """The job driver's note that these are some of an array's, and the others carry on."""
    hasty: bool = False
    """The job driver's note that their peer has crashed, and that their gang can do without them.
    A silent node that runs nothing else is then lost sooner."""


class ClearProcesses(Command, frozen=True):
    """Forget ended processes. If one still runs, nothing is cleared."""

    TYPE: ClassVar = "process.clear"
    SERVICE: ClassVar = PROCESS_MANAGER
    processes: dict[Name, list[Name]]


class ProcessStatus(Record, frozen=True):
    """`state` is `starting`, `running`, `exited`, `lost` or `not_found`."""

    id: str
    state: str
    exit_code: int | None = None
    pid: int | None = None
    message: str | None = None
    usage: Usage | None = None


class Statuses(Record, frozen=True):
    """Statuses by node, in the order asked."""

    processes: dict[str, list[ProcessStatus]]


class PingProcesses(Query[Statuses], frozen=True):
    """Ask how processes stand."""

    TYPE: ClassVar = "process.ping"
    SERVICE: ClassVar = PROCESS_MANAGER
    REPLY: ClassVar = "process.status"
    RETURNS: ClassVar = Statuses
    processes: dict[Name, list[Name]]


class ProcessesAccepted(Event, frozen=True):
    """The processes' ids by node, in the order asked."""

    TYPE: ClassVar = "process.accepted"
    processes: dict[str, list[str]]
    fences: dict[str, Fence] = {}
    """Those of the `allocation` that they run within, by node."""
    user: str | None = None
    """Whose they are, if an admin starts them beside another user's processes."""


class ProcessesStopping(Event, frozen=True):
    """The nodes are being told to stop these. `request` is the command that awaits their end."""

    TYPE: ClassVar = "process.stopping"
    processes: dict[str, list[str]]
    request: str
    clear: bool = False
    hasty: bool = False


class ProcessesStopped(Event, frozen=True):
    """Every process of a `process.stop` has ended."""

    TYPE: ClassVar = "process.stopped"
    processes: dict[str, list[ProcessStatus]]


class ProcessesCleared(Event, frozen=True):
    """The last statuses of processes that are now forgotten."""

    TYPE: ClassVar = "process.cleared"
    processes: dict[str, list[ProcessStatus]]


class ProcessesLost(Event, frozen=True):
    """These processes' node is gone, so their end is unknown."""

    TYPE: ClassVar = "process.lost"
    processes: dict[str, list[str]]


class Start(Record, frozen=True):
    """One process began."""

    id: str
    pid: int


class Exit(Record, frozen=True):
    """One process ended, with its whole tree.

    `exit_code` is as a shell gives it: 128+N for signal N, 127 for a missing program, 126 for any
    other failure to start. `cause` is one of:

    - `exit`: it ended by itself, or by a signal that covey did not send;
    - `stopped`: covey had told it to stop before it ended;
    - `time_limit`: the node stopped it at its own `time_limit`;
    - `oom`: there is evidence, which `message` gives, that it was killed for memory;
    - `disk_full`: the node stopped it, since its output would have taken the disk's last room;
    - `start_failed`: it never ran, and `message` says why;
    - `lost`: the node shut down under it, or does not know its end. `exit_code` may be null.
    """

    id: str
    exit_code: int | None
    time: datetime
    """When the main process ended, by the node's clock."""
    cause: str = "exit"
    signal: str | None = None
    message: str | None = None
    warned: bool = False
    """It had had the signal of its `warn`."""


class ProcessesStarted(Event, frozen=True):
    """A node's news of starts. One event never spans jobs."""

    TYPE: ClassVar = "process.started"
    node: str
    processes: list[Start]


class ProcessesExited(Event, frozen=True):
    """A node's news of ends. One event never spans jobs."""

    TYPE: ClassVar = "process.exited"
    node: str
    processes: list[Exit]


class ProcessStuck(Event, frozen=True):
    """A process's tree has outlived SIGKILL. Repeated with each report, until its exit."""

    TYPE: ClassVar = "process.stuck"
    node: str
    process: str
    message: str


class Launch(Order, frozen=True):
    """Start each process, unless its id is known: then tell its start or end again.

    News of these processes has the subject `job`, or the node's name if there is no job.
    """

    TYPE: ClassVar = "process.launch"
    processes: list[ProcessSpec]
    cause: str
    job: str | None = None
    sealed_env: bytes | None = None
    env: dict[str, str] = {}
    bundle: Bundle | None = None
    owner: Owner | None = None
    """On a cluster of many users. It has this node's fence only, or none for an admin's process."""


class Halt(Order, frozen=True):
    """Stop each process. For one that has ended, tell its end again.

    An unknown id gets a tombstone, so that it never starts, and is reported as `lost` under `job`.
    """

    TYPE: ClassVar = "process.halt"
    processes: list[str]
    job: str | None = None
