"""From covey's views to Slurm's rows: one for a job, a task, or tasks that have not started."""

import math
import os
import signal
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime, timedelta
from typing import Any

from covey.slurm.ids import Target
from covey.slurm.record import EVERY_NODE, Record, read_record
from covey_schemas.errors import UsageError
from covey_schemas.indices import accepted_indices, write_indices
from covey_schemas.jobs import REQUEUED, JobView, ProcessView
from covey_schemas.resources import GPU
from covey_schemas.units import mebibytes

PENDING, RUNNING, COMPLETING = "PENDING", "RUNNING", "COMPLETING"
COMPLETED, FAILED, CANCELLED = "COMPLETED", "FAILED", "CANCELLED"
LIVE = frozenset({PENDING, RUNNING, COMPLETING})
SHORT = {
    PENDING: "PD",
    RUNNING: "R",
    COMPLETING: "CG",
    COMPLETED: "CD",
    FAILED: "F",
    CANCELLED: "CA",
    "TIMEOUT": "TO",
    "NODE_FAIL": "NF",
    "OUT_OF_MEMORY": "OOM",
    "REQUEUED": "RQ",
}
_NEVER = {
    "SUSPENDED": "S",
    "CONFIGURING": "CF",
    "PREEMPTED": "PR",
    "BOOT_FAIL": "BF",
    "DEADLINE": "DL",
    "RESIZING": "RS",
    "REVOKED": "RV",
    "STOPPED": "ST",
    "SIGNALING": "SI",
    "SPECIAL_EXIT": "SE",
    "STAGE_OUT": "SO",
    "REQUEUE_HOLD": "RH",
    "REQUEUE_FED": "RF",
    "RESV_DEL_HOLD": "RD",
}
"""People may ask for these, but no row has them."""

_ENDINGS = {
    "cancelled": (CANCELLED, "0:0"),
    "idle_gpu": (CANCELLED, "0:0"),
    "time_limit": ("TIMEOUT", "0:0"),
    "oom": ("OUT_OF_MEMORY", "0:125"),
    "node_lost": ("NODE_FAIL", "1:0"),
    "lost": ("NODE_FAIL", "1:0"),
}
"""By a job's reason, or a task's cause."""
_REASONS = {
    "held": "JobHeldUser",
    "dependency": "Dependency",
    "backoff": "BeginTime",
    "quota": "AssocGrpLimit",
    "no_fit": "ReqNodeNotAvail",
    FAILED: "NonZeroExitCode",
    "TIMEOUT": "TimeLimit",
    "NODE_FAIL": "NodeDown",
    "OUT_OF_MEMORY": "OutOfMemory",
}
_TASKS_SPELLED_OUT = 10_000


def read_states(text: str) -> set[str]:
    """Long or short names with commas, in any case."""
    known = {word: name for name, short in (SHORT | _NEVER).items() for word in (name, short)}
    words = {word.strip().upper() for word in text.split(",") if word.strip()}
    if not words or words - {*known, "ALL"}:
        raise UsageError(f"Invalid job state specified. Write ALL, or some of {','.join(SHORT)}.")
    return set(SHORT) if "ALL" in words else {known[word] for word in words}


@dataclass(slots=True)
class Row:
    """`state` is squeue's, and `account_state` sacct's. `tasks` are ranges that share the row."""

    view: JobView
    record: Record
    """Its `kind` is empty if covey's own commands submitted the job."""
    state: str = PENDING
    account_state: str = PENDING
    exit_code: str = "0:0"
    start: datetime | None = None
    end: datetime | None = None
    nodes: list[str] = field(default_factory=list)
    restarts: int = 0
    task: int | None = None
    tasks: str = ""
    is_batch_step: bool = False

    @property
    def task_text(self) -> str:
        most = self.view.spec.get("max_parallel") if self.state == PENDING else None
        if self.tasks:
            return self.tasks + f"%{most}" * bool(most)
        return "" if self.task is None else str(self.task)

    @property
    def id(self) -> str:
        if self.tasks:
            return f"{self.view.job}_[{self.task_text}]"
        return self.view.job if self.task is None else f"{self.view.job}_{self.task}"

    @property
    def number(self) -> str:
        return Target(self.view, self.task).number

    @property
    def name(self) -> str:
        return self.view.name or os.path.basename(self.view.command[0])

    @property
    def account(self) -> str:
        return self.view.labels.get("account", "")

    @property
    def partition(self) -> str:
        return self.option("partition") or self.view.spec.get("runtime") or EVERY_NODE

    def option(self, name: str) -> str:
        return self.record.options.get(name, "")

    @property
    def reason(self) -> str:
        view = self.view
        if self.state != PENDING:
            return _REASONS.get(self.state, "None")
        if view.spec.get("hold"):
            return _REASONS["held"]
        if view.array and view.array.running >= (view.spec.get("max_parallel") or math.inf):
            return "JobArrayTaskLimit"
        if view.phase == "submitted":
            return "None"
        return _REASONS.get(view.reason.code if view.reason else "", "Resources")

    @property
    def limit(self) -> float | None:
        return self.view.spec.get("time_limit")

    @property
    def elapsed(self) -> int | None:
        """None for a task that has started, in an array that keeps no times."""
        if self.start is None:
            return None if self.task is not None and self.nodes else 0
        return max(
            0, int((self.end or datetime.now(UTC)).timestamp()) - int(self.start.timestamp())
        )

    @property
    def expected_end(self) -> datetime | None:
        if self.end or not (self.start and self.limit):
            return self.end
        return self.start + timedelta(seconds=self.limit)

    @property
    def slots(self) -> int:
        return 1 if self.is_batch_step else self.view.replicas

    @property
    def node_count(self) -> int:
        """Before its start, the fewest that it could have."""
        together: int = self.view.spec.get("per_node") or self.slots
        return len(self.nodes) or math.ceil(self.slots / together)

    @property
    def task_count(self) -> int:
        return 1 if self.is_batch_step else int(self.option("ntasks") or self.slots)

    def total(self, resource: str) -> float:
        """Its `cpus`, `gpus` or `memory` on all of its nodes."""
        if not (roles := self.view.spec.get("roles")):
            return self.slots * _amount(self.view.resources, resource)
        return sum(
            (role.get("replicas") or 1)
            * _amount(role.get("resources") or self.view.resources, resource)
            for role in roles.values()
        )

    @property
    def cpus(self) -> int:
        return math.ceil(round(self.total("cpus"), 6))

    def per_node(self, resource: str) -> int:
        return math.ceil(round(self.total(resource) / self.node_count, 6))

    def each_task(self) -> Iterator["Row"]:
        """A row of its own for each of its `tasks`."""
        if not self.tasks:
            return iter([self])
        return (replace(self, task=task, tasks="") for task in numbers_in(self.tasks))

    def batch_step(self) -> "Row | None":
        """What sacct shows of the script itself, once that has started."""
        if self.record.kind != "sbatch" or not self.nodes:
            return None
        state, code = self.account_state, self.exit_code
        if state in (CANCELLED, "TIMEOUT", "REQUEUED"):
            state, code = CANCELLED, f"0:{signal.SIGTERM}"
        elif state == FAILED and not code.endswith(":0"):
            state = CANCELLED
        first = self.nodes[:1]
        return replace(self, is_batch_step=True, account_state=state, exit_code=code, nodes=first)


def _amount(resources: dict[str, Any], name: str) -> float:
    value: float = resources.get(name) or 0
    if name == "memory":
        return value and mebibytes(value)
    return value or (resources.get("devices", {}).get(GPU, 0) if name == "gpus" else 0)


def numbers_in(ranges: str) -> list[int]:
    indices = accepted_indices(ranges) if ranges else ()
    return [indices[at] for at in range(len(indices))]


def _ending(cause: str, code: int | None, signal_name: str | None) -> tuple[str, str]:
    if cause in _ENDINGS:
        return _ENDINGS[cause]
    if signal_name and signal_name.startswith("SIG") and code and code > 128:
        return FAILED, f"0:{code - 128}"
    return COMPLETED if code == 0 else FAILED, f"{1 if code is None else code}:0"


def _stopping(view: JobView) -> str:
    """Why the whole job is being stopped, if it is."""
    return view.reason.code if view.phase == "stopping" and view.reason else ""


def _blank(view: JobView) -> Row:
    return Row(view, read_record(view.command) or Record("", {}, view.command))


def job_row(view: JobView) -> Row:
    """For a job that is no array. It runs from when it has its nodes."""
    row = _blank(view)
    row.restarts, row.start, row.end = view.attempt - 1, view.started, view.ended
    if view.ended:
        cause = "cancelled" if view.state == "cancelled" else view.reason and view.reason.code
        killer = view.failure.signal if view.failure else None
        row.state, row.exit_code = _ending(cause or "", view.exit_code, killer)
        row.account_state, row.nodes = row.state, view.nodes
    elif why := _stopping(view):
        row.state, row.nodes = COMPLETING, view.nodes
        row.account_state = {"cancelled": CANCELLED, REQUEUED: "REQUEUED"}.get(why, RUNNING)
    elif view.phase in ("starting", "running"):
        row.state, row.account_state, row.nodes = RUNNING, RUNNING, view.nodes
    elif view.earlier and view.earlier[-1].reason.code == REQUEUED:
        row.account_state = "REQUEUED"
    return row


def array_rows(
    view: JobView, processes: Iterable[ProcessView], wanted: set[int] | None, with_ended: bool
) -> list[Row]:
    """`processes` may be newer than `view`. For `with_ended`, each `wanted` task that was sent
    must have one.
    """
    assert view.array is not None
    blank, by_task = _blank(view), dict[int, list[ProcessView]]()
    for process in processes:
        if wanted is None or process.task in wanted:
            by_task.setdefault(process.task or 0, []).append(process)
    rows = [row for ranks in by_task.values() if (row := _task_row(blank, ranks))]
    listed = {row.task for row in rows if row.task is not None}
    is_over = bool(view.ended or _stopping(view))
    waiting = "" if is_over else view.array.waiting_tasks
    for task, ranks in by_task.items():
        # It ran when the view was taken, and has been requeued since.
        if not (task in listed or is_over or ranks[0].cause or _has(waiting, task)):
            rows.append(replace(blank, task=task))
            listed.add(task)
    rows += _shared(blank, _remaining(waiting, listed, wanted), wanted)
    if with_ended and (is_over or view.array.cancelled):
        gone = listed.union(numbers_in(waiting))
        dropped = replace(blank, state=CANCELLED, account_state=CANCELLED, end=view.ended)
        rows += _shared(dropped, _remaining(view.spec["array"], gone, wanted), wanted)
    return rows


def _has(ranges: str, task: int) -> bool:
    return bool(ranges) and accepted_indices(ranges).position(task) is not None


def _remaining(ranges: str, gone: set[int], wanted: set[int] | None) -> str:
    if not ranges:
        return ""
    indices = accepted_indices(ranges)
    if wanted is not None:
        return write_indices(sorted(n for n in wanted - gone if indices.position(n) is not None))
    text = indices.text_from(0, (at for at in map(indices.position, gone) if at is not None))
    return write_indices(numbers_in(text)) if len(indices) <= _TASKS_SPELLED_OUT else text


def _shared(row: Row, tasks: str, wanted: set[int] | None) -> list[Row]:
    if tasks and wanted and len(wanted) == 1:
        return [replace(row, task=int(tasks))]
    return [replace(row, tasks=tasks)] if tasks else []


def _task_row(blank: Row, ranks: list[ProcessView]) -> Row | None:
    """None unless the task runs, or has run for the last time."""
    view = blank.view
    first = next((one for one in ranks if one.cause or one.exit_code), ranks[0])
    if all(one.state in ("waiting", "starting") for one in ranks):
        return None
    row = replace(blank, task=first.task, start=ranks[0].started, end=first.ended)
    row.nodes, row.restarts = (
        list(dict.fromkeys(one.node for one in ranks)),
        (first.attempt or 1) - 1,
    )
    is_cancelled = first.cause == "cancelled" or _stopping(view) == "cancelled"
    # Until all its ranks have ended, a task may yet be retried.
    is_out = view.spec.get("replicas") and not (first.ended or view.ended)
    if is_out or any(one.state == "running" for one in ranks):
        is_leaving = is_cancelled or ranks[0].state != "running"
        row.state = COMPLETING if is_leaving else RUNNING
        row.account_state = CANCELLED if is_cancelled else RUNNING
        return row
    row.state, row.exit_code = _ending(first.cause or "", first.exit_code, first.message)
    row.account_state = row.state
    return row
