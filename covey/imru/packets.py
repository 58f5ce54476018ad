"""A value as buffers: a pickle, and then the memory of each of its arrays, uncopied."""

import pickle
import struct
from collections.abc import Sequence
from typing import Any

import cloudpickle

Packet = list[memoryview]

_ALIGNMENT = 64


def pack(value: Any) -> Packet:
    """The buffers alias the arrays in `value`."""
    buffers: list[pickle.PickleBuffer] = []
    head = cloudpickle.dumps(value, protocol=5, buffer_callback=buffers.append)
    return [memoryview(head), *[buffer.raw() for buffer in buffers]]


def unpack(packet: Packet) -> Any:
    """The arrays in the value alias the buffers."""
    return pickle.loads(packet[0], buffers=packet[1:])


def copied(packet: Packet) -> Packet:
    """The same packet in memory of its own."""
    return [memoryview(bytearray(part)) for part in packet]


def describe(packet: Packet) -> bytes:
    """The table of sizes that lets a receiver find the buffers."""
    return struct.pack(f"<{len(packet) + 1}Q", len(packet), *map(len, packet))


def read_sizes(data: bytes | memoryview) -> tuple[int, ...]:
    """The sizes in a table at the start of `data`."""
    return struct.unpack_from(f"<{int.from_bytes(data[:8], 'little')}Q", data, 8)


def _padded(size: int) -> int:
    return size + -size % _ALIGNMENT


def extent(sizes: Sequence[int]) -> int:
    """The length of a block that holds a table and its buffers."""
    return _padded(8 * len(sizes) + 8) + sum(map(_padded, sizes))


def cut(block: memoryview, sizes: Sequence[int]) -> Packet:
    """The places of the buffers in a block."""
    packet, at = [], _padded(8 * len(sizes) + 8)
    for size in sizes:
        packet.append(block[at : at + size])
        at += _padded(size)
    return packet


def write(packet: Packet, block: memoryview) -> None:
    """Fill a block with a packet."""
    table = describe(packet)
    block[: len(table)] = table
    for place, part in zip(cut(block, list(map(len, packet))), packet, strict=True):
        place[:] = part


def read(block: memoryview) -> Packet:
    """The packet in a block."""
    return cut(block, read_sizes(block))
