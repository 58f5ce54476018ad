"""Queries that a node answers itself: carrying a TCP connection to a server in a job."""

from typing import Annotated, ClassVar

from msgspec import Meta

from covey_schemas import limits
from covey_schemas.base import NODE, Name, Port, Query, Record
from covey_schemas.output import Wait

ConnectionId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{32,64}$(?!\n)")]
Position = Annotated[int, Meta(ge=0, lt=2**62)]
SMALLEST_PIECE = 16 << 10
_IN_FLIGHT_BYTES = 4 << 20


def piece_bytes(others: int) -> int:
    """How much to send at once, while so many `others` of the user's connections carry a piece."""
    return max(SMALLEST_PIECE, min(limits.PIECE_BYTES, _IN_FLIGHT_BYTES // (others + 1)))


class Opened(Record, frozen=True):
    """Whether the job listens on the port. If so, the connection that was asked for is open."""

    listening: bool


class OpenConnection(Query[Opened], frozen=True):
    """Connect to a port on which the job of `process` listens, waiting up to `wait` for that.

    Repeating it is harmless. A port on which only others listen is refused with `in_use`.
    """

    TYPE: ClassVar = "connection.open"
    SERVICE: ClassVar = NODE
    REPLY: ClassVar = "connection.opened"
    RETURNS: ClassVar = Opened
    node: Name
    process: Name
    port: Port
    connection: ConnectionId | None = None
    """A random id, to be kept secret. Without one, the node only looks for the listener."""
    wait: Wait = 0


class Piece(Record, frozen=True):
    """The server's bytes from `offset`. `ended`: none follow. `reset`: it broke off there."""

    offset: int
    data: bytes
    ended: bool = False
    reset: bool = False


class ReadConnection(Query[Piece], frozen=True):
    """Ask for what the server sent from byte `offset`. The node forgets all that is before it."""

    TYPE: ClassVar = "connection.read"
    SERVICE: ClassVar = NODE
    REPLY: ClassVar = "connection.piece"
    RETURNS: ClassVar = Piece
    node: Name
    connection: ConnectionId
    offset: Position = 0
    wait: Wait = 0


class Sent(Record, frozen=True):
    """The server has been sent all up to `offset`. `closed`: it will be sent no more."""

    offset: int
    closed: bool = False


class WriteConnection(Query[Sent], frozen=True):
    """Send the server the bytes that start at `offset`. Those that it already has are skipped.

    The node takes what it can within `wait`. Once all is taken, `eof` ends this direction.
    """

    TYPE: ClassVar = "connection.write"
    SERVICE: ClassVar = NODE
    REPLY: ClassVar = "connection.sent"
    RETURNS: ClassVar = Sent
    node: Name
    connection: ConnectionId
    offset: Position = 0
    data: Annotated[bytes, Meta(max_length=limits.PIECE_BYTES)] = b""
    eof: bool = False
    wait: Wait = 0


class Closed(Record, frozen=True):
    """The node has no such connection any more."""


class CloseConnection(Query[Closed], frozen=True):
    """Let go of a connection. Unless it was sent its `eof`, the server sees it reset."""

    TYPE: ClassVar = "connection.close"
    SERVICE: ClassVar = NODE
    REPLY: ClassVar = "connection.closed"
    RETURNS: ClassVar = Closed
    node: Name
    connection: ConnectionId


Forwarding = OpenConnection | ReadConnection | WriteConnection | CloseConnection
QUERIES = (OpenConnection, ReadConnection, WriteConnection, CloseConnection)
