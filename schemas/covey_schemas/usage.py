"""The accounts: what was held, and how busy the GPUs among it were."""

from datetime import datetime
from typing import Annotated, ClassVar

from msgspec import Meta

from covey_schemas.base import PROCESS_MANAGER, Event, Query, Record
from covey_schemas.errors import UsageError
from covey_schemas.lenient import at_the_door

USER, GROUP, NODE, LABEL = "user", "group", "node", "label:"
OTHER = "(other)"
"""Stands for all the names that came after `limits.USAGE_NAMES` others."""


class UsageRow(Record, frozen=True):
    """One name's use. `name` is null for what has no user, no group or no such label."""

    name: str | None
    gpu_hours: float
    cpu_hours: float
    jobs: int
    """Those under way at some time in the window. An array is one, and so are all attempts."""
    gpu_measured_hours: float = 0
    """The part of `gpu_hours` for which there are readings."""
    gpu_busy_hours: float | None = None
    """That part, weighted by the GPUs' load. Null if there are no readings."""


class UsageReport(Record, frozen=True):
    """The rows, with the most GPU hours first."""

    rows: list[UsageRow]
    resolution: float = 0
    """The seconds of the longest merged period that the window cuts. At 0, the rows are exact."""


class GetUsage(Query[UsageReport], frozen=True):
    """Ask what was held from `since` up to `until`, by `user`, `group`, `node` or `label:KEY`."""

    TYPE: ClassVar = "usage.get"
    SERVICE: ClassVar = PROCESS_MANAGER
    REPLY: ClassVar = "usage.report"
    RETURNS: ClassVar = UsageReport
    by: Annotated[str, Meta(max_length=2048)] = USER
    since: Annotated[datetime, Meta(tz=True)] | None = None
    until: Annotated[datetime, Meta(tz=True)] | None = None

    @property
    def column(self) -> str:
        """`by` without stray spaces or capitals. A label's key keeps its capitals."""
        kind, colon, key = self.by.partition(":")
        return kind.strip().lower() + colon + key.strip()

    @at_the_door
    def __post_init__(self) -> None:
        column = self.column
        if column not in (USER, GROUP, NODE) and (column == LABEL or not column.startswith(LABEL)):
            raise UsageError(f"by: {self.by!r:.50} is not user, group, node or label:KEY.")
        if self.since and self.until and self.since > self.until:
            raise UsageError(
                f"since ({self.since:%Y-%m-%d %H:%M:%S%z}) is later than until "
                f"({self.until:%Y-%m-%d %H:%M:%S%z}). Swap them."
            )


class Measure(Record, frozen=True):
    """The GPU seconds that had readings, and the same weighted by their load."""

    measured: float
    busy: float


class GpusMeasured(Event, frozen=True):
    """The readings of held GPUs over the last `seconds`: by `user`, `node` or label, and name."""

    TYPE: ClassVar = "gpu.measured"
    seconds: float
    use: dict[str, dict[str, Measure]]


class GpusIdle(Event, frozen=True):
    """An allocation's GPUs that have had no load for `seconds`, by node. Empty once all have."""

    TYPE: ClassVar = "gpu.idle"
    allocation: str
    gpus: dict[str, list[str]]
    seconds: float
    stop: bool = False
    """They are all of its GPUs, and have reached `idle-gpu-stop`."""


class IdleGpu(Record, frozen=True):
    """A held GPU whose readings have all been zero for `seconds`."""

    allocation: str
    node: str
    gpu: str
    seconds: float


class ListIdleGpus(Query[list[IdleGpu]], frozen=True):
    """Ask which held GPUs are idle now. One with no recent reading is not among them."""

    TYPE: ClassVar = "usage.idle"
    SERVICE: ClassVar = PROCESS_MANAGER
    REPLY: ClassVar = "usage.idle_gpus"
    RETURNS: ClassVar = list[IdleGpu]
