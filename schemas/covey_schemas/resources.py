"""What one process needs, and what it is given."""

import re
from functools import lru_cache
from typing import Annotated

from msgspec import Meta

from covey_schemas.base import Input, Label, Name, Record, check
from covey_schemas.errors import UsageError
from covey_schemas.lenient import at_the_door
from covey_schemas.units import Memory, mebibytes

GPU = "gpu"
_MOST = 1_000_000
_MOST_KINDS = 64
"""The scheduler remembers thousands of needs, so each must be small."""
_Count = Annotated[int, Meta(ge=0, le=_MOST)]


class Resources(Input, frozen=True):
    """The needs of one process. `gpus` below 1, or `gpu_memory` alone, is part of one GPU."""

    cpus: Annotated[float, Meta(ge=0.001, le=_MOST)] = 1
    memory: Memory | None = None
    gpus: Annotated[float, Meta(ge=0, le=_MOST)] = 0
    gpu_memory: Memory | None = None
    gpu_models: Annotated[list[Label], Meta(max_length=_MOST_KINDS)] = []
    devices: Annotated[dict[Name, _Count], Meta(max_length=_MOST_KINDS)] = {}

    @at_the_door
    def __post_init__(self) -> None:
        for field, amount in (("memory", self.memory), ("gpu_memory", self.gpu_memory)):
            if amount is not None and not check(field, mebibytes, amount):
                raise UsageError(f"{field}: {amount!r} is nothing. Give more, or leave it out.")
        if self.gpus > 1 and self.gpus % 1:
            raise UsageError(
                f"gpus: {self.gpus:g} is neither part of one GPU nor a whole number of them. "
                "Give a fraction below 1, or a whole number."
            )
        if self.gpus and self.devices.get(GPU):
            raise UsageError("gpus and devices.gpu both ask for GPUs. Keep only gpus.")
        if self.gpu_models and not (self.gpus or self.gpu_memory or self.devices.get(GPU)):
            raise UsageError("gpu_models names a model, but no GPU is asked for. Add gpus.")


def _words(model: str) -> str:
    return f" {' '.join(re.findall(r'[^-_ ]+', model.casefold()))} "


@lru_cache(maxsize=4096)
def is_model(model: str, wanted: tuple[str, ...]) -> bool:
    """Whether one of `wanted` is whole words of `model`: `a100` is in `NVIDIA A100-SXM4`."""
    return any(_words(name) in _words(model) for name in wanted)


class Assigned(Record, frozen=True):
    """One device, or the fraction `share` of it."""

    type: str
    id: str
    share: float = 1


class Slot(Record, frozen=True):
    """The place of one process."""

    node: str
    devices: list[Assigned] = []
