"""A local port leads to a job's own server, and behaves as a direct connection would."""

import asyncio
import json
import os
import signal
import socket
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor

import pika
import psutil
import pytest

import covey
from covey_schemas import keys, tcp
from tests import ports
from tests.forwarding import echo
from tests.forwarding.talking import ECHO, dial, exchange, rest, start, who
from tests.harness import wait_for
from tests.proxy import Proxy
from tests.wire.callers import unique
from tests.wire.conformance import read_log


@pytest.fixture
def submit(client):
    jobs = []

    def submit(*arguments, command=ECHO, ports=1, **options):
        jobs.append(client.submit([*command, *map(str, arguments)], ports=ports, **options))
        return jobs[-1]

    yield submit
    for job in jobs:
        job.cancel()
        job.wait()


def is_reset(port, data=b"x"):
    try:
        with dial(port) as connection:
            connection.sendall(data)
            rest(connection)
    except ConnectionError:
        return True
    return False


def test_it_waits_for_the_job_and_its_server_follows_a_retry_and_ends_with_it(
    cluster, submit, tmp_path
):
    name, local = unique(), ports.spare()[0]
    gate = tmp_path / "gate"
    before = submit(f"until [ -e {tmp_path}/go ]; do sleep 0.02; done", command=["sh", "-c"])
    job = submit(name=name, after=[before.id], retries=1, env={"GATE": str(gate)})
    forward, port = start(cluster, name, f"{local}:")
    assert port == local and f"job {job.id} waits" in forward.stderr.readline()
    with dial(port) as early:
        early.sendall(echo.WHO)
        (tmp_path / "go").touch()
        assert f"waiting for job {job.id} to listen on port" in forward.stderr.readline()
        gate.touch()
        assert rest(early).split()[1] == b"1"
    exchange(port, echo.FAIL)
    assert who(port)[1] == "2"
    with dial(port) as idle:
        idle.sendall(b"x")
        assert idle.recv(1) == b"x"
        assert exchange(port, echo.LAST) == echo.LAST_WORDS
        assert forward.wait(60) == 0
    assert forward.stderr.read().endswith(f"job {job.id} has ended\n")
    assert "has ended" in cluster.covey("forward", job.id, check=False).stderr


def test_many_connections_at_once_each_get_their_own_bytes(submit):
    loads = [os.urandom(size) for size in (0, 1, 5 << 20, *[40_000] * 100)]
    with submit().forward() as there, ThreadPoolExecutor(len(loads)) as pool:
        assert list(pool.map(lambda data: exchange(there.port, data), loads)) == loads


def test_half_closes_and_resets_reach_the_other_side(submit):
    job = submit()
    with job.forward() as there:
        assert is_reset(there.port, echo.RESET)
        for count, is_whole in enumerate((True, False), 1):
            with dial(there.port) as connection:
                connection.sendall(echo.COUNT)
                assert rest(connection) == b""
                connection.sendall(bytes(1 << 20))
                if not is_whole:
                    tcp.reset_on_close(connection)
            wait_for(lambda n=count: b"".join(one.data for one in job.logs()).count(b"\n") == n)
    assert b"".join(one.data for one in job.logs()) == b"1048576\ncut short\n"
    with pytest.raises(ConnectionRefusedError):
        dial(there.port)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "::1", "127.0.0.3"])
def test_a_child_may_listen_at_any_address_and_on_a_port_of_its_own_choice(submit, host):
    port = ports.spare()[1]
    job = submit(*ECHO, host, port, command=["sh", "-c", '"$@"; true', "sh"], ports=0)
    with job.forward(port) as there:
        assert exchange(there.port, b"four") == exchange(there.port, b"four", "::1") == b"four"


def test_rank_and_task_choose_a_process(submit):
    gang, array = submit(replicas=2, framework="none"), submit(array="4-5")
    with gang.forward() as first, gang.forward(rank=1) as second, array.forward(task=5) as task:
        assert (who(first.port)[2], who(second.port)[2], who(task.port)[3]) == ("0", "1", "5")


def test_it_follows_a_rank_of_a_task_through_a_requeue(submit):
    job = submit(array="4-5", replicas=2, framework="none")
    with job.forward(task=5, rank=1) as there:
        assert who(there.port)[1:] == ["1", "1", "5"]
        job.requeue(5)
        wait_for(lambda: {one.attempt for one in job.tasks() if one.task == 5} == {2})
        assert who(there.port)[1:] == ["2", "1", "5"]


def test_it_follows_a_server_that_is_kept_up_or_requeued(submit):
    job = submit(keep_up=True)
    with job.forward() as there:
        assert exchange(there.port, echo.LAST) == echo.LAST_WORDS
        assert who(there.port)[1] == "2"
        job.requeue()
        wait_for(lambda: job.view().attempt == 3)
        assert who(there.port)[1] == "3"


def test_a_server_that_runs_beside_the_job_is_the_jobs(client, submit):
    job = submit(command=["sleep", "600"], replicas=2, solo=True)
    client.call(lambda it: it.job(job.id).start([covey.Beside(ECHO, rank=1)]))
    with job.forward(rank=1) as there:
        assert who(there.port)[2] == "1"


async def test_the_asynchronous_client_serves_until_its_task_ends(cluster, submit):
    async with covey.aconnect(cluster.url) as client:
        serving = client.job(submit(array="0-1").id).forward(task=1)
        async with serving as there:
            assert await asyncio.to_thread(exchange, there.port, echo.LAST) == echo.LAST_WORDS
            assert (await serving.wait()).state == "running"


def test_it_leads_to_no_listener_but_the_jobs_own(cluster, submit):
    job, other = submit(), submit()
    with other.forward() as there:
        who(there.port)
    with job.forward(other.view().processes[0].ports[0]) as there:
        assert is_reset(there.port)
    with socket.create_server(("127.0.0.1", 0)) as mine:
        forward, port = start(cluster, job.id, mine.getsockname()[1])
        assert is_reset(port)
        assert f"belongs to a program outside job {job.id}" in forward.stderr.readline()
        mine.setblocking(False)
        with pytest.raises(BlockingIOError):
            mine.accept()
    forward.send_signal(signal.SIGTERM)
    assert forward.wait(30) == 130 and job.view().state == "running"


def test_a_reader_that_stalls_holds_up_nobody_and_fills_no_memory(cluster, submit):
    forward, port = start(cluster, submit().id)
    who(port)
    sides = psutil.Process(forward.pid), psutil.Process(cluster.pids()["node"])
    before = [side.memory_info().rss for side in sides]
    with dial(port) as stalled, dial(port) as unread:
        stalled.sendall(echo.FLOOD)
        unread.settimeout(0.5)
        with pytest.raises(TimeoutError):
            for _ in range(200):
                unread.sendall(echo.LAST_WORDS)
        assert exchange(port, b"hello") == b"hello"
        grown = [side.memory_info().rss - was for side, was in zip(sides, before, strict=True)]
        assert max(grown) < 32 << 20


def test_lost_messages_lose_and_repeat_no_byte(cluster, submit):
    data, job = os.urandom(4 << 20), submit()
    with (
        Proxy(cluster.url) as proxy,
        covey.connect(proxy.url) as client,
        client.job(job.id).forward() as there,
    ):
        for kind in (b"connection.opened", b"connection.piece", b"connection.sent"):
            proxy.cut_after, connections = kind, proxy.connections
            assert exchange(there.port, data) == data
            assert proxy.connections > connections


def test_the_log_has_neither_the_traffic_nor_the_key_of_its_replies(cluster, submit):
    """Any token may bind a reply key that it knows, and the log shows that of each command."""
    job, heard = submit(), []
    with pika.BlockingConnection(pika.URLParameters(cluster.url)) as connection:
        channel = connection.channel()
        queue = channel.queue_declare("", exclusive=True).method.queue
        for address in {properties.reply_to for _, properties, _ in read_log(cluster.url)}:
            if address and (route := keys.reply_route(address)):
                channel.queue_bind(queue, keys.EXCHANGE, route[1])
        channel.queue_bind(queue, keys.EXCHANGE, keys.TO_MQTT)
        with job.forward() as there:
            assert exchange(there.port, b"secret") == b"secret"
        job.cancel()
        for *_, body in channel.consume(queue, auto_ack=True, inactivity_timeout=30):
            heard.append(json.loads(body)["type"])
            if heard[-1] == "job.cancelling":
                break
    assert not [kind for kind in heard if kind.startswith("connection.")]
    assert not any(b64encode(b"secret") in body for *_, body in read_log(cluster.url))


def test_mistakes_get_a_clear_error(cluster, submit):
    plain, array = submit(command=["sleep", "600"], ports=0), submit(array="0-1")
    with socket.create_server(("::1", 0), family=socket.AF_INET6) as taken:
        mistakes = {
            "has no leased port": (plain, {}),
            "has no rank 1": (plain, {"rank": 1}),
            "is not an array": (plain, {"task": 1}),
            "there is no port 70000": (plain, {"port": 70_000}),
            "Choose one of its tasks": (array, {}),
            "has no task 7": (array, {"task": 7}),
            "already in use": (array, {"task": 0, "local": taken.getsockname()[1]}),
        }
        for complaint, (job, options) in mistakes.items():
            with pytest.raises(covey.CoveyError, match=complaint), job.forward(**options):
                pass
    done = cluster.covey("forward", plain.id, "80:host:80", check=False)
    assert done.returncode == 2 and "is not [LOCAL:][PORT]" in done.stderr
