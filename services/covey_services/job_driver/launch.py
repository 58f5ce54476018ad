"""Turns a holding that is ready into processes: their ports, variables and output files."""

import math
from collections import Counter
from typing import Any

import msgspec

from covey_schemas import environment, limits
from covey_schemas.errors import Code, Rejected
from covey_schemas.jobs import WORKER, SubmitJob
from covey_schemas.lenient import accepted
from covey_schemas.ports import LAST_PORT
from covey_schemas.processes import Owner, ProcessSpec, StartProcesses, fences
from covey_schemas.resources import GPU, Assigned, Resources, Slot
from covey_services.job_driver import roles, solo, tasks
from covey_services.job_driver.frameworks import FRAMEWORKS, Framework, Rank, World, endpoints
from covey_services.job_driver.state import Array, Holding, Job, Run

_STAMPS = 10**7
_CHUNK_BYTES = 1 << 20
TASK_VARIABLE = "COVEY_TASK"


def _framework(spec: SubmitJob) -> Framework:
    return FRAMEWORKS[roles.framework(spec)]


def _shown_ports(spec: SubmitJob) -> int:
    return spec.ports or bool(spec.near)


def _ports_each(spec: SubmitJob) -> int:
    return max(_shown_ports(spec), spec.ports + _framework(spec).port_each)


def needs_ports(spec: SubmitJob) -> bool:
    """Whether the job's holdings have a lease."""
    return bool(_ports_each(spec)) or _framework(spec).rendezvous_port


def ports_needed(spec: SubmitJob, slots: list[Slot]) -> dict[str, int]:
    """How many ports to lease on each node."""
    counts: Counter[str] = Counter()
    for slot in slots:
        counts[slot.node] += _ports_each(spec)
    counts[slots[0].node] += _framework(spec).rendezvous_port
    for node, count in counts.items():
        if count > LAST_PORT:
            raise Rejected(
                Code.LIMIT,
                f"it needs {count:,} ports on {node}, and a host has {LAST_PORT:,}. "
                "Ask for fewer ports, or spread it with --per-node.",
            )
    return dict(+counts)


def own_ports(spec: SubmitJob, held: Holding | Run) -> list[list[int]]:
    """Each slot's ports. The rendezvous port comes after them in its node's lease."""
    leased = {node: iter(ports) for node, ports in held.ports.items()}
    each = _ports_each(spec) if leased else 0
    return [[next(leased[slot.node]) for _ in range(each)] for slot in held.slots]


def _world(job: Job, attempt: int, holding: Holding, parts: list[roles.Part]) -> World:
    slots = holding.slots
    sizes = Counter(slot.node for slot in slots)
    groups = {node: number for number, node in enumerate(sizes)}
    on_node: Counter[str] = Counter()
    in_role: Counter[str] = Counter()
    ranks: list[Rank] = []
    for slot, part, ports in zip(slots, parts, own_ports(job.spec, holding), strict=True):
        node = slot.node
        place = groups[node], on_node[node], sizes[node], holding.addresses[node]
        holds = ports, part.resources.cpus, slot.devices
        ranks.append(Rank(len(ranks), part.role, in_role[part.role], *place, *holds))
        on_node[node] += 1
        in_role[part.role] += 1
    rendezvous = holding.ports.get(slots[0].node, [0])[-1]
    return World(job.id, attempt, ranks, rendezvous)


def _serial(job: Job, now: float) -> int:
    """A part of process ids. If the log loses a launch, the next one has other ids than it had."""
    return job.commands * _STAMPS + int(now * 1000) % _STAMPS


def _common(spec: SubmitJob) -> dict[str, Any]:
    """The fields that every process of a job has alike. Its node keeps the time limit."""
    stopping = {"stop_signal": spec.stop_signal, "grace": spec.grace, "time_limit": spec.time_limit}
    signals = {"signal_all": spec.signal_all, "warn": spec.warn}
    return {"cwd": spec.cwd, "image": spec.image, "stall": spec.stall, **stopping, **signals}


def _threads(cpus: float) -> dict[str, str]:
    """Otherwise every process starts one thread for each core of the machine."""
    return {environment.THREADS: str(math.ceil(cpus))}


def _owner(job: Job, holding: Holding, needs: list[Resources]) -> Owner | None:
    if job.owner is None:
        return None
    return Owner(job.owner, job.nonce, fences(holding.id, holding.slots, needs))


def _variables(job: Job, world_size: int) -> dict[str, str]:
    """Those that every process of a job has alike."""
    own = {"COVEY_JOB": job.id, "COVEY_WORLD_SIZE": str(world_size), "COVEY_PARTITIONS": ""}
    return job.spec.env | own


def _task_id(job: Job, position: int) -> dict[str, str]:
    return {"COVEY_TASK_ID": str(int(job.id) + 1 + position)}


def _attempt(array: Array, position: int) -> int:
    return array.attempts[position] if position < len(array.attempts) else 1


@accepted()
def of_tasks(
    job: Job, array: Array, lane: Holding, positions: list[int], now: float
) -> StartProcesses:
    """The command that runs tasks one after another. Of large ones it takes the first few."""
    spec, (slot,), numbers = job.spec, lane.slots, tasks.indices(job.spec)
    (ports,), common, serial = own_ports(spec, lane), _common(spec), _serial(job, now)
    shared = _variables(job, 1) | {"COVEY_NODE": slot.node, "COVEY_RANK": "0", "COVEY_ROLE": WORKER}
    shared["COVEY_PORTS"] = ",".join(map(str, ports))
    processes, size, threads = [], 0, _threads(spec.resources.cpus)
    for position in positions:
        task, attempt = numbers[position], _attempt(array, position)
        env = {TASK_VARIABLE: str(task), "COVEY_ATTEMPT": str(attempt)}
        if spec.lines:
            env["COVEY_LINE"] = spec.lines[task]
        if spec.task_ids:
            env |= _task_id(job, position)
        processes.append(
            ProcessSpec(
                node=slot.node,
                command=spec.command,
                env=env,
                defaults=threads,
                memory=spec.resources.memory,
                output=spec.output and _output_path(job, attempt, task=task),
                id=f"{job.nonce}-t{position}-{serial}",
                ports=ports,
                devices=slot.devices,
                lane=lane.id,
                **common,
            )
        )
        if (size := size + len(msgspec.json.encode(processes[-1]))) > _CHUNK_BYTES:
            break
    owner = _owner(job, lane, [spec.resources])
    return StartProcesses(processes, spec.sealed_env, shared, spec.bundle, owner=owner)


def of_gang(job: Job, holding: Holding, now: float, position: int | None = None) -> StartProcesses:
    """The command that starts every rank of an attempt, or of an array's task at `position`.

    Raises Rejected if it is too large.
    """
    spec, slots, attempt = job.spec, holding.slots, job.attempts[-1]
    framework, common = _framework(spec), _common(spec)
    common["time_limit"] = job.time_limit
    parts = roles.by_rank(spec, attempt.resolved)[: len(slots)]
    number, stem, task = attempt.number, str(attempt.number), None
    if job.array is not None and position is not None:
        number, stem = _attempt(job.array, position), f"t{position}"
        task = tasks.indices(spec)[position]
    gang = _world(job, number, holding, parts)
    shared = _variables(job, len(slots)) | framework.shared(gang)
    shared["COVEY_ATTEMPT"] = str(number)
    if task is not None and spec.lines:
        shared["COVEY_LINE"] = spec.lines[task]
    if position is not None and spec.task_ids:
        shared |= _task_id(job, position)
    if _shown_ports(spec):
        cluster = msgspec.json.encode(endpoints(gang.ranks, 0)).decode()
        shared["COVEY_CLUSTER"] = cluster if len(cluster) <= environment.LONGEST else ""
    on_node: dict[str, dict[tuple[str, str], Assigned]] = {}
    for slot in slots if framework.sees_local_devices else ():
        on_node.setdefault(slot.node, {}).update({(one.type, one.id): one for one in slot.devices})
    processes, size = [], len(msgspec.json.encode((spec.sealed_env, shared)))
    several = (len(slots) > 1 or bool(spec.min_replicas)) and not spec.is_solo
    for rank, slot, part in zip(gang.ranks, slots, parts, strict=True):
        env, defaults = framework.own(rank, shared)
        env |= {
            "COVEY_NODE": slot.node,
            "COVEY_RANK": str(rank.rank),
            "COVEY_ROLE": rank.role,
            "COVEY_ROLE_RANK": str(rank.role_rank),
            "COVEY_PORTS": ",".join(map(str, rank.ports[: _shown_ports(spec)])),
        }
        selection = lane = None
        if task is not None:
            # The fold finds the holding by the lane of rank 0.
            env[TASK_VARIABLE] = str(task)
            lane = f"{holding.id}-{rank.rank}" if rank.rank else holding.id
        if part.node is not None and (resolved := attempt.resolved) is not None:
            folder = resolved.folders[part.node].rstrip("/")
            env["COVEY_DATASET_DIR"] = folder or "/"
            if (selection := resolved.selections.get(part.node)) is None:
                paths = (f"{folder}/{name}" for name in resolved.partitions[part.node])
                env["COVEY_PARTITIONS"] = ",".join(paths)
        visible = list(on_node.get(slot.node, {}).values()) if rank.local_size > 1 else None
        if own := [(one.type, one.id) for one in slot.devices if one.type == GPU]:
            seen = [(one.type, one.id) for one in visible or slot.devices if one.type == GPU]
            env["COVEY_GPU"] = str(seen.index(own[0]))
        processes.append(
            ProcessSpec(
                node=slot.node,
                command=part.command,
                env=env,
                defaults=_threads(rank.cpus) | defaults,
                attach=spec.attach if rank.rank == 0 else None,
                memory=part.resources.memory,
                output=spec.output
                and _output_path(job, number, task, rank.rank if several else None),
                id=f"{job.nonce}-{stem}-{_serial(job, now)}-{rank.rank}",
                ports=rank.ports,
                devices=slot.devices,
                visible=visible or None,
                lane=lane,
                partitions=selection,
                **common,
            )
        )
        if (size := size + len(msgspec.json.encode(processes[-1]))) > limits.LAUNCH_BYTES:
            raise Rejected(
                Code.LIMIT,
                f"the commands and variables of {len(processes):,} of its {len(slots):,} processes "
                f"take {size:,} bytes, and the limit is {limits.LAUNCH_BYTES:,}. "
                "Use fewer processes.",
            )
    if spec.is_solo:
        processes = solo.arrange(spec, holding, processes)
    owner = _owner(job, holding, [part.resources for part in parts])
    return StartProcesses(processes, spec.sealed_env, shared, spec.bundle, owner=owner)


def _output_path(job: Job, attempt: int, task: int | None, rank: int | None = None) -> str:
    """The job's output file. Each `task` has its own, and so has each `rank` of several."""
    path = job.spec.output or ""
    own = {name: number for name, number in (("task", task), ("rank", rank)) if number is not None}
    path += "".join(f".{{{name}}}" for name in own if f"{{{name}}}" not in path)
    for name, value in {"job": job.id, "attempt": attempt, "rank": 0, **own}.items():
        path = path.replace(f"{{{name}}}", str(value))
    return path
