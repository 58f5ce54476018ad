"""A script's private copy, which travels in its job's sealed environment."""

import base64
import zlib
from collections.abc import MutableMapping
from itertools import count, takewhile

from covey_schemas.errors import UsageError

_MOST_PACKED = 600_000
_PIECE = 100_000
_VARIABLE = "COVEY_SLURM_SCRIPT_{}"


def pack(content: bytes) -> dict[str, str]:
    text = base64.b85encode(zlib.compress(content)).decode()
    if len(text) > _MOST_PACKED:
        raise UsageError(
            f"the script takes {len(text):,} bytes when it is packed, and the limit is "
            f"{_MOST_PACKED:,}. Move its data to other files."
        )
    pieces = (text[start : start + _PIECE] for start in range(0, len(text), _PIECE))
    return {_VARIABLE.format(number): piece for number, piece in enumerate(pieces)}


def unpack(variables: MutableMapping[str, str]) -> bytes:
    """Takes it out of `variables`."""
    names = takewhile(variables.__contains__, map(_VARIABLE.format, count()))
    return zlib.decompress(base64.b85decode("".join(map(variables.pop, names))))
