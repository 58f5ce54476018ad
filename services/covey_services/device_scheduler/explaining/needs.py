"""What a request needs, and what a node lacks of it, in words."""

from collections.abc import Iterator
from typing import NamedTuple

from covey_schemas.resources import is_model
from covey_schemas.units import format_memory, plural
from covey_services.device_scheduler.placement import shapes
from covey_services.device_scheduler.placement.shapes import WHOLE, Free, Shape, SlotSize

_NAMES_SHOWN = 10
ONE_INSTANCE = "a process can use only one MIG instance"


class Amount(NamedTuple):
    """One resource of which a node has too little."""

    flag: str
    wanted: str
    had: str
    short: str
    quantity: float


def describe(shape: Shape) -> str:
    """All that a request needs, as a phrase."""
    return "; ".join(
        f"{plural(group.copies, 'process')} with {_describe_size(group.size)}"
        + (" each" if group.copies > 1 else "")
        + (f", {group.per_node} on each node" if group.per_node else "")
        for group in shape.groups
    )


def some(names: set[str]) -> str:
    more = len(names) - _NAMES_SHOWN
    return ", ".join(sorted(names)[:_NAMES_SHOWN]) + f" and {more:,} more" * (more > 0)


def _describe_size(size: SlotSize) -> str:
    parts = [describe_gpus(size, 1)] if size.gpus or size.shares else []
    parts += [plural(count, kind) for kind, count in size.others]
    parts.append(plural(size.cpus / WHOLE, "CPU"))
    if size.memory:
        parts.append(format_memory(size.memory))
    return " and ".join(filter(None, (", ".join(parts[:-1]), parts[-1])))


def describe_gpus(size: SlotSize, copies: int) -> str:
    kind = f"{' or '.join(size.models)} GPU" if size.models else "GPU"
    memory = format_memory(size.gpu_memory)
    if size.gpus:
        return plural(size.gpus * copies, kind) + (f" of {memory}" if size.gpu_memory else "")
    share = f"{max(size.fraction, 1) / WHOLE:.3g}"
    if size.gpu_memory:
        share = f"{share} and {memory}" if size.fraction else memory
    return f"{copies} times " * (copies > 1) + f"{share} of one {kind}"


def _one_gpu(size: SlotSize) -> SlotSize:
    return size._replace(gpus=min(size.gpus, 1))


def only_with_mig(free: Free, size: SlotSize, copies: int = 1) -> bool:
    """Whether it lacks GPUs here only because MIG instances do not add up."""
    alone = shapes.gpu_room(free.gpus, _one_gpu(size))
    return size.gpus > 1 and shapes.gpu_room(free.gpus, size) < copies <= alone // size.gpus


def _wrong_kind(gpus: tuple[shapes.Gpu, ...], size: SlotSize) -> Amount | None:
    """What is amiss if there are GPUs, but none of the model or size that is needed."""
    if not (size.gpus or size.shares) or not gpus or any(map(size.takes, gpus)):
        return None
    if any(map(_one_gpu(size).takes, gpus)):
        return None
    of_model = [gpu for gpu in gpus if not size.models or is_model(gpu.model, size.models)]
    if not of_model:
        models = some({gpu.model or "an unknown model" for gpu in gpus})
        return Amount(
            "--gpu-model", describe_gpus(size, 1), f"only {models}", f"{size.gpus or 1}", 0
        )
    most = max(gpu.memory for gpu in of_model)
    had = f"GPUs of {format_memory(most)}" if most else "GPUs of unknown memory"
    return Amount(
        "--gpu-memory", describe_gpus(size, 1), had, format_memory(size.gpu_memory - most), most
    )


def too_little(free: Free, size: SlotSize, copies: int) -> Iterator[Amount]:
    """Each resource of which `free` has too little for `copies` processes."""
    if wrong := _wrong_kind(free.gpus, size):
        yield wrong
    elif (size.gpus or size.shares) and shapes.gpu_room(free.gpus, size) < copies:
        suitable = [gpu for gpu in free.gpus if size.takes(gpu)]
        if size.gpus:
            have: float = sum(gpu.free == WHOLE for gpu in suitable)
            had, lacking = f"{have:g}", size.gpus * copies - have
        else:
            have = max((gpu.free for gpu in suitable), default=0) / WHOLE
            had = f"{have:.3g} of one" if have else "0"
            wanted = min((size.takes(gpu) for gpu in suitable), default=size.fraction or WHOLE)
            in_all = sum(gpu.free for gpu in suitable)
            lacking = (max(wanted * copies - in_all, wanted - have * WHOLE, 0) or wanted) / WHOLE
        wanted_gpus = describe_gpus(size, copies)
        if only_with_mig(free, size, copies):
            wanted_gpus += f" ({ONE_INSTANCE})"
        yield Amount("--gpus", wanted_gpus, had, f"{lacking:.3g}", have)
    for kind, count in size.others:
        if (have := dict(free.others).get(kind, 0)) < (total := count * copies):
            yield Amount("--device", plural(total, kind), f"{have:g}", f"{total - have:g}", have)
    if free.cpus < size.cpus * copies:
        cores, have = size.cpus * copies / WHOLE, free.cpus / WHOLE
        yield Amount("--cpus", plural(cores, "CPU"), f"{have:g}", f"{cores - have:g}", have)
    if free.memory < (total := size.memory * copies):
        had, short = format_memory(free.memory), format_memory(total - free.memory)
        yield Amount("--memory", f"{format_memory(total)} of memory", had, short, free.memory)
