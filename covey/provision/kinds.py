"""Provision files: the kinds of node that can be had, in TOML."""

import os
from pathlib import Path
from typing import Annotated

from msgspec import Meta, structs

from covey.slurm.notation import read_time
from covey_schemas.base import NAME_RULE, Argv, Input, Label, Text, check, is_name
from covey_schemas.errors import UsageError
from covey_schemas.resources import GPU
from covey_schemas.supply import MOST_KINDS, MOST_NODES, Cores, DeviceCount, DeviceCounts
from covey_schemas.toml_files import read_toml
from covey_schemas.units import Duration, Memory, mebibytes, seconds
from covey_schemas.validation import convert

VERSION = 1
MOST_BYTES = 1 << 20
_LONGEST_NAME = 50


class Kind(Input, frozen=True, kw_only=True):
    """What each such node offers, and how one is started."""

    cpus: Cores
    memory: Memory | None = None
    gpus: DeviceCount = 0
    gpu_model: Label | None = None
    gpu_memory: Memory | None = None
    devices: DeviceCounts = {}
    rack: Label | None = None
    runtime: Label | None = None
    life: Duration | None = None
    max: Annotated[int, Meta(ge=0, le=MOST_NODES)]
    idle: Duration = 300
    join_within: Duration = 600
    end_within: Duration = 60
    token: Text | None = None
    start: Argv | None = None
    slurm: list[Text] | None = None
    options: list[Text] = []

    def __post_init__(self) -> None:
        for field in ("memory", "gpu_memory"):
            if check(field, mebibytes, getattr(self, field)) == 0:
                raise UsageError(f"{field} is zero. Leave it out if it is unknown.")
        check("idle", seconds, self.idle)
        for field in ("life", "join_within", "end_within"):
            if check(field, seconds, getattr(self, field)) == 0:
                raise UsageError(f"{field} is zero. Give more, or leave it out.")
        if (self.start is None) == (self.slurm is None):
            raise UsageError(
                "give either `start`, a command, or `slurm`, a list of sbatch's flags."
            )
        if self.options and self.start:
            raise UsageError("options is for `slurm`. Put them on `covey node` in your command.")
        if (self.gpu_model or self.gpu_memory) and not self.gpus:
            raise UsageError("it describes GPUs, but has none. Add gpus.")
        if any(name.lower() in (GPU, "gpus") for name in self.devices):
            raise UsageError("devices: GPUs have their own key. Write gpus = N.")
        if self.life is not None and self.sbatch_value("--time", "-t"):
            raise UsageError("life and --time both say how long a node lasts. Keep --time.")
        check("slurm: --time", read_time, self.sbatch_value("--time", "-t"))

    def sbatch_value(self, long: str, short: str) -> str | None:
        """The last value that `slurm` gives a flag, in any of its spellings."""
        words, value = self.slurm or [], None
        for word, following in zip(words, [*words[1:], ""], strict=False):
            if word in (long, short):
                value = following
            elif word.startswith((f"{long}=", short)):
                value = word.removeprefix(f"{long}=" if word[1] == "-" else short)
        return value

    @property
    def life_seconds(self) -> float | None:
        """How long a node lasts, if the file says."""
        if self.life is not None:
            return seconds(self.life)
        return read_time(self.sbatch_value("--time", "-t") or "unlimited")


def load(path: Path) -> dict[str, Kind]:
    """The kinds in a file, by name."""
    kinds = {}
    for name, table in read_toml(path, "provision file", VERSION, MOST_BYTES).items():
        try:
            if not isinstance(table, dict):
                raise UsageError("expected a kind's table, such as [small], above this key.")
            if not is_name(name) or len(name) > _LONGEST_NAME or name[0] == "-":
                rule = NAME_RULE.replace("64", str(_LONGEST_NAME))
                raise UsageError(f"a kind's name has {rule}, and no `-` first.")
            kinds[name] = _at_home(convert(table, Kind), path.parent)
        except UsageError as error:
            raise UsageError(f"{path}: {name[:64]}: {error}") from None
    if not kinds:
        raise UsageError(f"{path} has no kind of node. Add a table such as [small].")
    if len(kinds) > MOST_KINDS:
        raise UsageError(f"{path} has {len(kinds)} kinds, and the limit is {MOST_KINDS}.")
    return kinds


def _at_home(kind: Kind, folder: Path) -> Kind:
    def expand(words: list[str]) -> list[str]:
        return [os.path.expanduser(word) if word.startswith("~/") else word for word in words]

    token = kind.token and str(folder / expand([kind.token])[0])
    if token and not os.path.isfile(token):
        raise UsageError("token: there is no such file. Give the path of a node token's file.")
    start = kind.start and expand(kind.start)
    return structs.replace(kind, token=token, start=start, options=expand(kind.options))
