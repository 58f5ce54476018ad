"""A forward serves its own user alone, and leads only where that user's job listens."""

from contextlib import closing
from pathlib import Path

import pytest

from covey import tokens
from covey_schemas import limits
from tests.forwarding import echo
from tests.forwarding.talking import exchange, start
from tests.harness import wait_for
from tests.people.test_rights import Client
from tests.wire.callers import unique

SAY = """
import socket, sys
try:
    with socket.create_connection((sys.argv[1], int(sys.argv[2])), timeout=60) as connection:
        connection.sendall(b"hello")
        print(connection.recv(5).decode())
except ConnectionError:
    print("reset")
"""


def say(person, port, host="127.0.0.1"):
    return person.run("python", "-c", SAY, host, str(port)).stdout.strip()


@pytest.fixture(scope="module")
def jobs(alice, bob):
    """The running process of a server of each."""
    command = "--ports", "1", "--", "python", "-c", Path(echo.__file__).read_text()
    ids = {person: person.covey("submit", *command).stdout.strip() for person in (alice, bob)}
    for person, job in ids.items():
        wait_for(lambda person=person, job=job: person.json("show", job)["state"] == "running")
    yield {one: {"job": job, **one.json("show", job)["processes"][0]} for one, job in ids.items()}
    for person, job in ids.items():
        person.covey("cancel", job)


def test_only_the_same_uid_may_use_the_local_port(jobs, alice, bob):
    forward, port = start(alice, jobs[alice]["job"])
    for host in ("127.0.0.1", "::1", "::ffff:127.0.0.1"):
        assert (say(alice, port, host), say(bob, port, host)) == ("hello", "reset")
    with pytest.raises(OSError):
        exchange(port, b"from root")
    forward.terminate()
    assert f"refused a connection of uid {bob.uid}" in forward.communicate()[1]


def test_only_the_owner_and_admins_forward_and_only_to_that_job(jobs, alice, bob, shared):
    refused = bob.covey("forward", jobs[alice]["job"], check=False)
    assert (refused.returncode, refused.stdout) == (125, "") and "belongs to" in refused.stderr
    admins, port = start(shared, jobs[alice]["job"])
    assert (exchange(port, b"hello"), say(bob, port)) == (b"hello", "reset")
    bobs, port = start(bob, jobs[bob]["job"], jobs[alice]["ports"][0])
    assert say(bob, port) == "reset"
    for forward in (admins, bobs):
        forward.terminate()
        forward.communicate()


def test_an_id_and_a_share_of_connections_are_one_users(jobs, alice, bob, shared):
    def client(role, person):
        options = "--role", role, "--user", person.name, "--name", f"forward-{role}"
        return closing(Client(tokens.read(shared.covey("token", *options).stdout, "the token")))

    def connect(caller, person, name):
        place = {"process": jobs[person]["id"], "port": jobs[person]["ports"][0]}
        return caller.call("connection.open", node="main", connection=name, wait=10, **place)

    names = [unique() * 2 for _ in range(limits.FORWARDED_CONNECTIONS // 4 + 1)]
    first = {"node": "main", "connection": names[0]}
    with client("submit", alice) as owner, client("submit", bob) as other:
        codes = [connect(owner, alice, name)["data"].get("code") for name in names]
        assert (codes[0], codes[-1]) == (None, "busy")
        owner.do("connection.write", **first, data="aGk=")
        with client("admin", bob) as admin, client("observe", alice) as observer:
            for caller in (other, admin, observer):
                for kind in ("connection.read", "connection.write"):
                    code = caller.call(kind, **first)["data"]["code"]
                    assert code == ("forbidden" if caller is observer else "not_found")
                caller.call("connection.close", **first)
        assert connect(other, bob, names[0])["data"] == {"listening": True}
        assert other.do("connection.read", **first)["data"] == ""
        other.do("connection.close", **first)
        assert owner.do("connection.read", **first, wait=10)["data"] == "aGk="
        for name in names:
            owner.do("connection.close", node="main", connection=name)
