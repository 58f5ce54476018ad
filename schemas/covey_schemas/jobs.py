"""The job specification, and the job driver's messages."""

from datetime import datetime
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta

from covey_schemas import limits
from covey_schemas.allocations import Count, Priority, Topology, check_placement
from covey_schemas.base import (
    JOB_DRIVER,
    Argv,
    Command,
    Event,
    Input,
    Label,
    Name,
    Query,
    Reason,
    Record,
    Text,
    Variable,
    check,
)
from covey_schemas.errors import UsageError
from covey_schemas.indices import accepted_indices, read_indices
from covey_schemas.lenient import at_the_door
from covey_schemas.output import Wait
from covey_schemas.partitions import Selection
from covey_schemas.processes import (
    DEFAULT_GRACE,
    Attach,
    Bundle,
    check_stall,
    check_stopping,
    read_warning,
)
from covey_schemas.resources import Assigned, Resources
from covey_schemas.stalls import Stall
from covey_schemas.units import Duration, format_duration, seconds
from covey_schemas.validation import nearest

Framework = Literal["torch", "tensorflow", "jax", "mpi", "none"]
JobState = Literal["waiting", "running", "succeeded", "failed", "cancelled"]
Retries = Annotated[int, Meta(ge=0, le=limits.RETRIES)]
Task = Annotated[int, Meta(ge=0)]
TERMINAL = frozenset({"succeeded", "failed", "cancelled"})
DEPENDENCIES = ("after", "after_any", "after_failure")
"""The options that name other jobs."""

EXIT_TIME_LIMIT = 124
EXIT_CANCELLED = 130
PREEMPTED = "preempted"
"""The code of the reason why an attempt, or a task, was stopped for another job."""
REQUEUED = "requeued"
FINISHED = "finished"
RESIZED = "resized"
NO_FAILURES = (PREEMPTED, REQUEUED, FINISHED, RESIZED)
"""The codes of the reasons for another attempt where nothing went wrong."""
IDLE_GPU = "idle_gpu"

CHIEF = "chief"
WORKER = "worker"
_TENSORFLOW_ROLES = (CHIEF, WORKER, "ps", "evaluator")


class Role(Input, frozen=True):
    """Some of a job's processes. A command or resources that it leaves out are the job's."""

    command: Argv | None = None
    replicas: Count | None = None
    resources: Resources | None = None
    per_node: Count | None = None

    @at_the_door
    def __post_init__(self) -> None:
        check_placement(self.replicas or 1, self.per_node)


class SubmitJob(Command, frozen=True):
    """Run a command as one process, or as a gang that starts, fails and retries together."""

    TYPE: ClassVar = "job.submit"
    SERVICE: ClassVar = JOB_DRIVER
    command: list[Text] = []
    """Required, unless every role has its own."""
    job: Name | None = None
    name: Label | None = None
    user: Label | None = None
    labels: Annotated[dict[Label, Label], Meta(max_length=64)] = {}
    replicas: Count | None = None
    """When set, even to 1, the default framework is `torch`."""
    resources: Resources = Resources()
    per_node: Count | None = None
    nodes: list[Name] = []
    racks: list[Label] = []
    strict: bool = False
    runtime: Label | None = None
    topology: Topology = "pack"
    priority: Priority = 0
    after: list[Name] = []
    roles: Annotated[dict[Name, Role], Meta(max_length=64)] = {}
    """In the order of their ranks, in place of `replicas` and `per_node`."""
    success: list[Name] = []
    """The roles that decide: once they have exited with 0, the others are stopped."""
    near: Name | None = None
    """A data set. Each node that owns part of it gets one process of `near_role`."""
    near_role: Name = WORKER
    array: Annotated[str, Meta(min_length=1)] | None = None
    """Task numbers such as `0-99,120`. Each task, of `replicas` processes, retries alone."""
    lines: list[Annotated[Text, Meta(max_length=30_000)]] = []
    """One task for each, numbered from 0. With `array`, only the tasks that it names."""
    max_parallel: Annotated[int, Meta(ge=1)] | None = None
    max_failures: Annotated[int, Meta(ge=1)] | None = None
    """The array stops once so many tasks have failed for good."""
    framework: Framework | None = None
    ports: Annotated[int, Meta(ge=0, le=limits.PORTS_PER_PROCESS)] = 0
    """Ports leased for each process."""
    retries: Retries = 0
    fatal_codes: list[Annotated[int, Meta(ge=1, le=255)]] = []
    """Exit codes after which the job is not tried again."""
    node_retries: Retries = 3
    """Lost nodes that the job survives without spending `retries`."""
    time_limit: Duration | None = None
    """For each attempt, from its start."""
    stop_signal: str | int = "TERM"
    grace: Duration = DEFAULT_GRACE
    env: dict[Variable, Text] = {}
    """Added to the environment. It is logged as written, so covey's clients use `sealed_env`."""
    sealed_env: bytes | None = None
    bundle: Bundle | None = None
    cwd: Text | None = None
    output: Text | None = None
    """A file for the output. `{job}`, `{attempt}`, `{rank}` and `{task}` are filled in."""
    attach: Attach | None = None
    """Keeps the standard input of rank 0 open."""
    signal_all: bool = False
    """The stop signal goes to a process's whole tree at once, and not to its program first."""
    preemptible: bool = False
    """It may be stopped, with its grace, for another job, and then queues again."""
    parent: Name | None = None
    """The job that submits it. One that has ended, is unknown or is another user's is ignored."""
    hold: bool = False
    """It does not queue until `job.release`."""
    after_any: list[Name] = []
    """Jobs that must have ended first, in any way."""
    after_failure: list[Name] = []
    """Jobs that must have failed first."""
    warn: str | None = None
    """`SIGNAL@TIME`: a signal for its programs, so long before the time limit."""
    time_retries: Retries = 0
    """Time limits that it survives, without spending `retries`."""
    keep_up: bool = False
    """It starts again whenever it ends, until it is cancelled."""
    image: Annotated[Text, Meta(min_length=1, max_length=4096)] | None = None
    """A container image to run in."""
    solo: bool = False
    """Only rank 0 runs the command, and decides. The other slots are held for processes beside."""
    task_ids: bool = False
    """Its tasks take the job numbers after its own, as COVEY_TASK_ID. No job gets those."""
    min_replicas: Count | None = None
    """It runs with from so many processes up to `replicas`, or with roles to the last role's."""
    stall: Duration | None = None
    """An attempt or task that shows no progress for so long is stopped, and has failed."""

    @property
    def is_solo(self) -> bool:
        """With `mpi` too, since rank 0 runs its launcher."""
        return self.solo or self.framework == "mpi"

    @at_the_door
    def __post_init__(self) -> None:
        check_stopping(self.stop_signal, self.grace, self.time_limit)
        if self.time_limit is not None and not seconds(self.time_limit):
            raise UsageError("time_limit: 0 leaves no time to run. Leave it out for no limit.")
        self._check_warning()
        check_stall(self.stall)
        if self.signal_all and self.framework == "mpi":
            raise UsageError(
                "signal_all: with framework mpi it would end the launcher's links to other nodes. "
                "Leave it out: the launcher passes signals to its ranks."
            )
        for role in self.roles.values() or (self,):
            command = role.command or self.command
            if not command or not command[0]:
                raise UsageError("command: the program's name is missing. Name a program to run.")
        if self.task_ids and (self.job or not (self.array or self.lines)):
            raise UsageError("task_ids is for an array that takes the next number as its id.")
        if self.array or self.lines or self.max_parallel or self.max_failures:
            self._check_array()
        if self.roles or self.near or self.success:
            self._check_roles()
        if self.min_replicas is not None:
            self._check_range(self.min_replicas)
        located = bool(self.nodes or self.racks)
        check_placement(self.replicas or 1, self.per_node, self.strict, located)

    def _check_range(self, least: int) -> None:
        if self.array or self.lines or self.near:
            whose = "near decides a job's size" if self.near else "an array's tasks are alike"
            raise UsageError(f"min_replicas: {whose}, so it has no range. Give one number.")
        last = list(self.roles.values())[-1] if self.roles else self
        if least > (most := last.replicas or 1):
            raise UsageError(
                f"min_replicas: the range from {least} to {most} falls. Write MIN:MAX."
            )
        check_placement(least, last.per_node)

    def _check_warning(self) -> None:
        if self.warn is None:
            return
        check("warn", read_warning, self.warn)
        before = read_warning(self.warn)[1]
        if self.time_limit is not None and before >= (limit := seconds(self.time_limit)):
            raise UsageError(
                f"warn: {format_duration(before)} before a time limit of {format_duration(limit)} "
                "is before the program is ready for it. Warn later, or raise the limit."
            )

    def _check_array(self) -> None:
        if not (self.array or self.lines):
            raise UsageError("max_parallel and max_failures are for arrays. Add array or lines.")
        check("array", read_indices, self.array)
        for field in ("roles", "near", "attach"):
            if getattr(self, field):
                raise UsageError(f"{field}: an array's tasks have one role, and no input.")
        if self.replicas is None and self.framework not in (None, "none"):
            raise UsageError("framework: each task of this array is one process. Add replicas.")
        numbers = read_indices(self.array or "0")
        count = len(numbers if self.array else self.lines)
        if (total := count * (self.replicas or 1)) > limits.ARRAY_TASKS:
            raise UsageError(
                f"replicas: {count:,} tasks of {self.replicas:,} make {total:,} processes, and the "
                f"limit is {limits.ARRAY_TASKS:,}. Split the array."
            )
        if self.lines and (last := numbers[len(numbers) - 1]) >= len(self.lines):
            raise UsageError(
                f"array: the last line is task {len(self.lines) - 1}, so there is no {last}."
            )

    def _check_roles(self) -> None:
        if self.is_solo:
            raise UsageError(
                f"{'solo' if self.solo else 'framework mpi'} runs one command, so it takes no "
                "roles, success or near. Give the number of slots in replicas."
            )
        names = list(self.roles) or ([CHIEF, WORKER] if self.near else [WORKER])
        if (self.roles or self.near) and (self.replicas or self.per_node):
            given = (
                "each role" if self.roles else "near, which gives one worker to each owning node,"
            )
            raise UsageError(f"replicas and per_node are for {given} to set. Leave them out here.")
        for field, role in (
            *(("success", name) for name in self.success),
            ("near_role", self.near_role),
        ):
            if role not in names and (self.near or field == "success"):
                raise UsageError(f"{field}: the job has no role `{role}`. {nearest(role, names)}")
        placed = self.roles.get(self.near_role, Role())
        if self.near and (placed.replicas or placed.per_node):
            raise UsageError(f"roles.{self.near_role}: near decides its replicas. Leave them out.")
        if (total := sum(role.replicas or 1 for role in self.roles.values())) > limits.REPLICAS:
            raise UsageError(f"roles: {total} processes exceed the limit of {limits.REPLICAS}.")
        if self.framework == "tensorflow":
            self._check_tensorflow_roles()

    def _check_tensorflow_roles(self) -> None:
        for name, role in self.roles.items():
            if name not in _TENSORFLOW_ROLES:
                raise UsageError(
                    f"roles.{name}: TensorFlow takes only {', '.join(_TENSORFLOW_ROLES)}. "
                    "Rename it, or use the framework none, and read COVEY_CLUSTER."
                )
            if name == CHIEF and (role.replicas or 1) > 1:
                raise UsageError(
                    f"roles.chief: TensorFlow takes one chief, not {role.replicas}. "
                    "Make the others workers."
                )


class CancelJob(Command, frozen=True):
    """Stop a job, or take it out of the queue."""

    TYPE: ClassVar = "job.cancel"
    SERVICE: ClassVar = JOB_DRIVER
    job: Name
    task: Task | None = None
    """Only this task of an array."""


class RerunJob(Command, frozen=True):
    """Submit an ended job again, as a new one. Of an array, the tasks that did not succeed."""

    TYPE: ClassVar = "job.rerun"
    SERVICE: ClassVar = JOB_DRIVER
    job: Name
    spec: SubmitJob | None = None
    """In place of the old one, whose environment, lines and bundle it gets if it has none."""
    every_task: bool = False
    instead: dict[Name, Name] = {}
    """For some of the jobs that it depended on, the job to depend on now. Without this, it does
    not depend on those that have ended."""


class JobEvent(Event, frozen=True):
    """What every event of a job carries."""

    job: str
    name: str | None
    user: str | None
    labels: dict[str, str]


class JobAccepted(JobEvent, frozen=True):
    """The job is in the log. The ids of all that it will hold begin with `nonce`."""

    TYPE: ClassVar = "job.accepted"
    nonce: str
    time_limit: float | None = None
    """The longest that its user's quota allows, if it gave none."""


class JobResolved(JobEvent, frozen=True):
    """Which node owns which partitions in this attempt, and the folder where each has them."""

    TYPE: ClassVar = "job.resolved"
    attempt: int
    partitions: dict[str, list[str]]
    folders: dict[str, str]
    selections: dict[str, Selection] = {}
    """If the names are too long for a launch, these stand for them, and the lists are empty."""
    fingerprint: str | None = None
    """With `selections`, that of all the data set's partitions in order."""


class JobStarted(JobEvent, frozen=True):
    """Every process of an attempt has started."""

    TYPE: ClassVar = "job.started"
    attempt: int


class Failure(Record, frozen=True):
    """The process that failed first."""

    rank: int
    node: str
    process: str
    exit_code: int | None
    signal: str | None = None
    task: int | None = None


class JobRetrying(JobEvent, frozen=True):
    """The attempt before `attempt` failed or was pre-empted. `attempt` queues after `delay`."""

    TYPE: ClassVar = "job.retrying"
    attempt: int
    delay: float
    reason: Reason
    failure: Failure | None = None


class JobCancelling(JobEvent, frozen=True):
    """The job will end as cancelled, once its processes have stopped."""

    TYPE: ClassVar = "job.cancelling"


class JobEnded(JobEvent, frozen=True):
    """What the three outcomes carry. A job has exactly one."""

    attempt: int
    exit_code: int
    reason: Reason | None = None
    failure: Failure | None = None


class JobSucceeded(JobEnded, frozen=True):
    """The job's processes exited with 0."""

    TYPE: ClassVar = "job.succeeded"


class JobFailed(JobEnded, frozen=True):
    """The job failed, and will not be tried again."""

    TYPE: ClassVar = "job.failed"


class JobCancelled(JobEnded, frozen=True):
    """The job was cancelled, and its processes have ended."""

    TYPE: ClassVar = "job.cancelled"


class JobForgotten(JobEvent, frozen=True):
    """An old job left the services' memory. Its story remains in the log."""

    TYPE: ClassVar = "job.forgotten"


class ProcessView(Record, frozen=True):
    """One process of one attempt. A task has the fields from `task` on, and can be `waiting`."""

    id: str
    rank: int
    role: str
    node: str
    address: str | None
    pid: int | None
    state: str
    exit_code: int | None
    devices: list[Assigned]
    ports: list[int]
    task: int | None = None
    attempt: int | None = None
    message: str | None = None
    cause: str | None = None
    """Of its failure, as in `process.exited`, or `cancelled`."""
    started: datetime | None = None
    ended: datetime | None = None
    """By its node's clock. Only an array with `replicas` keeps these two."""


class ArrayView(Record, frozen=True):
    """An array's counts, its failed tasks as ranges, and the first of those in full."""

    total: int
    succeeded: int
    failed: int
    running: int
    waiting: int
    failed_tasks: str
    failures: list[ProcessView]
    cancelled: int = 0
    """Those that were cancelled alone, and those that the job's end left undone."""
    cancelled_tasks: str = ""
    """Those that were cancelled alone, as ranges: the first 1,000, and one that was asked for."""
    waiting_tasks: str = ""
    """Those that are yet to start, or to start again, as ranges."""
    retrying: int = 0
    """Those of `waiting` that have failed, and pause before their next try."""

    def has_cancelled(self, task: int | None) -> bool:
        """Whether the task that the view was asked for will not start again."""
        if task is None or not self.cancelled_tasks:
            return False
        return accepted_indices(self.cancelled_tasks).position(task) is not None


class AttemptView(Record, frozen=True):
    """An attempt that failed or was pre-empted, and was followed by another."""

    attempt: int
    reason: Reason
    failure: Failure | None
    replicas: int = 0
    """How many processes it had."""


class JobView(Record, frozen=True):
    """A job as `covey show` shows it.

    `phase` refines `state`: `submitted` (not yet seen by the scheduler), `blocked` (by `after` or
    `near`), `held`, `queued`, `backoff`, `starting`, `running`, `stopping` or `ended`. `reason` is
    why it waits or ended. `revision` grows with every change.
    """

    job: str
    name: str | None
    user: str | None
    state: JobState
    phase: str
    attempt: int
    exit_code: int | None
    reason: Reason | None
    failure: Failure | None
    command: list[str]
    replicas: int
    resources: dict[str, Any]
    priority: int
    labels: dict[str, str]
    cwd: str | None
    submitted: datetime
    started: datetime | None
    ended: datetime | None
    revision: int
    processes: list[ProcessView]
    earlier: list[AttemptView]
    array: ArrayView | None = None
    verified: bool = False
    """The broker proved who `user` is."""
    preemptible: bool = False
    preemptions: int = 0
    """How many of its attempts, or of its tasks' attempts, have ended as `preempted`."""
    last_preemption: Reason | None = None
    warning: Reason | None = None
    """What is amiss while it runs: `idle_gpu`."""
    spec: dict[str, Any] = {}
    """Its options as they now stand, without its environment and lines. Durations are seconds.

    A listing leaves out those that are at their default, or that the fields above have.
    """
    nodes: list[str] = []
    """Where it holds slots, or last ran."""
    gpus: float = 0
    """How many it holds. Without slots, how many one run of it asks for."""
    deadline: datetime | None = None
    """When a running gang reaches its time limit."""
    resizes: int = 0
    """How many of its attempts have ended as `resized`. `replicas` is its largest size."""
    ran_before: float = 0
    """The seconds that it ran at other sizes just before this attempt, as its limit counts them."""
    stalls: list[Stall] = []
    """The latest attempts that stalled, with their stacks. A listing leaves them out."""


class GetJob(Query[JobView], frozen=True):
    """Ask for a job, with the processes of its latest attempt or of `attempt`.

    With `wait`, the answer is held for up to that many seconds: until the job's revision exceeds
    `after`, or without `after` until the job has ended.
    """

    TYPE: ClassVar = "job.get"
    SERVICE: ClassVar = JOB_DRIVER
    REPLY: ClassVar = "job.view"
    RETURNS: ClassVar = JobView
    job: Name
    attempt: Annotated[int, Meta(ge=1)] | None = None
    wait: Wait = 0
    after: int | None = None
    task: Task | None = None
    """For an array: this task's process, in place of those that run."""


class ListTasks(Query[list[ProcessView]], frozen=True):
    """Ask for a page of an array's tasks so far: all by number, or the `failed` as they failed."""

    TYPE: ClassVar = "job.tasks"
    SERVICE: ClassVar = JOB_DRIVER
    REPLY: ClassVar = "task.views"
    RETURNS: ClassVar = list[ProcessView]
    job: Name
    failed: bool = False
    skip: Annotated[int, Meta(ge=0)] = 0
    limit: Annotated[int, Meta(ge=1, le=5000)] = 1000


class ListJobs(Query[list[JobView]], frozen=True):
    """Ask for the newest `limit` matching jobs, oldest first.

    A reply holds at most 8 MiB. To page back, ask again with `before` set to the first job.
    """

    TYPE: ClassVar = "job.list"
    SERVICE: ClassVar = JOB_DRIVER
    REPLY: ClassVar = "job.views"
    RETURNS: ClassVar = list[JobView]
    states: list[JobState] = []
    since: Annotated[datetime, Meta(tz=True)] | None = None
    before: Name | None = None
    limit: Annotated[int, Meta(ge=1)] = 5000
    user: Label | None = None
    name: Label | None = None
    labels: dict[Label, Label] = {}
    node: Name | None = None
    """Only those with this among their `nodes`."""
    after: Name | None = None
    """Only those that depend on this job."""
