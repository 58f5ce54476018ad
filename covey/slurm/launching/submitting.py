"""From the options of sbatch, salloc or a lone srun to an ordinary job: one slot on each node."""

import os
import re
import socket
from typing import Any, NamedTuple

from covey.client.cluster import AsyncCluster, AsyncJob
from covey.client.finding import LIVE, own_user
from covey.client.submission import describe_job
from covey.slurm import signals
from covey.slurm.launching import fitting, variables
from covey.slurm.launching.needs import Needs, Share, read_needs
from covey.slurm.notation import read_count, read_positive, read_time, write_counts
from covey.slurm.options import Given
from covey.slurm.record import ARRAYS, EVERY_NODE, Record
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.indices import read_indices, write_indices
from covey_schemas.jobs import SubmitJob
from covey_schemas.units import signal_number

GRACE_SECONDS = 30
"""Slurm's default KillWait."""

_RECORDED = "partition qos comment wckey constraint exclusive cpus-per-task"
_DEPENDENCIES = {"afterok": "after", "afterany": "after_any", "afternotok": "after_failure"}
_SINGLETON = "singleton"


class Submission(NamedTuple):
    """`variables` are Slurm's, as far as they are known before it has its nodes."""

    spec: SubmitJob
    environment: dict[str, str]
    variables: dict[str, str]
    summary: str
    remarks: list[str]

    async def submit(self, cluster: AsyncCluster) -> AsyncJob:
        # A job has the environment of the process that submits it.
        own = dict(os.environ)
        for name in own.keys() - self.environment.keys():
            del os.environ[name]
        try:
            return await cluster.submit_spec(self.spec)
        finally:
            os.environ.update(own)


class Request:
    """Reads every option at once, so that a mistake is named before the cluster is asked."""

    def __init__(self, given: Given, record: Record, name: str) -> None:
        self._given, self._record = given, record
        self._needs = read_needs(given)
        self._remarks: list[str] = []
        self._limit = given.read("time", read_time)
        self._after = given.read("dependency", _read_dependencies) or {}
        array, most = given.read("array", _read_array) or (None, None)
        self._options: dict[str, Any] = {
            "name": given.text("job-name") or name,
            "cwd": given.text("chdir") or None,
            "array": array,
            "max_parallel": most,
            "task_ids": bool(array),
            "time_limit": self._limit,
            "warn": given.read("signal", self._read_warning),
            "grace": GRACE_SECONDS,
            "hold": "hold" in given,
            "priority": (given.read("priority", _read_integer) or 0)
            - (given.read("nice", lambda text: _read_integer(text or "100")) or 0),
        }
        if record.kind != "sbatch" or given.latest("requeue", "no-requeue") == "no-requeue":
            self._options["node_retries"] = 0
            record.options["no-requeue"] = ""

    async def prepare(self, cluster: AsyncCluster, **more: Any) -> Submission:
        """`more` are further options of covey's. Raises UsageError."""
        given, needs, user = self._given, self._needs, own_user(cluster.link)
        share, runtime, nodes = fitting.fit(given, needs, known := await cluster.nodes())
        self._remarks += fitting.remarks_on_excluded(given, known)
        if (folder := given.text("chdir")) and not os.path.isdir(os.path.expanduser(folder)):
            why = "there is no such folder here. Unless its nodes have it, the job fails at once"
            self._remarks.append(f"{given['chdir']}: {why}, with no output file.")
        if needs.nodes and len(share.tasks) < needs.nodes[0]:
            self._remarks.append(f"{given['nodes']} is more than its tasks, so it takes fewer.")
        labels = dict(ARRAYS) if self._options["array"] else {}
        if account := given.text("account"):
            await self._check_account(cluster, user, account)
            labels["account"] = account
        slurms = _variables(given, needs, share, self._options["name"], user)
        choice = given.text("export", "ALL") if self._record.kind == "sbatch" else "ALL"
        kept = variables.exported(choice, os.environ)
        changed = {name: value for name, value in kept.items() if os.environ.get(name) != value}
        env = changed | slurms | variables.with_commands(kept.get("PATH")) | more.pop("env", {})
        if array := self._options["array"]:
            env[variables.TASKS] = array
        options = {
            **self._options,
            **await self._dependencies(cluster, user),
            "replicas": len(share.tasks),
            "per_node": 1,
            "solo": True,
            "cpus": share.cpus,
            "memory": share.memory,
            "devices": needs.devices,
            "gpus": share.gpus,
            "gpu_models": needs.model if share.gpus else None,
            "runtime": runtime,
            "nodes": nodes,
            "strict": bool(nodes),
            "labels": labels,
            "env": env,
            **more,
        }
        spec = describe_job(self._command(share), options)
        return Submission(spec, kept, slurms, fitting.describe(share, needs), self._remarks)

    def _command(self, share: Share) -> list[str]:
        options = {
            name: self._given.text(name) for name in _RECORDED.split() if name in self._given
        }
        options |= {"ntasks": str(sum(share.tasks))} if sum(share.tasks) > 1 else {}
        options |= {"time": str(self._limit)} if self._limit else {}
        return self._record._replace(options=options | self._record.options).command()

    def _read_warning(self, text: str) -> str:
        flags, _, rest = text.rpartition(":")
        name, at, time = rest.partition("@")
        if not set(flags.upper()) <= set("BR:"):
            raise UsageError("write [B:]SIGNAL[@SECONDS], as in B:USR1@120.")
        before = read_count(time) if at else 60
        if self._limit and before >= self._limit:
            before = self._limit - min(GRACE_SECONDS, self._limit // 2 or 1)
            self._remarks.append(
                f"{self._given['signal']} would be due at the start, so it comes after "
                f"{self._limit - before} s."
            )
        return f"{signals.carrier(signal_number(name), 'B' in flags.upper())}@{before}"

    async def _check_account(self, cluster: AsyncCluster, user: str, account: str) -> None:
        groups = [one for one in await cluster.quotas() if one.scope == "group"]
        named = [one for one in groups if (one.name or "").casefold() == account.casefold()]
        if not named:
            why = "there is no such group, so it is only a label"
            self._remarks.append(f"{self._given['account']}: {why}.")
        elif not any(user in group.members for group in named):
            raise self._given.refusal(
                "account", f"invalid account: {user} is not in that group. Ask an admin."
            )

    async def _dependencies(self, cluster: AsyncCluster, user: str) -> dict[str, list[str]]:
        after = {field: list(jobs) for field, jobs in self._after.items() if field != _SINGLETON}
        for job in {job for jobs in after.values() for job in jobs}:
            try:
                await cluster.job(job).view()
            except Rejected as error:
                if error.code != Code.NOT_FOUND:
                    raise
                why = f"job dependency problem: {job} is unknown, or is one task of an array."
                raise self._given.refusal("dependency", why) from None
        if _SINGLETON in self._after:
            alike = await cluster.jobs(states=LIVE, user=user, name=self._options["name"])
            after.setdefault("after_any", []).extend(view.job for view in alike)
        return after


def _variables(given: Given, needs: Needs, share: Share, name: str, user: str) -> dict[str, str]:
    nodes, cpus = len(share.tasks), int(share.cpus)
    tasks = sum(share.tasks) if needs.counts_tasks else None
    room = share.tasks if tasks else [max(1, cpus // (needs.cpus_per_task or 1))] * nodes
    return variables.prefixed(
        CLUSTER_NAME="covey",
        JOB_NAME=name,
        JOB_USER=user,
        JOB_ACCOUNT=given.text("account"),
        JOB_QOS=given.text("qos"),
        JOB_PARTITION=given.text("partition").partition(",")[0] or EVERY_NODE,
        JOB_DEPENDENCY=given.text("dependency"),
        SUBMIT_DIR=os.getcwd(),
        SUBMIT_HOST=socket.gethostname(),
        NNODES=nodes,
        JOB_NUM_NODES=nodes,
        NTASKS=tasks,
        NPROCS=tasks,
        NTASKS_PER_NODE=needs.tasks_per_node or None,
        NTASKS_PER_GPU=needs.tasks_per_gpu or None,
        TASKS_PER_NODE=write_counts(room),
        JOB_CPUS_PER_NODE=write_counts([cpus] * nodes),
        CPUS_ON_NODE=cpus,
        CPUS_PER_TASK=needs.cpus_per_task or None,
        CPUS_PER_GPU=needs.cpus_per_gpu or None,
        MEM_PER_NODE=share.memory if needs.memory is not None else None,
        MEM_PER_CPU=needs.memory_per_cpu or None,
        MEM_PER_GPU=needs.memory_per_gpu or None,
        GPUS=given.text("gpus"),
        GPUS_PER_NODE=given.text("gpus-per-node"),
        GPUS_PER_TASK=given.text("gpus-per-task"),
        GPUS_ON_NODE=share.gpus or None,
        GPU_BIND=given.text("gpu-bind"),
        DISTRIBUTION=given.text("distribution"),
        OVERCOMMIT=(needs.overcommit and 1) or None,
        OPEN_MODE=given.text("open-mode")[:1].lower(),
    )


def _read_integer(text: str) -> int:
    return -read_count(text[1:]) if text.startswith("-") else read_count(text)


def _read_array(text: str) -> tuple[str, int | None]:
    tasks, percent, most = text.replace("[", "").replace("]", "").partition("%")
    # Slurm lets ranges overlap.
    parts = [read_indices(part) for part in tasks.split(",") if part.strip()]
    if len(parts) != 1:
        numbers = {part[at] for part in parts for at in range(len(part))}
        read_indices(tasks := write_indices(sorted(numbers)))
    return tasks.strip(" ,"), read_positive(most) if percent and most != "0" else None


def _read_dependencies(text: str) -> dict[str, list[str]]:
    if "?" in text:
        raise UsageError("all dependencies must hold, so there is no `?`. Use commas.")
    found: dict[str, list[str]] = {}
    for item in filter(None, text.split(",")):
        kind, *jobs = f"afterany:{item}".split(":") if item[0].isdecimal() else item.split(":")
        if (kind := kind.lower()) == _SINGLETON:
            found[kind] = []
        elif kind not in _DEPENDENCIES:
            raise UsageError(f"covey has {', '.join(_DEPENDENCIES)} and {_SINGLETON}. Use one.")
        elif not jobs or not all(re.fullmatch("[0-9]{1,18}(_\\*)?", job) for job in jobs):
            raise UsageError(f"write the numbers of whole jobs, as in {kind}:12:13.")
        else:
            found.setdefault(_DEPENDENCIES[kind], []).extend(job.rstrip("_*") for job in jobs)
    return found
