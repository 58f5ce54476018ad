"""However a call fails, its future says how, and names its job."""

import os
import signal
import threading
import time

import pytest

import covey
from covey.executor import batches
from covey_bus import files
from covey_schemas import keys
from tests import ports
from tests.harness import Cluster, wait_for


def both_ways(pool, function):
    """The errors of a call by `submit` and of one by `map`."""
    future = pool.submit(function, 0)
    with pytest.raises(covey.CallFailed) as mapped:
        list(pool.map(function, [0]))
    assert f"task 0 of job {mapped.value.job}" in str(mapped.value)
    assert f"job {future.job.id}" in str(future.exception())
    return future.exception(), mapped.value


def test_an_exception_comes_back_as_itself_with_its_traceback(pool):
    class Diverged(ArithmeticError):
        def __init__(self, step, loss):
            super().__init__(f"loss {loss} at step {step}")
            self.step = step

    def train():
        raise Diverged(7, 1e9)

    future = pool.submit(train)
    error = future.exception()
    assert (type(error), error.step, str(error)) == (Diverged, 7, "loss 1000000000.0 at step 7")
    assert "raise Diverged(7, 1e9)" in str(error.__cause__)
    assert future.job.view().state == "failed"


def test_what_cannot_be_pickled_is_named(pool):
    def raises():
        raise ValueError("no good", threading.Lock())

    raised = pool.submit(raises)
    results = pool.map(lambda n: n or threading.Lock(), [1, 0], chunksize=2)
    assert isinstance(pool.submit(id, threading.Lock()).exception(0), covey.UsageError)
    assert f"job {raised.job.id} raised ValueError: ('no good'" in str(raised.exception())
    assert "in raises" in str(raised.exception().__cause__)
    assert next(results) == 1
    with pytest.raises(covey.CallFailed, match=r"job map-.* cannot pickle '_thread\.lock'"):
        next(results)


def test_a_crash_comes_with_its_signal_and_last_lines(pool):
    for error in both_ways(pool, lambda _: print("so far") or os.kill(os.getpid(), 9)):
        assert error.code == "exit" and "killed by SIGKILL.\nso far" in str(error)


def test_a_process_that_exits_well_without_a_result_has_failed(pool):
    for error in both_ways(pool, lambda _: os._exit(0)):
        assert "exited with 0 before its function returned" in str(error)


def test_a_time_limit_and_a_lack_of_memory_are_told_apart(client):
    with client.executor(time_limit=0.3) as pool:
        assert {e.code for e in both_ways(pool, lambda _: time.sleep(300))} == {"time_limit"}
    with client.executor(memory="64M") as pool:
        errors = both_ways(pool, lambda _: [b"x" * (128 << 20), time.sleep(300)])
        assert {error.code for error in errors} == {"oom"}


def test_a_missing_python_is_explained(client):
    with client.executor(python="/no/python") as pool:
        assert all("python=" in str(error) for error in both_ways(pool, abs))


def test_another_version_of_python_is_refused(pool, monkeypatch):
    monkeypatch.setattr(batches, "python_version", lambda: "CPython 3.2")
    assert "the call comes from CPython 3.2, but" in str(pool.submit(abs, 1).exception())


def test_retries_follow_exceptions_and_crashes(client):
    def flaky(crashes):
        if (attempt := int(os.environ["COVEY_ATTEMPT"])) == 1:
            os._exit(3) if crashes else 1 / 0
        return attempt

    with client.executor(retries=1) as pool:
        cured, hopeless = pool.submit(flaky, False), pool.submit(lambda: {}[flaky(True)])
        assert list(pool.map(flaky, [True, False])) == [2, 2]
    assert cured.result() == 2 and repr(hopeless.exception()) == "KeyError(2)"


def test_a_cancel_from_outside_is_an_error(client, tmp_path, held):
    with client.executor(cwd=tmp_path, name="unwanted") as pool:
        future, results = pool.submit(held, "a"), pool.map(held, "b")
        wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
        for job in client.jobs(name="unwanted"):
            client.job(job.job).cancel()
        with pytest.raises(covey.CallFailed, match=r"job map-\w+ was cancelled"):
            next(results)
    assert (future.exception().code, future.exception().job) == ("cancelled", future.job.id)


def test_a_task_that_is_cancelled_alone_fails_while_the_others_run(client, tmp_path, held):
    with client.executor(cwd=tmp_path, name="one-less") as pool:
        results = pool.map(held, "ab")
        (job,) = wait_for(lambda: client.jobs(name="one-less"))
        client.job(job.job).cancel(task=0)
        with pytest.raises(covey.CallFailed, match=f"task 0 of job {job.job} was cancelled"):
            next(results)


@pytest.mark.full
def test_arguments_that_the_store_has_dropped_are_sent_again(fresh):
    async def empty_the_store(client):
        connection = await client.link.connection()
        await connection.delete(keys.FILE_STORE)
        await files.declare(connection)

    with covey.connect(fresh.url) as client, client.executor() as pool:
        future = pool.submit(len, bytes(100_000))
        assert future.job
        client.call(empty_the_store)
        fresh.start_node("a", "--cpus", 1)
        assert future.result(60) == 100_000


@pytest.mark.full
def test_a_lost_node_is_named(fresh, tmp_path, held):
    node = fresh.start_node("a", "--cpus", 2)
    with covey.connect(fresh.url) as client, client.executor(cwd=tmp_path, node_retries=0) as pool:
        future, results = pool.submit(held, "a"), pool.map(held, "b")
        wait_for(lambda: len(list(tmp_path.iterdir())) == 2)
        node.kill()
        fresh.lose_node("a")
        with pytest.raises(covey.CallFailed, match=r"job map-.* on a was lost"):
            next(results)
    assert future.exception().code == "node_lost"


@pytest.mark.full
def test_calls_outlast_restarts_and_fail_when_the_cluster_is_gone(tmp_path, held, monkeypatch):
    monkeypatch.setenv("COVEY_HOME", str(tmp_path / "home"))
    with Cluster(tmp_path / "home") as own:
        own.covey("up", "--cpus", 24, "--ports", ports.for_jobs())
        with covey.connect() as client, client.executor(cwd=tmp_path) as pool:
            # More tasks end during the outage than a node takes notes from.
            before, results = pool.submit(held, "x" * 9), pool.map(held, range(20))
            wait_for(lambda: len(list(tmp_path.glob("began-*"))) == 21)
            pids = own.pids()
            for part in ("broker", "services"):
                os.kill(pids[part], signal.SIGKILL)
            (tmp_path / "go").touch()
            during = pool.submit(lambda data: data * 2, bytes(100_000))
            assert (before.result(), list(results)) == ("x" * 9, list(range(20)))
            assert during.result() == bytes(200_000)
            assert {len(path.read_text().split()) for path in tmp_path.glob("began-*")} == {1}

            with client.executor(cpus=100) as unfit:
                waiting = unfit.submit(abs, 1)
                job = waiting.job.id
                own.covey("down")
            assert f"job {job} cannot be followed: no cluster" in str(waiting.exception())
