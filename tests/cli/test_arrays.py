"""Arrays from the command line and the client, on a real cluster."""

import json
import os
import pty
import re
import signal
from contextlib import suppress
from pathlib import Path

import pytest

import covey
from covey.client.submission import describe_job
from covey.job_file import load_job
from tests.harness import wait_for

DEVICES = Path(__file__).parents[1] / "node/devices/data/devices.toml"
UNTIL_GO = "until [ -e go ]; do sleep 0.02; done"


@pytest.fixture
def client(cluster):
    with covey.connect(cluster.url) as client:
        yield client


def numbers(path):
    return sorted(map(int, path.read_text().split())) if path.exists() else []


@pytest.mark.parametrize(
    "content", [b"a b\n\xc3\xa9\x0cc", b"\xef\xbb\xbfa b\r\n\r\n \t\r\n\xc3\xa9\x0cc\r\n\r\n"]
)
def test_lines_read_the_same_however_they_were_saved_and_lie_beside_the_job_file(tmp_path, content):
    (tmp_path / "list").write_bytes(content)
    (tmp_path / "job.toml").write_text('command = "true"\neach_line = "list"\nmax_parallel = 2')
    assert load_job(tmp_path / "job.toml", None, {}).lines == ["a b", "é\fc"]
    assert load_job(tmp_path / "job.toml", None, {"lines": [7]}).lines == ["7"]


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"\r\n \n", "has no lines"),
        ("a\n".encode("utf-16"), "Save it as UTF-8"),
        (b"a\0b\0", "NUL bytes"),
        (b"abc\n" * 300_000, "over the limit of 1,048,576 bytes.*--array"),
        (b"a\n" * 300_000, "300,000 lines.*limit is 1,048,576.*--array"),
    ],
    ids=["blank", "utf-16", "nul", "large", "many"],
)
def test_a_list_that_cannot_be_run_is_refused_with_the_remedy(tmp_path, content, complaint):
    (tmp_path / "list").write_bytes(content)
    with pytest.raises(covey.UsageError, match=complaint):
        describe_job(["true"], {"each_line": tmp_path / "list"})


def test_ranges_stay_ranges_and_no_tasks_is_an_error():
    given = range(10**6), range(10, 0, -3), [5, 1, 2, 3]
    written = [describe_job(["true"], {"array": one}).array for one in given]
    assert written == ["0-999999", "1-10:3", "1-3,5"]
    for options in ({"array": range(0)}, {"lines": []}, {"lines": "ab"}, {"output": "{task}"}):
        with pytest.raises(covey.UsageError, match=f"^{next(iter(options))}: "):
            describe_job(["true"], options)


def test_each_task_has_its_own_exit_code_and_output(cluster, client):
    script = 'printf "%s" "$COVEY_LINE"; cat; echo e$COVEY_TASK >&2; exit $((COVEY_TASK % 2 * 7))'
    options = "--job", "own", "--each-line", "-", "--max-parallel", 1
    done = cluster.covey("run", *options, "sh", "-c", script, input="a b\n\n$c\nd\ne", check=False)
    assert (done.returncode, done.stdout) == (7, "[0] a b\n[1] $c\n[2] d\n[3] e\n")
    for text in (done.stderr, cluster.covey("wait", "own", check=False).stderr):
        assert re.search(r"failed tasks: 1,3\n.*--task 1.*\n  \| e1\n.*covey rerun own\n$", text)
    assert [task.exit_code for task in client.job("own").tasks()] == [0, 7, 0, 7]
    assert [task.task for task in client.job("own").tasks(failed=True)] == [1, 3]
    assert cluster.covey("logs", "own").stdout == done.stdout
    one = cluster.covey("logs", "own", "--task", 1)
    assert (one.stdout, one.stderr) == ("$c", "e1\n")
    line = json.loads(cluster.covey("logs", "own", "--json").stdout.splitlines()[-1])
    assert (line["task"], line["text"]) == (3, "e3\n")
    shown = cluster.covey("show", "own").stdout
    assert "4: 2 succeeded, 2 failed" in shown and re.search(r"\n3 +1 +main +7 ", shown)
    assert cluster.covey("show", "own", "--task", 3).stdout.endswith("  | e3\n")
    assert re.search(r"\nown .* 4/4 \(2 failed\)", cluster.covey("jobs").stdout)
    for command in ("logs", "show"):
        refused = cluster.covey(command, "own", "--task", 4, check=False)
        assert refused.returncode == 2 and "no task 4" in refused.stderr


def test_run_prints_every_task_once_and_logs_keeps_large_outputs_in_order(cluster):
    done = cluster.covey("run", "--array", "0-1199", "printenv", "COVEY_TASK")
    assert sorted(done.stdout.splitlines()) == sorted(f"[{n}] {n}" for n in range(1200))
    assert done.stderr.endswith("1,200 of 1,200 tasks succeeded\n")
    job = cluster.covey("submit", "--array", "8-10", "seq", 200_000).stdout.strip()
    cluster.covey("wait", job)
    expected = "".join(f"[{task}] {n + 1}\n" for task in (8, 9, 10) for n in range(200_000))
    assert (cluster.covey("logs", job).stdout == expected) is True


def test_a_task_retries_alone_into_its_own_file(client, tmp_path):
    script = "echo $COVEY_ATTEMPT; [ $COVEY_TASK$COVEY_ATTEMPT != 11 ]"
    job = client.submit(script, array=range(3), retries=1, cwd=tmp_path, output="{task}.log")
    assert job.wait(60).state == "succeeded"
    assert [numbers(tmp_path / f"{task}.log") for task in range(3)] == [[1], [1, 2], [1]]
    assert [(one.task, one.attempt, one.data) for one in job.logs(task=1)] == [(1, 2, b"2\n")]


def test_it_stops_after_so_many_failures_and_a_rerun_does_the_rest(cluster, client, tmp_path):
    script = "[ $COVEY_TASK -lt 2 -o -e mended ] && echo $COVEY_TASK >> ran"
    job = client.submit(script, array=range(300), max_failures=2, max_parallel=1, cwd=tmp_path)
    outcome = job.wait(60)
    assert (outcome.state, outcome.array.succeeded) == ("failed", 2) and outcome.array.cancelled
    (tmp_path / "mended").touch()
    again = cluster.covey("rerun", job.id).stdout.strip()
    assert client.job(again).wait(60).array.succeeded == 298
    assert numbers(tmp_path / "ran") == list(range(300))
    assert cluster.covey("rerun", again, check=False).returncode == 2


def test_a_task_is_followed_from_before_it_starts(cluster, client, tmp_path):
    script = f"echo t$COVEY_TASK; {UNTIL_GO}"
    job = client.submit(script, array="0-2", max_parallel=1, cwd=tmp_path)
    following = cluster.popen("logs", job.id, "--task", 2, "--follow")
    assert next(job.logs(task=0, follow=True)).data == b"t0\n"
    assert "task 2 has not started" in cluster.covey("show", job.id, "--task", 2).stdout
    (tmp_path / "go").touch()
    assert following.communicate(timeout=60)[0] == "t2\n"
    assert job.wait(60).state == "succeeded"


def test_long_tasks_are_heard_while_they_run_and_ctrl_c_cancels_them(cluster, client):
    options = "--job", "long", "--array", "0-999", "--max-parallel", 2
    run = cluster.popen("run", *options, "sh", "-c", "echo up; exec sleep 600")
    assert sorted(run.stdout.readline() for _ in "01") == ["[0] up\n", "[1] up\n"]
    pids = [task.pid for task in client.job("long").view().processes]
    run.send_signal(signal.SIGINT)
    out, err = run.communicate(timeout=60)
    assert (run.returncode, out) == (130, "") and "covey rerun long" in err
    assert [Path(f"/proc/{pid}").exists() for pid in pids] == [False, False]


def test_a_terminal_gets_a_bar_that_is_erased_at_the_end(cluster, client, tmp_path):
    job = client.submit(f"[ $COVEY_TASK = 0 ] || {UNTIL_GO}", array="0-1", cwd=tmp_path)
    ours, theirs = pty.openpty()
    waiting = cluster.popen("wait", job.id, stderr=theirs, env={"TERM": "xterm"})
    os.close(theirs)
    seen = b""
    with open(ours, "rb", buffering=0) as terminal, suppress(OSError):
        while True:
            seen += terminal.read(4096)
            if b"[##########..........] 1/2 done, 1 running" in seen:
                (tmp_path / "go").touch()
    assert waiting.wait(60) == 0
    assert seen.endswith(b"\r\x1b[Kcovey: job %s: 2 of 2 tasks succeeded\r\n" % job.id.encode())


def test_a_waiting_job_gets_the_slots_before_the_array_ends(client):
    array = client.submit(["sleep", "0.05"], array=range(100_000), cpus=4)
    try:
        wait_for(lambda: array.view().array.running == 2)
        assert client.submit(["true"], cpus=8).wait(60).state == "succeeded"
        so_far = array.view().array.succeeded
        wait_for(lambda: array.view().array.succeeded > so_far)
    finally:
        array.cancel()
    assert array.wait(60).state == "cancelled"


def test_no_two_tasks_share_a_gpu_and_none_runs_twice_when_the_runtime_is_killed(fresh, tmp_path):
    options = "--cpus", "8", "--devices", DEVICES
    node = fresh.start_node("box", *options)
    gpu = "gpu$CUDA_VISIBLE_DEVICES"
    script = f"mkdir {gpu} && echo $COVEY_TASK >> ran && echo {gpu} && rmdir {gpu}"
    run = fresh.popen("run", "--array", "0-599", "--gpus", 1, "sh", "-c", script, cwd=tmp_path)
    wait_for(lambda: len(numbers(tmp_path / "ran")) >= 50)
    node.kill()
    node.wait()
    assert len(numbers(tmp_path / "ran")) < 600
    node = fresh.start_node("box", *options)
    out, err = run.communicate(timeout=120)
    assert run.returncode == 0, err
    assert numbers(tmp_path / "ran") == list(range(600))
    with covey.connect(fresh.url) as client:
        job = client.job(client.jobs()[-1].job)
        held = [f"[{task.task}] gpu{task.devices[0].id}" for task in job.tasks()]
    assert sorted(out.splitlines()) == sorted(held)
    assert {line[-1] for line in held} == set("012")

    node.kill()
    fresh.lose_node("box")
    unread = fresh.covey("logs", job.id, check=False)
    assert unread.returncode == 125
    assert (unread.stdout, unread.stderr.count("is not connected")) == ("", 1)
