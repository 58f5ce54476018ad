import os
import signal
import sys

import pytest

import covey
from tests.harness import wait_for

LISTENER = """
import os, signal, subprocess, sys
signal.pthread_sigmask(signal.SIG_BLOCK, heard := {signal.SIGUSR1, signal.SIGUSR2})
unblock = lambda: signal.pthread_sigmask(signal.SIG_SETMASK, [])
worker = subprocess.Popen(["sleep", "600"], preexec_fn=unblock)
print("ready")
while signal.sigwait(heard) == signal.SIGUSR1:
    print("signal")
print("worker", "lives" if worker.poll() is None else "died")
worker.kill()
"""


@pytest.fixture
def client(cluster):
    with covey.connect(cluster.url) as client:
        yield client


def output(job, **which):
    return b"".join(part.data for part in job.logs(**which)).decode().split("\n")[:-1]


def listening(client, **options):
    shell = ["sh", "-c", '"$0" -c "$1" | cat; echo shell lives', sys.executable, LISTENER]
    job = client.submit(shell, **options)
    wait_for(lambda: output(job))
    return job


def test_a_signal_and_a_warning_reach_the_program_and_not_its_shell_or_workers(cluster, client):
    job = listening(client, time_limit="2h", warn="USR2@1h")
    cluster.covey("signal", job.id, "sigusr1")
    wait_for(lambda: "signal" in output(job))
    said = cluster.covey("update", job.id, "--time-limit", "1h").stderr
    assert "time limit of 1h" in said and "USR2@1h is therefore due at once" in said
    assert job.wait(60).state == "succeeded"
    assert output(job) == ["ready", "signal", "worker lives", "shell lives"]


def test_a_signal_for_a_node_that_is_away_arrives_once_through_any_restart(fresh):
    node = fresh.start_node("a")
    with covey.connect(fresh.url) as client:
        job = listening(client)
        job.signal(signal.SIGUSR1)
        wait_for(lambda: "signal" in output(job))
        os.kill(node.pid, signal.SIGKILL)
        job.signal("USR2")
        fresh.services.kill()
        fresh.start_service("all")
        fresh.start_node("a")
        assert job.wait(60).state == "succeeded"
        assert output(job) == ["ready", "signal", "worker lives", "shell lives"]


def test_a_node_keeps_a_limit_that_was_shortened(client):
    job = client.submit("sleep 600", array=[0], time_limit="1h", time_retries=1)
    wait_for(lambda: job.view().array.running)
    job.update(time_limit=0.2)
    view = job.wait(60)
    assert (view.exit_code, view.array.failures[0].attempt) == (124, 2)


@pytest.mark.parametrize("options", [(), ("--array", "4")])
def test_a_job_requeues_itself(cluster, options):
    script = "test $COVEY_ATTEMPT = 2 || { covey requeue; exit 255; }; echo again"
    assert "again" in cluster.covey("run", *options, "--", "sh", "-c", script).stdout


def test_a_pipeline_is_mended_and_runs_again_in_its_first_environment(cluster, client, tmp_path):
    step = "echo $STEP >> steps"
    first = client.submit("false", cwd=tmp_path, env={"STEP": "one"}, name="to mend")
    second = client.submit(step, cwd=tmp_path, env={"STEP": "two"}, after=first)
    client.submit(step, cwd=tmp_path, env={"STEP": "three"}, after=[first, second]).wait(60)
    rerun = cluster.covey(
        "rerun", "to mend", "--dependents", "--retries", 2, "--", "sh", "-c", step
    )
    views = [client.job(job).wait(60) for job in rerun.stdout.split()]
    assert [view.spec["retries"] for view in views] == [2, 0, 0]
    assert (tmp_path / "steps").read_text().split() == ["one", "two", "three"]


def test_a_sweep_of_gangs_runs_each_rank_of_each_task(client):
    job = client.submit("echo $COVEY_LINE $RANK/$WORLD_SIZE", lines=["a", "b"], replicas=2)
    assert job.wait(60).array.succeeded == 2
    assert sorted(output(job)) == ["a 0/2", "a 1/2", "b 0/2", "b 1/2"]


def test_a_task_that_is_cancelled_before_its_start_is_over_for_every_command(cluster, client):
    job = client.submit(["sleep", "600"], array="0-2", max_parallel=1)
    wait_for(lambda: job.view().array.running)
    cluster.covey("cancel", job.id, "--task", 1, "--task", 2)
    assert job.view().array.cancelled_tasks == "1-2"
    assert "was cancelled" in cluster.covey("show", job.id, "--task", 1).stdout
    assert cluster.covey("logs", job.id, "--task", 1, "--follow").stdout == ""
    assert "was cancelled" in cluster.covey("exec", job.id, "--task", 1, check=False).stderr
    assert "has ended" in cluster.covey("forward", job.id, 80, "--task", 1, check=False).stderr
    job.cancel()
    job.wait(60)


def test_a_rerun_can_drop_options(cluster, client):
    job = client.submit("true", hold=True, keep_up=True, memory="1G")
    job.cancel()
    job.wait(60)
    again = cluster.covey("rerun", job.id, "--without", "keep-up", "--without", "memory").stdout
    view = client.job(again.strip()).wait(60)
    assert (view.state, view.resources["memory"]) == ("succeeded", None)
    assert "keep_up" in cluster.covey("rerun", job.id, "--without", "keepup", check=False).stderr
