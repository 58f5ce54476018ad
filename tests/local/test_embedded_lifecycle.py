"""`up` and `down` with the embedded broker, in a home whose path is long and awkward."""

import json
import os
import signal
import socket
from urllib.parse import urlsplit

import psutil
import pytest

from tests.harness import Cluster, is_running, wait_for


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    home = tmp_path_factory.mktemp("lifecycle") / ("my lab's [é] #1 " * 12) / ("x" * 200)
    with Cluster(home) as cluster:
        yield cluster


@pytest.fixture
def running(shared):
    shared.covey("up", "--name", "own")
    return shared


def test_two_ups_at_once_give_one_cluster(shared):
    shared.covey("down")
    ups = [shared.popen("up", "--name", "own") for _ in range(2)]
    outputs = [up.communicate() for up in ups]
    assert [up.returncode for up in ups] == [0, 0], outputs
    assert sorted("already up" in stdout for stdout, _ in outputs) == [False, True]
    names = [process.name() for process in shared.processes()]
    assert (names.count("beam.smp"), names.count("epmd")) == (1, 1)
    assert shared.covey("run", "--", "echo", "hello").stdout == "hello\n"


def test_two_clusters_run_side_by_side(running, cluster):
    assert running.url != cluster.url
    for each, node in ((running, "own"), (cluster, "main")):
        assert each.covey("run", "--", "printenv", "COVEY_NODE").stdout == f"{node}\n"


def test_a_killed_broker_and_epmd_are_restarted_at_the_same_address(running):
    url, before = running.url, running.pids()
    for part in ("epmd", "broker"):
        os.kill(before[part], signal.SIGKILL)
    wait_for(lambda: running.pids()["broker"] not in (None, before["broker"]))
    running.covey("up")
    assert running.covey("run", "--", "echo", "again").stdout == "again\n"
    assert running.url == url
    status = running.json("status")
    assert status["restarts"] == {"epmd": 1, "broker": 1}
    assert status["pids"]["node"] == before["node"]


def test_down_leaves_no_process_and_keeps_the_history_though_a_port_is_taken(running):
    finished = running.covey("submit", "--", "echo", "remembered").stdout.strip()
    running.covey("wait", finished)
    running.covey("submit", "--", "sleep", "999")
    wait_for(lambda: "sleep" in [process.name() for process in running.processes()])
    supervisor = psutil.Process(running.pids()["supervisor"])
    family = [supervisor, *supervisor.children(recursive=True)]
    assert {"epmd", "beam.smp", "sleep"} <= {process.name() for process in family}
    amqp, mqtt = urlsplit(running.url), running.covey("url", "--mqtt").stdout

    running.covey("down")

    assert [process for process in family if is_running(process.pid)] == []
    assert running.processes() == []
    assert "not running" in running.covey("down").stdout
    status = running.covey("status", "--json", check=False)
    assert status.returncode == 3
    assert set(json.loads(status.stdout)["pids"].values()) == {None}

    with socket.create_server(("127.0.0.1", amqp.port)):
        running.covey("up", "--name", "own")
    assert urlsplit(running.url).port != amqp.port
    assert running.covey("url", "--mqtt").stdout == mqtt
    assert running.json("show", finished)["state"] == "succeeded"
    assert running.covey("logs", finished).stdout == "remembered\n"
