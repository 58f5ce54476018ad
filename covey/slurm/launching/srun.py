"""srun: runs tasks as a step of the job that it is in, or else in a job of their own."""

import asyncio
import os
import shutil
import tempfile
from collections import Counter
from contextlib import ExitStack
from pathlib import Path

from covey.cli.terminal.input_relay import window
from covey.client.beside import Beside, GroupOptions
from covey.client.cluster import AsyncCluster
from covey.slurm import ids
from covey.slurm.launching import streams, table, variables
from covey.slurm.launching.allocation import allocate, hosts_of
from covey.slurm.launching.attending import Attendant
from covey.slurm.launching.bookings import Bookings
from covey.slurm.launching.steps import Host, Layout, Step, read_step
from covey.slurm.launching.submitting import GRACE_SECONDS, Request
from covey.slurm.main import connected, say
from covey.slurm.notation import read_count, read_time, write_counts
from covey.slurm.options import Given
from covey.slurm.record import EVERY_NODE, Record, read_record
from covey_schemas.errors import CoveyError, UsageError
from covey_schemas.jobs import TERMINAL
from covey_schemas.resources import GPU

_LOOK_SECONDS = 0.1
_OF_THE_JOB = {"time", "nodelist", "nodefile", "exclude", "nodes", "immediate"}
"""A lone srun's allocation has already seen to these."""


def main(arguments: list[str]) -> int:
    values, words = table.SRUN.parse(arguments)
    values = [*table.of_steps(), *values]
    if "help" in (given := Given(values)):
        print(table.usage("srun [OPTIONS] PROGRAM [ARGUMENT...]", table.SRUN))
        return 0
    remarks = table.judge(given)
    if not (words and words[0]):
        raise UsageError("No command given to execute.")
    job = given.text("jobid") or os.environ.get("SLURM_JOB_ID") or os.environ.get("SLURM_JOBID")
    if job:
        for remark in [] if "quiet" in given else remarks:
            say(remark)
        return connected(lambda cluster: _in_job(cluster, job, given, words))
    given = Given([*table.from_variables("SLURM_", table.SRUN), *values])
    request = Request(given, Record("srun", {}, words), os.path.basename(words[0]))

    async def alone(cluster: AsyncCluster) -> int:
        async with allocate(cluster, given, request, remarks) as allocation:
            of_step = Given(value for value in given if value.name not in _OF_THE_JOB)
            launch = Launch(cluster, ids.Target(allocation.view), of_step, allocation.environment)
            code = await launch.run(words)
            allocation.exit_code = None if launch.was_interrupted else code
            return code

    return connected(alone)


async def _in_job(cluster: AsyncCluster, job: str, given: Given, words: list[str]) -> int:
    target = await ids.find(cluster, job)
    if target is None or (target.view.array and target.task is None):
        raise UsageError(
            f"Unable to confirm allocation for job {job:.40}: there is no such job, or it is a "
            "whole array. Outside a job, unset SLURM_JOB_ID."
        )
    if target.view.state in TERMINAL or not target.view.processes:
        state = "has ended" if target.view.state in TERMINAL else "has not started"
        raise UsageError(f"Unable to create step for job {job}: it {state}.")
    env = dict(os.environ)
    if target.number not in (env.get("SLURM_JOB_ID"), env.get("SLURM_JOBID")):
        # These are another job's.
        env = {name: env[name] for name in env if not name.startswith(("SLURM_", "COVEY_SLURM_"))}
    return await Launch(cluster, target, given, env).run(words)


class Launch:
    """One step. `env` is what srun has of the job's variables, among its own."""

    def __init__(
        self, cluster: AsyncCluster, target: ids.Target, given: Given, env: dict[str, str]
    ) -> None:
        self._cluster, self._target, self._given, self._env = cluster, target, given, env
        self._attendant = Attendant(cluster.link, given)
        view = target.view
        firsts = {one.node: one for one in reversed(view.processes)}
        slots = Counter(one.node for one in view.processes)
        self._ranks = [firsts[node].rank for node in slots]
        self._gpus = {
            node: [device.id for device in firsts[node].devices if device.type == GPU]
            for node in slots
        }
        cpus = view.resources["cpus"]
        self._hosts = [
            Host(node, name, max(1, int(cpus * slots[node])), len(self._gpus[node]))
            for node, name in zip(slots, hosts_of(view), strict=True)
        ]

    @property
    def was_interrupted(self) -> bool:
        return self._attendant.was_interrupted

    async def run(self, words: list[str]) -> int:
        """Returns srun's exit code."""
        given, step = self._given, read_step(self._given, self._env, self._hosts)
        options = GroupOptions(own_env=True, grace=GRACE_SECONDS)
        options["time_limit"] = given.read("time", read_time)
        with ExitStack() as stack:
            # Away from the job's folder, a step knows of no others.
            folder = self._env.pop(variables.FOLDER, "")
            if not Path(folder).name.startswith(
                f"slurm-{self._target.number}-"
            ) or not os.path.isdir(folder):
                folder = stack.enter_context(tempfile.TemporaryDirectory())
            number, layout = await self._book(step, Bookings(folder))
            options["env"] = shared = self._shared_variables(step, layout, number)
            own = self._own_variables(layout)
            outputs = streams.Outputs(given, [shared | one for one in own])
            readers = [0] if "pty" in given else streams.readers(given, len(own))
            if "pty" in given:
                # An interactive shell ignores TERM.
                options["stop_signal"] = "HUP"
            processes = self._processes(words, layout, own, set(readers))
            group = await self._cluster.job(self._target.view.job).start(processes, **options)
            async with group:
                return await self._attendant.attend(group, outputs, readers)

    async def _book(self, step: Step, bookings: Bookings) -> tuple[int, Layout]:
        patience = self._given.read("immediate", lambda text: read_count(text or "1"))
        looks = 0
        while True:
            with bookings.locked():
                if layout := step.lay_out(self._hosts, bookings.held()):
                    self._attendant.listen()
                    return bookings.book(layout.held), layout
            if patience is not None and looks * _LOOK_SECONDS >= patience:
                raise CoveyError("Unable to create step: Requested nodes are busy")
            if not looks and "quiet" not in self._given:
                say(
                    f"Job {self._target.number} step creation temporarily disabled, retrying "
                    "(other steps hold the CPUs or GPUs; --overlap shares them)"
                )
            looks += 1
            await asyncio.sleep(_LOOK_SECONDS)

    def _processes(
        self, words: list[str], layout: Layout, own: list[dict[str, str]], readers: set[int]
    ) -> list[Beside]:
        cwd, pty = os.path.abspath(self._given.text("chdir")), "pty" in self._given
        # Slurm also looks for the program in the step's directory.
        if not shutil.which(words[0]) and (here := shutil.which(words[0], path=cwd)):
            words = [here, *words[1:]]
        return [
            Beside(
                words,
                rank=self._ranks[task.host],
                task=self._target.task,
                public_env=own[number],
                cwd=cwd,
                only_gpus=task.gpus,
                attach=("pty" if pty else "pipe") if number in readers else None,
                window=window() if pty else None,
            )
            for number, task in enumerate(layout.tasks)
        ]

    def _job_variables(self) -> dict[str, str]:
        """A step has these even if srun does not, as after Snakemake has removed them."""
        view, first = self._target.view, self._hosts[0]
        record = read_record(view.command)
        partitions = record.options.get("partition", "") if record else ""
        return variables.prefixed(
            CLUSTER_NAME="covey",
            JOB_NAME=view.name,
            JOB_USER=view.user,
            JOB_ACCOUNT=view.labels.get("account"),
            JOB_PARTITION=partitions.partition(",")[0] or EVERY_NODE,
            JOB_CPUS_PER_NODE=write_counts(host.cpus for host in self._hosts),
            CPUS_ON_NODE=first.cpus,
            GPUS_ON_NODE=first.gpus or None,
        )

    def _shared_variables(self, step: Step, layout: Layout, number: int) -> dict[str, str]:
        view, counts = self._target.view, Counter(task.host for task in layout.tasks)
        used = sorted(counts)
        tasks, spread = len(layout.tasks), write_counts(counts[at] for at in used)
        env = self._job_variables()
        env |= variables.exported(self._given.text("export", "ALL"), self._env)
        env.pop("SLURM_STEP_GPUS", None)
        env |= variables.with_commands(env.get("PATH", self._env.get("PATH")))
        env |= variables.of_place(self._target.number, [host.name for host in self._hosts])
        env |= variables.prefixed(
            JOB_NUM_NODES=len(self._hosts),
            STEP_ID=number,
            STEPID=number,
            STEP_NODELIST=",".join(self._hosts[at].name for at in used),
            STEP_NUM_NODES=len(used),
            STEP_NUM_TASKS=tasks,
            STEP_TASKS_PER_NODE=spread,
            CPUS_PER_TASK=self._given.text("cpus-per-task"),
            NTASKS_PER_NODE=self._given.text("ntasks-per-node"),
            LAUNCH_NODE_IPADDR=view.processes[0].address,
        )
        if "preserve-env" not in self._given:
            env |= variables.prefixed(
                NTASKS=tasks, NPROCS=tasks, NNODES=len(used), TASKS_PER_NODE=spread
            )
        return variables.for_tasks(env, step.threads) | variables.of_limits()

    def _own_variables(self, layout: Layout) -> list[dict[str, str]]:
        on_host: dict[int, list[str]] = {}
        for number, task in enumerate(layout.tasks):
            on_host.setdefault(task.host, []).append(str(number))
        places = {at: place for place, at in enumerate(sorted(on_host))}
        return [
            {"SLURMD_NODENAME": self._hosts[task.host].name}
            | variables.prefixed(
                PROCID=number,
                LOCALID=task.local,
                NODEID=places[task.host],
                GTIDS=",".join(on_host[task.host]),
                STEP_GPUS=",".join(self._gpus_of(task.host, task.gpus)),
            )
            for number, task in enumerate(layout.tasks)
        ]

    def _gpus_of(self, host: int, seen: list[int] | None) -> list[str]:
        held = enumerate(self._gpus[self._hosts[host].node])
        return [gpu for at, gpu in held if seen is None or at in seen]
