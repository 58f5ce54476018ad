"""Reads an exported file or the live log, telling how far it has come."""

import gc
import itertools
import os
from collections.abc import AsyncGenerator, Callable, Iterator
from contextlib import aclosing, contextmanager
from pathlib import Path
from typing import BinaryIO

from covey.replay import export
from covey.replay.past import Past
from covey.replay.tails import FailureReader, Tails
from covey_bus import log, snapshots
from covey_bus.connection import Delivery
from covey_schemas.base import SERVICES
from covey_schemas.errors import UsageError
from covey_services import snapshot

Progress = Callable[[float, float], None]
"""Hears how much is done, and of how much."""

_BATCH_BYTES = 1 << 20


@contextmanager
def without_collector() -> Iterator[None]:
    """Folding makes no cycles, and the collector's passes would grow with the state."""
    enabled = gc.isenabled()
    gc.disable()
    try:
        yield
        # This makes the state old, so that the collector's next pass does not walk all of it.
        gc.freeze()
        gc.unfreeze()
    finally:
        if enabled:
            gc.enable()


@contextmanager
def reading(path: Path, progress: Progress) -> Iterator[Iterator[bytes]]:
    """The lines of an export, to be folded."""
    try:
        with path.open("rb", _BATCH_BYTES) as file, without_collector():
            size = os.fstat(file.fileno()).st_size

            def batches() -> Iterator[list[bytes]]:
                while batch := file.readlines(_BATCH_BYTES):
                    yield batch
                    if size:
                        progress(file.tell(), size)

            yield itertools.chain.from_iterable(batches())
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None


def from_file(
    past: Past,
    path: Path,
    progress: Progress,
    remark: Callable[[str], None],
    on_output: Callable[[Tails], None] = lambda tails: None,
) -> None:
    """Stream an export into `past`."""
    with reading(path, progress) as lines:
        past.feed(export.read(lines, str(path), remark, lambda one: past.expect([one]), on_output))


async def read_log(
    url: str, on_snapshot: Callable[[str, bytes], object], progress: Progress, follow: bool = False
) -> AsyncGenerator[list[Delivery], None]:
    """The live log in batches. If retention has taken its start, the snapshots come first."""
    connection, extent = await log.open_log(url)
    async with connection:
        stored = await snapshots.load(connection, SERVICES) if extent.first else {}
    for service, body in stored.items():
        on_snapshot(service, body)
    reader = log.LogReader(url, follow=follow)
    async with aclosing(reader.batches()) as batches:
        async for batch in batches:
            yield batch
            assert reader.extent is not None
            first = reader.extent.first
            progress(batch[-1].offset - first + 1, reader.extent.last - first + 1)


async def from_log(past: Past, url: str, progress: Progress) -> None:
    """Stream the live log, as far as it now goes, into `past`."""
    batches = read_log(url, lambda _, body: past.expect([snapshot.read(body)]), progress)
    async with aclosing(batches):
        async for batch in batches:
            if not past.feed((one.offset, read) for one in batch if (read := log.read(one))):
                break


async def export_log(
    url: str, out: BinaryIO, progress: Progress, failures: FailureReader | None = None
) -> int:
    """Write the live log as an export, and return how many messages it has."""
    count = 0
    out.write(export.header(with_output=failures is not None))
    async for batch in read_log(url, lambda *one: out.write(export.snapshot_line(*one)), progress):
        messages = [log.read(one) for one in batch]
        if failures is not None:
            out.writelines(map(export.output_line, await failures.read(messages)))
        for one, message in zip(batch, messages, strict=True):
            out.write(export.line(one.offset, one.key, one.body, message))
        count += len(batch)
    return count
