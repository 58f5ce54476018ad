"""Fills an empty broker from a backup, and ends the processes that cannot carry on there."""

import asyncio
import os
from collections.abc import AsyncIterator, Iterable, Iterator
from datetime import UTC, datetime

import msgspec
from msgspec.structs import replace

from covey.backup import archive
from covey.local.broker.staging import Stage
from covey.local.damage.streams import user_of
from covey.replay.past import Past
from covey_bus import copying, files, log, publishing, snapshots, topology
from covey_bus.connection import Connection
from covey_bus.copying import Stored
from covey_bus.files import Progress
from covey_bus.waiting import SILENCE_SECONDS
from covey_schemas import keys, wire
from covey_schemas.base import SERVICES, Event
from covey_schemas.envelopes import Fact
from covey_schemas.errors import CoveyError
from covey_schemas.nodes import NodeLeft
from covey_schemas.processes import Exit, ProcessesExited
from covey_services import snapshot
from covey_services.kernel.integrity import check_format

_FILLER_BYTES = 1 << 20
_RETENTION_SECONDS = 60
_EXITS_PER_EVENT = 1000
_LOST = "the cluster was restored from a backup"


class _LogCopy:
    """Writes the log, and ties each snapshot to the offset that its message gets in the copy."""

    def __init__(self, connection: Connection, stage: Stage) -> None:
        self._connection, self._stage = connection, stage
        self._bodies: dict[str, bytes] = {}
        self._offsets: dict[str, int] = {}
        self._begun = False
        self.past = Past()

    def expect(self, stored: archive.Snapshot) -> None:
        parsed = snapshot.read(stored.body)
        self._bodies[stored.service], self._offsets[stored.service] = stored.body, parsed.offset
        self.past.expect([parsed])

    async def write(self, messages: list[Stored]) -> None:
        if not self._begun and messages[0].offset > 0:
            await _drop_start(self._connection, self._stage)
        self._begun = True
        self._fold(messages)
        written, anchors = 0, set(self._offsets.values())
        for number, message in enumerate(messages, 1):
            if message.offset in anchors:
                await copying.write(self._connection, keys.LOG, messages[written:number])
                await self._save_snapshots(message)
                written = number
        await copying.write(self._connection, keys.LOG, messages[written:])

    def _fold(self, messages: list[Stored]) -> None:
        """As the services will: from the oldest snapshot, or from the start if one has none."""
        start = min(self._offsets.get(service, 0) for service in SERVICES)
        needed = (one for one in messages if one.offset >= start)
        decoded = ((one.offset, log.read(one.delivery())) for one in needed)
        self.past.feed((offset, message) for offset, message in decoded if message)
        self.past.offset = messages[-1].offset

    async def _save_snapshots(self, anchor: Stored) -> None:
        offset = (await log.extent(self._connection)).last
        for service in [name for name, old in self._offsets.items() if old == anchor.offset]:
            fields = msgspec.json.decode(self._bodies.pop(service), type=dict[str, msgspec.Raw])
            packed = snapshots.pack([msgspec.json.encode({**fields, "offset": offset})])
            digest = wire.digest(anchor.body)
            await snapshots.save(self._connection, service, offset, digest, _each(packed))


async def load(backup: archive.Backup, stage: Stage, progress: Progress) -> Past:
    """Return the cluster as it stood at the backup."""
    async with await Connection.open(stage.url, "restore", confirm=True) as connection:
        copy = _LogCopy(connection, stage)
        await connection.declare_stream(keys.KEY_STORE)
        for item in backup.contents(progress):
            if isinstance(item, archive.Snapshot):
                copy.expect(item)
            elif item.stream == keys.LOG:
                await copy.write(item.messages)
            else:
                if user := user_of(item.stream):
                    await files.declare(connection, user)
                await copying.write(connection, item.stream, item.messages)
                if item.stream == keys.KEY_STORE:
                    # Any earlier, this would make a key of its own.
                    await topology.declare(connection)
        whole = copy.past.exact_from() is None
        check_format(copy.past.fold)
        plan = backup.header.plan
        for fact in endings(copy.past, plan.node if plan else None):
            publishing.append(connection, fact)
        await connection.confirmed(SILENCE_SECONDS)
        if (await log.extent(connection)).first > 0:
            whole &= len(await snapshots.load(connection, SERVICES)) == len(SERVICES)
        if not whole:
            raise CoveyError(
                f"a log of {topology.log_bytes() >> 20:,} MiB cannot hold all that the services "
                "need of this backup. Set COVEY_LOG_SIZE as it was for the original."
            )
        return copy.past


def endings(past: Past, head: str | None) -> Iterator[Fact]:
    """What the nodes would have said, had they known that the cluster ends here.

    No node gets work until it reports again, but any other than the head's keeps what it holds.
    A process with no start in the log may have started since, so it must not be launched again
    under the same attempt.
    """
    now = datetime.now(UTC)

    def said(node: str, subject: str, event: Event) -> Fact:
        return Fact(os.urandom(16).hex(), f"node/{node}", subject, now, event)

    held = {one.node for one in past.devices().nodes if one.cpus_used}
    for report in past.reports():
        name = report.node
        is_awaited = name != head and (report.processes or name in held)
        yield said(name, name, replace(report, leaving=True) if is_awaited else NodeLeft(name))
    lost: dict[tuple[str, str], list[Exit]] = {}
    for one in past.live_processes():
        if one.node == head or one.pid is None:
            end = Exit(one.id, None, now, "lost", message=_LOST)
            lost.setdefault((one.node, one.job or one.node), []).append(end)
    for (node, job), ends in lost.items():
        for first in range(0, len(ends), _EXITS_PER_EVENT):
            yield said(node, job, ProcessesExited(node, ends[first : first + _EXITS_PER_EVENT]))


async def _drop_start(connection: Connection, stage: Stage) -> None:
    """Make the empty log begin after offset 0, by which every reader knows that its start is gone.

    Only retention can do that, so it is given a segment of filler, and for a moment a tiny limit.
    """
    filler = Stored(0, "", bytes(min(_FILLER_BYTES, topology.log_bytes() // 16)))
    for _ in range(0, topology.log_bytes() // 16, len(filler.body)):
        await copying.write(connection, keys.LOG, [filler])
    await copying.write(connection, keys.LOG, [Stored(0, "", b"")])
    limit = '{"max-length-bytes": 1}'
    await asyncio.to_thread(stage.rabbitmqctl, "set_policy", "trim", f"^{keys.LOG}$", limit)
    async with asyncio.timeout(_RETENTION_SECONDS):
        while (await log.extent(connection)).first == 0:
            await asyncio.sleep(0.1)
    await asyncio.to_thread(stage.rabbitmqctl, "clear_policy", "trim")


async def _each(chunks: Iterable[bytes]) -> AsyncIterator[bytes]:
    for chunk in chunks:
        yield chunk
