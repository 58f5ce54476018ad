"""What a GPU is to its users: the size that it is sold as, and whether it is a MIG instance."""

import re
from functools import lru_cache

from covey_schemas.nodes import Device
from covey_schemas.units import mebibytes

_GIB = 1024
_SOLD = {
    # Sizes in GB, by the least part of them that such a card reports. ECC takes a sixteenth of
    # GDDR memory and none of HBM, and the driver keeps a little of either.
    0.92: (4, 5, 6, 8, 10, 11, 12, 16, 20, 24, 32, 48),
    0.97: (40, 64, 72, 80, 94, 96, 141, 144, 180, 186, 192, 270, 288),
}
_LEAST_OF_NAMED = 0.85
"""MIG profiles round up furthest: a `1g.18gb` has 16 GiB."""
_NAMED = re.compile(r"(?<![0-9])([0-9]{1,4}) ?gb\b", re.IGNORECASE)


def nominal_memory(device: Device) -> int:
    """In MiB, the size by which it is known: 80 GiB for a card that reports 81,559 MiB."""
    return _nominal(device.model or "", mebibytes(device.memory or 0))


@lru_cache(maxsize=256)
def _nominal(model: str, reported: int) -> int:
    named = [(_LEAST_OF_NAMED, int(size)) for size in _NAMED.findall(model)]
    sold = [(least, size) for least, sizes in _SOLD.items() for size in sizes]
    fitting = (
        size * _GIB for least, size in named + sold if least * size <= reported / _GIB <= size
    )
    return next(fitting, reported)


def is_mig_instance(device: Device) -> bool:
    """By the names that NVIDIA gives them, so that it also holds for declared devices."""
    named = any(name.startswith("MIG-") for name in (device.id, device.uuid or ""))
    return named or "MIG" in (device.model or "").split()
