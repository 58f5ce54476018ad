import random
import signal
import subprocess

import pytest

from tests.harness import wait_for

SLEEPER = ["sh", "-c", "echo $COVEY_JOB; exec sleep 600"]


def python(source):
    return ["python", "-c", source]


@pytest.mark.parametrize(
    ("arguments", "code"),
    [
        (["sh", "-c", "exit 3"], 3),
        (["sh", "-c", "kill -KILL $$"], 137),
        (["--time-limit", "0.2s", "sleep", "600"], 124),
    ],
)
def test_run_exits_with_the_code_of_the_job_and_says_why_in_one_line(cluster, arguments, code):
    done = cluster.covey("run", *arguments, check=False)
    assert done.returncode == code
    assert len(done.stderr.splitlines()) == 1


def test_any_bytes_pass_through_unchanged(cluster):
    data = b"\x80\r\0caf\xc3\xa9\r\n" + random.Random(1).randbytes(3_000_000)
    done = cluster.covey("run", "sh", "-c", r"cat; printf '\200\r' >&2", input=data)
    assert done.stdout == data
    assert done.stderr == b"\x80\r"


@pytest.mark.parametrize(("options", "shown"), [([], b"50%\xc3"), (["-n", "2"], b"[0] 50%")])
def test_part_of_a_line_arrives_before_a_long_sleep(cluster, options, shown):
    source = (
        "import os, time\n"
        "if os.environ['COVEY_RANK'] == '0': print('50%', end=''); os.write(1, b'\\xc3')\n"
        "time.sleep(600)"
    )
    run = cluster.popen("run", *options, *python(source), text=False)
    assert run.stdout.read(len(shown)) == shown
    run.terminate()
    assert run.wait(30) == 130


def test_empty_input_ends(cluster):
    assert cluster.covey("run", "wc", "-c").stdout == "0\n"
    assert cluster.covey("run", "wc", "-c", input="").stdout == "0\n"


def test_input_that_never_ends_or_is_never_read_does_not_delay_the_exit(cluster):
    assert cluster.popen("run", "true", stdin=subprocess.PIPE).wait(30) == 0
    with open("/dev/zero") as endless:
        assert cluster.covey("run", "head", "-c", "3", stdin=endless).stdout == "\0\0\0"


def test_each_attempt_is_shown_in_full_and_reads_the_input_file_again(cluster, tmp_path):
    (tmp_path / "in").write_text("data\n")
    script = "cat; echo $COVEY_ATTEMPT; [ $COVEY_ATTEMPT = 2 ]"
    with (tmp_path / "in").open() as file:
        done = cluster.covey("run", "--retries", "1", "sh", "-c", script, stdin=file)
    assert done.stdout == "data\n1\ndata\n2\n"
    assert "attempt 1 failed" in done.stderr


def test_the_first_rank_to_fail_is_named_by_run_wait_and_show(cluster):
    script = "[ $RANK = 1 ] || exec sleep 600; echo out of luck >&2; kill -KILL $$"
    ran = cluster.covey("run", "-n", "3", "--job", "unlucky", "sh", "-c", script, check=False)
    waited = cluster.covey("wait", "unlucky", check=False)
    assert ran.returncode == waited.returncode == 137
    for text in (ran.stderr, waited.stderr, cluster.covey("show", "unlucky").stdout):
        for part in ("rank 1", "main", "KILL", "| out of luck"):
            assert part in text
        assert "rank 0" not in text


def test_ctrl_c_cancels(cluster):
    run = cluster.popen("run", *SLEEPER)
    job = run.stdout.readline().strip()
    run.send_signal(signal.SIGINT)
    assert f"job {job} was cancelled" in run.communicate(timeout=30)[1]
    assert run.returncode == 130
    assert cluster.json("show", job)["state"] == "cancelled"


def test_a_second_ctrl_c_stops_waiting_for_a_slow_stop(cluster, tmp_path):
    script = "trap '' TERM; echo $COVEY_JOB; until [ -e go ]; do sleep 0.1; done"
    run = cluster.popen("run", "--grace", "10m", "sh", "-c", script, cwd=tmp_path)
    job = run.stdout.readline().strip()
    run.send_signal(signal.SIGINT)
    assert "cancelling" in run.stderr.readline()
    run.send_signal(signal.SIGINT)
    assert run.wait(30) == 130
    assert f"covey wait {job}" in run.stderr.read()
    (tmp_path / "go").touch()
    assert cluster.covey("wait", job, check=False).returncode == 130


def test_a_hangup_and_ctrl_c_in_logs_leave_the_job_running(cluster):
    run = cluster.popen("run", *SLEEPER)
    job = run.stdout.readline().strip()
    logs = cluster.popen("logs", job, "--follow")
    assert logs.stdout.readline().strip() == job
    for process, number in ((run, signal.SIGHUP), (logs, signal.SIGINT)):
        process.send_signal(number)
        remarks = process.communicate(timeout=30)[1]
        assert process.returncode == 128 + number
        assert f"covey logs {job} --follow" in remarks and f"covey cancel {job}" in remarks
    assert cluster.json("show", job)["phase"] == "running"
    cluster.covey("cancel", job)


def test_a_closed_pipe_quietly_ends_the_job(cluster):
    run = cluster.popen("run", "sh", "-c", "while echo $COVEY_JOB; do sleep 0.05; done")
    job = run.stdout.readline().strip()
    run.stdout.close()
    assert (run.wait(30), run.stderr.read()) == (141, "")
    assert cluster.covey("wait", job, check=False).returncode == 130


def test_ctrl_c_cancels_though_nobody_reads_the_output(cluster):
    script = "echo $COVEY_JOB; head -c 20000000 /dev/zero; sleep 600"
    run = cluster.popen("run", "sh", "-c", script)
    job = run.stdout.readline().strip()
    run.stdout.read(1)
    run.send_signal(signal.SIGINT)
    wait_for(lambda: cluster.json("show", job)["state"] == "cancelled")
    run.kill()


def test_a_job_that_fits_nowhere_says_so_at_once(cluster):
    submitted = cluster.covey("submit", "--cpus", "999", "true")
    (job,) = submitted.stdout.splitlines()
    assert f"job {job} waits" in submitted.stderr and "999" in submitted.stderr
    for command in (["wait", job], ["run", "--cpus", "999", "true"]):
        process = cluster.popen(*command)
        assert "999" in process.stderr.readline()
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130
    assert cluster.json("show", job)["reason"]["code"] == "no_fit"
    cluster.covey("cancel", job)
