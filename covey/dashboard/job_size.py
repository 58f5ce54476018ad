"""A job's size in a phrase, whatever its kind."""

from covey_schemas.jobs import CHIEF, WORKER, JobView, Role, SubmitJob
from covey_schemas.resources import GPU, Resources
from covey_schemas.units import format_memory, mebibytes, plural

_TIMES = "\N{MULTIPLICATION SIGN}"


def size(spec: SubmitJob, view: JobView) -> str:
    """Where the cluster decides a count, it is that of the processes in `view`."""
    if spec.roles or spec.near:
        roles = spec.roles or {CHIEF: Role(), WORKER: Role()}
        last = list(roles)[-1]
        return ", ".join(
            f"{name}: {_role(spec, view, name, role, name == last)}" for name, role in roles.items()
        )
    # A solo job has one process, and a batch job is one with a slot on each node.
    unit = ("node" if spec.per_node == 1 else "slot") if spec.solo else None
    count, each = spec.replicas or 1, _each(spec.resources)
    gang = _group(count, each, spec.min_replicas, len(view.processes), unit)
    if view.array is None:
        return gang
    return f"{view.array.total:,} {'task' if view.array.total == 1 else 'tasks'} of {gang}"


def _role(spec: SubmitJob, view: JobView, name: str, role: Role, is_last: bool) -> str:
    each = _each(role.resources or spec.resources)
    present = sum(one.role == name for one in view.processes)
    if spec.near and name == spec.near_role:
        return _group(present, each) if present else f"{each} on each node that has {spec.near}"
    return _group(role.replicas or 1, each, spec.min_replicas if is_last else None, present)


def _group(
    most: int, each: str, least: int | None = None, present: int = 0, unit: str | None = None
) -> str:
    def count(number: int) -> str:
        return plural(number, unit) if unit else f"{number:,}"

    if least is None or least == most:
        return f"{count(most)} {_TIMES} {each}" if most > 1 else each
    if present:
        return f"{count(present)} {_TIMES} {each} (of {least:,} to {most:,})"
    return f"{least:,} to {count(most)} {_TIMES} {each}"


def _each(needs: Resources) -> str:
    """A slot's devices, or else its cores."""
    devices = [f"{count} {kind}" for kind, count in needs.devices.items() if count and kind != GPU]
    if gpus := needs.gpus or needs.devices.get(GPU):
        devices.insert(0, plural(gpus, "GPU") if gpus >= 1 else f"{gpus:g} GPU")
    elif needs.gpu_memory:
        devices.insert(0, f"{format_memory(mebibytes(needs.gpu_memory))} of a GPU")
    return " + ".join(devices) or plural(needs.cpus, "CPU")
