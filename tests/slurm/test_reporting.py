"""The reports' rows and formats, from views that are made here."""

import subprocess
import sys
from datetime import UTC, datetime, timedelta

import pytest

from covey.slurm.notation import expand_hosts
from covey.slurm.options import Given
from covey.slurm.record import Record
from covey.slurm.reporting import formats, sacct, sacctmgr, sinfo, wording
from covey.slurm.reporting.job_fields import QUEUE, accounting
from covey.slurm.reporting.node_rows import Node
from covey.slurm.reporting.rows import array_rows, job_row, read_states
from covey.slurm.reporting.selecting import read_ids
from covey.slurm.reporting.updating import read_changes
from covey_schemas.allocations import CapacityView
from covey_schemas.base import Reason
from covey_schemas.errors import UsageError
from covey_schemas.indices import read_indices
from covey_schemas.jobs import ArrayView, AttemptView, Failure, JobView, ProcessView
from covey_schemas.nodes import Device, NodeView
from covey_schemas.quotas import Quota, Quotas

NOON = datetime(2026, 6, 30, 12, tzinfo=UTC)
LATER = NOON + timedelta(seconds=3725)
SCRIPT = Record("sbatch", {"ntasks": "4"}, ["/a/job.sh", "x"]).command()
RUNNING = {"state": "running", "phase": "running", "started": NOON, "nodes": ["n10", "n9"]}


def view(why=None, **fields):
    usual = dict.fromkeys(("exit_code", "failure", "started", "ended"))
    usual |= {"job": "8", "name": "train", "user": "ada", "state": "waiting", "phase": "queued"}
    usual |= {"attempt": 1, "command": SCRIPT, "replicas": 2, "priority": 0, "labels": {}}
    usual |= {"resources": {"cpus": 2, "memory": 1024, "gpus": 1}, "cwd": "/a", "revision": 1}
    usual |= {"submitted": NOON, "processes": [], "earlier": [], "spec": {"per_node": 1}}
    return JobView(**usual | {"reason": why and Reason(why, "")} | fields)


def ended(why, code, state="failed", **fields):
    return view(
        why, **RUNNING | {"state": state, "phase": "ended"}, ended=LATER, exit_code=code, **fields
    )


def task(number, state, code=None, **fields):
    times = {"started": NOON, "ended": LATER if state == "exited" else None}
    place = "p", 0, "worker", "n1", None, None
    return ProcessView(*place, state, code, [], [], task=number, **times | fields)


def array(waiting, cancelled=0, **fields):
    counts = ArrayView(10, 0, 0, 1, 0, "", [], cancelled, waiting_tasks=waiting)
    spec = {"array": "0-9", "task_ids": True, "replicas": 1, "max_parallel": 1}
    return view(**RUNNING | fields, array=counts, spec=spec, replicas=1)


def given(line, options):
    return Given(options.parse(line.split())[0])


@pytest.mark.parametrize(
    ("job", "expected"),
    [
        (view("busy"), "PENDING PENDING 0:0 Resources"),
        (view("held", spec={"hold": True}), "PENDING PENDING 0:0 JobHeldUser"),
        (
            view("backoff", earlier=[AttemptView(1, Reason("requeued", ""), None)]),
            "PENDING REQUEUED 0:0 BeginTime",
        ),
        (
            view("busy", earlier=[AttemptView(1, Reason("preempted", ""), None)]),
            "PENDING PENDING 0:0 Resources",
        ),
        (view(phase="starting"), "RUNNING RUNNING 0:0 None"),
        (view("cancelled", phase="stopping"), "COMPLETING CANCELLED 0:0 None"),
        (view("time_limit", phase="stopping"), "COMPLETING RUNNING 0:0 None"),
        (ended(None, 0, "succeeded"), "COMPLETED COMPLETED 0:0 None"),
        (ended("exit", 137), "FAILED FAILED 137:0 NonZeroExitCode"),
        (
            ended("exit", 137, failure=Failure(0, "n9", "p", 137, "SIGKILL")),
            "FAILED FAILED 0:9 NonZeroExitCode",
        ),
        (ended("time_limit", 124), "TIMEOUT TIMEOUT 0:0 TimeLimit"),
        (ended("oom", 137), "OUT_OF_MEMORY OUT_OF_MEMORY 0:125 OutOfMemory"),
        (ended("node_lost", 125), "NODE_FAIL NODE_FAIL 1:0 NodeDown"),
        (ended("dependency_failed", 130, "cancelled"), "CANCELLED CANCELLED 0:0 None"),
        (ended("a_later_releases", 125), "FAILED FAILED 125:0 NonZeroExitCode"),
    ],
)
def test_a_jobs_state(job, expected):
    row = job_row(job)
    assert f"{row.state} {row.account_state} {row.exit_code} {row.reason}" == expected


def test_an_arrays_tasks_share_rows_until_they_start():
    def rows(job, wanted=None):
        return [f"{r.id} {r.number} {r.account_state}" for r in array_rows(job, sent, wanted, True)]

    sent = [task(0, "exited", 0), task(1, "exited", 124, cause="time_limit"), task(2, "running")]
    done = ["8_0 9 COMPLETED", "8_1 10 TIMEOUT"]
    assert rows(array("3,4-5,9", cancelled=3)) == [
        *done,
        "8_2 11 RUNNING",
        "8_[3-5,9%1] 8 PENDING",
        "8_[6-8] 8 CANCELLED",
    ]
    assert rows(array("3-9"), {4}) == ["8_4 13 PENDING"]
    cancelling = array("3-9", why="cancelled", phase="stopping")
    assert rows(cancelling) == [*done, "8_2 11 CANCELLED", "8_[3-9] 8 CANCELLED"]
    # The tasks are asked for after the job, and may have moved on.
    sent = [task(2, "waiting", 255), task(3, "running")]
    assert rows(array("3-9"))[:3] == ["8_3 12 RUNNING", "8_2 11 PENDING", "8_[4-9%1] 8 PENDING"]
    # One that may yet be requeued must not look finished.
    sent = [task(2, "exited", 255, ended=None)]
    assert rows(array("3-9"))[0] == "8_2 11 RUNNING"


def test_task_numbers_without_some():
    assert read_indices("0-9,20-40:10").text_from(1, [0, 3, 4, 11]) == "1-2,5-9,20,40"


def test_squeues_formats(capsys):
    row = job_row(ended("exit", 3, spec={"time_limit": 172800, "per_node": 1}))
    for columns in (
        QUEUE.by_letter("a %%%5i|%.3j|%.9l %M %N %b %m %C %o"),
        QUEUE.by_word("jobid:.3|,NAME,stdout:"),
    ):
        formats.print_columns(columns, [row], Given())
    assert capsys.readouterr().out.splitlines() == [
        "a %JOBID|NAM|TIME_LIMI TIME NODELIST TRES_PER_NODE MIN_MEMORY CPUS COMMAND",
        "a %8    |tra|2-00:00:00 1:02:05 n[10,9] gres:gpu:1 1G 4 /a/job.sh x",
        "JOB|NAME                STDOUT",
        "  8|train               /a/slurm-8.out",
    ]


def test_saccts_formats_keep_a_name_on_its_row_and_in_its_field(capsys):
    row = job_row(ended("time_limit", 124, name="a|b\n\x1b[2J"))
    columns = accounting().by_name(["jobid%-7", "JOBNAME%5", "stat", "ExitCode", "MaxRSS%3"])
    for options in ("", "-nP", "-np"):
        formats.print_table(columns, [row, row.batch_step()], given(options, sacct.OPTIONS))
    assert capsys.readouterr().out.splitlines()[:7] == [
        "JobID   JobNa      State ExitCode Max ",
        "------- ----- ---------- -------- --- ",
        "8       a|b\\+    TIMEOUT      0:0     ",
        "8.batch batch  CANCELLED     0:15     ",
        "8|a\\x7cb\\n\\x1b[2J|TIMEOUT|0:0|",
        "8.batch|batch|CANCELLED|0:15|",
        "8|a\\x7cb\\n\\x1b[2J|TIMEOUT|0:0||",
    ]


def test_every_field_has_a_value_for_every_kind_of_row():
    roles = {"a": {"replicas": 2, "resources": {"cpus": 0.5, "memory": "1G"}}, "b": {}}
    own = job_row(view(command=["/bin/x"], name=None, user=None, replicas=3, spec={"roles": roles}))
    rows = [own, job_row(ended("exit", 1)).batch_step()]
    rows += array_rows(array("3-9", 2), [task(0, "running", started=None)], None, True)
    for fields in (QUEUE, accounting("G")):
        assert all(None is not field.get(row) for field in fields.all for row in rows)
    assert [QUEUE.find(name).get(own) for name in ("j", "Tres")] == [
        "x",
        "cpu=3,mem=3G,node=1,billing=3,gres/gpu=1",
    ]


@pytest.mark.parametrize(
    "hosts", ["a1", "a[1-3],b,a[05-06,9-10]", "n[099-100],n-x", "10.0.0.[9-10]"]
)
def test_host_lists_read_back(hosts):
    assert wording.host_list(expand_hosts(hosts)) == hosts


def test_times_as_sacct_takes_them():
    year, now = datetime.now().year, datetime.now().astimezone()
    for text in ("2026-06-30T14:00", "06/30/26-14:00", "063026-14:00:00"):
        assert wording.read_moment(text) == datetime(2026, 6, 30, 14).astimezone()
    assert wording.read_moment("0630") == datetime(year, 6, 30).astimezone()
    assert wording.read_moment("14:30").strftime("%X") == "14:30:00"
    assert round((now - wording.read_moment("NOW-2weeks")) / timedelta(days=1)) == 14


def test_ids_and_changes():
    asked = read_ids(["8,9_3", "10_[1,3-4%2].batch"])
    assert [one[1:] for one in asked] == [
        ("8", None, None),
        ("9_3", None, None),
        ("10", {1, 3, 4}, "batch"),
    ]
    job = view(spec={"time_limit": 600})
    assert read_changes({"timelimit": "-1", "nice": "5"}, job) == {
        "time_limit": 540,
        "priority": -5,
    }
    assert read_changes({"timelimit": "+1-0"}, job) == {"time_limit": "+86400"}


@pytest.mark.parametrize(
    ("read", "text", "message"),
    [
        (read_states, "runing", "Invalid job state"),
        (wording.read_moment, "now-3moons", "this is no time"),
        (wording.read_moment, "now-999999999weeks", "this is no time"),
        (read_ids, ["8_[4-1]"], "no rising range"),
        (read_ids, ["8_[1"], "Invalid job id"),
        (QUEUE.by_letter, "%i %", "Invalid field"),
        (QUEUE.by_word, "nane", "Did you mean `name`"),
        (accounting().by_name, ["State%wide"], "has no width"),
    ],
)
def test_mistakes_are_named(read, text, message):
    with pytest.raises(UsageError, match=message):
        read(text)


def test_sinfo_joins_the_nodes_that_its_columns_do_not_tell_apart(capsys):
    def node(name, cpus, used=0, state="ready", **fields):
        held = CapacityView(name, state, cpus, used, 1024, 0)
        return Node(NodeView(name, state, cpus, 1024, "10.0.0.1", NOON, **fields), held, [])

    gpu = {"runtime": "gpu", "devices": [Device("gpu", "0", "NVIDIA A100-SXM4")]}
    nodes = [node("g1", 8, 2, **gpu), node("g2", 8, 1, "draining", **gpu), node("s", 2, 0, "lost")]
    for line in ("-h -pgpu", "-ho%P,%c,%C,%N", "-ho%G,%D", "-hR -o%E,%T"):
        sinfo.report(given(line, sinfo.OPTIONS), nodes)
    assert capsys.readouterr().out.splitlines() == [
        "gpu          up   infinite      1   drng g2",
        "gpu          up   infinite      1    mix g1",
        "all*,2+,3/6/9/18,g[1-2],s",
        "default,2,0/0/2/2,s",
        "gpu,8,3/6/7/16,g[1-2]",
        "(null),1",
        "gpu:nvidia_a100-sxm4:1,2",
        "Not responding,down*",
        "none,draining",
    ]


def test_associations_are_the_members_of_groups():
    quotas = Quotas(groups={name: Quota("group", name, members=["ada"]) for name in "ab"})

    def listed(subject, joined=False, **terms):
        return [row[:2] for row in sacctmgr.associations(subject, joined, quotas, "me", terms)]

    assert listed("users") == [("", "ada"), ("", "me")]
    assert listed("users", True, user=["ada"]) == [("a", "ada"), ("b", "ada")]
    assert listed("accounts") == [("a", ""), ("b", "")]
    assert listed("associations", account=["b"]) == [("b", ""), ("b", "ada")]


def test_host_names_need_neither_a_cluster_nor_the_client():
    command = [sys.executable, "-Ximporttime", "-m", "covey.slurm", "scontrol", "show", "hostname"]
    env = {"SLURM_JOB_NODELIST": "a[09-10]"}
    done = subprocess.run(command, env=env, capture_output=True, text=True, check=True)
    assert done.stdout == "a09\na10\n"
    assert "covey.client" not in done.stderr and "asyncio" not in done.stderr
