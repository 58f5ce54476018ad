"""Turns a placed attempt into processes: their ports, variables and output files."""

import math
from collections import Counter

from covey_schemas.jobs import SubmitJob
from covey_schemas.processes import ProcessSpec, StartProcesses
from covey_schemas.resources import Assigned, Slot
from covey_services.job_driver.state import Attempt, Job

WORKER = "worker"


def framework(spec: SubmitJob) -> str:
    """The framework whose variables the processes get."""
    return spec.framework or ("none" if spec.replicas is None else "torch")


def ports_needed(spec: SubmitJob, slots: list[Slot]) -> dict[str, int]:
    """How many ports to lease on each node."""
    counts: Counter[str] = Counter()
    if spec.ports:
        for slot in slots:
            counts[slot.node] += spec.ports
    if framework(spec) == "torch":
        counts[slots[0].node] += 1
    return dict(counts)


def own_ports(spec: SubmitJob, attempt: Attempt) -> list[list[int]]:
    """Each rank's ports. The framework's port comes after them in its node's lease."""
    leased = {node: iter(ports) for node, ports in (attempt.ports or {}).items()}
    return [
        [next(leased[slot.node]) for _ in range(spec.ports)] if leased else []
        for slot in attempt.slots or ()
    ]


def start_command(job: Job, attempt: Attempt) -> StartProcesses:
    """The command that starts every process of an attempt."""
    spec, slots = job.spec, attempt.slots or []
    shared = {
        **spec.env,
        "COVEY_JOB": job.id,
        "COVEY_ATTEMPT": str(attempt.number),
        "COVEY_WORLD_SIZE": str(len(slots)),
        "COVEY_PARTITIONS": "",
    }
    torch = framework(spec) == "torch"
    if torch:
        shared |= {
            "WORLD_SIZE": str(len(slots)),
            "MASTER_ADDR": attempt.addresses[slots[0].node],
            "MASTER_PORT": str((attempt.ports or {})[slots[0].node][-1]),
            "TORCHELASTIC_RUN_ID": job.id,
            "TORCHELASTIC_RESTART_COUNT": str(attempt.number - 1),
        }
    ranks_by_node: dict[str, list[int]] = {}
    for rank, slot in enumerate(slots):
        ranks_by_node.setdefault(slot.node, []).append(rank)
    ports = own_ports(spec, attempt)
    processes = {}
    for group, (node, ranks) in enumerate(ranks_by_node.items()):
        local_devices = _distinct([device for rank in ranks for device in slots[rank].devices])
        for local_rank, rank in enumerate(ranks):
            env = {
                "COVEY_NODE": node,
                "COVEY_RANK": str(rank),
                "COVEY_ROLE": WORKER,
                "COVEY_PORTS": ",".join(map(str, ports[rank])),
            }
            defaults = {}
            if torch:
                env |= {
                    "RANK": str(rank),
                    "LOCAL_RANK": str(local_rank),
                    "LOCAL_WORLD_SIZE": str(len(ranks)),
                    "GROUP_RANK": str(group),
                }
                if len(ranks) > 1:
                    # Otherwise every rank starts one thread for each core of the machine.
                    defaults["OMP_NUM_THREADS"] = str(math.ceil(spec.resources.cpus))
            processes[rank] = ProcessSpec(
                node=node,
                command=spec.command,
                env=env,
                defaults=defaults,
                cwd=spec.cwd,
                attach=spec.attach if rank == 0 else None,
                memory=spec.resources.memory,
                stop_signal=spec.stop_signal,
                grace=spec.grace,
                output=_output_path(job, attempt, rank),
                id=job.process(attempt, rank),
                ports=ports[rank],
                devices=slots[rank].devices,
                visible=local_devices if torch and len(ranks) > 1 and local_devices else None,
            )
    return StartProcesses([processes[rank] for rank in sorted(processes)], spec.sealed_env, shared)


def _distinct(devices: list[Assigned]) -> list[Assigned]:
    return list({(device.type, device.id): device for device in devices}.values())


def _output_path(job: Job, attempt: Attempt, rank: int) -> str | None:
    path = job.spec.output
    if path is None:
        return None
    if job.size > 1 and "{rank}" not in path:
        path += ".{rank}"
    for name, value in (("job", job.id), ("attempt", attempt.number), ("rank", rank)):
        path = path.replace(f"{{{name}}}", str(value))
    return path
