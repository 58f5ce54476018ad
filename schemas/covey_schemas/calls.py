"""Checks a command or query from an outside program, which may be any bytes at all."""

from collections.abc import Mapping
from functools import partial
from hashlib import blake2b
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from covey_schemas import keys, lenient, limits
from covey_schemas.base import NAME_RULE, Command, Input, is_name
from covey_schemas.catalog import COMMANDS, QUERIES
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import ReplyTo
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.senders import Sender
from covey_schemas.validation import convert, nearest

Sent = TypeVar("Sent", bound=Input)

NO_ID = "unreadable-"
"""Begins the id given to a command that has no usable one."""

_LONGEST_TOPIC = 256  # One more than a key can hold, so a cut topic gets no reply.
UNREADABLE = (msgspec.MsgspecError, RecursionError, UnicodeDecodeError)
_FIELDS = ("type", "id", "data", "reply_to")
_canonical = msgspec.json.Encoder(order="sorted").encode


class _Sender(Struct, gc=False):
    """All that is read of a call that is too large."""

    id: Any = None
    reply_to: Any = None


class _Sent(Struct, gc=False):
    data: Raw = Raw(b"{}")


digester = partial(blake2b, digest_size=10)


def digest(content: bytes) -> str:
    """A short, stable name for some bytes."""
    return digester(content).hexdigest()


def read_call(
    kind: str, body: bytes, known: Mapping[str, type[Sent]], noun: str, sender: Sender | None = None
) -> tuple[str, str, Sent | CommandRejected, ReplyTo | None]:
    """Check an outside program's call. Return its id, ticket, data or rejection, and `reply_to`."""
    call_id = reply = None
    content = body
    data: Sent | CommandRejected
    try:
        fields = _parse(body, noun)
        if isinstance(given := fields.get("id"), str) and is_name(given):
            call_id = given
        # Where the answer goes is no part of what the command is.
        if isinstance(fields.get("reply_to"), str | None) and (to := fields.pop("reply_to", None)):
            reply = ReplyTo(keys.topic_reply_to(keys.of_topic(to[:_LONGEST_TOPIC])))
        if len(body) > limits.COMMAND_BYTES:
            raise _too_large(body, noun)
        if body.count(b"{") + body.count(b"[") > limits.NESTING and too_deep(fields):
            raise _nested(noun)
        content = _canonical(fields)
        data = _check(fields, call_id, kind, known, noun)
    except Rejected as error:
        data = CommandRejected(error.code, error.message)
        # Sent again under the right key, the same body must not count as a repeat.
        content = kind.encode() + content
    ticket = _ticket(content, sender)
    return call_id or NO_ID + ticket, ticket, data, reply


def _ticket(content: bytes, sender: Sender | None) -> str:
    return digest(sender.login.encode() + b"\0" + content if sender else content)


def accepted_ticket(body: bytes, sender: Sender | None = None) -> str | None:
    """The ticket that a command has in a release which accepts it."""
    try:
        fields = msgspec.json.decode(body, type=dict[str, Any])
        fields.pop("reply_to", None)
        return _ticket(_canonical(fields), sender)
    except UNREADABLE:
        return None


def read_accepted(kind: str, body: bytes) -> Command | None:
    """A command that another release has accepted, if this one knows its type."""
    try:
        return lenient.decode(msgspec.json.decode(body, type=_Sent).data, COMMANDS[kind])
    except (*UNREADABLE, KeyError):
        return None


def _parse(body: bytes, noun: str) -> dict[str, Any]:
    try:
        if len(body) > limits.COMMAND_BYTES:
            return msgspec.structs.asdict(msgspec.json.decode(body, type=_Sender))
        return msgspec.json.decode(body, type=dict[str, Any])
    except UNREADABLE as error:
        if len(body) > limits.COMMAND_BYTES:
            raise _too_large(body, noun) from None
        if isinstance(error, RecursionError):
            raise _nested(noun) from None
        raise Rejected(
            Code.MALFORMED,
            f"the {noun} is not a JSON object ({str(error)[:100]}). "
            'Send {"type": ..., "id": ..., "data": {...}} in UTF-8.',
        ) from None


def _too_large(body: bytes, noun: str) -> Rejected:
    return Rejected(
        Code.TOO_LARGE,
        f"the {noun} has {len(body):,} bytes, and the limit is {limits.COMMAND_BYTES:,}. "
        "Put large data in a file.",
    )


def _nested(noun: str) -> Rejected:
    message = f"the {noun} nests more than {limits.NESTING} levels deep. Flatten it."
    return Rejected(Code.MALFORMED, message)


def too_deep(value: object) -> bool:
    """Whether a dict or a list nests beyond `limits.NESTING`."""
    level = [value]
    for _ in range(limits.NESTING):
        level = [
            inner
            for outer in level
            for inner in (outer.values() if isinstance(outer, dict) else outer)  # type: ignore[attr-defined]
            if isinstance(inner, dict | list)
        ]
        if not level:
            return False
    return True


def _check(
    fields: dict[str, Any],
    call_id: str | None,
    kind: str,
    known: Mapping[str, type[Sent]],
    noun: str,
) -> Sent:
    named = fields.get("type")
    if not isinstance(named, str):
        raise Rejected(Code.MALFORMED, f"the {noun} has no `type`. Give it the type in its key.")
    if call_id is None:
        raise Rejected(Code.MALFORMED, f"the {noun} needs an `id`: a string of {NAME_RULE}.")
    if named != kind:
        raise Rejected(
            Code.KEY_MISMATCH,
            f"the routing key says `{kind}`, but the body says `{named[:64]}`. They must agree.",
        )
    if kind not in known and (kind in COMMANDS or kind in QUERIES):
        other, key = ("query", keys.query) if kind in QUERIES else ("command", keys.command)
        raise Rejected(Code.UNKNOWN_TYPE, f"`{kind}` is a {other}. Send it to `{key(kind)}`.")
    if kind not in known:
        raise Rejected(Code.UNKNOWN_TYPE, f"there is no {noun} `{kind}`. {nearest(kind, known)}")
    if "reply_to" in fields:
        raise Rejected(Code.INVALID, 'reply_to: expected a topic, such as "covey/reply/me".')
    for name in fields:
        if name not in _FIELDS:
            raise Rejected(Code.INVALID, f"unknown field `{name[:64]}`. {nearest(name, _FIELDS)}")
    try:
        return convert(fields.get("data", {}), known[kind])
    except UsageError as error:
        raise Rejected(Code.INVALID, f"{kind}: {error}") from None
