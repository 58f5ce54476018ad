"""Holds messages to the AsyncAPI document, and events to the CloudEvents SDK as well."""

import asyncio
import json
from functools import cache

import pika
from cloudevents.core.formats.json import JSONFormat
from cloudevents.core.v1.event import CloudEvent
from jsonschema import Draft7Validator

from covey_bus.connection import Connection
from covey_bus.log import extent
from covey_schemas import keys, wire
from covey_schemas.cluster import CommandRejected
from schemas import generate

spec = cache(generate.document)


def _inlined(schema):
    """Following references while validating would take most of the time."""
    if isinstance(schema, list):
        return [_inlined(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    if "$ref" in schema:
        name = schema["$ref"].removeprefix(generate.SCHEMAS)
        return _inlined(spec()["components"]["schemas"][name])
    return {key: _inlined(value) for key, value in schema.items()}


@cache
def _validator(name, kind):
    messages = spec()["components"]["messages"]
    assert name in messages, f"the spec has no message {name}"
    payload = messages[name]["payload"]
    choices = payload.get("oneOf", [payload])
    fitting = [one for one in choices if one["properties"]["type"]["const"] == kind]
    assert fitting, f"{name} cannot have the type {kind}"
    return Draft7Validator(_inlined(fitting[0]))


def check(name, message):
    """Fail unless `message` is what the spec calls `name`."""
    for error in _validator(name, message["type"]).iter_errors(message):
        raise AssertionError(
            f"{name} breaks the spec at {error.json_path}: {error.message:.300}\n{message!s:.1000}"
        )
    if name.startswith("event."):
        event = JSONFormat().read(CloudEvent, json.dumps(message))
        assert (event.get_id(), event.get_subject()) == (message["id"], message["subject"])


def check_reply(message):
    check(f"{'event' if 'specversion' in message else 'reply'}.{message['type']}", message)


async def _last_offset(url):
    async with await Connection.open(url, "tests") as connection:
        return (await extent(connection)).last if await connection.exists(keys.LOG) else -1


def read_log(url):
    """Every message of the log as it is now: its key, properties and body."""
    if (last := asyncio.run(_last_offset(url))) < 0:
        return
    with pika.BlockingConnection(pika.URLParameters(url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=1000)
        start = {"x-stream-offset": "first"}
        for method, properties, body in channel.consume(
            keys.LOG, arguments=start, inactivity_timeout=30
        ):
            assert method, f"the log stopped before offset {last}"
            yield method.routing_key, properties, body
            if properties.headers["x-stream-offset"] >= last:
                return
            if method.delivery_tag % 500 == 0:
                channel.basic_ack(method.delivery_tag, multiple=True)


def check_log(url):
    """Check all that covey wrote to the log, and all that it accepted from others."""
    for key, properties, body in read_log(url):
        read = wire.decode(key, body) if isinstance(key, str) else None
        is_event = isinstance(key, str) and key.startswith(keys.EVENTS)
        accepted = read is not None and (is_event or not isinstance(read.data, CommandRejected))
        own = is_event and properties.content_type == generate.CLOUDEVENT
        if not accepted and not (own and "x-stream-filter-value" in properties.headers):
            continue
        message = json.loads(body)
        if is_event:
            assert key == keys.event(message["type"], message["subject"])
            check(f"event.{message['type']}", message)
        else:
            check("driver" if read.job else f"command.{message['type']}", message)
