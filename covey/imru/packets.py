"""A value as buffers: a pickle, and then the memory of each of its arrays, uncopied.

A block holds a packet in one piece: a table of sizes, and then the buffers, each aligned.
"""

import pickle
import struct
from collections.abc import Hashable, Sequence
from functools import lru_cache
from io import BytesIO
from typing import Any, NamedTuple

import cloudpickle
import numpy as np

Packet = list[memoryview]

_ALIGNMENT = 64
_COUNT = struct.Struct("<Q").unpack_from
_MOST_HEADS = 256
_LONGEST_HEAD = 256
_heads: dict[Hashable, memoryview] = {}
_arrays: dict[bytes, tuple[Any, tuple[int, ...], np.dtype[Any]]] = {}


def _is_plain(dtype: np.dtype[Any]) -> bool:
    return dtype.isbuiltin == 1 and dtype.kind in "biufc"


class _QuickPickler(pickle.Pickler):
    """Knows only importable classes, and writes a plain array's type as one letter."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is np.ndarray and value.flags.c_contiguous:
            dtype = value.dtype
            if _is_plain(dtype):
                return np.ndarray, (value.shape, dtype.char, pickle.PickleBuffer(value.data))
        return NotImplemented


def pack(value: Any) -> Packet:
    """The buffers alias the arrays in `value`."""
    buffers: list[pickle.PickleBuffer] = []
    try:
        _QuickPickler(sink := BytesIO(), 5, buffer_callback=buffers.append).dump(value)
        head = sink.getvalue()
    except (pickle.PicklingError, AttributeError, TypeError):
        buffers.clear()
        head = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [memoryview(head), *map(pickle.PickleBuffer.raw, buffers)]


def pack_around(value: Any, inner: Any, form: Hashable) -> Packet:
    """As `pack`, for a value that is fixed by `form` except for one part, `inner`.

    If that is an array, the pickle is the same in every round, and making it would cost most.
    """
    if type(inner) is not np.ndarray or not (flags := inner.flags).c_contiguous:
        return pack(value)
    key = form, inner.shape, inner.dtype, flags.writeable
    if (head := _heads.get(key)) is not None:
        return [head, pickle.PickleBuffer(inner.data).raw()]
    packet = pack(value)
    if _is_plain(inner.dtype) and len(_heads) < _MOST_HEADS:
        _heads[key] = packet[0]
    return packet


def unpack(packet: Packet) -> Any:
    """The arrays in the value alias the buffers."""
    return pickle.loads(packet[0], buffers=packet[1:])


def learn(packet: Packet, inner: Any, form: Any) -> None:
    """Remember the pickle of what was unpacked, if `pack_around` could send it again."""
    is_lone = type(inner) is np.ndarray and len(packet) == 2 and len(packet[0]) <= _LONGEST_HEAD
    if is_lone and len(_arrays) < _MOST_HEADS and _is_plain(inner.dtype):
        # Only if it is that buffer itself: the same address, layout and rights.
        same = inner.nbytes == len(packet[1]) and np.ndarray(inner.shape, inner.dtype, packet[1])
        if same is not False and same.__array_interface__ == inner.__array_interface__:
            _arrays[packet[0].tobytes()] = form, inner.shape, inner.dtype


def known_array(packet: Packet) -> tuple[Any, Any] | None:
    """The form and the array in a packet whose pickle has been learnt."""
    if len(packet[0]) > _LONGEST_HEAD or (known := _arrays.get(packet[0].tobytes())) is None:
        return None
    return known[0], np.ndarray(known[1], known[2], packet[1])


def copied(packet: Packet) -> Packet:
    """The same packet in memory of its own."""
    return [memoryview(bytearray(part)) for part in packet]


class Shape(NamedTuple):
    """A block's table, its length, and the places of its buffers."""

    table: bytes
    size: int
    places: Sequence[slice]

    def cut(self, block: memoryview) -> Packet:
        return list(map(block.__getitem__, self.places))

    def fill(self, block: bytearray | memoryview, packet: Packet) -> None:
        block[: len(self.table)] = self.table
        for place, part in zip(self.places, packet, strict=True):
            block[place] = part


# Most jobs send the same shapes in every round.
@lru_cache(maxsize=64)
def _shape(sizes: tuple[int, ...]) -> Shape:
    table = struct.pack(f"<{len(sizes) + 1}Q", len(sizes), *sizes)
    places, end = [], len(table)
    for size in sizes:
        start = end + -end % _ALIGNMENT
        places.append(slice(start, end := start + size))
    return Shape(table, end, places)


def shape_of(packet: Packet) -> Shape:
    return _shape(tuple(map(len, packet)))


def read_shape(data: bytes | memoryview) -> Shape:
    """The shape in a table at the start of `data`."""
    return _read_table(bytes(data[: 8 + 8 * _COUNT(data)[0]]))


@lru_cache(maxsize=64)
def _read_table(table: bytes) -> Shape:
    return _shape(struct.unpack(f"<{len(table) // 8}Q", table)[1:])
