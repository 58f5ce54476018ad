"""The end of a process's output, which is not in the log: for the dashboard, and for an export."""

import asyncio
import re
from collections import defaultdict
from collections.abc import Iterable

from msgspec import Struct

from covey.client.link import Link
from covey.client.output import STREAMS, read_end, settled_lines
from covey_schemas.envelopes import Message
from covey_schemas.errors import Code, Rejected, Unavailable
from covey_schemas.jobs import Failure, JobFailed, JobRetrying
from covey_schemas.output import Chunk

_EXPORTED_LINES = 50
_EXPORTED_BYTES = 8192
_BROKEN_LINE = re.compile(rb"\A[^\r\n]{0,1000}[\r\n]")


class Tail(Struct, frozen=True):
    """A stream as it was written, without its first `cut` bytes."""

    text: str
    cut: int


class Tails(Struct, frozen=True):
    """The end of both streams of a process."""

    process: str
    stdout: Tail
    stderr: Tail

    def last_lines(self, count: int = 10) -> list[str]:
        """Of stderr, or else of stdout, as `covey show` chooses."""
        text = self.stderr.text.rstrip() or self.stdout.text.rstrip()
        return settled_lines(text)[-count:] if text else []


async def read_tails(link: Link, node: str, process: str, lines: int, limit: int) -> Tails:
    """Raises Unavailable if the node is silent, and Rejected if it cannot or may not tell."""
    ends = [await read_end(link, node, process, stream, lines, limit) for stream in STREAMS]
    if any(end.missing for end in ends):
        raise Rejected(Code.NOT_FOUND, f"the node {node} has no output of this process.")
    return Tails(process, *(_tail(end, limit) for end in ends))


def _tail(end: Chunk, limit: int) -> Tail:
    # A cut by size can fall within a character or an escape sequence.
    data = _BROKEN_LINE.sub(b"", end.data) if end.offset and len(end.data) >= limit else end.data
    return Tail(data.decode(errors="replace"), end.offset + len(end.data) - len(data))


class FailureReader:
    """Reads what the first process to fail wrote last, for each failed attempt in a log."""

    def __init__(self, link: Link) -> None:
        self.failures = 0
        self.found = 0
        self._link = link
        self._silent: set[str] = set()

    async def read(self, messages: Iterable[Message | None]) -> list[Tails]:
        """For the failures among these messages. A silent node is waited for only once."""
        by_node: defaultdict[str, list[Failure]] = defaultdict(list)
        for data in (message.data for message in messages if message):
            if isinstance(data, JobFailed | JobRetrying) and data.failure:
                by_node[data.failure.node].append(data.failure)
                self.failures += 1
        answers = await asyncio.gather(*(self._ask(*item) for item in by_node.items()))
        found = [tails for answer in answers for tails in answer]
        self.found += len(found)
        return found

    async def _ask(self, node: str, failures: list[Failure]) -> list[Tails]:
        found = []
        for failure in failures:
            if node in self._silent:
                break
            try:
                size = _EXPORTED_LINES, _EXPORTED_BYTES
                found.append(await read_tails(self._link, node, failure.process, *size))
            except Unavailable:
                self._silent.add(node)
            except Rejected:
                continue
        return found
