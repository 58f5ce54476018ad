"""Keeps each service's snapshots in the broker, in two streams that take turns.

A snapshot is compressed, cut into chunks, and followed by its manifest. When one stream is full,
the other is emptied and used. So the disk is bounded, and a whole snapshot always exists.
"""

import asyncio
import zlib
from collections.abc import AsyncIterable, Iterable, Iterator
from itertools import chain

import msgspec
from msgspec import Struct

from covey_bus import log
from covey_bus.connection import Connection
from covey_schemas import calls, keys, wire

_CHUNK_BYTES = 1 << 20
_STREAM_BYTES = 32 << 20
# A new segment would take an offset between two chunks.
_ONE_SEGMENT = {"x-stream-max-segment-size-bytes": 2_000_000_000}
_MANIFEST = b'{"snapshot":'


class Manifest(Struct):
    """What precedes it in the stream. `held` is all that the stream holds, in bytes."""

    snapshot: int
    """The offset of the log at which it was taken."""
    anchor: str
    chunks: int
    digest: str
    held: int


class Stored(Struct):
    """A snapshot's place: its manifest is at offset `end` of `stream`."""

    stream: str
    end: int
    manifest: Manifest


async def _newest_in(connection: Connection, stream: str) -> Stored | None:
    if not await connection.exists(stream):
        return None
    tail = await log.last_chunk(connection, stream)
    found = tail[-1] if tail else None
    # A writer that died left chunks with no manifest.
    while found is not None and not found.body.startswith(_MANIFEST):
        found = await log.first_at(connection, stream, found.offset - 1) if found.offset else None
    if found is None:
        return None
    return Stored(stream, found.offset, msgspec.json.decode(found.body, type=Manifest))


async def _candidates(connection: Connection, service: str) -> list[Stored]:
    found = await asyncio.gather(*(_newest_in(connection, one) for one in keys.snapshots(service)))
    return sorted(filter(None, found), key=lambda stored: -stored.manifest.snapshot)


async def _fetch(connection: Connection, stored: Stored) -> bytes | None:
    start = stored.end - stored.manifest.chunks
    chunks = connection.read_range(stored.stream, start, stored.end, prefetch=16)
    packed = b"".join([one.body[1:] async for one in chunks if one.offset < stored.end])
    return zlib.decompress(packed) if wire.digest(packed) == stored.manifest.digest else None


async def _belongs(connection: Connection, stored: Stored, extent: log.Extent) -> bool:
    """Whether the log goes on from a snapshot: it has neither lost that message nor dropped it."""
    offset = stored.manifest.snapshot
    if not extent.first <= offset <= extent.last:
        return False
    message = await log.first_at(connection, keys.LOG, offset)
    return message is not None and wire.digest(message.body) == stored.manifest.anchor


async def load(connection: Connection, services: Iterable[str]) -> dict[str, bytes]:
    """The newest usable snapshot of each of these services that has one."""
    names = list(services)
    candidates = await asyncio.gather(*(_candidates(connection, name) for name in names))
    if not any(candidates):
        return {}
    extent, found = await log.extent(connection), {}
    for name, newest_first in zip(names, candidates, strict=True):
        for stored in newest_first:
            if await _belongs(connection, stored, extent) and (
                body := await _fetch(connection, stored)
            ):
                found[name] = body
                break
    return found


def pack(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """A snapshot as the chunks that `save` takes, so that it is never whole in memory."""
    packer, packed = zlib.compressobj(1), bytearray()
    for piece in chain(pieces, [None]):
        packed += packer.flush() if piece is None else packer.compress(piece)
        while len(packed) >= _CHUNK_BYTES or (packed and piece is None):
            yield bytes(packed[:_CHUNK_BYTES])
            del packed[:_CHUNK_BYTES]


async def save(
    connection: Connection, service: str, offset: int, anchor: str, chunks: AsyncIterable[bytes]
) -> None:
    """Store a snapshot, on a connection with confirms."""
    streams, held = keys.snapshots(service), 0
    newest = next(iter(await _candidates(connection, service)), None)
    # A log that lost its end leaves snapshots from a future that never was.
    if newest is not None and newest.manifest.snapshot > offset:
        await connection.delete(newest.stream)
        newest = next(iter(await _candidates(connection, service)), None)
    if newest is not None and newest.manifest.held < _STREAM_BYTES:
        stream, held = newest.stream, newest.manifest.held
    else:
        stream = streams[newest is not None and newest.stream == streams[0]]
        await connection.delete(stream)
        await connection.declare_stream(stream, _ONE_SEGMENT)
    count, digest = 0, calls.digester()
    async for chunk in chunks:
        count, held = count + 1, held + len(chunk)
        digest.update(chunk)
        connection.publish(stream, b"\0" + chunk, exchange="", persistent=True)
        await connection.confirmed()
    manifest = Manifest(offset, anchor, count, digest.hexdigest(), held)
    connection.publish(stream, msgspec.json.encode(manifest), exchange="", persistent=True)
    await connection.confirmed()
