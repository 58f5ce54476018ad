"""One cluster that listens with TLS, on a loopback address other than its plain one."""

from contextlib import contextmanager

import pika
import pytest

from covey import tokens
from tests.harness import Cluster

ADDRESS = "127.0.0.2"


@pytest.fixture(scope="session")
def head(tmp_path_factory):
    """Its own node `head` has no cores, so jobs go to `far`, which joined by token."""
    folder = tmp_path_factory.mktemp("secure")
    with Cluster(folder / "head") as head, Cluster(folder / "far") as far:
        head.invitation = head.covey("up", "--listen", ADDRESS, "--name", "head", "--cpus", "0")
        head.tokens = {"node": head.invitation.stdout.split()[-1]}
        for role in ("submit", "observe"):
            head.tokens[role] = head.covey("token", "--role", role).stdout.strip()
        head.far = far
        far.env["COVEY_URL"] = head.url
        head.joined = far.start_node("far", "--join", head.tokens["node"], "--cpus", "4")
        del far.env["COVEY_URL"]
        yield head


@pytest.fixture(scope="session")
def as_role(head):
    """Runs a command on the other machine, with a role's token."""
    return lambda role, *args, **options: head.far.covey(
        *args, env={"COVEY_TOKEN": head.tokens[role]}, **options
    )


@pytest.fixture(scope="session")
def channel_of(head, as_role):
    """A pika channel with confirms, made from nothing but what `covey url` prints."""
    urls = {role: as_role(role, "url").stdout.strip() for role in head.tokens}
    urls["owner"] = head.url

    @contextmanager
    def connect(role):
        with pika.BlockingConnection(pika.URLParameters(urls[role])) as connection:
            channel = connection.channel()
            channel.confirm_delivery()
            yield channel

    return connect


@pytest.fixture
def observer(head):
    return tokens.read(head.tokens["observe"], "test")
