"""Messages as bytes: JSON commands, queries and orders, and CloudEvents.

Decoding never raises. What a caller got wrong comes back as the rejection that it must get, and
an event that this release cannot read comes back as None.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from covey_schemas import keys, logged
from covey_schemas.base import Command, Order, Query
from covey_schemas.calls import UNREADABLE, read_call
from covey_schemas.calls import digest as digest
from covey_schemas.catalog import COMMANDS, EVENTS, ORDERS, QUERIES
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact, Message, Question, ReplyTo, Request
from covey_schemas.errors import Rejected
from covey_schemas.nodes import Heartbeat

T = TypeVar("T")


class Header(Struct, gc=False):
    """What any message has, whether or not its type is known."""

    type: str
    id: str
    data: Raw = Raw(b"{}")
    subject: str | None = None
    epoch: str | None = None
    ticket: str | None = None


_encode = msgspec.json.Encoder().encode
_header = msgspec.json.Decoder(Header).decode
_decoder: Callable[[Any], Any] = cache(msgspec.json.Decoder)


def decode_data(data: Raw, kind: type[T]) -> T:
    """Read the `data` of a message as `kind`."""
    decoded: T = _decoder(kind).decode(data)
    return decoded


def encode_call(call_id: str, data: Command | Query[Any] | Order | Heartbeat) -> bytes:
    """The body of a command, query, order or heartbeat."""
    return _encode({"type": data.TYPE, "id": call_id, "data": data})


def encode_reply(kind: str, cause: str, data: object) -> bytes:
    """The body of a query's answer."""
    return _encode({"type": kind, "causationid": cause, "data": data})


def to_json(message: Message) -> dict[str, Any]:
    """An event, or a service's command, as the object that is logged."""
    if isinstance(message, Fact):
        fields = {
            "specversion": "1.0",
            "type": message.data.TYPE,
            "id": message.id,
            "source": logged.SOURCE + message.source,
            "subject": message.subject,
            "time": message.time,
            "causationid": message.cause,
            "epoch": message.epoch,
            "sequence": message.sequence if message.epoch else None,
            "ticket": message.ticket,
            "data": message.data,
        }
    else:
        fields = {
            "type": message.type,
            "id": message.id,
            "source": message.source and logged.SOURCE + message.source,
            "subject": message.job,
            "causationid": message.cause,
            "epoch": message.epoch,
            "sequence": message.sequence if message.epoch else None,
            "data": message.data,
        }
    return {name: value for name, value in fields.items() if value is not None}


def encode(message: Message) -> tuple[str, bytes]:
    """The routing key and body of an event, or of a service's command."""
    if isinstance(message, Fact):
        return keys.event(message.data.TYPE, message.subject), _encode(to_json(message))
    return keys.command(message.type, message.job), _encode(to_json(message))


def decode(key: str, body: bytes, reply: ReplyTo | None = None) -> Message | None:
    """Read one message of the log. The broker vouches only for the key, so the body must agree."""
    if key.startswith(keys.EVENTS):
        fact = read_logged(body)
        agrees = isinstance(fact, Fact) and key == keys.event(fact.data.TYPE, fact.subject)
        return fact if agrees else None
    if not f"{key}.".startswith(keys.COMMANDS):
        # A CC header can bring any message to the log, and not every broker checks its keys.
        return None
    if key.count(".") == 4:
        sent = read_logged(body)
        if isinstance(sent, Request) and sent.job and key == keys.command(sent.type, sent.job):
            return sent
    kind = key.removeprefix(keys.COMMANDS)
    call_id, ticket, data, topic = read_call(kind, body, COMMANDS, "command")
    return Request(call_id, kind, ticket, data, reply or topic)


def is_newer_event(key: str, body: bytes) -> bool:
    """Whether this is a proper event of a type that this release does not know."""
    try:
        header = _header(body)
    except UNREADABLE:
        return False
    return header.type not in EVENTS and key == keys.event(header.type, header.subject or "")


def read_logged(body: bytes | Raw) -> Message | None:
    """An event or a service's command, if this release knows its type and it is well formed."""
    try:
        return logged.decoder()(body).message()
    except UNREADABLE:
        return None


def decode_question(kind: str, body: bytes, reply: ReplyTo | None) -> Question:
    """Read a query whose routing key names the type `kind`."""
    call_id, _, data, topic = read_call(kind, body, QUERIES, "query")
    return Question(call_id, kind, data, reply or topic)


def decode_order(body: bytes) -> Order | None:
    """Read a service's order to a node."""
    try:
        header = _header(body)
        return decode_data(header.data, ORDERS[header.type])
    except (*UNREADABLE, KeyError):
        return None


def decode_heartbeat(body: bytes) -> Heartbeat | None:
    """Read a node's heartbeat."""
    try:
        return decode_data(_header(body).data, Heartbeat)
    except UNREADABLE:
        return None


class _Reply(Struct, gc=False):
    type: str
    data: Raw


def decode_reply(body: bytes, returns: Any = None) -> Any:
    """The data of a command's answer, or of a query's if it `returns` a type. Raises Rejected."""
    reply = decode_data(Raw(body), _Reply)
    if reply.type == CommandRejected.TYPE:
        rejection = decode_data(reply.data, CommandRejected)
        raise Rejected(rejection.code, rejection.message)
    return decode_data(reply.data, returns or EVENTS[reply.type])
