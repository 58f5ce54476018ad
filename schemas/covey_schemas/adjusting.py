"""Signals and new time limits for processes that run."""

from typing import ClassVar

from covey_schemas.base import PROCESS_MANAGER, Command, Event, Name, Order, Record, check
from covey_schemas.lenient import at_the_door
from covey_schemas.units import Duration, seconds, signal_number


class AdjustProcesses(Command, frozen=True):
    """Signal processes, or give them another time limit. Those that have ended are skipped."""

    TYPE: ClassVar = "process.adjust"
    SERVICE: ClassVar = PROCESS_MANAGER
    processes: dict[Name, list[Name]]
    signal: str | int | None = None
    time_limit: Duration | None = None
    """From each one's start."""

    @at_the_door
    def __post_init__(self) -> None:
        check("signal", signal_number, self.signal)
        check("time_limit", seconds, self.time_limit)


class ProcessesAdjusted(Event, frozen=True):
    """Each node is told once its process has started, and again whenever it reconnects."""

    TYPE: ClassVar = "process.adjusted"
    processes: dict[str, list[str]]
    signal: int | None = None
    time_limit: float | None = None


class Adjustment(Record, frozen=True, omit_defaults=True):
    """All that was asked for one process. Of `sent` signals so far, `signals` are the latest."""

    id: str
    time_limit: float | None = None
    sent: int = 0
    signals: list[int] = []


class Adjust(Order, frozen=True):
    """Keep these time limits, and send each of the signals that has not been sent yet."""

    TYPE: ClassVar = "process.adjustments"
    processes: list[Adjustment]
