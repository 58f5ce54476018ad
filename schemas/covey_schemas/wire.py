"""Messages as bytes: JSON commands, queries and orders, and CloudEvents.

Decoding never raises. What a caller got wrong comes back as the rejection that it must get, and
an event that this release cannot read comes back as None.
"""

from collections.abc import Callable
from datetime import datetime
from functools import cache
from typing import Any, TypeVar

import msgspec
from msgspec import Raw, Struct

from covey_schemas import keys
from covey_schemas.base import NODE, Command, Order, Query
from covey_schemas.calls import UNREADABLE, read_call
from covey_schemas.calls import digest as digest
from covey_schemas.catalog import COMMANDS, EVENTS, NODE_EVENTS, ORDERS, QUERIES
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact, Message, Question, ReplyTo, Request
from covey_schemas.errors import Rejected
from covey_schemas.nodes import Heartbeat

T = TypeVar("T")
_SOURCE = "/covey/"


class Header(Struct, gc=False):
    """All that a logged message can have around its data."""

    type: str
    id: str
    data: Raw = Raw(b"{}")
    source: str | None = None
    subject: str | None = None
    time: datetime | None = None
    causationid: str | None = None
    epoch: str | None = None
    ticket: str | None = None
    sequence: int = 0


_encode = msgspec.json.Encoder().encode
_header = msgspec.json.Decoder(Header).decode


_decoder: Callable[[Any], Callable[[Raw], Any]] = cache(
    lambda kind: msgspec.json.Decoder(kind).decode
)


def decode_data(data: Raw, kind: type[T]) -> T:
    """Read the `data` of a message as `kind`."""
    decoded: T = _decoder(kind)(data)
    return decoded


def service_ticket(command_id: str) -> str:
    """The ticket of a service's command, whose id is never used twice."""
    return f"~{command_id}"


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
            "source": _SOURCE + message.source,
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
            "source": message.source and _SOURCE + message.source,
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
        try:
            header = _header(body)
        except UNREADABLE:
            return None
        return read_fact(header) if key == keys.event(header.type, header.subject or "") else None
    if not f"{key}.".startswith(keys.COMMANDS):
        # A CC header can bring any message to the log, and not every broker checks its keys.
        return None
    if key.count(".") == 4 and (request := _service_command(key, body)):
        return request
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


def read_fact(header: Header) -> Fact | None:
    """The event behind a header, if this release knows its type and it is well formed."""
    kind = EVENTS.get(header.type)
    if kind is None or header.time is None or header.source is None or header.subject is None:
        return None
    source = header.source.removeprefix(_SOURCE)
    # A node's keys must not be a way to speak for a service.
    if header.type in NODE_EVENTS and (
        header.epoch or header.ticket or not source.startswith(NODE)
    ):
        return None
    if header.time.tzinfo is None:
        return None
    try:
        data = _decoder(kind)(header.data)
    except UNREADABLE:
        return None
    return Fact(
        header.id,
        source,
        header.subject,
        header.time,
        data,
        header.causationid,
        header.epoch,
        header.ticket,
        header.sequence,
    )


def read_service_command(header: Header) -> Request | None:
    """The job driver's command behind a header, if that is what it is."""
    kind = COMMANDS.get(header.type)
    if kind is None or not (header.source and header.subject and header.epoch):
        return None
    try:
        data = _decoder(kind)(header.data)
    except UNREADABLE:
        return None
    source = header.source.removeprefix(_SOURCE)
    return Request(
        header.id,
        header.type,
        service_ticket(header.id),
        data,
        None,
        header.subject,
        source,
        header.epoch,
        header.causationid,
        header.sequence,
    )


def _service_command(key: str, body: bytes) -> Request | None:
    try:
        header = _header(body)
    except UNREADABLE:
        return None
    agrees = key == keys.command(header.type, header.subject)
    return read_service_command(header) if agrees else None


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
