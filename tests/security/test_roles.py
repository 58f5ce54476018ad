"""The broker lets each role do its work, and refuses it all else."""

import asyncio
import json
import os
import shlex
import subprocess

import pytest
from pika import BasicProperties
from pika.exceptions import ChannelClosedByBroker

from covey import tokens
from covey.local.broker.config import environment, read_settings
from covey.local.broker.download import rabbitmq_prefix
from covey_bus import topology
from covey_bus.connection import Connection, Refused
from covey_schemas import forwarding
from covey_schemas.catalog import EVENTS, NODE_EVENTS
from tests.forwarding import talking
from tests.harness import wait_for

ALL = {"node", "submit", "observe"}
NODE, SUBMIT, NOBODY = {"node"}, {"submit"}, set()

PUBLISH = {
    "covey.ask.job.list": ALL,
    "covey.call.output.read.nowhere": ALL,
    "covey.call.input.write.nowhere": SUBMIT,
    **{f"covey.call.{kind.TYPE}.nowhere": SUBMIT for kind in forwarding.QUERIES},
    "covey.cmd.job.submit": SUBMIT,
    "covey.cmd.process.start": SUBMIT,
    "covey.cmd.allocation.release.7": NOBODY,
    "covey.node.far": NOBODY,
    "covey.beat.nowhere": NODE,
    "covey.reply.someone": NODE,
    "covey.file.abc": NODE | SUBMIT,
    "covey.snapshot.job-driver": NOBODY,
    "covey.log": NOBODY,
    **{f"covey.evt.{kind}.x": NODE if kind in NODE_EVENTS else NOBODY for kind in EVENTS},
}
BIND = {
    "covey.evt.#": ALL,
    "covey.evt.*.*.train-1": ALL,
    "covey.reply.mine": ALL,
    "my.replies.#": ALL,
    "covey.node.nowhere": NODE,
    "covey.call.*.*.nowhere": NODE,
    **dict.fromkeys(("#", "*.#", "covey.#", "covey.*.#", "#.far", "covey.mqtt"), NOBODY),
    **dict.fromkeys(("covey.reply.*", "covey.reply.#", "covey.call.#", "covey.node.*"), NOBODY),
    **dict.fromkeys(("covey.reply.*.amqp-only", "covey.call.connection.read.far"), NOBODY),
    **dict.fromkeys(("covey.file.#", "covey.ask.#"), NOBODY),
}
DECLARE = {
    "": ALL,
    "mine": ALL,
    "covey.reply.mine": ALL,
    "covey.node.nowhere": NODE,
    "covey.service.job-driver": NOBODY,
    "covey.snapshot.other": NOBODY,
    "covey.other": NOBODY,
}
READ = {
    "covey.log": ALL,
    "covey.snapshot.test": ALL,
    "covey.files": NODE | SUBMIT,
    "covey.key": NODE,
}


def allowed(channel, action):
    spare = channel.connection.channel()
    spare.confirm_delivery()
    try:
        action(spare)
    except ChannelClosedByBroker as error:
        assert error.reply_code == 403, error
        return False
    spare.close()
    return True


def own_queue(channel):
    return channel.queue_declare("", exclusive=True).method.queue


def read_stream(channel, name):
    channel.basic_qos(prefetch_count=1)
    channel.basic_consume(name, lambda *_: None)


@pytest.mark.parametrize("role", sorted(ALL))
@pytest.mark.parametrize(
    ("table", "action"),
    [
        (PUBLISH, lambda channel, key: channel.basic_publish("covey", key, b"{}")),
        (BIND, lambda channel, key: channel.queue_bind(own_queue(channel), "covey", key)),
        (DECLARE, lambda channel, name: channel.queue_declare(name, exclusive=True)),
        (READ, read_stream),
    ],
    ids=["publish", "bind", "declare", "read"],
)
def test_the_broker_allows_exactly_what_the_role_needs(channel_of, role, table, action):
    if table is READ:
        with channel_of("owner") as owner:
            for name in ("covey.snapshot.test", "covey.files"):
                try:
                    owner.connection.channel().queue_declare(name, passive=True)
                except ChannelClosedByBroker:
                    owner.queue_declare(name, durable=True, arguments={"x-queue-type": "stream"})
    with channel_of(role) as channel:
        found = {name: allowed(channel, lambda c, name=name: action(c, name)) for name in table}
    assert found == {name: role in roles for name, roles in table.items()}


@pytest.mark.parametrize("role", sorted(ALL))
def test_no_token_changes_the_topology_or_writes_past_the_exchange(channel_of, role):
    actions = {
        "default": lambda c: c.basic_publish("", "covey.log", b"{}"),
        "stock": lambda c: c.basic_publish("amq.topic", "covey.cmd.job.submit", b"{}"),
        "hear stock": lambda c: c.queue_bind(own_queue(c), "amq.topic", "#"),
        "cc": lambda c: by_header("CC")(c, "covey.cmd.allocation.release.7", b"{}"),
        "bcc": lambda c: by_header("BCC")(c, "covey.node.far", b"{}"),
        "delete log": lambda c: c.queue_delete("covey.log"),
        "delete key": lambda c: c.queue_delete("covey.key"),
        "delete exchange": lambda c: c.exchange_delete("covey"),
        "unbind": lambda c: c.queue_unbind("covey.log", "covey", "covey.cmd.#"),
        "bind key": lambda c: c.queue_bind("covey.key", "covey", "covey.evt.#"),
        "hear a service": lambda c: c.basic_get("covey.service.job-driver"),
    }
    with channel_of(role) as channel:
        assert [name for name, action in actions.items() if allowed(channel, action)] == []


def by_header(name):
    def send(channel, key, body):
        properties = BasicProperties(headers={name: [key]})
        channel.basic_publish("covey", "covey.ask.job.submit", body, properties)

    return send


def by_own_exchange(channel, key, body):
    channel.exchange_declare("mine", "fanout", auto_delete=True)
    channel.exchange_bind("covey", "mine")
    channel.basic_publish("mine", key, body, BasicProperties(headers={"x-exchange": "covey"}))
    channel.exchange_delete("mine")


def by_dead_letter(channel, key, body):
    route = {"x-dead-letter-exchange": "covey", "x-dead-letter-routing-key": key}
    queue = channel.queue_declare("", exclusive=True, arguments=route).method.queue
    channel.exchange_declare("mine", "fanout", auto_delete=True)
    channel.queue_bind(queue, "mine")
    channel.basic_publish("mine", "", body)
    channel.basic_reject(wait_for(lambda: channel.basic_get(queue)[0]).delivery_tag, requeue=False)
    channel.exchange_delete("mine")


@pytest.mark.parametrize(
    ("role", "send"),
    [("owner", by_header("BCC")), ("observe", by_own_exchange), ("observe", by_dead_letter)],
    ids=["header", "exchange", "dead-letter"],
)
def test_a_command_that_goes_around_topic_permissions_has_no_effect(head, channel_of, role, send):
    """These do reach the log. The owner stands for a user of a broker that checks no headers."""
    job = f"around-{os.urandom(4).hex()}"
    body = json.dumps({"type": "job.submit", "id": job, "data": {"job": job, "command": ["true"]}})
    with channel_of(role) as channel:
        channel.basic_qos(prefetch_count=1000)
        logged = []
        channel.basic_consume(
            "covey.log", lambda *m: logged.append(m[3]), arguments={"x-stream-offset": "next"}
        )
        send(channel, "covey.cmd.job.submit", body)
        wait_for(lambda: channel.connection.process_data_events() or body.encode() in logged, 10)
    head.covey("run", "--", "true")
    assert job not in head.covey("jobs", "--json").stdout
    assert job not in head.covey("events", "--from-start").stdout


def test_a_node_answers_no_query_that_came_under_another_key(channel_of):
    def ask(channel, key, call_id, **properties):
        body = json.dumps({"type": "input.write", "id": call_id, "data": {}})
        reply = BasicProperties(reply_to="/exchanges/covey/covey.reply.cc", **properties)
        channel.basic_publish("covey", key, body, reply)

    with channel_of("observe") as observer, channel_of("owner") as owner:
        queue = own_queue(observer)
        observer.queue_bind(queue, "covey", "covey.reply.cc")
        ask(owner, "any.key.input.write", "cc", headers={"CC": ["covey.node.far"]})
        ask(owner, "covey.call.input.write.far", "proper")
        first = wait_for(lambda: observer.basic_get(queue, auto_ack=True)[2])
    assert json.loads(first)["causationid"] == "proper"


def test_a_reply_address_that_a_node_may_not_write_to_does_not_cut_it_off(head, channel_of):
    body = json.dumps({"type": "output.read", "id": "q", "data": {}})
    with channel_of("observe") as channel:
        queue = own_queue(channel)
        channel.queue_bind(queue, "covey", "my.replies")
        for address in (queue, "/exchanges/covey/my.replies"):
            properties = BasicProperties(reply_to=address)
            channel.basic_publish("covey", "covey.call.output.read.far", body, properties)
        assert wait_for(lambda: channel.basic_get(queue, auto_ack=True)[0]).exchange == "covey"
    assert head.covey("run", "--", "echo", "still here").stdout == "still here\n"
    assert head.far.logs().count("node far is connected") == 1


def test_each_role_does_its_work_and_an_observer_cannot_unseal(head, as_role):
    script = 'cat; echo "$COVEY_NODE ${#SECRET}"'
    head.far.env["SECRET"] = secret = os.urandom(8).hex()
    done = as_role("submit", "run", "--name", "sealed", "--", "sh", "-c", script, input="in\n")
    assert done.stdout == "in\nfar 16\n"

    [job] = [
        job["job"]
        for job in json.loads(as_role("observe", "jobs", "--json").stdout)
        if job["name"] == "sealed"
    ]
    assert as_role("observe", "logs", job).stdout == done.stdout
    events = as_role("observe", "events", "--from-start", "--job", job).stdout
    assert "job.succeeded" in events
    assert secret not in events + as_role("observe", "show", job, "--json").stdout
    replayed = json.loads(as_role("observe", "replay", "--json").stdout)
    assert job in [one["job"] for one in replayed["jobs"]]

    async def cluster_key(role):
        async with await Connection.open(tokens.read(head.tokens[role], "").url, "test") as link:
            return await topology.private_key(link)

    assert len(asyncio.run(cluster_key("node"))) == 32
    for role in ("observe", "submit"):
        with pytest.raises(Refused, match="ACCESS_REFUSED"):
            asyncio.run(cluster_key(role))


@pytest.mark.parametrize(
    ("role", "command", "complaint"),
    [
        ("observe", ["submit", "--", "true"], "may not send job.submit"),
        ("node", ["cancel", "1"], "may not send job.cancel"),
        ("submit", ["node", "--name", "lesser"], "may not run node lesser"),
        ("node", ["service", "all"], "may not run"),
    ],
)
def test_a_lesser_token_gets_one_clear_error(as_role, role, command, complaint):
    done = as_role(role, *command, check=False, timeout=60)
    assert done.returncode == 125
    assert complaint in done.stderr
    assert "Traceback" not in done.stderr


def test_a_submitter_forwards_from_another_machine_and_no_other_role_does(head, as_role):
    job = as_role("submit", "submit", "--ports", "1", "--", *talking.ECHO).stdout.strip()
    forward, port = talking.start(head.far, job, env={"COVEY_TOKEN": head.tokens["submit"]})
    assert talking.who(port)[0] == "far"
    for role in ("observe", "node"):
        assert "may not send connection.open" in as_role(role, "forward", job, check=False).stderr
    as_role("submit", "cancel", job)
    assert forward.wait(60) == 0


def test_the_printed_commands_give_a_user_the_role(head, channel_of):
    folder, prefix = head.home / "broker", rabbitmq_prefix()
    token = head.covey("token", "--role", "observe", "--name", "promoted").stdout
    script = head.covey("token", "--role", "submit", "--name", "promoted", "--permissions", "/")
    for line in script.stdout.splitlines():
        program, *arguments = shlex.split(line)
        subprocess.run(
            [prefix / "lib/rabbitmq/sbin" / program, *arguments],
            cwd=folder,
            env=environment(prefix, read_settings(folder)),
            check=True,
        )
    head.far.covey("run", "--", "true", env={"COVEY_TOKEN": token})
