"""Device plugins: the protocol, and the distrust with which one is called."""

from collections.abc import Mapping, Sequence
from importlib.metadata import EntryPoint, entry_points
from typing import Protocol

import msgspec

from covey_node.devices.device_file import check_names, read_links
from covey_node.devices.survey import CUDA_VISIBLE, Survey
from covey_schemas.base import Text, Variable
from covey_schemas.nodes import Device
from covey_schemas.resources import GPU, Assigned

GROUP = "covey.devices"


class DevicePlugin(Protocol):
    """What an entry point, named for a type of device, returns when called with no arguments.

    It may also have `links()`, a matrix over its devices, and `unassigned`, the variables of
    processes that hold none of them.
    """

    def devices(self) -> Sequence[Device]:
        """Every device, with `withheld` set on those that must not be used now."""

    def assign(
        self, process: str, held: Sequence[Assigned], visible: Sequence[Assigned]
    ) -> Mapping[str, str]:
        """Prepare for a process that is about to start, and return its variables."""

    def release(self, process: str, held: Sequence[Assigned]) -> None:
        """The process's whole tree has ended, or it never started."""


class Plugin:
    """Loads a plugin on first use, and checks what it returns. Every method may block."""

    def __init__(self, entry: EntryPoint) -> None:
        self.title = f"the {entry.name} plugin {entry.value}"
        self.unassigned = {CUDA_VISIBLE: ""} if entry.name == GPU else {}
        self._entry = entry
        self._loaded: DevicePlugin | None = None

    def survey(self) -> Survey:
        plugin = self._load()
        devices = msgspec.convert(msgspec.to_builtins(list(plugin.devices())), list[Device])
        for device in devices:
            if device.type != self._entry.name:
                raise ValueError(f"device {device.id} has the type {device.type}")
        check_names(devices)
        links = read_links(plugin.links(), len(devices)) if hasattr(plugin, "links") else None
        # Text that cannot be encoded would otherwise fail the node's whole report.
        msgspec.json.encode(devices)
        return Survey(devices, links)

    def assign(self, process: str, held: list[Assigned], visible: list[Assigned]) -> dict[str, str]:
        return _checked(self._load().assign(process, tuple(held), tuple(visible)))

    def release(self, process: str, held: list[Assigned]) -> None:
        self._load().release(process, tuple(held))

    def _load(self) -> DevicePlugin:
        if self._loaded is None:
            plugin = self._entry.load()()
            self.unassigned = _checked(getattr(plugin, "unassigned", self.unassigned))
            self._loaded = plugin
        return self._loaded


def installed() -> dict[str, Plugin]:
    """The installed plugins, by type of device."""
    return {entry.name: Plugin(entry) for entry in entry_points(group=GROUP)}


def _checked(variables: Mapping[str, str]) -> dict[str, str]:
    checked = msgspec.convert(variables, dict[Variable, Text])
    msgspec.json.encode(checked)
    return checked
