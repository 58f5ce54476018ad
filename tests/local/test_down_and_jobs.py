"""What `down` does with running and waiting jobs."""

import getpass
import os
import signal
from functools import partial

import pytest

import covey
from covey_schemas.nodes import DrainNode
from tests.harness import wait_for

LOOP = "echo up; while :; do sleep 0.05; done"
SLOW_TO_STOP = f"trap 'sleep 1; echo saved; exit' TERM; {LOOP}"


@pytest.fixture
def local(local):
    local.up = partial(local.up, "--name", "own", "--cpus", 1)
    local.up()
    return local


def test_running_jobs_are_cancelled_with_their_grace_and_waiting_ones_stay(local, broker, tmp_path):
    attached = local.popen("run", "--job", "busy", "--", "sh", "-c", SLOW_TO_STOP)
    assert attached.stdout.readline() == "up\n"
    with covey.connect(broker.url) as client:
        waiting = client.submit("echo ran >> runs", cwd=tmp_path, node_retries=0)

        said = local.covey("down").stderr
        assert "cancelling job busy" in said
        assert "1 waiting job stays queued" in said
        stdout, stderr = attached.communicate(timeout=30)
        assert (attached.returncode, stdout) == (130, "saved\n")
        assert "job busy was cancelled" in stderr
        assert not (tmp_path / "runs").exists()

        local.up()
        outcome = waiting.wait(timeout=60)
        assert (outcome.state, outcome.attempt) == ("succeeded", 1)
        assert client.job("busy").view().state == "cancelled"


def test_requeued_jobs_run_again_and_a_users_drain_outlasts_down(local, broker):
    with covey.connect(broker.url) as client:
        job = client.submit(["sleep", 600], job="again")
        wait_for(lambda: job.view().state == "running")
        said = local.covey("down", "--requeue").stderr
        assert f"stopping job again ({getpass.getuser()}), to run again" in said
        local.up()
        wait_for(lambda: (view := job.view()).state == "running" and view.attempt == 2)

        client.send(DrainNode("own", "a new disk"))
        client.submit(["true"])
        local.covey("down")
        local.up()
        assert [(n["state"], n["reason"]) for n in local.json("nodes")] == [
            ("draining", "a new disk")
        ]


def test_down_goes_on_when_the_services_are_away_and_says_what_that_means(local):
    pids = local.pids()
    os.kill(pids["services"], signal.SIGSTOP)
    assert "stopped, not cancelled" in local.covey("down").stderr
    assert local.processes() == []


def test_an_array_is_cancelled_though_its_view_lists_no_task_of_this_node(local, broker):
    local.start_node("other", "--cpus", 1)
    with covey.connect(broker.url) as client:
        client.drain("own")
        local.covey("submit", "--job", "wide", "--array", "0-100", "--cpus", 0.01, "sleep", 600)
        job = client.job("wide")
        wait_for(lambda: job.view().array.running == 100)
        client.resume("own")
        wait_for(lambda: job.view().array.running == 101)
        assert {process.node for process in job.view().processes} == {"other"}
    assert "cancelling job wide" in local.covey("down").stderr


def test_a_down_that_is_killed_leaves_a_cluster_that_run_reopens(local, tmp_path):
    script = f"trap 'echo stopping; until [ -e go ]; do sleep 0.05; done; exit' TERM; {LOOP}"
    attached = local.popen("run", "--grace", 600, "--", "sh", "-c", script, cwd=tmp_path)
    assert attached.stdout.readline() == "up\n"
    down = local.popen("down")
    assert attached.stdout.readline() == "stopping\n"
    assert [node["state"] for node in local.json("nodes")] == ["draining"]
    down.kill()
    (tmp_path / "go").touch()
    assert local.covey("run", "--", "echo", "open").stdout == "open\n"
