"""Whatever reaches the log gets one answer, and stops neither the services nor a later reader."""

from contextlib import suppress
from decimal import Decimal

import pika
import pytest

from tests.wire.callers import unique


@pytest.fixture
def site(stock):
    """Not the shared cluster, whose log other tests read."""
    return stock


def submit(**data):
    return {"type": "job.submit", "data": {"command": ["true"], **data}}


def nested(depth, wrap=lambda inner: [inner]):
    value = 1
    for _ in range(depth):
        value = wrap(value)
    return value


BAD = {
    "not JSON": ("job.submit", b"run it, please", "malformed"),
    "not UTF-8": ("job.submit", b'{"type": "\xff\xfe"}', "malformed"),
    "half a character": ("job.submit", b'{"type": "\\ud800", "id": "x"}', "malformed"),
    "not an object": ("job.submit", b"[1]", "malformed"),
    "bottomless": ("job.submit", b'{"data":' + b"[" * 200_000, "malformed"),
    "deep": ("job.submit", submit(labels=nested(40)), "malformed"),
    "no type": ("job.submit", {}, "malformed"),
    "unknown type": ("job.launch", {"type": "job.launch"}, "unknown_type"),
    "one word": ("launch", {"type": "launch"}, "unknown_type"),
    "a query": ("job.list", {"type": "job.list"}, "unknown_type"),
    "another key": ("job.cancel", submit(), "key_mismatch"),
    "unknown field": ("job.submit", submit(gpu=1), "invalid"),
    "huge number": ("job.submit", submit(replicas=10**30), "invalid"),
    "over 1 MiB": ("job.submit", submit(env={"A": "x" * 2**20}), "too_large"),
}


def takeovers(caller):
    return caller.heard(type="service.started")


@pytest.mark.parametrize("case", BAD)
def test_a_bad_command_is_rejected_and_the_next_works(caller, protocol, case):
    kind, body, code = BAD[case]
    readable = isinstance(body, dict)
    body = {**body, "id": unique()} if readable else body + protocol.encode()
    if readable or protocol != "mqtt3":
        rejection = caller.call(f"covey.cmd.{kind}", body)
    else:
        caller.send(f"covey.cmd.{kind}", body)
        rejection = caller.event(type="command.rejected")
    assert rejection["data"]["code"] == code
    assert rejection["subject"].startswith(body["id"] if readable else "unreadable-")
    caller.settle()
    assert caller.heard(type="command.rejected") == [rejection]
    assert not takeovers(caller)


@pytest.mark.parametrize(
    ("kind", "body", "code"),
    [
        ("job.find", {"type": "job.find"}, "unknown_type"),
        ("node.list", {"type": "job.list"}, "key_mismatch"),
        ("job.get", {"type": "job.get"}, "invalid"),
        ("job.get", {"type": "job.get", "data": {"job": "absent"}}, "not_found"),
        ("job.get", {"type": "job.get", "data": nested(40)}, "malformed"),
        ("job.get", {"type": "job.get", "data": "x" * 2**20}, "too_large"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_query_is_rejected_and_the_next_works(caller, kind, body, code):
    assert caller.call(f"covey.ask.{kind}", {**body, "id": "q"})["data"]["code"] == code
    assert caller.ask("node.list", {})["type"] == "node.views"


def test_a_reply_to_that_is_no_topic_is_rejected(connect):
    body = {**submit(), "id": unique(), "reply_to": 7}
    reply = connect("amqp").call("covey.cmd.job.submit", body)
    assert (reply["data"]["code"], reply["data"]["message"][:9]) == ("invalid", "reply_to:")


ODD = {
    "huge timestamp": {"timestamp": 2**64 - 1},
    "far timestamp": {"timestamp": 2**50},
    "bytes for text": dict.fromkeys(
        ("content_type", "content_encoding", "message_id", "type", "app_id"), b"\xff\xfe"
    ),
    "bytes in headers": {"headers": {b"\xff": b"\xfe", "x-a": b"\xfd", "x-reply-to-topic": 7}},
    "tables": {"headers": {"a": {"b": [1, None]}, "x-a": {"b": [{"c": True}]}}},
    "deep tables": {"headers": {"x-a": nested(60, lambda inner: {"a": inner}), "x-b": 1}},
    "deep arrays": {"content_type": "a/b", "headers": {"x-a": nested(60), "a": nested(60)}},
    "large header": {"headers": {"x-correlation-id": "x" * 130_900}},
    "own offset": {"headers": {"x-stream-offset": "mine", "x-correlation-id": {"a": 1}}},
    "priority": {"priority": 255, "expiration": "600000"},
    "absent queue": {"reply_to": "nobody"},
    "absent exchange": {"reply_to": "/exchanges/absent/%ff"},
    "stale direct reply": {"reply_to": "amq.rabbitmq.reply-to.g1h2AA==.x"},
    "reply into the log": {"reply_to": "covey.log"},
}


@pytest.mark.parametrize("case", ODD)
def test_odd_properties_do_not_matter(connect, case, monkeypatch):
    caller, name = connect("amqp"), unique()
    with monkeypatch.context() as patch:
        # Other libraries send what pika would not.
        patch.setattr(pika.data, "_MAX_FIELD_NESTING_DEPTH", 100)
        caller.send("covey.ask.job.list", {"type": "job.list", "id": name}, **ODD[case])
        body = {"type": "ports.release", "id": name, "data": {"lease": name}}
        caller.send("covey.cmd.ports.release", body, **ODD[case])
    assert caller.event(causationid=name)["type"] == "ports.released"
    other = connect("amqp")
    other.settle()
    caller.event(type="allocation.released")
    assert not takeovers(caller)


@pytest.mark.parametrize("odd", [{"reply_to": b"\xff\xfe"}, {"headers": {"x-a": Decimal(1)}}])
def test_what_the_broker_cannot_log_harms_only_its_sender(connect, odd):
    sender, other = connect("amqp"), connect("amqp")
    with suppress(pika.exceptions.ConnectionClosedByBroker):
        sender.send("covey.ask.job.list", {"type": "job.list", "id": "q"}, **odd)
        sender.send("covey.cmd.job.list", {"type": "job.list", "id": unique()}, **odd)
        sender.event(type="command.rejected")
    assert other.ask("job.list", {})["type"] == "job.views"
    other.settle()
    assert not takeovers(other)


def test_odd_keys_and_the_largest_body_are_rejected(connect):
    caller = connect("amqp")
    for key in (b"covey.cmd.\xff.\xfe", "covey.cmd", "covey.cmd." + "a." * 122):
        assert caller.call(key, {**submit(), "id": unique()})["data"]["code"] == "key_mismatch"
    assert caller.call("covey.cmd.job.submit", b"")["data"]["code"] == "malformed"
    assert caller.command("job.submit", {"name": "x" * 15 * 2**20})["data"]["code"] == "too_large"
    caller.settle()
    assert not takeovers(caller)


def test_a_new_reader_gets_through_all_that(connect, site):
    caller = connect("amqp")
    job = caller.command("job.submit", {"command": ["true"]})["subject"]
    caller.event(type="job.succeeded", subject=job)
    replayed = site.cluster.json("replay")
    assert [(one["job"], one["state"]) for one in replayed["jobs"]] == [(job, "succeeded")]
