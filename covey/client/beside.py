"""Processes beside a job's own: starting them, their streams, and their ends."""

import asyncio
import hashlib
import os
import time
from collections.abc import AsyncGenerator, Callable, Mapping, Sequence
from contextlib import aclosing, suppress
from dataclasses import KW_ONLY, dataclass, field
from datetime import UTC, datetime
from subprocess import CompletedProcess
from typing import Any, NamedTuple, Self, TypedDict

from covey.client.concurrency import run_together
from covey.client.hosts import Hosts, Place
from covey.client.link import Link
from covey.client.output import IN_FLIGHT_BYTES, STREAMS, unless_lost
from covey.client.submission import CommandLine, StrPath
from covey_bus.urls import LoginRefused
from covey_schemas.adjusting import AdjustProcesses
from covey_schemas.base import Command, Event, check_environment
from covey_schemas.cluster import GetCluster
from covey_schemas.errors import EXIT_COVEY, Unavailable, UsageError
from covey_schemas.jobs import EXIT_TIME_LIMIT, ProcessView
from covey_schemas.output import CHUNK_BYTES, Chunk, Cursor, ReadOutput, Stream, WriteInput
from covey_schemas.processes import (
    Attach,
    Exit,
    PingProcesses,
    ProcessesAccepted,
    StartProcesses,
    StopProcesses,
    Window,
)
from covey_schemas.units import Duration
from covey_schemas.validation import convert, nearest

_WAIT_SECONDS = 3.0
_INPUT_BYTES = CHUNK_BYTES // 4
_BEYOND = 1 << 62
"""An offset at which there is never output, so that a read waits for the end."""


@dataclass(frozen=True)
class Beside:
    """One process to start beside the job's first that has this `rank`, `task` and `node`."""

    command: CommandLine
    _: KW_ONLY
    rank: int | None = None
    task: int | None = None
    node: str | None = None
    public_env: Mapping[str, str] = field(default_factory=dict)
    """Variables of its own. They are in the log, unlike the group's `env`."""
    cwd: StrPath | None = None
    """Relative to the job's."""
    output: StrPath | None = None
    """A file that both its streams are appended to, relative to `cwd`."""
    only_gpus: Sequence[int] | None = None
    """Which of that process's GPUs it sees, by their places from 0."""
    attach: Attach | None = None
    window: Window | None = None


class GroupOptions(TypedDict, total=False):
    """What the processes of one start have alike."""

    env: Mapping[str, str] | None
    """Sealed, and added to the job's environment."""
    own_env: bool
    """`env` is in place of the job's. covey's and the devices' variables still hold."""
    stop_signal: str | int
    grace: Duration
    """At most the job's."""
    time_limit: Duration | None


class Member(NamedTuple):
    id: str
    command: list[str]
    host: ProcessView


class Piece(NamedTuple):
    """Some bytes that the member with this number wrote."""

    member: int
    stream: Stream
    data: bytes


def exit_code(end: Exit) -> int:
    """As `covey run` would exit."""
    if end.cause == "time_limit":
        return EXIT_TIME_LIMIT
    return EXIT_COVEY if end.exit_code is None else end.exit_code


class Group:
    """The processes of one start, numbered as they were given. Leaving `async with` stops them."""

    def __init__(self, link: Link, members: list[Member], key: str) -> None:
        self.members = members
        self.exits: dict[int, Exit] = {}
        """The ends that `output` or `wait` has met so far."""
        self._link, self._key = link, key
        self._numbers = {member.id: number for number, member in enumerate(members)}
        self._given = [0] * len(members)
        self._exited = asyncio.Event()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        # It is sent once, so that a cluster that is away holds up no cancellation for ever.
        if self._unended():
            with suppress(Unavailable):
                await self._link.send(StopProcesses(self._unended()))

    async def stop(self) -> None:
        """Send each its stop signal, and SIGKILL after the grace. Returns once all have ended."""
        if self._unended():
            await _send(self._link, StopProcesses(self._unended()))

    async def signal(self, signal: str | int) -> None:
        """Signal the program of each that has not ended."""
        await _send(self._link, AdjustProcesses(self._unended(), signal))

    async def until(self, condition: Callable[[dict[int, Exit]], object]) -> None:
        """Return once `exits` meets the condition. `output` or `wait` must be under way."""
        while not condition(self.exits):
            self._exited.clear()
            await self._exited.wait()

    async def wait(self) -> list[Exit]:
        """How each ended."""
        await self._read_nodes(_BEYOND, asyncio.Queue())
        return [self.exits[number] for number in range(len(self.members))]

    async def output(self) -> AsyncGenerator[Piece, None]:
        """All that they write, until all have ended."""
        pieces: asyncio.Queue[Piece | None] = asyncio.Queue(4)

        async def produce() -> None:
            try:
                await self._read_nodes(0, pieces)
            except Exception:
                await pieces.put(None)
                raise
            await pieces.put(None)

        producer = asyncio.create_task(produce())
        try:
            while (piece := await pieces.get()) is not None:
                yield piece
            await producer
        finally:
            producer.cancel()

    async def write(self, member: int, data: bytes, eof: bool = False) -> bool:
        """Give an attached member more input. False if it takes no more."""
        to, start = self.members[member], self._given[member]
        while True:
            done = self._given[member] - start
            block, is_last = data[done : done + _INPUT_BYTES], done + _INPUT_BYTES >= len(data)
            query = WriteInput(to.host.node, to.id, start + done, block, eof and is_last)
            written = await self._link.insist(query)
            self._given[member] = max(written.offset, query.offset)
            is_given = self._given[member] >= start + len(data)
            if written.closed or (is_given and not eof):
                return is_given

    async def communicate(self, input: bytes | None) -> CompletedProcess[bytes]:
        """For a group of one: give it all its input, and collect its output."""
        streams = {stream: bytearray() for stream in STREAMS}

        async def collect() -> None:
            async with aclosing(self.output()) as pieces:
                async for piece in pieces:
                    streams[piece.stream] += piece.data

        await run_together([collect()], [] if input is None else [self.write(0, input, eof=True)])
        end, (stdout, stderr) = self.exits[0], map(bytes, streams.values())
        if why := describe_exit(end):
            stderr += f"covey: {why}\n".encode()
        return CompletedProcess(self.members[0].command, exit_code(end), stdout, stderr)

    def _unended(self) -> dict[str, list[str]]:
        return _by_node([one for n, one in enumerate(self.members) if n not in self.exits])

    async def _read_nodes(self, offset: int, pieces: asyncio.Queue[Piece | None]) -> None:
        nodes = _by_node(self.members)
        limit = min(CHUNK_BYTES, max(IN_FLIGHT_BYTES // len(nodes), 1 << 16))

        async def read(node: str) -> None:
            cursors = [Cursor(one, stream, offset) for one in nodes[node] for stream in STREAMS]
            while cursors:
                chunks = await self._chunks(
                    ReadOutput(node, cursors, _WAIT_SECONDS, limit, self._key)
                )
                cursors = []
                for asked, chunk in chunks:
                    number, reached = self._numbers[asked.process], chunk.offset + len(chunk.data)
                    if chunk.data:
                        await pieces.put(Piece(number, asked.stream, chunk.data))
                    if not chunk.ended or reached < chunk.size:
                        cursors.append(Cursor(asked.process, asked.stream, reached))
                    else:
                        self.exits.setdefault(number, chunk.exit or _lost(asked.process, node))
                        self._exited.set()

        await run_together(map(read, nodes))

    async def _chunks(self, query: ReadOutput) -> list[tuple[Cursor, Chunk]]:
        """Streams end here if their node is lost, or if their process never reached it."""
        due, ask = time.monotonic() + query.wait, self._link.insist
        chunks = await unless_lost(query.node, ask(query), ask, lambda: time.monotonic() < due + 1)
        if chunks is None:
            chunks = [Chunk(c.process, c.stream, 0, b"", 0, True) for c in query.cursors]
        elif time.monotonic() >= due and (missing := {c.process for c in chunks if c.missing}):
            statuses = await ask(PingProcesses({query.node: sorted(missing)}))
            gone = {one.id for one in statuses.processes[query.node] if one.state == "not_found"}
            # One that has come and ended meanwhile is there now.
            chunks = [
                Chunk(c.process, c.stream, 0, b"", 0, True)
                if c.missing and c.process in gone
                else c
                for c in await ask(ReadOutput(query.node, query.cursors, 0, query.limit, query.key))
            ]
        return list(zip(query.cursors, chunks, strict=True))


def describe_exit(end: Exit) -> str | None:
    """What its exit code does not tell."""
    if end.cause == "time_limit":
        return "the command ran past its time limit"
    if end.message is None or end.cause == "start_failed":
        return end.message
    what = {"oom": "ran out of memory", "lost": "was lost"}.get(end.cause, "was stopped")
    return f"the command {what}: {end.message}"


async def start(link: Link, job: str, processes: Sequence[Beside], options: GroupOptions) -> Group:
    for name in options.keys() - (known := GroupOptions.__annotations__).keys():
        raise UsageError(f"unknown option `{name}`. {nearest(name, known)}")
    hosts, key = Hosts(link, job), os.urandom(16).hex()
    found: dict[Place, ProcessView] = {}
    places = [Place(one.rank, one.task, one.node) for one in processes]
    for place in dict.fromkeys(places):
        found[place] = await hosts.find(place)
    alike = {name: value for name, value in options.items() if name != "env"}
    alike["key_digest"] = hashlib.sha256(key.encode()).hexdigest()
    specs = [_fields(one, found[at]) | alike for one, at in zip(processes, places, strict=True)]
    sealed = await _seal(link, env, hosts.owner) if (env := options.get("env")) else None
    command = convert({"processes": specs, "sealed_env": sealed}, StartProcesses)
    accepted = await _send(link, command)
    assert isinstance(accepted, ProcessesAccepted)
    ids = {node: iter(names) for node, names in accepted.processes.items()}
    members = [
        Member(next(ids[spec.node]), spec.command, found[place])
        for spec, place in zip(command.processes, places, strict=True)
    ]
    return Group(link, members, key)


def _fields(one: Beside, host: ProcessView) -> dict[str, Any]:
    words = ["sh", "-c", one.command] if isinstance(one.command, str) else one.command
    return {
        "node": host.node,
        "beside": host.id,
        "command": [str(word) if isinstance(word, int | os.PathLike) else word for word in words],
        "env": dict(one.public_env),
        "cwd": one.cwd and os.fspath(one.cwd),
        "output": one.output and os.fspath(one.output),
        "only_gpus": one.only_gpus,
        "attach": one.attach,
        "window": one.window,
    }


async def _seal(link: Link, env: Mapping[str, str], user: str | None) -> bytes:
    from covey_schemas.sealing import seal

    check_environment("env", texts := {name: str(value) for name, value in env.items()})
    variables = {os.fsencode(name): os.fsencode(value) for name, value in texts.items()}
    return seal(variables, (await link.insist(GetCluster())).public_key, user)


async def _send(link: Link, command: Command) -> Event:
    """Send until there is an answer. Under one id, it takes effect once."""
    call_id = link.new_id()
    while True:
        try:
            return await link.send(command, call_id=call_id)
        except LoginRefused:
            raise
        except Unavailable:
            # This waits out any outage, and says so.
            await link.insist(PingProcesses({}))


def _by_node(members: list[Member]) -> dict[str, list[str]]:
    ids: dict[str, list[str]] = {}
    for member in members:
        ids.setdefault(member.host.node, []).append(member.id)
    return ids


def _lost(process: str, node: str) -> Exit:
    message = f"node {node} is gone, or has no record of it"
    return Exit(process, None, datetime.now(UTC), "lost", None, message)
