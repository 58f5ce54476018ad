"""What the runtime and its keeper say to each other, over a unix socket in the node's folder."""

import zlib
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec import Struct

from covey_node.accounts import Account

VERSION = 1
SOCKET = "keeper.sock"
FENCES = "fences"
"""The file in which a keeper of many users notes where its cgroups are, until none is left."""
MULTI_USER = b"COVEY_KEEPER_MULTI_USER"
"""The variable that asks for a keeper of many users. Other releases know its arguments."""
RELEASE = zlib.crc32(b"".join(map(Path.read_bytes, sorted(Path(__file__).parent.rglob("*.py")))))
"""Tells this code from any other, even under the same version number."""
DAMAGE = "damaged journal"
"""The id of an entry that is no process. Until it is logged, other entries may be missing."""
LENGTH_BYTES = 4
IF_PRESENT = b"COVEY_IF_PRESENT"
"""Names, with commas between, the variables to drop if their path is not there for the user."""
_LONGEST_TEXT = 1000


class HeldDevice(NamedTuple):
    """A process's share of one device. It is a list on the wire and in the journal."""

    type: str
    id: str
    share: float


class DeviceFile(NamedTuple):
    """What a device rule goes by."""

    major: int
    minor: int
    is_block: bool = False


class Bounds(Struct, frozen=True, forbid_unknown_fields=True):
    """One fence, for all the processes that name it. `memory` is in MiB."""

    id: str
    cpus: float
    memory: int
    numa: tuple[int, ...] = ()
    """The NUMA node of each of its devices, where that is known."""
    barred: tuple[DeviceFile, ...] = ()


class Tenancy(Struct, frozen=True, forbid_unknown_fields=True, cache_hash=True):
    """Whom processes run as, and within what. An admin's own processes may have no bounds."""

    account: Account
    bounds: Bounds | None = None


class Plan(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """How to start one process. Unlike its Entry, it is never written to disk."""

    id: str
    command: list[str]
    env: dict[bytes, bytes] = {}
    cwd: bytes = b"/"
    stdin: str | None = None
    attach: str | None = None
    memory: int | None = None
    stop_signal: int = 15
    grace: float = 10
    output: str | None = None
    ports: list[int] = []
    devices: list[HeldDevice] = []
    time_limit: float | None = None
    lane: str | None = None
    signal_all: bool = False
    warning: tuple[int, float] | None = None
    """A signal, and the seconds before the time limit at which it is due."""
    image: str | None = None
    beside: str | None = None
    """The id of a live tree, whose user, environment, devices, image and fences it shares."""
    own_env: bool = False
    kept: list[bytes] = []
    """With `beside`: the variables that it has exactly as that tree does."""
    only_gpus: list[int] | None = None
    key_digest: str | None = None
    window: tuple[int, int] | None = None
    stall: float | None = None


class End(Struct, omit_defaults=True, gc=False):
    """How a tree ended. The fields are those of `covey_schemas.processes.Exit`."""

    exit_code: int | None
    time: float
    cause: str = "exit"
    signal: str | None = None
    message: str | None = None
    warned: bool = False


class Entry(Struct, omit_defaults=True, gc=False):
    """All that is remembered of one process. Its tree is alive until `end` is set."""

    id: str
    job: str | None = None
    cause: str | None = None
    pid: int | None = None
    time: float = 0
    born: int = 0
    """Clock ticks since boot just after the start. A later process with this pid is another."""
    mark: int = 0
    stop_signal: int = 15
    grace: float = 10
    signal_all: bool = False
    ports: list[int] = []
    devices: list[HeldDevice] = []
    output: bytes | None = None
    """The user's own output file, of which this process's part is from `first` to `last`."""
    first: int = 0
    last: int | None = None
    written: list[str] = []
    """The streams that had output in the node's own files at its end."""
    lane: str | None = None
    stuck: bool = False
    """The tree has outlived SIGKILL."""
    end: End | None = None
    logged: bool = False
    """The broker has confirmed the news of its end."""
    user: str | None = None
    """Whose it is, on a node of many users."""
    uid: int | None = None
    beside: str | None = None
    key_digest: str | None = None
    watched: bool = False
    """It has a progress file."""
    spell: int = 0
    """How often it has changed between active and quiet."""


class Spawn(Struct, tag=True, omit_defaults=True, forbid_unknown_fields=True):
    """Start each plan whose id is new, with `env` under its own. `refusal` fails them instead."""

    plans: list[Plan]
    env: dict[bytes, bytes] = {}
    job: str | None = None
    cause: str | None = None
    refusal: str | None = None
    owner: str | None = None
    """The user's name, which a refusal has too."""
    tenancy: Tenancy | None = None

    def __post_init__(self) -> None:
        if self.owner and not (self.tenancy or self.refusal):
            raise ValueError("`owner` has no `tenancy`")


class Stop(Struct, tag=True):
    """Stop each tree. An unknown id gets a tombstone."""

    ids: list[str]
    job: str | None = None
    unstarted: list[str] = []
    """Those that the runtime was still preparing. They were stopped, not lost."""
    lost: str | None = None
    """Why the node itself stops them, so that they count as lost."""


class Amend(Struct, tag=True):
    """Give a live tree a new time limit, and the last of its `sent` signals that it has not had."""

    id: str
    time_limit: float | None
    sent: int
    signals: list[int]


class Logged(Struct, tag=True):
    """These ends are in the log, so they may be forgotten in time."""

    ids: list[str]


class Close(Struct, tag=True):
    """The node is shutting down: stop every tree, with SIGKILL if `hasten`."""

    hasten: bool = False


class Feed(Struct, tag=True):
    """Give a process as much of this input as it takes without waiting."""

    call: int
    id: str
    offset: int
    data: bytes
    eof: bool = False
    window: tuple[int, int] | None = None


class Count(Struct, tag=True):
    """Ask for the pids of every tree."""

    call: int


class Look(Struct, tag=True):
    """Ask for the `Spells` of these trees, as they are now."""

    job: str
    round: str
    ids: list[str]


class Hello(Struct, tag=True):
    """The keeper's first words: all that it remembers."""

    version: int
    pid: int
    entries: list[Entry]
    capabilities: list[str] = []
    release: int | None = None
    fences: dict[str, str] = {}


class Changed(Struct, tag=True):
    """Entries that changed or were asked about, and the ids that are no longer remembered."""

    entries: list[Entry]
    forgotten: list[str]


class Fed(Struct, tag=True):
    """The process has its input up to `offset`."""

    call: int
    offset: int
    closed: bool


class Census(Struct, tag=True):
    """The pids of each live tree."""

    call: int
    pids: dict[str, list[int]]


class Spells(Struct, tag=True):
    """Those that have changed. The answer to a `Look` also has its trees' members and user."""

    spells: dict[str, int]
    job: str = ""
    round: str = ""
    pids: dict[str, list[int]] = {}
    user: str | None = None


class Sampling(Struct):
    """The sampler's order: take the stacks of these trees as this user, in so many seconds."""

    pids: dict[str, list[int]]
    account: Account | None
    seconds: float


class Refused(Struct, tag=True):
    """A request could not be read or served."""

    problem: str
    call: int | None = None


Request = Spawn | Stop | Amend | Logged | Close | Feed | Count | Look
Reply = Hello | Changed | Fed | Census | Spells | Refused

_decode_request = msgspec.msgpack.Decoder(Request).decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode


class _Named(Struct):
    id: str


class _Outline(Struct):
    """What is read of a request that cannot be read whole."""

    type: str = ""
    call: int | None = None
    plans: list[_Named] = []
    job: str | None = None
    cause: str | None = None


def refusal(
    ids: list[str], job: str | None, cause: str | None, message: str, user: str | None = None
) -> Spawn:
    """The request that fails each of these processes, unless its id is known."""
    return Spawn([Plan(process, []) for process in ids], {}, job, cause, sendable(message), user)


def sendable(text: str) -> str:
    """Text that may hold any file's name or any error, as UTF-8 of a bounded length."""
    return text[:_LONGEST_TEXT].encode(errors="backslashreplace").decode()


def decode_request(body: bytearray, node: str) -> Request | Refused:
    """A request, or the answer to one that this release cannot read."""
    try:
        return _decode_request(body)
    except (ValueError, RecursionError) as error:
        problem = f"the keeper of node {node} cannot read a request ({error!s:.300})."
    try:
        outline = msgspec.msgpack.decode(body, type=_Outline)
    except (ValueError, RecursionError):
        return Refused(problem)
    if outline.type != Spawn.__name__:
        return Refused(problem, outline.call)
    remedy = "To upgrade it, drain the node: its keeper is replaced once nothing runs there."
    ids = [plan.id for plan in outline.plans]
    return refusal(ids, outline.job, outline.cause, f"{problem} {remedy}")


def take_frame(buffer: bytearray) -> bytearray | None:
    """Remove the first message from `buffer`, if all of it is there."""
    end = LENGTH_BYTES + int.from_bytes(buffer[:LENGTH_BYTES])
    if len(buffer) < end:
        return None
    body = buffer[LENGTH_BYTES:end]
    del buffer[:end]
    return body


def output_path(folder: Path | str, process: str, stream: str) -> str:
    """Where the node keeps one stream of a process."""
    return f"{folder}/output/{process}.{stream}"
