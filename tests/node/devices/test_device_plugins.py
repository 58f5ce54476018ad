"""A plugin hears each assignment and release once, and its faults stay its own."""

import asyncio
import threading
from importlib.metadata import EntryPoint

import pytest

from covey_node.devices import guard, plugins
from covey_node.devices.inventory import Inventory
from covey_schemas.errors import CoveyError
from covey_schemas.nodes import Device
from covey_schemas.processes import ProcessSpec
from covey_schemas.resources import Assigned


class Scripted:
    def __init__(self):
        self.heard, self.faults = [], {}

    def _do(self, method, result):
        return self.faults.get(method, lambda: result)()

    def devices(self):
        return self._do("devices", [Device("tpu", "a"), Device("tpu", "b")])

    def assign(self, process, held, visible):
        self.heard.append(("assign", process))
        return self._do("assign", {"TPU": held[0].id})

    def release(self, process, held):
        self.heard.append(("release", process))
        self._do("release", None)


@pytest.fixture
def plugin(monkeypatch):
    plugin = Scripted()
    monkeypatch.setattr(EntryPoint, "load", lambda _: lambda: plugin)
    entries = [EntryPoint("tpu", "acme:Tpus", plugins.GROUP)]
    monkeypatch.setattr(plugins, "entry_points", lambda group: entries)
    return plugin


async def boot(folder, live=()):
    inventory = Inventory(folder, {}, set, lambda: None)
    await inventory.start(live)
    return inventory


async def launch(inventory, process, device="a"):
    spec = ProcessSpec("n", ["true"], id=process, devices=[Assigned("tpu", device)])
    await asyncio.wait(inventory.prepare([spec]))
    return inventory.variables(spec)["TPU"]


def withheld(inventory):
    return {one.id: one.withheld for one in inventory.devices if one.type == "tpu" and one.withheld}


async def test_a_release_is_heard_once_and_before_the_next_assignment(plugin, tmp_path):
    inventory = await boot(tmp_path)
    assert [await launch(inventory, "p1"), await launch(inventory, "p1")] == ["a", "a"]
    inventory.release("p1")
    inventory.release("p1")
    await launch(inventory, "p2")
    assert plugin.heard == [("assign", "p1"), ("release", "p1"), ("assign", "p2")]


async def test_a_restarted_node_releases_what_has_ended_and_later_what_it_adopted(plugin, tmp_path):
    inventory = await boot(tmp_path)
    await launch(inventory, "ended")
    await launch(inventory, "adopted", "b")
    inventory = await boot(tmp_path, live={"adopted"})
    assert plugin.heard[2:] == [("release", "ended")]
    inventory.release("adopted")
    await inventory.settle()
    await boot(tmp_path)
    assert plugin.heard[3:] == [("release", "adopted")]


@pytest.mark.parametrize(
    ("fault", "complaint"),
    [
        (lambda: 1 / 0, "failed with ZeroDivisionError"),
        (lambda: {"TPU": 3}, "Expected `str`"),
        (lambda: None, "Expected `object`"),
        (lambda: exit(3), "SystemExit"),
    ],
)
async def test_a_failed_assignment_names_the_plugin(plugin, tmp_path, fault, complaint):
    inventory = await boot(tmp_path)
    plugin.faults["assign"] = fault
    with pytest.raises(CoveyError, match=f"the tpu plugin acme:Tpus .*{complaint}"):
        await launch(inventory, "p1")
    plugin.faults.clear()
    assert await launch(inventory, "p2") == "a"


async def test_a_hung_plugin_delays_no_other_process(plugin, tmp_path, monkeypatch):
    inventory = await boot(tmp_path)
    freed = threading.Event()
    plugin.faults["assign"] = freed.wait
    monkeypatch.setattr(guard, "CALL_SECONDS", 0.05)
    with pytest.raises(CoveyError, match="has not answered"):
        await launch(inventory, "p1")
    other = ProcessSpec("n", ["true"], id="p2")
    assert inventory.prepare([other]) == [] and "TPU" not in inventory.variables(other)
    await inventory.look("tpu")
    assert list(withheld(inventory)) == ["a", "b"]
    freed.set()


async def test_a_failed_release_withholds_the_device_until_it_is_rechecked(plugin, tmp_path):
    inventory = await boot(tmp_path)
    await launch(inventory, "p1")
    plugin.faults["release"] = lambda: 1 / 0
    inventory.release("p1")
    with pytest.raises(CoveyError, match="could not release"):
        await launch(inventory, "p2")
    await inventory.look("tpu")
    assert list(withheld(inventory)) == ["a"] and "ZeroDivisionError" in withheld(inventory)["a"]
    plugin.faults.clear()
    await inventory.look("tpu", afresh=True)
    assert withheld(inventory) == {}


@pytest.mark.parametrize(
    "listing", [None, ["a"], [Device("fpga", "a")], [Device("tpu", "a")] * 2, [Device("tpu", 1)]]
)
async def test_a_wrong_listing_offers_nothing_and_is_logged(plugin, tmp_path, caplog, listing):
    plugin.faults["devices"] = lambda: listing
    inventory = await boot(tmp_path)
    assert [device for device in inventory.devices if device.type != "gpu"] == []
    assert "no tpu is offered: the tpu plugin acme:Tpus failed with" in caplog.text
