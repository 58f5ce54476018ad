"""A forward outlasts each part of the cluster, and follows its job to another node."""

import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests import ports
from tests.forwarding.talking import ECHO, dial, rest, start, who
from tests.harness import Cluster, wait_for

pytestmark = pytest.mark.full


def kill(cluster, part):
    os.kill(pid := wait_for(lambda: cluster.pids()[part]), signal.SIGKILL)
    wait_for(lambda: cluster.pids()[part] not in (None, pid))


def test_a_connection_outlasts_the_broker_and_the_services_and_a_forward_the_node(tmp_path):
    data = os.urandom(48 << 20)
    with Cluster(tmp_path / "home") as cluster, ThreadPoolExecutor(1) as pool:
        cluster.covey("up", "--ports", ports.for_jobs())
        cluster.covey("submit", "--job", "echo", "--ports", "1", "--", *ECHO)
        forward, port = start(cluster, "echo")
        with dial(port) as connection, connection.makefile("rb") as stream:
            sending = pool.submit(connection.sendall, data)
            for at, part in enumerate(("broker", "services")):
                assert stream.read(8 << 20) == data[at * 8 << 20 : (at + 1) * 8 << 20]
                kill(cluster, part)
            assert stream.read(32 << 20) == data[16 << 20 :]
            sending.result()
            kill(cluster, "node")
            with pytest.raises(ConnectionResetError):
                rest(connection)
        assert who(port)[1] == "1"
        cluster.covey("cancel", "echo")
        assert forward.wait(60) == 0


def test_it_follows_the_job_away_from_a_lost_node(fresh):
    first = fresh.start_node("first")
    job = fresh.covey("submit", "--ports", "1", "--", *ECHO).stdout.strip()
    _, port = start(fresh, job)
    assert who(port)[:2] == ["first", "1"]
    first.kill()
    with ThreadPoolExecutor(1) as pool:
        held = pool.submit(who, port)
        fresh.lose_node("first")
        # The first attempt lives on here, so the second must have another port.
        fresh.start_node("second", "--ports", "{}-{}".format(*ports.spare()[::9]))
        assert held.result()[:2] == ["second", "2"]
