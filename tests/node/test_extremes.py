"""Whatever one job or caller asks, all that the node says can be published, and others run on."""

import asyncio
import os
import signal
import time

import msgspec
import pika
import pytest

import covey
from covey.local.broker.download import fetch_rabbitmq
from covey.local.broker.server import Broker
from covey_node import disk
from covey_node.keeper_protocol import End, Entry, Plan, Spawn, Stop
from covey_node.locker.server import Locker
from covey_node.locker_client import LockerClient
from covey_node.output import files
from covey_node.runtime import reports
from covey_node.runtime.node import Node
from covey_node.runtime.outbox import Outbox
from covey_schemas import keys, limits, wire
from covey_schemas.envelopes import Fact, moment
from covey_schemas.errors import CoveyError
from covey_schemas.gate import Gate
from covey_schemas.nodes import Dataset, Device, Heartbeat, NodeJoined, Usage
from covey_schemas.output import Cursor, ReadOutput, WriteInput
from covey_schemas.processes import PingProcesses, ProcessSpec, StartProcesses
from tests.harness import Cluster, wait_for

NOT_UTF8 = os.fsdecode(b"\xff")


def check(event):
    Gate().check_message(Fact("id", "node/n1", "n1", moment(0), event))


def test_a_report_that_is_too_large_lacks_its_largest_data_set_and_says_so(caplog):
    sets = {
        "small": Dataset("/s", ["a"]),
        "huge": Dataset("/h", [f"{n:02000}" for n in range(limits.PARTITIONS)]),
        "large": Dataset("/l", [f"{n:01000}" for n in range(limits.PARTITIONS)]),
    }
    report = reports.fit(NodeJoined("n1", 1, 1, datasets=sets), check)
    assert report.datasets == {name: sets[name] for name in ("small", "large")}
    assert "does not report the data set huge" in caplog.text and "16,777,216" in caplog.text


async def test_a_heartbeat_that_the_broker_would_refuse_goes_without_its_figures(tmp_path):
    node = Node("", tmp_path, NodeJoined("n1", 1, 1), None, {})
    node._beat = Heartbeat("n1", processes={f"p{n}": Usage(1, 1) for n in range(1000)})
    assert len(node._heartbeat().processes) == 1000
    node.gate.most_bytes = 10_000
    assert node._heartbeat() == Heartbeat("n1")


@pytest.mark.full
def test_a_node_learns_that_its_broker_takes_less_than_usual(tmp_path):
    (data := tmp_path / "data").mkdir()
    for number in range(2000):
        (data / f"{number:0200}").touch()
    broker = Broker(tmp_path / "broker", fetch_rabbitmq(print))
    with (broker.folder / "rabbitmq.conf").open("a") as settings:
        settings.write("max_message_size = 300000\nmqtt.max_packet_size_authenticated = 300000\n")
    with broker, Cluster(tmp_path / "home", broker.url) as cluster:
        cluster.start_service("all")
        cluster.start_node("n1", "--dataset", f"large={data}")
        with covey.connect(broker.url) as client:
            assert client.submit("true").wait(60).state == "succeeded"
        assert "does not report the data set large" in cluster.logs()
        assert "300,000" in cluster.logs()


def test_a_report_survives_text_that_is_not_utf_8():
    devices = [Device("gpu", "0", model=NOT_UTF8, withheld=f"cannot open {NOT_UTF8}")]
    sets = {"d": Dataset(f"/{NOT_UTF8}", [])}
    report = reports.fit(NodeJoined("n1", 1, 1, NOT_UTF8, devices=devices, datasets=sets), check)
    assert (report.rack, report.devices[0].withheld) == (r"\udcff", r"cannot open \udcff")


def test_a_full_batch_of_the_longest_messages_fits():
    outbox = Outbox("n1")
    for number in range(1000):
        outbox.add(Entry(f"{number:064}", "j", end=End(126, 5, "start_failed", None, "\1" * 9999)))
    (fact,) = outbox.take()
    assert len(wire.encode(fact)[1]) <= limits.MESSAGE_BYTES


async def test_a_process_that_cannot_start_skips_no_other_of_its_launch(bench):
    keeper, cwd = bench.keeper.pid, bytes(bench.cwd)
    odd = [
        Plan("no-command", []),
        Plan("huge-argument", ["/bin/true", "x" * (1 << 20)]),
        Plan("nul", ["/bin/true", "\0"]),
        Plan("deep-output", ["/bin/true"], cwd=cwd, output="a/" * 1500 + "out"),
        Plan("long-output", ["/bin/true"], cwd=cwd, output="a" * (1 << 20)),
        Plan("folder-output", ["/bin/true"], cwd=cwd, output=""),
        Plan("bad-cwd", ["/bin/true"], cwd=b"/\xff" * 100_000),
        Plan("bad-umask", ["/bin/true"], {b"COVEY_UMASK": b"\xff" * 100_000}),
    ]
    bench.keeper.send(Stop(["\0"]))
    bench.keeper.send(Spawn([*odd, Plan("last", ["/bin/wc", "-c"], stdin="x" * (1 << 20))]))
    for plan in odd:
        end = await bench.end(plan.id)
        assert end.cause == "start_failed" and len(end.message) < 2000, plan.id
    assert (await bench.end("last")).exit_code == 0 and bench.output("last") == b"1048576\n"
    assert bench.keeper.pid == keeper


async def test_a_terminal_whose_output_nobody_reads_does_not_hang_the_keeper(bench):
    os.mkfifo(bench.cwd / "fifo")
    with open(os.open(bench.cwd / "fifo", os.O_RDONLY | os.O_NONBLOCK)):
        end = await bench.run("a", "head -c 1m /dev/zero", attach="pty", output="fifo")
    assert end.exit_code == 0


async def test_notes_that_wait_for_the_broker_are_bounded_in_bytes_and_depth(tmp_path, monkeypatch):
    locker = Locker("", tmp_path, "n1", lambda: None)
    serving = asyncio.ensure_future(locker.serve())
    while not os.path.exists(locker.path):
        await asyncio.sleep(0.005)
    monkeypatch.setenv("COVEY_LOCKER", locker.path)
    monkeypatch.setenv("COVEY_ATTEMPT", "1")

    def mention(job, note):
        monkeypatch.setenv("COVEY_JOB", job)
        return asyncio.to_thread(LockerClient().mention, "topic", note)

    with pytest.raises(CoveyError, match="levels deep"):
        await mention("j", {"a": msgspec.json.decode("[" * 500 + "]" * 500)})
    for job in range(200):
        await mention(f"j{job}", {"text": "x" * 60_000})
    assert 100 < len(locker.take()) < 150
    locker.confirm()
    await mention("later", {})
    assert [fact.subject for fact in locker.take()] == ["later"]
    serving.cancel()


def test_a_step_of_the_wall_clock_prunes_no_output(tmp_path, monkeypatch):
    (tmp_path / "output").mkdir()
    (tmp_path / "output/a.stdout").write_text("x")
    later = time.time() + 2 * disk.KEEP_SECONDS
    monkeypatch.setattr(time, "time", lambda: later)
    files.prune(tmp_path, (), budget=0)
    assert (tmp_path / "output/a.stdout").exists()


def test_a_node_refuses_aloud_answers_the_largest_queries_and_outlives_damage(fresh, tmp_path):
    node = fresh.start_node("n1")
    log = fresh.home / "logs/node-n1.log"
    with covey.connect(fresh.url) as client:

        def start(script, **shared):
            spec = ProcessSpec("n1", ["sh", "-c", script], cwd=str(tmp_path))
            return client.send(StartProcesses([spec], **shared)).processes["n1"][0]

        def ended(process):
            (status,) = client.ask(PingProcesses({"n1": [process]})).processes["n1"]
            return status.state in ("exited", "lost") and status

        def order(kind, data):
            body = msgspec.json.encode({"type": kind, "id": "order", "data": data})
            with pika.BlockingConnection(pika.URLParameters(fresh.url)) as connection:
                connection.channel().basic_publish(keys.EXCHANGE, keys.node_queue("n1"), body)

        lasting = start("echo $PPID >> runs; sleep 600")
        wait_for(lambda: (tmp_path / "runs").exists() and (tmp_path / "runs").read_text())
        touch = {"node": "n1", "command": ["touch", str(tmp_path / "ran")], "novel": "x"}
        order("process.freeze", {})
        order(
            "process.launch",
            {"cause": "c", "processes": [{**touch, "id": lasting}, {**touch, "id": "novel"}]},
        )
        wait_for(lambda: "`novel`" in fresh.covey("events", "--json").stdout)
        assert "'process.freeze'" in log.read_text() and "Upgrade the node" in log.read_text()
        assert not ended(lasting) and not (tmp_path / "ran").exists()

        garbled = start("true", sealed_env=b"\1garbage")
        assert "not sealed" in wait_for(lambda: ended(garbled)).message
        cursors = [Cursor(lasting)] * (2 * limits.REPLICAS)
        assert len(client.ask(ReadOutput("n1", cursors))) == len(cursors)
        with pytest.raises(covey.Rejected, match=r"input\.write: offset") as refused:
            client.ask(WriteInput("n1", lasting, offset=1 << 70))
        assert refused.value.code == "invalid"

        node.kill()
        node.wait()
        keeper = int((tmp_path / "runs").read_text())
        os.kill(keeper, signal.SIGKILL)
        (fresh.home / "nodes/n1/journal").write_text("garbage\n")
        fresh.start_node("n1")
        assert wait_for(lambda: ended(lasting)).state == "lost"
        later = start("exit 3")
        assert wait_for(lambda: ended(later)).exit_code == 3
    assert "journal is damaged at line 1" in log.read_text()
    assert (tmp_path / "runs").read_text() == f"{keeper}\n"
