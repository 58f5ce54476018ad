"""The export format: JSON Lines, a header and then each message of the log with its `offset`."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from typing import Any

import msgspec

from covey.replay.tails import Tails
from covey_schemas import lenient, logged, senders, wire
from covey_schemas.catalog import COMMANDS
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Message, Request
from covey_schemas.errors import UsageError
from covey_services import snapshot
from covey_services.snapshot import Snapshot
from covey_services.stored_json import format_of

FORMAT = 2
"""The latest. It adds OUTPUT, so an export without that stays in format 1 for earlier releases."""
HEADER = "log.header"
SNAPSHOT = "log.snapshot"
OUTPUT = "log.output"
UNREADABLE = "log.unreadable"
_KEPT_BYTES = 1000


class _Line(wire.Header, gc=False):
    """A line that is not a well-formed message of this release."""

    offset: int | None = None
    rejected: CommandRejected | None = None
    sender: str | None = None
    sent: bytes | None = None
    """All of a rejected command, which another release may have accepted."""

    def message(self) -> Request | None:
        """The outside command that it stands for, if any."""
        if self.ticket is None or self.epoch is not None:
            return None
        data: Any = self.rejected
        if data is None:
            try:
                data = lenient.decode(self.data, COMMANDS[self.type])
            except (KeyError, msgspec.MsgspecError):
                data = logged.FROM_A_LATER_RELEASE
        return Request(
            self.id,
            self.type,
            self.ticket,
            data,
            body=self.sent,
            sender=senders.of_login(self.sender),
        )


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(_Line).decode


def header(with_output: bool = False) -> bytes:
    """An export's first line."""
    data = {"format": FORMAT if with_output else 1, "covey": version("covey")}
    return _encode({"type": HEADER, "id": "header", "data": data}) + b"\n"


def snapshot_line(service: str, stored: bytes) -> bytes:
    """A snapshot, which follows the header if the log's start is gone."""
    return _encode({"type": SNAPSHOT, "id": service, "data": msgspec.Raw(stored)}) + b"\n"


def output_line(tails: Tails) -> bytes:
    """The end of a process's output, which comes before the event that names it as failed."""
    return _encode({"type": OUTPUT, "id": tails.process, "data": tails}) + b"\n"


def line(offset: int, key: str, body: bytes, message: Message | None) -> bytes:
    """One message as a line. What is malformed or forged is quoted, so it stays harmless."""
    fields: dict[str, Any] = {"offset": offset}
    quoted = {"key": key, "body": body[:_KEPT_BYTES].decode(errors="replace")}
    outside = message if isinstance(message, Request) and message.job is None else None
    if outside is not None and isinstance(outside.data, CommandRejected):
        fields |= {"type": outside.type, "id": outside.id, "data": quoted}
        fields |= {"ticket": outside.ticket, "rejected": outside.data}
        if outside.body is not None:
            fields["sent"] = outside.body
    elif outside is not None:
        fields |= msgspec.json.decode(body) | {"ticket": outside.ticket}
    elif message is None and not wire.is_newer_event(key, body):
        fields |= {"type": UNREADABLE, "id": f"offset-{offset}", "data": quoted}
    else:
        return with_offset(offset, body)
    if outside is not None and outside.sender is not None:
        fields["sender"] = outside.sender.login
    return _encode(fields) + b"\n"


def with_offset(offset: int, body: bytes) -> bytes:
    """A JSON object on one line, with its offset.

    The usual body is not decoded: that is several times faster, and keeps it as it was published.
    """
    if body.startswith(b'{"') and b"\n" not in body and b'"offset"' not in body:
        return b'{"offset":%d,%s\n' % (offset, body[1:].rstrip())
    return _encode(msgspec.json.decode(body) | {"offset": offset}) + b"\n"


def read(
    lines: Iterable[bytes],
    name: str,
    remark: Callable[[str], None],
    on_snapshot: Callable[[Snapshot], None],
    on_output: Callable[[Tails], None] = lambda tails: None,
) -> Iterator[tuple[int, Message]]:
    """Each message with its offset. A cut last line is remarked on; any other bad one raises."""
    offset, cut, gaps = -1, None, False
    known = logged.decoder()
    parsed: logged.Logged | _Line
    for number, text in enumerate(lines, 1):
        try:
            text = text.removeprefix(codecs.BOM_UTF8) if number == 1 else text
            try:
                parsed = known(text)
            except msgspec.ValidationError:
                parsed = _decode(text)
        except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
            if text.strip():
                if cut is not None or number == 1 or isinstance(error, msgspec.ValidationError):
                    raise _not_a_message(name, *(cut or (number, error))) from None
                cut = number, error
            continue
        if cut is not None:
            raise _not_a_message(name, *cut)
        previous = offset
        if parsed.offset is not None:
            offset = parsed.offset
        elif isinstance(parsed, _Line) and parsed.type == HEADER:
            _check_format(parsed, name)
            continue
        elif isinstance(parsed, _Line) and parsed.type == SNAPSHOT:
            on_snapshot(snapshot.read(parsed.data))
            continue
        elif isinstance(parsed, _Line) and parsed.type == OUTPUT:
            on_output(_tails(parsed, name, number))
            continue
        else:
            offset += 1
        if offset <= previous:
            problem = f"line {number} goes back from offset {previous} to {offset}"
            raise UsageError(f"{name}: {problem}. Give one export, as it was written.")
        # The broker itself takes an offset now and then.
        if offset > previous + 2 and previous >= 0 and not gaps:
            gaps = True
            missing = f"offsets {previous + 1} to {offset - 1} are missing before line {number}"
            remark(f"{name}: {missing}, so the state is not whole.")
        loose = isinstance(parsed, _Line) and parsed.epoch is not None
        if (message := wire.read_logged(text) if loose else parsed.message()) is not None:
            yield offset, message
    if cut is not None:
        remark(f"{name}: line {cut[0]} is cut short, so the log is used up to offset {offset}.")


def _tails(parsed: _Line, name: str, number: int) -> Tails:
    try:
        return msgspec.json.decode(parsed.data, type=Tails)
    except msgspec.MsgspecError as error:
        raise _not_a_message(name, number, error) from None


def _not_a_message(name: str, number: int, error: Exception) -> UsageError:
    return UsageError(
        f"{name}: line {number} is not a message ({str(error)[:100]}). "
        "Give a file that `covey export` wrote."
    )


def _check_format(parsed: _Line, name: str) -> None:
    try:
        found: object = format_of(parsed.data)
    except msgspec.MsgspecError:
        found = "unknown"
    if found not in range(1, FORMAT + 1):
        raise UsageError(
            f"{name} is an export of format {found}, and this covey reads up to {FORMAT}. "
            "Upgrade covey."
        )
