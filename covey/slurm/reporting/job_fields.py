"""Every field of a job's row: as squeue and scontrol write it, and as sacct does."""

import grp
import math
import os
import pwd
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import cache

from covey.slurm.notation import fill_path
from covey.slurm.reporting.formats import Field, Fields
from covey.slurm.reporting.rows import LIVE, PENDING, SHORT, Row
from covey.slurm.reporting.wording import (
    NULL,
    clock,
    host_list,
    natural,
    pairs,
    short_clock,
    size,
    stamp,
)

CLUSTER = "covey"

_DEPENDENCIES = {"after": "afterok", "after_any": "afterany", "after_failure": "afternotok"}
_NO_TASK = "4294967294"


@cache
def login(user: str | None) -> tuple[str, str, str]:
    """A user's uid, group and gid on this machine, or empty texts."""
    with suppress(KeyError, ValueError):
        entry = pwd.getpwnam(user or "")
        return str(entry.pw_uid), grp.getgrgid(entry.pw_gid).gr_name, str(entry.pw_gid)
    return "", "", ""


def nodes(row: Row) -> str:
    """The batch node is first, since scripts take their master from the head of this list."""
    return host_list(row.nodes) if row.nodes[1:] else "".join(row.nodes)


def tres(row: Row, unit: str = "") -> dict[str, object]:
    memory = int(row.total("memory"))
    return {
        "cpu": row.cpus,
        "mem": memory and size(memory, unit),
        "node": row.node_count,
        "billing": 0 if row.is_batch_step else row.cpus,
        "gres/gpu": math.ceil(row.total("gpus")),
    }


def gres(row: Row) -> str:
    """What it asks of each node."""
    resources = row.view.resources
    model = "".join(f"{one}:" for one in resources.get("gpu_models", [])[:1])
    found = [f"gres:gpu:{model}{count}"] if (count := row.per_node("gpus")) else []
    found += [f"gres:{k}:{n}" for k, n in resources.get("devices", {}).items() if k != "gpu"]
    return ",".join(found)


def memory(row: Row) -> str:
    return size(amount) if (amount := row.per_node("memory")) else "0"


def dependency(row: Row) -> str:
    if row.reason not in ("Dependency", "JobHeldUser"):
        return NULL
    named = ((kind, row.view.spec.get(option, ())) for option, kind in _DEPENDENCIES.items())
    return ",".join(f"{kind}:{job}(unfulfilled)" for kind, jobs in named for job in jobs) or NULL


def command(row: Row) -> str:
    return " ".join(row.record.words) or NULL


def asked_nodes(row: Row) -> str:
    return host_list(sorted(row.view.spec.get("nodes", ()), key=natural))


def output(row: Row, stream: str) -> str:
    """The file of a batch job's `output`, `error` or `input`."""
    if row.record.kind != "sbatch":
        return ""
    usual = "slurm-%A_%a.out" if row.view.array else "slurm-%j.out"
    pattern = row.option(stream) or (os.devnull if stream == "input" else row.option("output"))
    values = {"j": row.number, "J": row.number, "A": row.view.job, "x": row.name, "s": "batch"}
    values |= {"a": _NO_TASK if row.task is None else str(row.task), "u": row.view.user or ""}
    values |= {"n": "0", "t": "0"} | ({"N": row.nodes[0]} if row.nodes else {})
    return os.path.join(row.view.cwd or "", fill_path(pattern or usual, values))


def may_requeue(row: Row) -> bool:
    return "no-requeue" not in row.record.options


def _left(row: Row) -> float | None:
    return None if row.limit is None else row.limit - (row.elapsed or 0)


def _waited(row: Row) -> int:
    until = row.start or row.end or datetime.now(UTC)
    return max(0, int((until - row.view.submitted).total_seconds()))


def _nodes_or_reason(row: Row) -> str:
    reason = row.reason
    return nodes(row) if reason == "None" and row.state != PENDING else f"({reason})"


def _expected_end(row: Row) -> str:
    return stamp(row.expected_end, "NONE" if row.start else "N/A")


def _rank(row: Row) -> float:
    return -math.inf if row.view.spec.get("hold") else row.view.priority


def _always(text: str) -> Callable[[Row], str]:
    return lambda _: text


def _queue(
    names: str, get: Callable[[Row], object], key: Callable[[Row], object] | None = None
) -> Field:
    """`names` begins with the heading."""
    heading, _, names = names.partition(" ")
    return Field(names, heading, get, key=key)


def _span(names: str, get: Callable[[Row], float | None], missing: str = "UNLIMITED") -> Field:
    def key(row: Row) -> float:
        return math.inf if (span := get(row)) is None else span

    field = _queue(names, lambda row: short_clock(get(row), missing), key)
    return field._replace(may_be_cut=False)


QUEUE = Fields(
    _queue("JOBID i JobArrayID", lambda row: row.id),
    _queue("JOBID A JobID", lambda row: row.number),
    _queue("ARRAY_JOB_ID F ArrayJobID", lambda row: row.view.job),
    _queue("ARRAY_TASK_ID K ArrayTaskID", lambda row: row.task_text or "N/A"),
    _queue("NAME j Name", lambda row: row.name),
    _queue("USER u UserName", lambda row: row.view.user or NULL),
    _queue("UID U UserID", lambda row: login(row.view.user)[0]),
    _queue("GROUP g GroupName", lambda row: login(row.view.user)[1]),
    _queue("GROUP G GroupID", lambda row: login(row.view.user)[2]),
    _queue("ACCOUNT a Account", lambda row: row.account or NULL),
    _queue("PARTITION P Partition", lambda row: row.partition, lambda row: row.partition),
    _queue("QOS q QOS", lambda row: row.option("qos") or "normal"),
    _queue("STATE T State", lambda row: row.state),
    _queue("ST t StateCompact", lambda row: SHORT[row.state], lambda row: SHORT[row.state]),
    _queue("REASON r Reason", lambda row: row.reason),
    _queue("NODELIST(REASON) R ReasonList", _nodes_or_reason),
    _queue("NODELIST N NodeList", nodes),
    _queue("EXEC_HOST B BatchHost", lambda row: row.nodes[0] if row.nodes else "n/a"),
    _queue("REQ_NODES n ReqNodes", asked_nodes),
    _queue("NODES D NumNodes", lambda row: row.node_count),
    _queue("CPUS C NumCPUs", lambda row: row.cpus),
    _queue("TASKS NumTasks", lambda row: row.task_count),
    _queue("MIN_CPUS c MinCPUs", lambda row: row.per_node("cpus")),
    _queue("CPUS_PER_TASK cpus-per-task", lambda row: row.option("cpus-per-task") or 1),
    _queue("MIN_MEMORY m MinMemory", memory, lambda row: row.per_node("memory")),
    _queue("TRES_PER_NODE b tres-per-node Gres", lambda row: gres(row) or "N/A"),
    _queue("TRES_ALLOC tres-alloc Tres", lambda row: pairs(tres(row))),
    _span("TIME M TimeUsed", lambda row: row.elapsed, "N/A"),
    _span("TIME_LIMIT l TimeLimit", lambda row: row.limit),
    _span("TIME_LEFT L TimeLeft", _left),
    _queue("PENDING_TIME PendingTime", _waited),
    _queue(
        "SUBMIT_TIME V SubmitTime", lambda r: stamp(r.view.submitted), lambda r: r.view.submitted
    ),
    _queue("START_TIME S StartTime", lambda row: stamp(row.start, "N/A")),
    _queue("END_TIME e EndTime", _expected_end),
    _queue("PRIORITY p Priority", lambda row: row.view.priority, _rank),
    _queue("PRIORITY Q PriorityLong", lambda row: row.view.priority, _rank),
    _queue("NICE y Nice", lambda row: -row.view.priority, lambda row: -row.view.priority),
    _queue("DEPENDENCY E Dependency", dependency),
    _queue("FEATURES f Feature", lambda row: row.option("constraint") or NULL),
    _queue("COMMENT k Comment", lambda row: row.option("comment") or NULL),
    _queue("WCKEY w WCKey", lambda row: row.option("wckey") or NULL),
    _queue(
        "OVER_SUBSCRIBE h OverSubscribe",
        lambda r: "NO" if "exclusive" in r.record.options else "OK",
    ),
    _queue("COMMAND o Command", command),
    _queue("WORK_DIR Z WorkDir", lambda row: row.view.cwd or NULL),
    _queue("STDOUT StdOut", lambda row: output(row, "output")),
    _queue("STDERR StdErr", lambda row: output(row, "error")),
    _queue("STDIN StdIn", lambda row: output(row, "input")),
    _queue("RESTART_COUNT RestartCnt", lambda row: row.restarts),
    _queue("REQUEUE Requeue", lambda row: int(may_requeue(row))),
    _queue("BATCH_FLAG BatchFlag", lambda row: int(row.record.kind == "sbatch")),
    _queue("EXIT_CODE exit_code", lambda row: row.exit_code),
    _queue("CLUSTER Cluster", _always(CLUSTER)),
    _queue("MIN_TMP_DISK d MinTmpDisk", _always("0")),
    _queue("EXC_NODES x ExcNodes", _always("")),
    _queue("RESERVATION v Reservation", _always(NULL)),
    _queue("LICENSES W Licenses", _always(NULL)),
    _queue("SCHEDNODES Y SchedNodes", _always(NULL)),
    _queue("TRES_PER_JOB tres-per-job", _always("N/A")),
    _queue("TRES_PER_TASK tres-per-task", _always("N/A")),
    _queue("S:C:T z SCT", _always("*:*:*")),
)


def _step(row: Row) -> str:
    return ".batch" * row.is_batch_step


def _submitted(row: Row) -> str:
    return stamp(row.start if row.is_batch_step else row.view.submitted)


def _start(row: Row) -> str:
    return stamp(
        row.start, "" if row.elapsed is None else "Unknown" if row.state in LIVE else "None"
    )


def _cpu_seconds(row: Row) -> int | None:
    return None if row.elapsed is None else row.elapsed * row.cpus


def _any(name: str, width: int, get: Callable[[Row], object]) -> Field:
    return Field(name, name.split()[0], lambda row: "" if (v := get(row)) is None else v, width)


def _job(name: str, width: int, get: Callable[[Row], object]) -> Field:
    """One that a step's row leaves empty."""
    return _any(name, width, lambda row: None if row.is_batch_step else get(row))


_UNKNOWN = """AdminComment AssocID AveCPU AveCPUFreq AveDiskRead AveDiskWrite AvePages AveRSS
AveVMSize BlockID ConsumedEnergy ConsumedEnergyRaw Container DBIndex DerivedExitCode Flags Layout
McsLabel QOSRAW ReqCPUFreq ReqCPUFreqGov ReqCPUFreqMax ReqCPUFreqMin Reservation ReservationId
ResvCPU ResvCPURAW SubmitLine SystemComment SystemCPU TotalCPU UserCPU WCKeyID TRESUsageInAve
TRESUsageInTot TRESUsageOutAve TRESUsageOutTot"""
_EXTREMES = """MaxDiskRead MaxDiskWrite MaxPages MaxRSS MaxVMSize MinCPU TRESUsageInMax
TRESUsageInMin TRESUsageOutMax TRESUsageOutMin"""
_UNKNOWN += "".join(f" {name} {name}Node {name}Task" for name in _EXTREMES.split())


def accounting(unit: str = "") -> Fields:
    """With memory in `unit`. What covey cannot know is empty."""

    def asked(row: Row) -> str:
        return pairs(dict(sorted(tres(row, unit).items())))

    return Fields(
        _any("JobID", -12, lambda row: row.id + _step(row)),
        _any("JobIDRaw", -12, lambda row: row.number + _step(row)),
        _any("JobName", 10, lambda row: "batch" if row.is_batch_step else row.name),
        _job("Partition", 10, lambda row: row.partition),
        _any("Account", 10, lambda row: row.account),
        _any("AllocCPUS", 10, lambda row: row.cpus),
        _any("AllocNodes", 10, lambda row: len(row.nodes)),
        _any("AllocTRES", 10, lambda row: asked(row) if row.nodes else ""),
        _any("Start", 19, _start),
        _any("State", 10, lambda row: row.account_state),
        _any("Submit", 19, _submitted),
        _any("Elapsed", 10, lambda row: clock(row.elapsed, "")),
        _any("ElapsedRaw", 10, lambda row: row.elapsed),
        _any("Eligible", 19, _submitted),
        _any("End", 19, lambda row: stamp(row.end, "Unknown" if row.state in LIVE else "")),
        _any("ExitCode", 8, lambda row: row.exit_code),
        _any("NCPUS", 10, lambda row: row.cpus),
        _any("NNodes", 8, lambda row: row.node_count),
        _any("NodeList", 15, lambda row: nodes(row) or "None assigned"),
        _any("NTasks", 8, lambda row: 1 if row.is_batch_step else None),
        _any("ReqCPUS", 8, lambda row: row.cpus),
        _job("ReqMem", 10, lambda row: tres(row, unit)["mem"] or None),
        _any("ReqNodes", 8, lambda row: row.node_count),
        _job("ReqTRES", 10, asked),
        _job("Timelimit", 10, lambda row: clock(row.limit)),
        _job("TimelimitRaw", 10, lambda r: math.ceil(r.limit / 60) if r.limit else "UNLIMITED"),
        _job("User", 9, lambda row: row.view.user),
        _job("UID", 6, lambda row: login(row.view.user)[0]),
        _job("Group", 9, lambda row: login(row.view.user)[1]),
        _job("GID", 6, lambda row: login(row.view.user)[2]),
        _any("Cluster", 10, _always(CLUSTER)),
        _job("Comment", 14, lambda row: row.option("comment")),
        _job("Constraints", 19, lambda row: row.option("constraint")),
        _any("CPUTime", 10, lambda row: clock(_cpu_seconds(row), "")),
        _any("CPUTimeRAW", 10, _cpu_seconds),
        _job("Priority", 10, lambda row: row.view.priority),
        _job("QOS", 10, lambda row: row.option("qos") or "normal"),
        _job("Reason", 22, lambda row: row.reason if row.state == PENDING else "None"),
        _job("Reserved", 10, lambda row: clock(_waited(row))),
        _job("Planned", 10, lambda row: clock(_waited(row))),
        _job("Restarts", 8, lambda row: row.restarts),
        _job("StdErr", 20, lambda row: output(row, "error")),
        _job("StdOut", 20, lambda row: output(row, "output")),
        _any("Suspended", 10, _always(clock(0))),
        _job("WCKey", 10, lambda row: row.option("wckey")),
        _job("WorkDir", 20, lambda row: row.view.cwd),
        *(_any(name, max(10, len(name)), _always("")) for name in _UNKNOWN.split()),
    )
