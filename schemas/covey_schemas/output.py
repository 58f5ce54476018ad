"""Queries that a node answers itself: reading a process's output and writing its input."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from covey_schemas import limits
from covey_schemas.base import NODE, Input, Name, Query, Record
from covey_schemas.processes import Exit, Window

Stream = Literal["stdout", "stderr"]
Offset = Annotated[int, Meta(ge=0)]
Wait = Annotated[float, Meta(ge=0, le=limits.WATCH_SECONDS)]
CHUNK_BYTES = 1 << 20


class Cursor(Input, frozen=True):
    """A place in one stream: byte `offset`, or the start of its last `tail` lines."""

    process: Name
    stream: Stream = "stdout"
    offset: Offset = 0
    tail: Offset | None = None


class Chunk(Record, frozen=True):
    """Bytes from `offset`. `size` is the stream's length now, and `ended` that it is final."""

    process: str
    stream: str
    offset: int
    data: bytes
    size: int
    ended: bool
    missing: bool = False
    """The process has not arrived at the node yet, or its file was pruned or deleted."""
    exit: Exit | None = None
    """With `ended`, for a process beside another: how it ended."""


class ReadOutput(Query[list[Chunk]], frozen=True):
    """Ask for one chunk per cursor, together at most `limit` bytes, shared fairly.

    While no cursor has data and none has reached its final end, the node waits up to `wait`.
    A process with a terminal or an output file has only `stdout`; its `stderr` is empty.
    """

    TYPE: ClassVar = "output.read"
    SERVICE: ClassVar = NODE
    REPLY: ClassVar = "output.chunks"
    RETURNS: ClassVar = list[Chunk]
    node: Name
    cursors: Annotated[list[Cursor], Meta(min_length=1, max_length=2 * limits.REPLICAS)]
    wait: Wait = 0
    limit: Annotated[int, Meta(ge=1, le=CHUNK_BYTES)] = CHUNK_BYTES
    key: Annotated[str, Meta(max_length=256)] | None = None
    """For processes beside others: the secret text of their `key_digest`."""


class Written(Record, frozen=True):
    """The process has been given input up to `offset`. `closed`: it will take no more."""

    offset: int
    closed: bool = False


class WriteInput(Query[Written], frozen=True):
    """Give an attached process the input that starts at byte `offset`.

    Bytes that it already has are skipped, so repeating is harmless. The node takes what it can
    within `wait`, and `eof` counts once all is taken. `window` is a terminal's rows and columns.
    """

    TYPE: ClassVar = "input.write"
    SERVICE: ClassVar = NODE
    REPLY: ClassVar = "input.written"
    RETURNS: ClassVar = Written
    node: Name
    process: Name
    offset: Annotated[int, Meta(ge=0, lt=2**62)] = 0
    data: Annotated[bytes, Meta(max_length=CHUNK_BYTES // 2)] = b""
    eof: bool = False
    window: Window | None = None
    wait: Wait = 2
