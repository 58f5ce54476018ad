"""What a kind's next node will have: what the file says, less what its last node really lacked."""

from collections import Counter
from typing import Any

from msgspec import structs

from covey.provision.kinds import Kind
from covey_schemas.nodes import NodeView
from covey_schemas.resources import GPU
from covey_schemas.supply import Offer
from covey_schemas.units import Memory, mebibytes

JOINING_SECONDS = 15
"""So much of a node's life is taken to have gone when it joins."""
_FEWEST_CORES = 0.001


def describe(
    name: str, kind: Kind, seen: NodeView | None, life: float | None, **standing: Any
) -> Offer:
    """Without this learning, a job that such a node cannot run would start one after another."""
    declared = kind.life_seconds and max(0, kind.life_seconds - JOINING_SECONDS)
    offer = Offer(
        name,
        kind.cpus,
        _size(kind.memory),
        kind.gpus,
        kind.gpu_model,
        _size(kind.gpu_memory),
        kind.devices,
        kind.rack,
        kind.runtime,
        life=min((span for span in (declared, life) if span is not None), default=None),
        max=kind.max,
        **standing,
    )
    if seen is None:
        return offer
    counts = Counter(device.type for device in seen.devices)
    gpu = next((device for device in seen.devices if device.type == GPU), None)
    return structs.replace(
        offer,
        cpus=max(_FEWEST_CORES, min(offer.cpus, seen.cpus)),
        memory=min(offer.memory or seen.memory, seen.memory),
        gpus=min(offer.gpus, counts[GPU]),
        gpu_model=gpu and gpu.model,
        gpu_memory=_size(gpu.memory) if gpu else None,
        devices={sort: min(count, counts[sort]) for sort, count in offer.devices.items()},
        rack=seen.rack,
        runtime=seen.runtime,
        capabilities=seen.capabilities,
    )


def _size(amount: Memory | None) -> int | None:
    return None if amount is None else mebibytes(amount)
