"""`covey exec`, `covey attach` and `--solo`, and their Python forms."""

import asyncio
import os
import signal
import subprocess
import termios

import pytest

import covey
from covey.client.beside import Beside
from covey_schemas.errors import Rejected, UsageError
from covey_schemas.output import Cursor, ReadOutput
from covey_schemas.processes import PingProcesses
from tests.cli.test_terminals import terminal  # noqa: F401
from tests.harness import COVEY, is_running, wait_for


@pytest.fixture
def submit(client):
    jobs = []

    def submit(command=("sleep", "600"), **options):
        jobs.append(client.submit(command, **options))
        return jobs[-1]

    yield submit
    for job in jobs:
        job.cancel()
        job.wait(30)


def test_a_command_has_the_place_of_its_rank_and_its_own_streams(cluster, submit, tmp_path):
    job = submit(name="entered", replicas=2, cwd=tmp_path, env={"SECRET": "s3"})
    script = 'echo "$SECRET $COVEY_RANK $RANK $(pwd)"; cat >&2; exit 9'
    words = "exec", "entered", "--rank", 1, "--", "sh", "-c", script
    done = cluster.covey(*words, input="typed", check=False)
    assert (done.returncode, done.stdout, done.stderr) == (9, f"s3 1 1 {tmp_path}\n", "typed")
    assert job.view().state == "running" and not list(job.logs())


def test_large_binary_input_and_added_variables(client, submit, tmp_path):
    job, data = submit(cwd=tmp_path), os.urandom(3 << 20)
    assert job.exec(["cat"], input=data).stdout == data
    (tmp_path / "below").mkdir()
    done = job.exec(
        "echo $ADDED $COVEY_JOB $PWD", env={"ADDED": "hush", "COVEY_JOB": "x"}, cwd="below"
    )
    assert done.stdout.decode().split() == ["hush", job.id, str(tmp_path / "below")]
    missing = job.exec(["no-such-program"])
    assert missing.returncode == 127 and b"was not found" in missing.stderr
    assert job.exec("sleep 600", time_limit=0.1).returncode == 124


def test_it_says_why_there_is_nothing_to_run_beside(submit):
    gang, array = submit(replicas=2), submit(array="3-5", max_parallel=1)
    assert array.exec("echo $COVEY_TASK", task=3).stdout == b"3\n"
    waiting, ended = submit(after=gang), submit(["true"])
    ended.wait()
    for job, place, error, text in (
        (gang, {"rank": 2}, UsageError, "has no rank 2"),
        (gang, {"node": "other"}, UsageError, "It is on main"),
        (gang, {"task": 0}, Rejected, "not an array"),
        (array, {"task": 9}, Rejected, "has no task 9"),
        (array, {"task": 5}, Rejected, "no process running"),
        (waiting, {}, Rejected, "waits: it runs once"),
        (ended, {}, Rejected, "has succeeded"),
    ):
        with pytest.raises(error, match=text):
            job.exec(["true"], **place)


def test_ctrl_c_stops_the_command_and_not_the_job(cluster, submit):
    job = submit()
    visit = cluster.popen("exec", job.id, "--", "sh", "-c", "echo $$; exec sleep 600")
    pid = int(visit.stdout.readline())
    visit.send_signal(signal.SIGINT)
    assert visit.wait(30) == 130 and not is_running(pid)
    assert job.view().state == "running"


def test_a_job_is_over_only_once_what_ran_beside_it_is(client, submit, tmp_path):
    job = submit("until [ -e stop ]; do sleep 0.02; done", cwd=tmp_path, grace=0.5)
    stubborn = Beside("trap '' TERM; echo $$ > pid; touch stop; exec sleep 600")
    # Nobody stays to read it, or to clear it.
    group = client.call(lambda it: it.job(job.id).start([stubborn], grace="1h"))
    assert job.wait(30).state == "succeeded"
    assert not is_running(int((tmp_path / "pid").read_text()))
    (status,) = client.ask(PingProcesses({"main": [group.members[0].id]})).processes["main"]
    assert status.state == "not_found"
    (end,) = client.call(lambda _: group.wait())
    assert (end.cause, end.exit_code) == ("stopped", 137)


def test_it_shares_the_memory_limit_and_is_the_one_to_go(submit):
    hungry = "import time; x = b'x' * (70 << 20); open('{}', 'w'); time.sleep(600)"
    job = submit(["python3", "-c", hungry.format(os.devnull)], memory="120MiB")
    done = job.exec(["python3", "-c", hungry.format(os.devnull)])
    assert done.returncode == 137 and b"over its limit of 120 MiB" in done.stderr
    assert job.exec(["true"]).returncode == 0


def test_a_group_has_its_own_environment_files_and_one_stop(cluster, submit, tmp_path):
    job = submit(replicas=2, solo=True, cwd=tmp_path, env={"JOBS": "own"})
    script = 'echo "$COVEY_RANK $STEP $NEW ${JOBS-unset} ${RANK-unset}"; exec sleep 600'
    files = [tmp_path / f"step-{number}" for number in range(3)]
    steps = [
        Beside(script, rank=number % 2, public_env={"STEP": str(number)}, output=file.name)
        for number, file in enumerate(files)
    ]

    async def run():
        async with covey.aconnect(cluster.url) as client:
            group = await client.job(job.id).start(steps, env={"NEW": "new"}, own_env=True)
            await asyncio.to_thread(
                wait_for, lambda: all(f.exists() and f.read_text() for f in files)
            )
            with pytest.raises(Rejected, match="whoever started it"):
                await client.ask(ReadOutput("main", [Cursor(group.members[0].id)], key="guess"))
            await group.stop()
            return await group.wait()

    assert [end.exit_code for end in asyncio.run(run())] == [143] * 3
    assert [file.read_text() for file in files] == [
        f"{number % 2} {number} new unset unset\n" for number in range(3)
    ]


def test_solo_runs_once_and_ends_as_rank_0_does(submit, tmp_path):
    for code, state in ((0, "succeeded"), (4, "failed")):
        log = tmp_path / f"log{code}"
        view = submit(f"echo once; exit {code}", replicas=3, solo=True, output=log).wait(30)
        assert (view.state, view.exit_code, log.read_text()) == (state, code, "once\n")
    assert len(list(tmp_path.iterdir())) == 2


def test_each_task_of_a_solo_array_is_entered_by_rank_and_ends_as_its_rank_0(
    cluster, submit, tmp_path
):
    script = "until [ -e go ]; do sleep 0.02; done; echo once; exit $COVEY_TASK"
    job = submit(script, array="0-1", replicas=2, solo=True, cwd=tmp_path)
    wait_for(lambda: job.view().array.running == 2)
    assert job.exec("echo $COVEY_TASK $COVEY_RANK", task=1, rank=1).stdout == b"1 1\n"
    with pytest.raises(UsageError, match=r"rank 1 of task 0 of job .* It is on main"):
        job.exec(["true"], task=0, rank=1, node="other")
    (tmp_path / "go").touch()
    done = cluster.covey("attach", job.id, check=False, timeout=60)
    assert (done.returncode, sorted(done.stdout.splitlines())) == (1, ["[0] once", "[1] once"])
    assert (job.view().array.succeeded, job.view().array.failed_tasks) == (1, "1")


def test_signals_reach_a_solo_program_and_leave_its_slots_held(submit):
    script = "trap 'echo warned' PROF; trap 'echo told' PIPE; echo up; while :; do sleep 0.02; done"
    job = submit(script, replicas=2, solo=True, time_limit="2h", warn="PROF@1h")

    def has_said(word):
        return wait_for(lambda: any(word in one.data for one in job.logs()))

    has_said(b"up")
    job.signal("PIPE")
    has_said(b"told")
    job.update(time_limit="1h")
    has_said(b"warned")
    assert job.exec(["true"], rank=1).returncode == 0
    with pytest.raises(Rejected, match="only rank 0"):
        job.signal("PIPE", rank=1)
    with pytest.raises(UsageError, match="the launcher passes signals"):
        submit(replicas=2, framework="mpi", signal_all=True)


def test_mpi_without_a_launcher_fails_aloud(submit, tmp_path):
    for program in ("sh", "sleep"):
        (tmp_path / program).symlink_to(f"/bin/{program}")
    job = submit(["/bin/echo", "alone"], replicas=2, framework="mpi", env={"PATH": tmp_path})
    assert job.wait(30).exit_code == 127
    (said,) = job.logs()
    assert b"neither mpirun nor mpiexec" in said.data


def test_a_shell_gets_the_terminal_and_its_size(terminal, submit):  # noqa: F811
    job, before = submit(env={"SHELL": "/bin/sh"}), termios.tcgetattr(terminal.slave)
    terminal.start(*COVEY, "exec", job.id)
    wait_for(terminal.is_raw)
    terminal.type(b"stty size; until stty size | grep 101; do sleep 0.02; done; exit 6\r")
    terminal.expect(b"31 97")
    termios.tcsetwinsize(terminal.slave, (40, 101))
    terminal.expect(b"40 101")
    assert terminal.process.wait(30) == 6
    assert termios.tcgetattr(terminal.slave) == before


def test_attach_has_every_attempt_and_takes_up_the_input(cluster, submit):
    script = "echo try $COVEY_ATTEMPT; [ $COVEY_ATTEMPT = 2 ] && cat && exit 3"
    job = submit(script, retries=1, attach="pipe")
    first = cluster.popen("attach", job.id, stdin=subprocess.PIPE)
    assert [first.stdout.readline() for _ in range(2)] == ["try 1\n", "try 2\n"]
    print("one", file=first.stdin, flush=True)
    assert first.stdout.readline() == "one\n"
    first.send_signal(signal.SIGINT)
    assert first.wait(30) == 130 and job.view().state == "running"
    done = cluster.covey("attach", job.id, input="two\n", check=False)
    assert (done.returncode, done.stdout) == (3, "try 1\ntry 2\none\ntwo\n")


def test_attach_to_an_array(cluster, submit):
    done = cluster.covey("attach", submit("echo task $COVEY_TASK", array="1-2").id)
    assert sorted(done.stdout.splitlines()) == ["[1] task 1", "[2] task 2"]


def test_keys_detach_from_a_job_that_has_a_terminal(terminal, submit):  # noqa: F811
    job = submit("read word; echo got-$word; sleep 600", attach="pty")
    terminal.start(*COVEY, "attach", job.id)
    wait_for(terminal.is_raw)
    terminal.type(b"it\r")
    terminal.expect(b"got-it")
    terminal.type(b"\x10\x11")
    assert terminal.process.wait(30) == 130
    assert not terminal.is_raw() and job.view().state == "running"
