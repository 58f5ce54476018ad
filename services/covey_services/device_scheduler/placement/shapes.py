"""What is asked for and what is free, in integers, and how many times one fits in the other."""

from operator import attrgetter
from typing import NamedTuple

import msgspec

from covey_schemas import lifetimes, limits
from covey_schemas.allocations import Group, RequestAllocation
from covey_schemas.resources import GPU, Resources, is_model
from covey_schemas.units import mebibytes, seconds

WHOLE = 10**9
"""One core or one device. It is this fine so that thirds, and shares by memory, add up."""


def units(amount: float) -> int:
    """Cores, or a share of a device, rounded down to units."""
    return int(amount * WHOLE + 0.001)


class Gpu(NamedTuple):
    """A GPU with `free` units left. A model or memory that is unknown is "" or 0."""

    free: int
    model: str
    memory: int
    """What it is sold as, which is a little more than it reports."""
    mig: bool = False


class Free(NamedTuple):
    """What a node has to give. Equal values are interchangeable, so GPUs are sorted."""

    cpus: int
    memory: int
    gpus: tuple[Gpu, ...] = ()
    others: tuple[tuple[str, int], ...] = ()


class SlotSize(NamedTuple):
    """What one process needs: `gpus` whole GPUs, or if `shares` part of one."""

    cpus: int
    memory: int = 0
    gpus: int = 0
    shares: bool = False
    fraction: int = 0
    gpu_memory: int = 0
    models: tuple[str, ...] = ()
    others: tuple[tuple[str, int], ...] = ()

    def takes(self, gpu: Gpu) -> int:
        """The units that it would take of such a GPU, or 0 if that is of the wrong kind."""
        if not (self.gpus or self.shares) or gpu.memory < self.gpu_memory:
            return 0
        if self.models and not is_model(gpu.model, self.models):
            return 0
        if self.gpus:
            # CUDA shows a process only one MIG instance, however many it is given.
            return 0 if gpu.mig and self.gpus > 1 else WHOLE
        return max(self.fraction, self.gpu_memory * WHOLE // (gpu.memory or 1), 1)


class SlotGroup(NamedTuple):
    """So many equal processes, and where they may go."""

    size: SlotSize
    copies: int = 1
    per_node: int = 0
    nodes: frozenset[str] = frozenset()
    racks: tuple[str, ...] = ()
    strict: bool = False
    runtime: str | None = None
    avoid: frozenset[str] = frozenset()
    capabilities: tuple[str, ...] = ()
    even: bool = False
    avoiding: bool = False
    """The nodes to `avoid` are ruled out, and not merely last."""
    lasts: float = 0
    """What a node that ends must have left."""

    @property
    def is_bound(self) -> bool:
        """Whether nodes that are alike may differ in admitting it."""
        return self.strict or self.avoiding


class Shape(NamedTuple):
    """All of a request that decides whether it can start. Equal shapes queue together."""

    groups: tuple[SlotGroup, ...]
    topology: str = "pack"
    seconds: float | None = None


_NO_PART_OF_A_SHAPE = {
    "allocation",
    "priority",
    "wait",
    "replaces",
    "age",
    "signature",
    "avoid_for",
    "user",
    "preemptible",
    "parent",
    "waited",
    "more",
    "resizes",
}
_FIELDS = attrgetter(
    *(f for f in RequestAllocation.__struct_fields__ if f not in _NO_PART_OF_A_SHAPE)
)
_SHAPES_REMEMBERED = 256
_shapes: dict[bytes, Shape] = {}
_encode = msgspec.json.Encoder().encode


def size_of(resources: Resources) -> SlotSize:
    """Normalise the resources of one process."""
    others = {kind: count for kind, count in resources.devices.items() if count}
    gpus = others.pop(GPU, 0) or resources.gpus
    gpu_memory = mebibytes(resources.gpu_memory or 0)
    shares = gpus < 1 and bool(gpus or gpu_memory)
    return SlotSize(
        units(resources.cpus),
        mebibytes(resources.memory or 0),
        int(gpus),
        shares,
        units(gpus) if shares else 0,
        gpu_memory,
        tuple(sorted(resources.gpu_models)),
        tuple(sorted(others.items())),
    )


def shape_of(request: RequestAllocation) -> Shape:
    """Normalise a request. Equal requests share one Shape."""
    key = _encode(_FIELDS(request))
    if len(key) > limits.LARGE_BYTES:
        return _normalise(request)
    if (shape := _shapes.get(key)) is None:
        if len(_shapes) >= _SHAPES_REMEMBERED:
            _shapes.clear()
        shape = _shapes[key] = _normalise(request)
    return shape


def _normalise(request: RequestAllocation) -> Shape:
    group = SlotGroup(
        size_of(request.resources),
        request.count,
        request.per_node or 0,
        frozenset(request.nodes),
        tuple(request.racks),
        request.strict and "*" not in request.racks,
        request.runtime or None,
        frozenset(request.avoid),
        tuple(request.capabilities),
        request.even,
        lasts=lifetimes.lasts(request.time_limit if request.lasts is None else request.lasts),
    )
    groups = tuple(_group_of(given, group) for given in request.groups) or (group,)
    limit = None if request.time_limit is None else seconds(request.time_limit)
    return Shape(groups, request.topology, limit)


def avoiding(shape: Shape) -> Shape:
    """The same shape, while it waits for other nodes than those that it avoids."""
    return shape._replace(groups=tuple(g._replace(avoiding=bool(g.avoid)) for g in shape.groups))


def slot_count(shape: Shape) -> int:
    return sum(group.copies for group in shape.groups)


def sized(shape: Shape, slots: int) -> Shape:
    """The same shape with so many slots in all. Its last group makes the difference."""
    *fixed, last = shape.groups
    copies = last.copies + slots - slot_count(shape)
    return shape._replace(groups=(*fixed, last._replace(copies=copies)))


def _group_of(given: Group, whole: SlotGroup) -> SlotGroup:
    group = whole._replace(
        size=size_of(given.resources), copies=given.count, per_node=given.per_node or 0
    )
    if given.node is None:
        return group
    return group._replace(nodes=frozenset([given.node]), racks=(), strict=True, avoid=frozenset())


def gpu_room(gpus: tuple[Gpu, ...], size: SlotSize) -> int:
    """How many such processes these GPUs can serve."""
    fits = sum(gpu.free // taken for gpu in gpus if (taken := size.takes(gpu)))
    return fits // size.gpus if size.gpus else fits


def room(free: Free, size: SlotSize) -> int:
    """How many such processes fit."""
    most = free.cpus // size.cpus
    if size.memory:
        most = min(most, free.memory // size.memory)
    if most and (size.gpus or size.shares):
        most = min(most, gpu_room(free.gpus, size))
    if size.others:
        have = dict(free.others)
        most = min(most, *(have.get(kind, 0) // count for kind, count in size.others))
    return most


def without(free: Free, size: SlotSize, copies: int) -> Free:
    """What is left once all that `copies` processes could use is set aside, enough or not."""
    wanted = copies * (size.gpus or 1)
    left = []
    for gpu in reversed(free.gpus):
        if wanted > 0 and (taken := size.takes(gpu)):
            wanted -= gpu.free // taken
        else:
            left.append(gpu)
    asked = dict(size.others)
    return Free(
        max(0, free.cpus - copies * size.cpus),
        max(0, free.memory - copies * size.memory),
        tuple(reversed(left)),
        tuple((kind, max(0, count - copies * asked.get(kind, 0))) for kind, count in free.others),
    )
