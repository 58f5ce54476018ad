"""The flags that describe a node, shared by `covey node` and `covey up`."""

import functools
import inspect
import os
import re
from collections.abc import Callable
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from covey import paths
from covey.cli.parameters import spelled
from covey_schemas.base import NAME_RULE, check, is_name
from covey_schemas.errors import UsageError
from covey_schemas.units import mebibytes

if TYPE_CHECKING:
    from covey_node.devices.device_file import Declared

_MOST_CPUS = 1_000_000


def _flag(name: str, metavar: str | None, text: str) -> Any:
    return spelled(f"--{name}", metavar=metavar, help=text, rich_help_panel="Node options")


@dataclass(frozen=True)
class NodeOptions:
    """The flags as they were typed. None leaves the choice to the node."""

    name: Annotated[
        str | None, _flag("name", "NAME", "The node's name. Default: the short host name.")
    ] = None
    rack: Annotated[str | None, _flag("rack", "RACK", "The rack that it stands in.")] = None
    runtime: Annotated[
        str | None, _flag("runtime", "LABEL", "A label for its software, which jobs can ask for.")
    ] = None
    cpus: Annotated[
        float | None, _flag("cpus", "N", "Cores to offer. Default: all that it may use.")
    ] = None
    memory: Annotated[
        str | None, _flag("memory", "SIZE", "Memory to offer, such as 64G. Default: all.")
    ] = None
    devices: Annotated[
        str | None, _flag("devices", "FILE", "A TOML file of devices. Default: discover GPUs.")
    ] = None
    dataset: Annotated[
        list[str] | None,
        _flag("dataset", "NAME=DIR", "Offer the files below DIR as a data set. Repeatable."),
    ] = None
    ports: Annotated[
        str | None, _flag("ports", "LO-HI", "Ports to lease to jobs. Default: 20000-29999.")
    ] = None
    address: Annotated[
        str | None, _flag("address", "IP", "Where other nodes reach this one's processes.")
    ] = None
    allow_system_users: Annotated[
        bool | None,
        _flag(
            "allow-system-users",
            None,
            "With many users, also run root's and system accounts' jobs.",
        ),
    ] = None

    def __post_init__(self) -> None:
        if self.name is not None and not is_name(self.name):
            raise UsageError(f"--name: {self.name!r:.80} is not a node name. Use {NAME_RULE}.")
        for flag, label in (("--rack", self.rack), ("--runtime", self.runtime)):
            if label is not None and not (label.strip() and label.isprintable()):
                raise UsageError(f"{flag}: {label!r:.80} is not a label. Give printable text.")
        if self.cpus is not None and not 0 <= self.cpus <= _MOST_CPUS:
            raise UsageError(f"--cpus: give a number from 0 to {_MOST_CPUS:,}, not {self.cpus:g}.")
        check("--memory", mebibytes, self.memory)
        check("--ports", _read_ports, self.ports)
        check("--address", _check_address, self.address)
        if self.dataset is not None:
            check("--dataset", _read_datasets, self.dataset)
            pairs = [f"{name}={path}" for name, path in self.datasets.items()]
            object.__setattr__(self, "dataset", pairs)
        if self.devices is not None:
            self.declared_devices()
            # `covey up` starts its node in another directory.
            object.__setattr__(self, "devices", paths.absolute(self.devices))

    @property
    def node_name(self) -> str:
        """The name that the node will have."""
        host = os.uname().nodename.partition(".")[0]
        return self.name or re.sub(r"[^A-Za-z0-9_-]", "-", host)[:64] or "node"

    @property
    def port_range(self) -> tuple[int, int] | None:
        """The first and last port of `--ports`."""
        return None if self.ports is None else _read_ports(self.ports)

    @property
    def datasets(self) -> dict[str, str]:
        """The absolute folder of each `--dataset`."""
        return _read_datasets(self.dataset or [])

    def declared_devices(self) -> "dict[str, Declared]":
        """What the file of `--devices` holds now."""
        from covey_node.devices import device_file

        return {} if self.devices is None else device_file.load(Path(self.devices))

    def argv(self) -> list[str]:
        """The flags that give these options again."""
        words = []
        for field in fields(self):
            flag, value = "--" + field.name.replace("_", "-"), getattr(self, field.name)
            for one in value if isinstance(value, list) else [value]:
                if one is not None and one is not False:
                    words += [flag] if one is True else [flag, str(one)]
        return words


def with_node_options(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the node flags, in place of its parameter `node: NodeOptions`."""
    flags = inspect.signature(NodeOptions).parameters
    own = inspect.signature(command, eval_str=True).parameters
    parameters = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for parameter in (*own.values(), *flags.values())
        if parameter.name != "node"
    ]

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        node = NodeOptions(**{name: arguments.pop(name, None) for name in flags})
        command(node=node, **arguments)

    wrapper.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return wrapper


def _read_ports(text: str) -> tuple[int, int]:
    match = re.fullmatch(r"\s*([0-9]{1,5})\s*-\s*([0-9]{1,5})\s*", text)
    if not match or not 1 <= int(match[1]) <= int(match[2]) <= 65535:
        raise UsageError(f"{text!r:.50} is not a range within 1-65535. Write 20000-29999.")
    return int(match[1]), int(match[2])


def _read_datasets(pairs: list[str]) -> dict[str, str]:
    folders: dict[str, str] = {}
    for pair in pairs:
        name, _, given = pair.partition("=")
        path = paths.absolute(given)
        if not (given and is_name(name)):
            raise UsageError(f"{pair!r:.80} is not NAME=DIR, with a name of {NAME_RULE}.")
        if not os.path.isdir(path):
            raise UsageError(f"{path!r:.200} is not a folder. Give the one that holds the files.")
        if "," in path or path.encode(errors="replace").decode() != path:
            raise UsageError(f"{path!a:.200} has a comma or is not UTF-8. Give a link to it.")
        if folders.setdefault(name, path) != path:
            raise UsageError(f"{name} is given two folders. Give one that holds both.")
    return folders


def _check_address(text: str) -> None:
    import ipaddress

    try:
        usable = not ipaddress.ip_address(text).is_unspecified
    except ValueError:
        usable = False
    if not usable:
        raise UsageError(f"{text!r:.50} is not one machine's IP address. Write one like 10.0.0.5.")
