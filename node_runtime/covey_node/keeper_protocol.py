"""What the runtime and its keeper say to each other, over a unix socket in the node's folder."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec
from msgspec import Struct

VERSION = 1
SOCKET = "keeper.sock"
_LENGTH_BYTES = 4


class Plan(Struct, omit_defaults=True, gc=False):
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
    devices: list[tuple[str, str, float]] = []
    """The type, id and share of each device that it holds."""
    time_limit: float | None = None
    lane: str | None = None


class End(Struct, omit_defaults=True, gc=False):
    """How a tree ended. The fields are those of `covey_schemas.processes.Exit`."""

    exit_code: int | None
    time: float
    cause: str = "exit"
    signal: str | None = None
    message: str | None = None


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
    ports: list[int] = []
    devices: list[tuple[str, str, float]] = []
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


class Spawn(Struct, tag=True):
    """Start each plan whose id is new, with `env` under its own. `refusal` fails them instead."""

    plans: list[Plan]
    env: dict[bytes, bytes] = {}
    job: str | None = None
    cause: str | None = None
    refusal: str | None = None


class Stop(Struct, tag=True):
    """Stop each tree. An unknown id gets a tombstone."""

    ids: list[str]
    job: str | None = None
    unstarted: list[str] = []
    """Those that the runtime was still preparing. They were stopped, not lost."""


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


class Hello(Struct, tag=True):
    """The keeper's first words: all that it remembers."""

    version: int
    pid: int
    entries: list[Entry]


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


Request = Spawn | Stop | Logged | Close | Feed | Count
Reply = Hello | Changed | Fed | Census

decode_request = msgspec.msgpack.Decoder(Request).decode
decode_reply = msgspec.msgpack.Decoder(Reply).decode


def frame(message: Request | Reply) -> bytes:
    """A message with its length before it."""
    body = msgspec.msgpack.encode(message)
    return len(body).to_bytes(_LENGTH_BYTES) + body


def take_frame(buffer: bytearray) -> bytearray | None:
    """Remove the first message from `buffer`, if all of it is there."""
    end = _LENGTH_BYTES + int.from_bytes(buffer[:_LENGTH_BYTES])
    if len(buffer) < end:
        return None
    body = buffer[_LENGTH_BYTES:end]
    del buffer[:end]
    return body


@contextmanager
def socket_path(folder: Path) -> Iterator[str]:
    """A name for the socket that fits the kernel's 108 bytes, however long the folder's is."""
    descriptor = os.open(folder, os.O_PATH)
    try:
        yield f"/proc/self/fd/{descriptor}/{SOCKET}"
    finally:
        os.close(descriptor)


def output_path(folder: Path | str, process: str, stream: str) -> str:
    """Where the node keeps one stream of a process."""
    return f"{folder}/output/{process}.{stream}"
