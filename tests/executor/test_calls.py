"""The executor behaves as the standard library's do."""

import asyncio
import os
import queue
import signal
import subprocess
import sys
import threading
from concurrent import futures

import pytest

import covey
from covey.executor import parcels
from tests.harness import wait_for

SCRIPT = """
import dataclasses, covey, helper
SCALE = 2

@dataclasses.dataclass
class Point:
    x: int
    def scaled(self): return self.x * SCALE

def move(point): return Point(point.scaled() + helper.ONE), helper.__file__

with covey.connect() as cluster:
    pool = cluster.executor(sync=".")
moved, file = pool.submit(move, Point(3)).result()
SCALE = 10
print(moved == Point(7), moved.scaled(), file != helper.__file__)
pool.submit(lambda: bytes(50_000)).add_done_callback(lambda done: print(len(done.result())))
"""


def test_a_closure_returns_its_result_and_its_job_has_its_output(pool):
    offset = 40
    future = pool.submit(lambda a, *, fn: print("computing") or a + fn + offset, 1, fn=1)
    assert isinstance(pool, futures.Executor) and isinstance(future, futures.Future)
    assert future.result() == 42
    assert future.job.view().state == "succeeded"
    assert [piece.data for piece in future.job.logs()] == [b"computing\n"]


def test_a_script_ships_its_own_code_keeps_its_classes_and_waits_at_exit(cluster, tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib/helper.py").write_text("ONE = 1")
    (tmp_path / "lib/script.py").write_text(SCRIPT)
    command = [sys.executable, "lib/script.py"]
    done = subprocess.run(command, cwd=tmp_path, env=cluster.env, capture_output=True, text=True)
    assert (done.stdout, done.stderr) == ("True 70 True\n50000\n", "")


def test_a_large_map_is_one_array_of_few_tasks_and_keeps_its_order(client):
    with client.executor(labels={"test": "large-map"}, max_parallel=4) as pool:
        results = pool.map(lambda a, b: a * b, range(100_000), range(5, 200_000))
        assert list(results) == [n * (n + 5) for n in range(100_000)]
        assert list(pool.map(abs, [])) == []
    (job,) = client.jobs(labels={"test": "large-map"})
    assert (job.state, job.array.total) == ("succeeded", 16)


def test_a_map_yields_up_to_its_first_exception_and_stops_the_rest(client, tmp_path, held):
    with client.executor(labels={"test": "map-raises"}, cwd=tmp_path) as pool:
        results = pool.map(lambda n: held(n) if n < 0 else 6 // n, [1, 2, 3, 0, -1], chunksize=2)
        assert [next(results) for _ in range(3)] == [6, 3, 2]
        with pytest.raises(ZeroDivisionError) as raised:
            next(results)
    (job,) = client.jobs(labels={"test": "map-raises"})
    assert f"task 1 of job {job.job}" in str(raised.value.__cause__)
    assert job.state == "cancelled"


def test_a_map_that_times_out_is_cancelled(pool, client, held):
    with pytest.raises(TimeoutError, match="job map-"):
        next(pool.map(held, "ab", timeout=0.2))
    pool.shutdown()
    assert not client.jobs(states=["waiting", "running"])


def test_cancel_stops_a_running_job_and_wakes_those_who_wait(pool, held):
    slow, quick, called = pool.submit(held, "a"), pool.submit(abs, -1), queue.Queue()
    slow.add_done_callback(called.put)
    assert futures.wait([slow, quick], return_when=futures.FIRST_COMPLETED).done == {quick}
    wait_for(slow.running)
    assert slow.cancel() and not quick.cancel()
    assert called.get_nowait() is slow and not slow.running()
    assert set(futures.as_completed([slow, quick], timeout=0)) == {slow, quick}
    with pytest.raises(futures.CancelledError):
        slow.result()
    assert slow.job.wait(60).state == "cancelled"


def test_shutdown_cancels_only_what_has_not_started(client, tmp_path, held):
    pool = client.executor(max_parallel=1, cwd=tmp_path)
    first, second = pool.submit(held, "a"), pool.submit(held, "b")
    wait_for(first.running)
    pool.shutdown(wait=False, cancel_futures=True)
    with pytest.raises(RuntimeError, match="after shutdown"):
        pool.submit(abs, 1)
    (tmp_path / "go").touch()
    pool.shutdown()
    assert first.result(0) == "a"
    assert second.cancelled() and second.job is None


def test_shutdown_lets_the_running_task_of_a_map_finish(client, tmp_path, held):
    pool = client.executor(max_parallel=1, cwd=tmp_path, name="half-done")
    results = pool.map(held, "abc")
    wait_for((tmp_path / "began-a").exists)
    (job,) = client.jobs(name="half-done")
    pool.shutdown(wait=False, cancel_futures=True)
    wait_for(lambda: client.job(job.job).view().array.cancelled == 2)
    (tmp_path / "go").touch()
    assert next(results) == "a"
    with pytest.raises(futures.CancelledError):
        next(results)
    pool.shutdown()
    assert [path.name for path in tmp_path.glob("began-*")] == ["began-a"]


def test_threads_and_callbacks_may_submit(pool):
    chained = queue.Queue()

    def call(number):
        future = pool.submit(abs, -number)
        future.add_done_callback(lambda done: chained.put(pool.submit(str, done.result()).result()))

    for number in range(2):
        threading.Thread(target=call, args=[number]).start()
    assert {chained.get(timeout=60) for _ in range(2)} == {"0", "1"}


def test_a_gang_gives_each_ranks_result_or_the_first_exception(client, tmp_path, held):
    def rank(fails):
        own = int(os.environ["RANK"])
        return own if not fails else held("peer") if own == 0 else [][own]

    with client.executor(replicas=2, cwd=tmp_path) as pool:
        failing = pool.submit(rank, True)
        results = pool.map(rank, [False, False, True], chunksize=2)
        assert [next(results), next(results)] == [[0, 1], [0, 1]]
        with pytest.raises(IndexError) as raised:
            next(results)
    assert "rank 1 of task 1 of job" in str(raised.value.__cause__)
    assert type(failing.exception()) is IndexError
    assert f"rank 1 of job {failing.job.id}" in str(failing.exception().__cause__)


def test_large_values_pass_and_those_past_the_limit_are_refused(pool):
    data = os.urandom(3 << 20)
    assert pool.submit(lambda given: given[::-1], data).result() == data[::-1]
    too_many = parcels.MOST_BYTES + 1
    returned, sent = pool.submit(bytes, too_many), pool.submit(len, bytes(too_many))
    assert "limit is 1,000 MiB" in str(sent.exception(0)) and sent.job is None
    assert "limit is 1,000 MiB" in str(returned.exception())


async def test_the_asynchronous_client_serves_run_in_executor(cluster, tmp_path, held):
    loop = asyncio.get_running_loop()
    async with covey.aconnect(cluster.url) as client:
        async with client.executor(cwd=tmp_path, name="awaited") as pool:
            slow = loop.run_in_executor(pool, held, "a")
            assert await loop.run_in_executor(pool, pow, 2, 5) == 32
            slow.cancel()
        assert [job.state for job in await client.jobs(name="awaited")] == [
            "cancelled",
            "succeeded",
        ]


def test_ctrl_c_cancels_what_runs(cluster, client, tmp_path):
    script = (
        "import covey, time\n"
        "with covey.connect() as cluster, cluster.executor() as pool:\n"
        "    print(pool.submit(time.sleep, 300).job.id, flush=True)\n"
        "    time.sleep(300)"
    )
    with subprocess.Popen(
        [sys.executable, "-c", script],
        env=cluster.env,
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        job = client.job(process.stdout.readline().strip())
        process.send_signal(signal.SIGINT)
    assert job.view().state == "cancelled"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"array": "0-3"}, "an executor decides"),
        ({"gpu": 1}, "gpus"),
        ({"max_parallel": 0}, "max_parallel"),
    ],
)
def test_wrong_options_are_refused_at_once(client, options, words):
    with pytest.raises(covey.UsageError, match=words):
        client.executor(**options)
