"""Sending covey's messages with the properties that each kind needs."""

from covey_bus.connection import Connection
from covey_bus.delivery import CHECKSUM, checksum
from covey_schemas import keys, wire
from covey_schemas.base import Order
from covey_schemas.envelopes import Fact, Message, Question, ReplyTo
from covey_schemas.nodes import Heartbeat

CLOUDEVENT = "application/cloudevents+json"


def store(to: Connection, key: str, body: bytes, kind: str, tag: str, crc: object = None) -> None:
    """Write to a stream, with a content type, a `tag` that readers filter by, and any checksum."""
    headers = {"x-stream-filter-value": tag} | ({} if crc is None else {CHECKSUM: crc})
    to.publish(key, body, persistent=True, content_type=kind, headers=headers)


def append(
    connection: Connection, message: Message, encoded: tuple[str, bytes] | None = None
) -> None:
    """Write an event, or a service's command, to the log."""
    key, body = encoded or wire.encode(message)
    kind = CLOUDEVENT if isinstance(message, Fact) else "application/json"
    crc = None if message.epoch is None else checksum(body)
    store(connection, key, body, kind, key.rpartition(".")[2], crc)


def order(connection: Connection, node: str, data: Order) -> None:
    """Send an order. It is dropped if the node is not connected."""
    connection.publish(keys.node_queue(node), wire.encode_call("order", data))


def heartbeat(connection: Connection, beat: Heartbeat) -> None:
    """Send a sign of life."""
    connection.publish(keys.HEARTBEATS + beat.node, wire.encode_call("beat", beat))


def reply(
    connection: Connection, to: ReplyTo, call_id: str, body: bytes, content_type: str
) -> None:
    """Answer a caller, unless its address points into covey's own queues."""
    route = keys.reply_route(to.address)
    if route and len(route[1].encode()) <= 255:
        exchange, key = route
        is_shared = exchange and not key.endswith(keys.AMQP_ONLY)
        connection.publish(
            key,
            body,
            exchange=exchange,
            correlation=to.correlation or call_id,
            content_type=content_type,
            headers={"BCC": [keys.TO_MQTT]} if is_shared else None,
        )


def answer(connection: Connection, question: Question, body: bytes) -> None:
    """Answer a query with a body from the gate."""
    if question.reply is not None:
        content_type = "application/json" if body.startswith(b"{") else "application/gzip"
        reply(connection, question.reply, question.id, body, content_type)
