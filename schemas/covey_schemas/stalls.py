"""How nodes and the job driver find out that a job makes no progress, and where it stands."""

from datetime import datetime
from typing import ClassVar

from covey_schemas.base import Event, Order, Record

STALLED = "stalled"
"""The code of the reason why an attempt, or a task, was stopped for want of progress."""
LEAST_SECONDS = 1
"""Nodes log each change between quiet and active, so a shorter `stall` could flood the log."""
MOST_STACKS = 16
"""So many different stacks are kept of one stall. The ranks of any others share one entry."""
NO_PYTHON = "it runs no Python"
NOT_KEPT = f"only {MOST_STACKS} different stacks are kept"


class Activity(Record, frozen=True):
    """Whether a process has shown no progress for its `stall`. Later news has more `changes`."""

    id: str
    quiet: bool
    changes: int


class Program(Record, frozen=True):
    """A Python in the tree of `process`, or beside it. A launcher there gave it `rank`."""

    process: str
    rank: int | None = None


class Sample(Record, frozen=True):
    """The main thread's frames in these programs, innermost first, or why there are none."""

    programs: list[Program]
    frames: list[str] = []
    problem: str | None = None


class ProcessesQuiet(Event, frozen=True):
    """A node's news of processes that have fallen quiet, or are active again."""

    TYPE: ClassVar = "process.quiet"
    node: str
    processes: list[Activity]


class ProcessesInspected(Event, frozen=True):
    """A node's answer to `process.inspect`. It has `samples` if the processes are all quiet."""

    TYPE: ClassVar = "process.inspected"
    node: str
    round: str
    processes: list[Activity]
    samples: list[Sample] = []


class Inspect(Order, frozen=True):
    """Say whether these processes are still quiet, and if so take their stacks."""

    TYPE: ClassVar = "process.inspect"
    job: str
    round: str
    processes: list[str]


class Stack(Record, frozen=True):
    """Where `ranks`, such as `0-2,5`, stood: innermost frame first. Or why that is unknown."""

    ranks: str
    count: int
    frames: list[str]
    problem: str | None = None


class Stall(Record, frozen=True):
    """An attempt, of a job or of its `task`, that made no progress. The commonest stack is last."""

    attempt: int
    task: int | None
    time: datetime
    message: str
    stacks: list[Stack]
