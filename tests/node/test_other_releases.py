"""A node obeys an order whole or refuses it aloud, and so does its keeper."""

import asyncio
import os
import shutil
import subprocess
import sys
from pathlib import Path

import msgspec
import pytest

import covey_node
from covey_node import keeper_protocol as protocol
from covey_node.keeper.images.engines import offered
from covey_node.runtime.keeper_client import KeeperClient
from covey_schemas import capabilities, orders, wire
from covey_schemas.partitions import select
from covey_schemas.processes import Bundle, Halt, Launch, ProcessSpec
from covey_schemas.resources import Assigned

SPEC = ProcessSpec(
    "n1",
    ["true"],
    id="a",
    devices=[Assigned("gpu", "0", 0.5)],
    partitions=select("d", ["x"], ["x"]),
)
LAUNCH = Launch(
    [SPEC, ProcessSpec("n1", ["true"], id="b")], "c", "j", b"x", {}, Bundle("0" * 64, 1)
)


def changed(order, path, value):
    """The order as it is decoded once the field at `path` has been set."""
    place = body = msgspec.json.decode(wire.encode_call("order", order))
    *steps, last = (int(step) if step.isdigit() else step for step in path.split("."))
    for step in steps:
        place = place[step]
    place[last] = value
    return orders.decode(msgspec.json.encode(body))


@pytest.mark.parametrize(
    ("path", "value"),
    [
        ("data.user", "x"),
        ("data.bundle.format", "zip"),
        ("data.processes.0.novel", "x"),
        ("data.processes.0.devices.0.slice", 1),
        ("data.processes.0.partitions.order", 1),
        ("data.processes.1.attach", "socket"),
        ("data.processes.1.stop_signal", "NOVEL"),
        ("data.processes.1.memory", {"soft": 1}),
    ],
)
def test_a_launch_that_cannot_be_read_whole_is_refused_whole(path, value):
    refused = changed(LAUNCH, path, value)
    assert refused == orders.Unreadable(refused.problem, ["a", "b"], "j", "c")
    assert path.rpartition(".")[2] in refused.problem


def test_a_launch_is_read_as_it_was_sent_and_its_bounds_are_not_judged_again():
    launch = changed(LAUNCH, "id", "order")
    assert isinstance(launch, Launch) and msgspec.json.encode(launch) == msgspec.json.encode(LAUNCH)
    assert changed(LAUNCH, "data.processes.0.ports", [70000]).processes[0].ports == [70000]


def test_other_orders_are_obeyed_with_new_fields_and_named_if_unknown():
    assert changed(Halt(["a"]), "data.why", "x") == Halt(["a"])
    assert "process.freeze" in changed(Halt(["a"]), "type", "process.freeze").problem
    for body in (b"\xff", b"[]", b'{"type":"process.launch","data":7}', b"[" * 100_000):
        assert orders.decode(body).processes == []


def framed(message):
    body = message if isinstance(message, bytes) else msgspec.msgpack.encode(message)
    return len(body).to_bytes(4) + body


async def test_the_keeper_refuses_what_it_cannot_read_and_serves_on(bench, caplog):
    touch = {"command": ["touch", str(bench.cwd / "ran")]}
    for request in (
        b"\xc1garbage",
        {"type": "Freeze"},
        {"type": "Spawn", "plans": [{"id": "a", **touch}], "user": "x"},
        {"type": "Spawn", "plans": [{"id": "b", **touch}, {"id": "c", "novel": "x", **touch}]},
    ):
        bench.keeper._writer.write(framed(request))
    for process, field in (("a", "`user`"), ("b", "`novel`"), ("c", "`novel`")):
        end = await bench.end(process)
        assert end.cause == "start_failed" and field in end.message and "upgrade" in end.message
    assert caplog.text.count("cannot read a request") == 2 and "Freeze" in caplog.text
    assert (await bench.run("d", "test ! -e ran")).exit_code == 0


async def test_the_runtime_skips_a_reply_that_it_cannot_read(bench, caplog):
    bench.keeper._reader.feed_data(framed({"type": "Frozen"}) + framed(b"\xc1"))
    assert (await bench.run("a", "exit 3")).exit_code == 3
    assert caplog.text.count("cannot read a reply") == 2


async def test_a_keeper_of_another_release_is_replaced_once_it_is_idle(bench, tmp_path):
    await bench.detach()
    other = shutil.copytree(Path(covey_node.__file__).parent, tmp_path / "other" / "covey_node")
    (other / "__init__.py").write_text(
        "from covey_schemas import capabilities\ncapabilities.OF_KEEPER = ('novel',)"
    )
    command = [sys.executable, "-m", "covey_node.keeper", bench.folder]
    (bench.folder / protocol.SOCKET).unlink()
    with subprocess.Popen(command, cwd=other.parent) as old:
        await bench.until((bench.folder / protocol.SOCKET).exists)
        upgraded = asyncio.Event()
        bench.keeper = KeeperClient(bench.folder, on_upgrade=upgraded.set)
        await bench.keeper.attach()
        bench.start("a", "until test -e go; do sleep 0.01; done; echo $PPID")
        bench._listening = asyncio.ensure_future(bench.keeper.listen())
        assert (await bench.run("b", "exit 3")).exit_code == 3
        bench.keeper.send(protocol.Logged(["b"]))
        assert (bench.keeper.pid, bench.keeper.capabilities) == (old.pid, [])
        (bench.cwd / "go").touch()
        await bench.end("a")
        bench.keeper.send(protocol.Logged(["a"]))
        await bench.run("c", "echo $PPID")
        assert upgraded.is_set() and old.wait(60) == 0
    assert (int(bench.output("a")), int(bench.output("c"))) == (old.pid, bench.keeper.pid)
    assert bench.keeper.capabilities == [*capabilities.OF_KEEPER, *offered(not os.geteuid())]
    assert bench.keeper.entries["b"].end.exit_code == 3
