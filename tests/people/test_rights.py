"""Every type of message in every role, on a real broker. A new type fails until it has a row."""

import json
from contextlib import closing

import paho.mqtt.client as paho
import pika
import pytest
from pika.exceptions import ChannelClosedByBroker

from covey import tokens
from covey_schemas import catalog, keys, senders
from covey_schemas.base import NODE
from tests import ports
from tests.harness import wait_for
from tests.wire.callers import PATIENCE, Mqtt, unique

ROLES = ("owner", "other", "observer", "node", "join", "admin")
EVERYONE = "owner other observer node admin"
USERS, OWNER, ADMIN = "owner other admin", "owner admin", "admin"
SLEEP = {"node": "main", "command": ["sleep", "600"], "attach": "pipe"}


class Client:
    """A plain AMQP client with a token's login."""

    def __init__(self, token):
        self.token, self.login = token, token.name
        self._connect()

    def _connect(self):
        self.connection = pika.BlockingConnection(pika.URLParameters(self.token.amqp_url))

    def refuses(self, action):
        """Whether the broker refuses what `action` does with a channel."""
        channel = self.connection.channel()
        channel.confirm_delivery()
        try:
            action(channel)
        except ChannelClosedByBroker as error:
            assert error.reply_code == 403, error
            # On the same connection, pika would raise this error again at a later call.
            self.close()
            self._connect()
            return True
        channel.close()
        return False

    def may_publish(self, key):
        return not self.refuses(lambda channel: channel.basic_publish("covey", key, b""))

    def own_queue(self, channel):
        queue = f"covey.reply.{self.login}.{unique()}"
        channel.queue_declare(queue, exclusive=True)
        return queue

    def call(self, kind, **data):
        """The reply, with the broker's refusal as the code `forbidden`."""
        key = keys.command(kind) if kind in catalog.COMMANDS else keys.query(kind)
        if kind in catalog.QUERIES and catalog.QUERIES[kind].SERVICE == NODE:
            key = keys.node_query(kind, data["node"])
        replies = []

        def send(channel):
            channel.queue_bind(queue := self.own_queue(channel), "covey", queue)
            body = json.dumps({"type": kind, "id": unique(), "data": data})
            to = pika.BasicProperties(reply_to=keys.topic_reply_to(queue))
            channel.basic_publish("covey", f"{key}.{self.login}", body, to)
            *_, reply = next(channel.consume(queue, True, inactivity_timeout=PATIENCE))
            replies.append(json.loads(reply))

        return {"data": {"code": "forbidden"}} if self.refuses(send) else replies[0]

    def do(self, kind, **data):
        reply = self.call(kind, **data)
        assert reply.get("type", "command.rejected") != "command.rejected", reply
        return reply["data"]

    def close(self):
        self.connection.close()


@pytest.fixture
def roles(shared, alice, bob):
    def issue(*options):
        return Client(tokens.read(shared.covey("token", *options).stdout, "the token"))

    clients = {
        "owner": issue("--role", "submit", "--user", alice.name, "--name", "table"),
        "other": issue("--role", "submit", "--user", bob.name, "--name", "table"),
        "observer": issue("--role", "observe", "--user", alice.name, "--name", "wall"),
        "join": issue("--role", "node", "--name", "table"),
        "admin": issue("--role", "admin", "--user", bob.name, "--name", "desk"),
    }
    own = clients["join"].do("token.issue", role="node", user="table", secret="s" * 32)
    clients["node"] = Client(tokens.read(own["token"], "the token"))
    yield clients
    for client in clients.values():
        client.close()


class Things:
    """Makes what the owner has, anew for each try, and gives it all back."""

    def __init__(self, owner, admin):
        self._owner, self._admin, self.user = owner, admin, senders.of_login(owner.login).user

    def job(self, **spec):
        return self._owner.do("job.submit", **{"command": ["sleep", "600"], **spec})["job"]

    def failed_array(self):
        job = self.job(command=["false"], array="0")
        wait_for(lambda: self._owner.do("job.get", job=job, wait=5)["state"] == "failed")
        return job

    def allocation(self):
        self._owner.do("allocation.request", allocation=(name := unique()), resources={"cpus": 0.1})
        return name

    def process(self, **spec):
        within = self.allocation()
        ids = self._owner.do("process.start", processes=[SLEEP | spec], allocation=within)
        wait_for(
            lambda: self._owner.do("process.ping", processes=ids["processes"])["processes"]["main"][
                0
            ]["pid"]
        )
        return ids["processes"]["main"][0]

    def pool(self):
        return self._owner.do("pool.create", pool=unique(), first=30_200, count=50)["pool"]

    def lease(self):
        return self._owner.do("ports.acquire", lease=unique(), nodes={"main": 1})["lease"]

    def token(self):
        self._admin.do("token.issue", role="submit", user=self.user, name="doomed")
        return "doomed"


CALLS = {
    # Who may send it, and its data, which acts on what the owner has.
    "job.submit": (USERS, lambda has: {"command": ["true"]}),
    "job.cancel": (OWNER, lambda has: {"job": has.job()}),
    "job.rerun": (OWNER, lambda has: {"job": has.failed_array()}),
    "job.update": (OWNER, lambda has: {"job": has.job(), "name": "new"}),
    "job.signal": (OWNER, lambda has: {"job": has.job(), "signal": "USR1"}),
    **dict.fromkeys(
        ("job.hold", "job.release", "job.requeue"), (OWNER, lambda has: {"job": has.job()})
    ),
    "process.adjust": (
        OWNER,
        lambda has: {"processes": {"main": [has.process()]}, "signal": "HUP"},
    ),
    "allocation.update": ("", lambda has: {"priority": 1}),
    "process.start": (OWNER, lambda has: {"processes": [SLEEP], "allocation": has.allocation()}),
    "process.stop": (OWNER, lambda has: {"processes": {"main": [has.process()]}}),
    "process.clear": (OWNER, lambda has: {"processes": {"main": [has.process()]}}),
    "allocation.request": (
        OWNER,
        lambda has: {"allocation": unique(), "replaces": has.allocation()},
    ),
    "allocation.release": (OWNER, lambda has: {"allocation": has.allocation()}),
    "pool.create": (OWNER, lambda has: {"pool": has.pool(), "first": 30_200, "count": 50}),
    "pool.destroy": (OWNER, lambda has: {"pool": has.pool()}),
    "cluster.resolve": (USERS, lambda has: {"lease": unique(), "dataset": "absent"}),
    "ports.acquire": (
        OWNER,
        lambda has: {"lease": unique(), "nodes": {"main": 1}, "pool": has.pool()},
    ),
    "ports.release": (OWNER, lambda has: {"lease": has.lease()}),
    "node.drain": (ADMIN, lambda has: {"node": "absent"}),
    "node.resume": (ADMIN, lambda has: {"node": "absent"}),
    "node.remove": (ADMIN, lambda has: {"node": "absent"}),
    "node.stop": (ADMIN, lambda has: {"node": "absent"}),
    "supply.report": (ADMIN, lambda has: {"provisioner": "p"}),
    "supply.demand": (ADMIN, lambda has: {}),
    "output.read": (OWNER, lambda has: {"node": "main", "cursors": [{"process": has.process()}]}),
    "input.write": (OWNER, lambda has: {"node": "main", "process": has.process(), "data": "eA=="}),
    "connection.open": (
        OWNER,
        lambda has: {"node": "main", "process": has.process(), "port": ports.spare()[0]},
    ),
    # An id stands for the sender's own connection, so here it stands for none.
    **dict.fromkeys(
        ("connection.read", "connection.write", "connection.close"),
        (USERS, lambda has: {"node": "main", "connection": "c" * 32}),
    ),
    "token.issue": (ADMIN, lambda has: {"role": "submit", "user": has.user, "name": "doomed"}),
    "token.revoke": (OWNER, lambda has: {"user": has.user, "name": has.token()}),
    "token.list": (USERS, lambda has: {}),
    "quota.set": (ADMIN, lambda has: {"user": "absent", "gpus": 1}),
    "quota.clear": (ADMIN, lambda has: {"user": "absent"}),
    "config.set": (ADMIN, lambda has: {"key": "queue", "value": "fair"}),
    "usage.idle": (EVERYONE, lambda has: {}),
    **dict.fromkeys(("usage.get", "quota.list", "config.list"), (EVERYONE, lambda has: {})),
    "job.get": (EVERYONE, lambda has: {"job": has.job()}),
    "job.tasks": (EVERYONE, lambda has: {"job": has.job(array="0")}),
    "process.ping": (EVERYONE, lambda has: {"processes": {"main": [has.process()]}}),
    "allocation.why": (EVERYONE, lambda has: {"allocation": has.allocation()}),
    **dict.fromkeys(
        ("job.list", "device.list", "ports.list", "node.list", "cluster.get"),
        (EVERYONE, lambda has: {}),
    ),
    **{
        f"{service}.status": (EVERYONE, lambda has: {})
        for service in ("driver", "scheduler", "allocator", "manager")
    },
}


def give_back(admin, made):
    """End all that the tries have made, as the answers in `made` tell of it."""
    undo = {"job": "job.cancel", "allocation": "allocation.release", "lease": "ports.release"}
    for field, kind in (undo | {"pool": "pool.destroy"}).items():
        for name in {data[field] for data in made if isinstance(data, dict) and data.get(field)}:
            admin.call(kind, **{field: name})
    made.clear()


def test_every_call_in_every_role(roles, monkeypatch):
    assert sorted(CALLS) == sorted([*catalog.COMMANDS, *catalog.QUERIES])
    made, call, allowed = [], Client.call, {}

    def recorded(client, kind, **data):
        reply = call(client, kind, **data)
        if kind in catalog.COMMANDS:
            assert reply.get("authid") in (None, senders.of_login(client.login).user)
            made.append(reply["data"])
        return reply

    monkeypatch.setattr(Client, "call", recorded)
    has = Things(roles["owner"], roles["admin"])
    for kind, (_, example) in CALLS.items():
        for role in ROLES:
            data = roles[role].call(kind, **example(has))["data"]
            code = data.get("code") if isinstance(data, dict) else None
            assert code in (None, "forbidden", "not_found", "in_use"), (kind, role, data)
            allowed.setdefault(kind, []).extend([role] * (code != "forbidden"))
            give_back(roles["admin"], made[:])
            made.clear()
    assert {kind: " ".join(who) for kind, who in allowed.items()} == {
        kind: who for kind, (who, _) in CALLS.items()
    }


def test_only_a_node_tells_of_events_and_only_its_own_kinds(roles):
    for role, client in roles.items():
        told = {kind for kind in catalog.EVENTS if client.may_publish(keys.event(kind, "table"))}
        assert told == (catalog.NODE_EVENTS if role == "node" else set()), role
        assert client.may_publish(keys.HEARTBEATS + "table") == (role == "node")
        others = (
            keys.event("node.joined", "main"),
            keys.HEARTBEATS + "main",
            keys.node_queue("main"),
        )
        drivers = (keys.command(kind, "1") for kind in catalog.COMMANDS)
        assert not any(map(client.may_publish, (*others, *drivers))), role


def test_nobody_calls_under_anothers_login(roles):
    for role, client in roles.items():
        for victim in {roles["owner"].login, senders.HEAD.login} - {client.login}:
            for key in ("cmd.job.cancel", "cmd.x", "ask.token.list", "call.output.read.main"):
                assert not client.may_publish(f"covey.{key}.{victim}"), (role, key)
                assert not client.may_publish(f"covey.{key}.{victim}.{client.login}"), (role, key)


def test_only_the_asker_hears_a_reply_and_only_a_node_hears_its_own_orders(roles):
    mine = f"covey.reply.{roles['owner'].login}.x"
    patterns = mine, "covey.reply.#", "covey.reply.*.x", "covey.*.*.x", "#", "covey.mqtt"
    patterns += "covey.ask.#", "covey.call.*.*.main.#", "covey.node.main", "covey.userfile.#"
    for role, client in roles.items():
        heard = [
            pattern
            for pattern in patterns
            if not client.refuses(
                lambda c, p=pattern, who=client: c.queue_bind(who.own_queue(c), "covey", p)
            )
        ]
        assert heard == [mine] * (role == "owner"), role
        assert client.refuses(lambda c: c.queue_declare(mine, exclusive=True)) == (role != "owner")
        assert client.may_publish(mine) == (role == "node")


def test_files_and_the_key_are_read_by_those_who_need_them(roles, alice):
    stream, prefix = keys.file_store(alice.name)

    def readers(name):
        def read(channel):
            channel.basic_qos(prefetch_count=1)
            channel.basic_consume(name, lambda *_: None)

        return [role for role in ROLES if not roles[role].refuses(read)]

    assert readers(stream) == ["owner", "node", "admin"]
    assert readers(keys.KEY_STORE) == ["node"]
    assert all(one.refuses(lambda c: c.queue_declare("covey_log")) for one in roles.values())
    assert readers(keys.LOG) == EVERYONE.split()
    writers = [role for role in ROLES if roles[role].may_publish(prefix + "none.none.end")]
    assert writers == ["owner", "node"]


@pytest.mark.parametrize("version", [paho.MQTTv311, paho.MQTTv5])
def test_the_broker_proves_an_mqtt_sender(roles, alice, version):
    token, other = roles["owner"].token, roles["other"].login
    address = f"covey/reply/{token.name}/{unique()}"
    with closing(Mqtt(token.mqtt_url, version, address)) as client:
        body = {"type": "job.submit", "id": unique(), "data": {"command": ["true"], "user": "root"}}
        answer = client.call(f"covey.cmd.job.submit.{token.name}", body)
        assert answer["authid"] == answer["data"]["user"] == alice.name
        dropped = []
        client.client.on_disconnect = lambda *_: dropped.append(True)
        client.send(
            f"covey.cmd.job.submit.{other}", body | {"data": {"command": ["true"], "job": "forged"}}
        )
        wait_for(lambda: dropped)
    assert roles["owner"].call("job.get", job="forged")["data"]["code"] == "not_found"


def test_a_node_vouches_for_users_and_never_for_admins(roles, alice):
    def code(who, **asked):
        return roles[who].call("token.issue", **asked)["data"].get("code")

    assert code("node", role="submit", user=alice.name, name="local") is None
    assert code("node", role="admin", user=alice.name, name="local") == "forbidden"
    assert code("join", role="submit", user=alice.name, name="local") == "forbidden"
    assert code("join", role="node", user="table", secret="t" * 32) == "exists"


def test_a_token_expires_or_is_revoked_and_its_connections_end(shared, alice, bob):
    assert alice.json("whoami") == {"user": alice.name, "role": "submit", "verified": True}
    for options in (["--role", "admin"], ["--role", "submit", "--user", bob.name]):
        assert "only an admin" in alice.covey("token", *options, check=False).stderr
    for name, options in {"brief": ["--expires", "8s"], "lost": []}.items():
        text = alice.covey("token", "--role", "submit", "--name", name, *options).stdout
        client = Client(tokens.read(text, "the token"))
        if not options:
            assert bob.json("whoami") != json.loads(
                bob.covey("whoami", "--json", env={"COVEY_TOKEN": text}).stdout
            )
            assert bob.covey("token", "--revoke", name, check=False).returncode == 2
            alice.covey("token", "--revoke", name)
        with pytest.raises(pika.exceptions.ConnectionClosedByBroker):
            client.connection.sleep(PATIENCE)
        assert "Get a new one" in alice.covey("jobs", env={"COVEY_TOKEN": text}, check=False).stderr
    states = {one["name"]: one["state"] for one in alice.json("token", "--list")}
    assert (states["brief"], states["lost"]) == ("expired", "revoked")
    assert {one["user"] for one in alice.json("token", "--list")} == {alice.name}
