"""A node's open queries. Their number and the memory that they hold are bounded."""

import asyncio
import logging
from contextlib import suppress

from covey_bus import publishing
from covey_bus.connection import Connection
from covey_node.runtime.bounds import Bound
from covey_node.runtime.connections import Connections
from covey_node.runtime.streams import Streams
from covey_schemas import rights
from covey_schemas.base import Record
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Question
from covey_schemas.errors import Code, Rejected, Unavailable
from covey_schemas.forwarding import Forwarding, Piece, WriteConnection
from covey_schemas.gate import Gate
from covey_schemas.output import Chunk, ReadOutput, WriteInput

_OPEN_QUERIES = 4096
_OPEN_BYTES = 256 << 20
_UNSENT_BYTES = 64 << 20
_CURSOR_BYTES = 2 << 10
"""About what a waiting cursor costs, with its watch and its chunk."""
_log = logging.getLogger(__name__)

_Answer = list[Chunk] | Record


class Queries:
    """A query that gets no answer is asked again by its caller."""

    def __init__(
        self,
        node: str,
        streams: Streams,
        connections: Connections,
        gate: Gate,
        multi_user: bool = False,
    ) -> None:
        self._node, self._streams, self._gate = node, streams, gate
        self._connections, self._multi_user = connections, multi_user
        self._open: dict[asyncio.Task[None], tuple[str | None, int]] = {}
        self._count, self._bytes = Bound(_OPEN_QUERIES), Bound(_OPEN_BYTES)
        self._unsent = Bound(_UNSENT_BYTES)

    def hear(self, connection: Connection, question: Question) -> None:
        user, size = self._user(question), _size(question.data)
        if self._count.has_room(user, 1) and self._bytes.has_room(user, size):
            task = asyncio.ensure_future(self._answer(connection, question))
            self._open[task] = user, size
            self._count.add(user, 1)
            self._bytes.add(user, size)
            task.add_done_callback(self._close)
        elif connection.blocked is None:
            message = (
                f"node {self._node} has {len(self._open):,} queries open, which hold "
                f"{self._bytes.held >> 20} MiB. Try again later."
            )
            refusal = self._gate.reply(question, CommandRejected(Code.BUSY, message))
            publishing.answer(connection, question, refusal)

    async def finish(self) -> None:
        """Wait for those that are open."""
        await asyncio.gather(*self._open)

    def _close(self, task: asyncio.Task[None]) -> None:
        user, size = self._open.pop(task)
        self._count.add(user, -1)
        self._bytes.add(user, -size)

    def _user(self, question: Question) -> str | None:
        """Those that prove no sender count as one user."""
        if not self._multi_user:
            return None
        return question.sender.user if question.sender else ""

    async def _answer(self, connection: Connection, question: Question) -> None:
        with suppress(Unavailable):
            answer, user = await self._work_out(question), self._user(question)
            # While the broker reads nothing, or too little, answers would only pile up here.
            if connection.blocked is None and self._unsent.has_room(user, 1):
                publishing.answer(connection, question, self._gate.reply(question, answer))
                self._unsent.add(user, size := _size(answer))
                del answer
                try:
                    await connection.confirmed()
                finally:
                    self._unsent.add(user, -size)

    async def _work_out(self, question: Question) -> _Answer:
        sender = question.sender if self._multi_user else None
        try:
            if self._multi_user and isinstance(question.data, ReadOutput | WriteInput | Forwarding):
                rights.check(sender, question.data)
            if isinstance(question.data, Forwarding):
                return await self._connections.answer(question.data, sender)
            match question.data:
                case ReadOutput():
                    return await self._streams.read(question.data, sender)
                case WriteInput():
                    return await self._streams.write(question.data, sender)
                case CommandRejected():
                    return question.data
        except Unavailable:
            raise
        except Rejected as error:
            return CommandRejected(error.code, error.message)
        except Exception as error:
            _log.exception("cannot answer %s", question.type)
            message = f"node {self._node} cannot answer {question.type}: {error!a:.300}"
            return CommandRejected(Code.INTERNAL, message)
        return CommandRejected(Code.UNKNOWN_TYPE, f"nodes do not answer {question.type}.")


def _size(content: object) -> int:
    """The memory that a query or an answer holds, as far as it can be large."""
    match content:
        case ReadOutput():
            return len(content.cursors) * _CURSOR_BYTES
        case WriteInput() | WriteConnection() | Piece():
            return len(content.data)
        case list():
            return sum(len(chunk.data) + _CURSOR_BYTES for chunk in content)
    return 0
