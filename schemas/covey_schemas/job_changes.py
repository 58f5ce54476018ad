"""The commands that change a job after its submission, and their answers."""

from typing import Annotated, ClassVar

from msgspec import Meta

from covey_schemas import limits
from covey_schemas.allocations import Priority
from covey_schemas.base import JOB_DRIVER, Command, Label, Name, check
from covey_schemas.errors import UsageError
from covey_schemas.jobs import JobEvent, Task
from covey_schemas.lenient import at_the_door
from covey_schemas.units import Duration, seconds, signal_number


class UpdateJob(Command, frozen=True):
    """Change some options of a job that has not ended."""

    TYPE: ClassVar = "job.update"
    SERVICE: ClassVar = JOB_DRIVER
    job: Name
    time_limit: Duration | None = None
    """With a leading `+`, it is added to the present one."""
    priority: Priority | None = None
    max_parallel: Annotated[int, Meta(ge=1)] | None = None
    name: Label | None = None

    def limit(self) -> tuple[float, bool] | None:
        """The seconds of `time_limit`, and whether they are to be added."""
        if self.time_limit is None:
            return None
        text = self.time_limit.strip() if isinstance(self.time_limit, str) else ""
        added = text.startswith("+")
        return seconds(text[1:] if added else self.time_limit), added

    @at_the_door
    def __post_init__(self) -> None:
        if (self.time_limit, self.priority, self.max_parallel, self.name) == (None,) * 4:
            raise UsageError(
                "nothing is to change. Give time_limit, priority, max_parallel or name."
            )
        if check("time_limit", UpdateJob.limit, self) == (0, False):
            raise UsageError("time_limit: 0 leaves no time to run. Cancel the job instead.")


class HoldJob(Command, frozen=True):
    """Start nothing more of a job until it is released. What runs carries on."""

    TYPE: ClassVar = "job.hold"
    SERVICE: ClassVar = JOB_DRIVER
    job: Name


class ReleaseJob(Command, frozen=True):
    """Let a held job queue, with the age that it had."""

    TYPE: ClassVar = "job.release"
    SERVICE: ClassVar = JOB_DRIVER
    job: Name


class RequeueJob(Command, frozen=True):
    """Stop a running attempt with its grace, and queue another. It spends no retry."""

    TYPE: ClassVar = "job.requeue"
    SERVICE: ClassVar = JOB_DRIVER
    job: Name
    task: Task | None = None
    """Only this task of an array, and not all that run."""


class SignalJob(Command, frozen=True):
    """Send a signal, once, to the program of each of a job's running processes."""

    TYPE: ClassVar = "job.signal"
    SERVICE: ClassVar = JOB_DRIVER
    job: Name
    signal: str | int
    task: Task | None = None
    rank: Annotated[int, Meta(ge=0, lt=limits.REPLICAS)] | None = None

    @at_the_door
    def __post_init__(self) -> None:
        check("signal", signal_number, self.signal)


class JobUpdated(JobEvent, frozen=True):
    """The job has this `name`, and each of the other options that is not null."""

    TYPE: ClassVar = "job.updated"
    time_limit: float | None = None
    priority: int | None = None
    max_parallel: int | None = None


class JobHeld(JobEvent, frozen=True):
    """Nothing more of the job starts."""

    TYPE: ClassVar = "job.held"


class JobReleased(JobEvent, frozen=True):
    """The job may start."""

    TYPE: ClassVar = "job.released"


class JobRequeuing(JobEvent, frozen=True):
    """The attempt will be followed by another, however its processes end."""

    TYPE: ClassVar = "job.requeuing"
    attempt: int
    tasks: dict[int, str] = {}
    """For an array: each task that is meant, with the process of its rank 0."""


class JobSignalled(JobEvent, frozen=True):
    """These processes, by node, are to get the signal with this number."""

    TYPE: ClassVar = "job.signalled"
    signal: int
    processes: dict[str, list[str]]


class TaskCancelled(JobEvent, frozen=True):
    """One task of an array is stopped if it runs, and does not start again."""

    TYPE: ClassVar = "job.task_cancelled"
    task: int
