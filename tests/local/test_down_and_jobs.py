"""What `down` does with running and waiting jobs."""

import os
import signal

import pytest

import covey
from covey_schemas.nodes import DrainNode
from tests.harness import wait_for

SLOW_TO_STOP = "trap 'sleep 1; echo saved; exit' TERM; echo up; while :; do sleep 0.05; done"


@pytest.fixture
def local(blank, broker):
    del blank.env["COVEY_URL"]
    blank.up = lambda: blank.covey("up", "--broker", broker.url, "--name", "own", "--cpus", 1)
    blank.up()
    return blank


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
        assert "stopping job again, to run again" in local.covey("down", "--requeue").stderr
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
