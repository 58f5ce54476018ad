"""What the job driver knows. What it has done and what others have said are separate fields."""

from datetime import datetime

from msgspec import Struct, field

from covey_schemas.base import Reason
from covey_schemas.jobs import PREEMPTED, Failure, JobResolved, JobState, SubmitJob
from covey_schemas.processes import Exit
from covey_schemas.quotas import Quotas
from covey_schemas.resources import Slot
from covey_schemas.stalls import Stall
from covey_schemas.units import Duration, seconds
from covey_services.kernel.roster import Member

ATTEMPTS_SHOWN = 20
"""So many attempts before the latest are kept however they ended, and are in a job's view."""


class Holding(Struct, omit_defaults=True):
    """An allocation and its ports, both named `id`. A gang has one, and an array has many."""

    id: str
    leasing: bool = False
    used: bool = False
    vacating: bool = False
    """What runs in it has been told to stop, since it is `evicted`."""
    freed: bool = False
    """The allocation is released, and the lease is not yet."""
    live: int = 0
    """How many processes it has that have not ended."""
    avoid: list[str] = []
    avoid_for: float = 0
    """As it was requested. A slot on such a node means that the wait for another is over."""
    retimed: bool = False
    """Its job's time limit has changed since it was requested."""
    run: str | None = None
    """Its latest, if that is a task of several ranks."""

    waiting: Reason | None = None
    had_choice: bool = False
    """It has waited for other nodes than those to `avoid`, so it would fit on them."""
    slots: list[Slot] = []
    granted: float = 0
    backfilled: bool = False
    addresses: dict[str, str] = {}
    ports: dict[str, list[int]] = {}
    refusal: Reason | None = None
    evicted: Reason | None = None
    """Why it must be given up: it is pre-empted, or its GPUs are idle."""
    warning: Reason | None = None
    news: str | None = None
    """The id of the latest event about it, which is the cause of the driver's next step."""

    @property
    def preempted(self) -> bool:
        return self.evicted is not None and self.evicted.code == PREEMPTED


class Group(Struct):
    """The ranks that have one stack, or lack theirs for one reason."""

    frames: list[str]
    problem: str | None
    ranks: set[int]


class Watch(Struct, omit_defaults=True):
    """What nodes have said of a run's progress, by the place of each process."""

    changes: dict[int, int] = {}
    quiet: set[int] = set()
    round: str = ""
    """Names the latest change. Only the answers to a question that has this name count."""
    confirmed: set[int] = set()
    groups: list[Group] = []

    def start_round(self, name: str) -> None:
        self.round, self.confirmed, self.groups = name, set(), []


class Stalled(Struct, frozen=True):
    """These processes of a run were all quiet at once."""

    message: str
    processes: set[int]


class Run(Struct, omit_defaults=True):
    """Processes started together in a holding: ranks with a slot each, or tasks that share one."""

    id: str
    holding: str
    slots: list[Slot]
    addresses: dict[str, str]
    ports: dict[str, list[int]]
    processes: list[str]
    tasks: list[int] = []
    """In an array, the position of each process's task."""
    halted: set[int] = set()
    """The processes that have been told to stop, while the rest of their array goes on."""

    began: float = 0
    """When a task that is kept up started, by its node's clock."""
    pids: dict[int, int] = {}
    exits: dict[int, Exit] = {}
    first_failed: int | None = None
    refused: bool = False
    watch: Watch | None = None
    stalled: Stalled | None = None

    def node(self, index: int) -> str:
        """Where one of its processes is."""
        return self.slots[self.rank(index)].node

    def rank(self, index: int) -> int:
        """The rank of one of its processes."""
        return index if len(self.slots) > 1 else 0

    def live(self, first: bool = False) -> list[int]:
        """The processes that have not ended. With `first`, none that waits its turn in a lane."""
        live = [at for at in range(len(self.processes)) if at not in self.exits]
        return live[:1] if first and len(self.slots) == 1 else live


class Attempt(Struct, omit_defaults=True):
    """One try at running a gang. An array has just one, since its tasks retry alone."""

    number: int
    delay: float = 0
    not_before: float = 0
    resolved: JobResolved | None = None
    holding: str | None = None
    started: datetime | None = None
    skew: int = 0
    """What `started` lacks to be on the steady clock."""
    stopping: Reason | None = None
    requeued: bool = False
    used: float = 0
    """The seconds of its time limit that went before a change of size."""
    reason: Reason | None = None
    failure: Failure | None = None

    run: Run | None = None
    """Once all its processes have ended."""

    def ran(self, now: float) -> float:
        """The seconds since its start, on the steady clock."""
        return max(0, now - self.started.timestamp() - self.skew) if self.started else 0


class Retry(Struct, frozen=True, gc=False):
    """A task that ended with `code`, and is to be sent out again after `delay`."""

    code: int | None
    delay: float = 0


class Array(Struct, omit_defaults=True):
    """An array's tasks by position. The lists cover only those that have been sent out.

    `home_of` and `processes` have one item for each rank of each task.
    """

    homes: list[Slot] = []
    home_numbers: dict[str, int] = {}
    home_of: list[int] = []
    processes: list[str] = []
    attempts: list[int] = []
    codes: list[int | None] = []
    out: dict[int, str] = {}
    """The run of each task that has been sent out and has not come back."""
    again: dict[int, Retry] = {}
    losses: dict[int, int] = {}
    preemptions: dict[int, int] = {}
    timeouts: dict[int, int] = {}
    restarts: dict[int, int] = {}
    """These and `losses` count the attempts of each open task that have spent no retry."""
    pauses: dict[int, float] = {}
    """The latest of each task that is kept up."""
    requeued: set[int] = set()
    """Those that are out, and will run again however they end."""
    cancelled: set[int] = set()
    """Those that will not run again, and have neither succeeded nor failed."""
    failed_on: dict[int, str] = {}
    """Where each task that is being retried last failed."""
    succeeded: int = 0
    failed: list[int] = []
    ends: dict[int, Exit] = {}
    started: dict[int, datetime] = {}
    ended: dict[int, datetime] = {}
    """The latest of each task, if the array has `replicas`. Tiny tasks cannot afford them."""
    began: bool = False
    refusal: Reason | None = None
    """Why a holding could not be used, if no task has started since."""

    def has_ended(self, position: int) -> bool:
        """Whether a task has succeeded, or has failed for good."""
        return position < len(self.codes) and self.codes[position] is not None


class Outcome(Struct, frozen=True):
    """How a job ended."""

    state: JobState
    exit_code: int
    time: datetime
    reason: Reason | None = None
    failure: Failure | None = None


class Owed(Struct, frozen=True, omit_defaults=True):
    """News for the job's `allocations`, or else a `signal` or a new limit for its processes."""

    allocations: bool = False
    signal: int | None = None
    processes: dict[str, list[str]] = {}


class Job(Struct, omit_defaults=True):
    """A job, from its acceptance until it is forgotten."""

    id: str
    nonce: str
    spec: SubmitJob
    submitted: datetime
    age: float
    """When it was accepted or last had its turn, nudged so that no other job has the same."""
    attempts: list[Attempt]
    """Of those that spent no budget, only the latest are kept."""
    step: str
    """The id of the driver's latest event about it."""
    after: dict[str, str] = {}
    """The nonces of the jobs that it depends on."""
    array: Array | None = None
    holdings: dict[str, Holding] = {}
    runs: dict[str, Run] = {}
    """Those that have a process which has not ended."""
    commands: int = 0
    """How many the driver has sent for it, which keeps their ids apart."""
    cancelling: bool = False
    outcome: Outcome | None = None
    revision: int = 0
    verified: bool = False
    """The broker proved who `spec.user` is."""
    preemptions: int = 0
    last_preemption: Reason | None = None
    """These two follow a gang's attempts, which the driver ends, or else an array's tasks."""
    resizes: int = 0
    held_by_another: bool = False
    owed: list[Owed] = []
    """The changes that are logged, and that other services are yet to be told of."""
    kept: bool = False
    had_lines: bool = False
    """After its end: whether it has its environment and lines, and else if it had lines."""

    waited: float = 0
    """The seconds that its work had waited when it was last pre-empted."""
    stuck: dict[str, str] = {}
    """What nodes say of processes that have outlived SIGKILL, by id."""
    stalls: list[Stall] = []
    news: str | None = None

    @property
    def owner(self) -> str | None:
        """Its user, if that is verified."""
        return self.spec.user if self.verified else None

    @property
    def time_limit(self) -> Duration | None:
        """That of its latest attempt."""
        limit, used = self.spec.time_limit, self.attempts[-1].used
        return max(0.001, round(seconds(limit) - used, 3)) if limit is not None and used else limit

    @property
    def is_whole(self) -> bool:
        """Whether it has all that a rerun needs. Before log format 4, only such arrays had."""
        return self.kept or bool(self.array and self.outcome and self.outcome.exit_code)

    def note_preemption(self, reason: Reason) -> None:
        """Count one more attempt that was stopped for another job."""
        self.preemptions, self.last_preemption = self.preemptions + 1, reason

    def run_of(self, attempt: Attempt) -> Run | None:
        """A gang's processes in one attempt, once they have been launched."""
        latest = attempt is self.attempts[-1]
        return attempt.run or (next(iter(self.runs.values()), None) if latest else None)


class DriverState(Struct):
    """Jobs in the order of their acceptance."""

    jobs: dict[str, Job] = {}
    next_number: int = 1
    last_age: float = 0
    nodes: dict[str, Member] = {}
    drained: set[str] = set()
    waiters: dict[str, set[str]] = {}
    """The allocations that wait for busy resources or a quota, by their job or their own name."""
    resolving: set[str] = set()
    """The tickets of `cluster.resolve` commands that now wait for their ports."""
    quotas: Quotas = field(default_factory=Quotas)
    requoted: float = 0
    """When they last changed."""
    rerunnable: dict[str, int] = {}
    """The jobs that have succeeded and are `kept`, oldest first, with the bytes that this takes."""
    rerunnable_bytes: int = 0
    ends: dict[str, float] = {}
    """When nodes end, on the steady clock."""

    def is_open(self, node: str) -> bool:
        """Whether a node gets new work."""
        member = self.nodes.get(node)
        return not (member is None or member.gone or member.report.leaving or node in self.drained)
