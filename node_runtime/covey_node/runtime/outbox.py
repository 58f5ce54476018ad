"""News of starts and exits that the broker has not confirmed yet. There is no I/O here."""

import hashlib
from collections import defaultdict

import msgspec
from msgspec.structs import replace

from covey_node.keeper_protocol import End, Entry
from covey_schemas.envelopes import Fact, moment
from covey_schemas.processes import Exit, ProcessesExited, ProcessesStarted, Start

_PROCESSES_PER_EVENT = 1000
_LONGEST_MESSAGE = 2000
"""JSON writes a character in up to 6 bytes, and a full event must fit the broker's limit."""


class Outbox:
    """News piles up until `take`, which turns it into few events: the starts, then the exits."""

    def __init__(self, node: str) -> None:
        self._node = node
        self._starts: dict[str, Entry] = {}
        self._exits: dict[str, Entry] = {}
        self._start_told: set[str] = set()
        self._unconfirmed: list[Fact] = []

    def add(self, entry: Entry) -> None:
        """Tell how a process stands, whether or not that was told before."""
        if entry.pid is not None and (entry.end is None or entry.id not in self._start_told):
            self._starts[entry.id] = entry
            self._start_told.add(entry.id)
        if entry.end is not None:
            self._exits[entry.id] = entry
            self._start_told.discard(entry.id)

    def take(self) -> list[Fact]:
        """All that must be published. The same events come again until `confirm` is called."""
        for entries in _batches(self._starts):
            starts = [Start(entry.id, entry.pid) for entry in entries if entry.pid is not None]
            self._queue(ProcessesStarted(self._node, starts), entries[0], entries[-1].time)
        for entries in _batches(self._exits):
            ends = [(entry.id, entry.end) for entry in entries if entry.end is not None]
            exits = [_exit(process, end) for process, end in ends]
            self._queue(ProcessesExited(self._node, exits), entries[0], ends[-1][1].time)
        self._starts, self._exits = {}, {}
        return list(self._unconfirmed)

    def confirm(self) -> list[str]:
        """The broker has what `take` last gave. Returns the ids whose exit is now in the log."""
        facts, self._unconfirmed = self._unconfirmed, []
        exited = (fact.data for fact in facts if isinstance(fact.data, ProcessesExited))
        return [process.id for event in exited for process in event.processes]

    def _queue(self, data: ProcessesStarted | ProcessesExited, entry: Entry, time: float) -> None:
        digest = hashlib.blake2b(msgspec.json.encode((data, time)), digest_size=16).hexdigest()
        subject = entry.job or self._node
        self._unconfirmed.append(
            Fact(digest, f"node/{self._node}", subject, moment(time), data, entry.cause)
        )


def halves(fact: Fact) -> list[Fact]:
    """The same news in two events, for a broker that takes less. Nothing if it cannot be split."""
    data = fact.data
    if not isinstance(data, ProcessesStarted | ProcessesExited) or len(data.processes) < 2:
        return []
    middle = len(data.processes) // 2
    parts = data.processes[:middle], data.processes[middle:]
    return [
        replace(fact, id=f"{fact.id}-{number}", data=replace(data, processes=part))
        for number, part in enumerate(parts)
    ]


def _exit(process: str, end: End) -> Exit:
    message = end.message and end.message[:_LONGEST_MESSAGE]
    time = moment(end.time)
    return Exit(process, end.exit_code, time, end.cause, end.signal, message, end.warned)


def _batches(entries: dict[str, Entry]) -> list[list[Entry]]:
    groups = defaultdict(list)
    for entry in entries.values():
        # An array's lanes share an event, whose cause is the launch of its first task.
        groups[entry.job, None if entry.lane else entry.cause].append(entry)
    return [
        group[first : first + _PROCESSES_PER_EVENT]
        for group in groups.values()
        for first in range(0, len(group), _PROCESSES_PER_EVENT)
    ]
