"""Chooses how many nodes a job takes, and which it may have."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

from covey.slurm.launching.needs import Needs, Share
from covey.slurm.notation import expand_hosts
from covey.slurm.options import Given
from covey.slurm.record import EVERY_NODE
from covey_schemas.errors import UsageError
from covey_schemas.nodes import NodeView
from covey_schemas.resources import GPU, is_model
from covey_schemas.units import format_memory, plural

_UNAVAILABLE = "Requested node configuration is not available"
Test = Callable[[NodeView], bool]


class Fit(NamedTuple):
    """`nodes` are the only ones that it may have, unless `runtime` says all there is to say."""

    share: Share
    runtime: str | None
    nodes: list[str]


def fit(given: Given, needs: Needs, known: list[NodeView]) -> Fit:
    """The fewest nodes that hold it. A node that is lost or drained may come back, so it counts."""
    partitions = [name for name in given.text("partition").split(",") if name]
    runtime = partitions[0] if len(partitions) == 1 and partitions != [EVERY_NODE] else None
    named = named_hosts(given)
    allowed = known
    for option, test, why in _tests(given, partitions, named, known):
        if not (allowed := list(filter(test, allowed))):
            raise given.refusal(option, why)
    counts = needs.node_counts(len(named), len(allowed))
    if named and counts[0] > len(named):
        why = f"the job has {counts[0]} nodes, and covey takes only those that are named. Name all."
        raise given.refusal("nodelist" if "nodelist" in given else "nodefile", why)
    tried = _within_gpus_per_node(given, needs, counts[: max(0, len(allowed) + 1 - counts[0])])
    for count in tried:
        share = needs.share(count)
        suited = [node for node in allowed if _holds(node, share, needs)]
        if "exclusive" in given or share.memory == 0:
            suited, share = _whole(suited, share, needs, "exclusive" in given)
        elif len(suited) >= count:
            suited = allowed
        if len(suited) >= count:
            usual = sum(runtime in (None, partition_of(node)) for node in known)
            is_bound = len(suited) < usual or bool(named)
            return Fit(share, runtime, [node.name for node in suited] if is_bound else [])
    raise UsageError(f"{_UNAVAILABLE}: {_shortfall(needs, (tried or counts)[0], allowed)}")


def _within_gpus_per_node(given: Given, needs: Needs, counts: range) -> list[int]:
    """The numbers of nodes at which none has more GPUs than each was to have."""
    most = needs.gpus_per_node
    kept = [count for count in counts if not most or needs.share(count).gpus <= most]
    if counts and not kept:
        raise given.refusal(
            "gpus-per-node" if "gpus-per-node" in given else "gres",
            f"on {plural(counts[-1], 'node')}, the job's other options need "
            f"{needs.share(counts[-1]).gpus} GPUs on one. Make the counts agree, or remove this.",
        )
    return kept


def named_hosts(given: Given) -> list[str]:
    """Those of --nodelist or --nodefile, once each."""
    option = given.latest("nodelist", "nodefile") or "nodelist"
    return given.read(option, _read_hosts if option == "nodelist" else _read_host_file) or []


def _read_hosts(text: str) -> list[str]:
    return _read_host_file(text) if "/" in text else list(dict.fromkeys(expand_hosts(text)))


def _read_host_file(path: str) -> list[str]:
    text = Path(path).read_text("utf-8-sig", "replace")
    return list(dict.fromkeys(expand_hosts(re.sub("#.*", "", text))))


def excluded_hosts(given: Given) -> list[str]:
    return given.read("exclude", _read_hosts) or []


def remarks_on_excluded(given: Given, known: list[NodeView]) -> list[str]:
    """A mistyped name would let the job run on the very node that it was to avoid."""
    names = {name for node in known for name in (node.name, node.address)}
    strange = ",".join(name for name in excluded_hosts(given) if name not in names)
    if not strange:
        return []
    return [f"{given['exclude']}: there is no node {strange:.70}. `sinfo` lists them."]


def partition_of(node: NodeView) -> str:
    return node.runtime or "default"


def _tests(
    given: Given, partitions: list[str], named: list[str], known: list[NodeView]
) -> Iterator[tuple[str, Test, str]]:
    """Each option that rules nodes out, its test, and what to say if no node is left."""
    if partitions and EVERY_NODE not in partitions:
        have = ", ".join([EVERY_NODE, *sorted(set(map(partition_of, known)))])
        why = f"invalid partition specified. Partitions are the nodes' runtimes: {have:.200}."
        yield "partition", lambda node: partition_of(node) in partitions, why
    if option := given.latest("nodelist", "nodefile"):
        names = {name for node in known for name in (node.name, node.address)}
        if strange := [name for name in named if name not in names]:
            raise given.refusal(option, f"there is no node {strange[0]:.70}. `sinfo` lists them.")
        wanted = set(named) or names
        yield option, lambda node: _is_among(node, wanted), "the partition has none of these."
    if excluded := set(excluded_hosts(given)):
        yield "exclude", lambda node: not _is_among(node, excluded), "no node is left."
    if choices := given.read("constraint", _read_constraint):
        why = "no node has these features, which are its rack, its runtime and its GPUs' models."
        yield "constraint", lambda node: any(_has_all(node, one) for one in choices), why


def _is_among(node: NodeView, names: set[str]) -> bool:
    return node.name in names or node.address in names


def _read_constraint(text: str) -> list[list[str]]:
    if set(text) & set("[]()*"):
        raise UsageError("covey takes features with & and |, but no brackets or counts.")
    return [re.split("[&,]", choice) for choice in text.split("|") if choice]


def _has_all(node: NodeView, features: list[str]) -> bool:
    labels = {label.casefold() for label in (node.rack, node.runtime) if label}
    return all(one.strip().casefold() in labels or _gpus(node, one) for one in features)


def _gpus(node: NodeView, model: str | None = None) -> int:
    gpus = [one for one in node.devices if one.type == GPU]
    gpus = [one for one in gpus if model is None or is_model(one.model or "", (model,))]
    # A process can use only one MIG instance.
    return sum(not one.is_mig_instance for one in gpus) or min(len(gpus), 1)


def _holds(node: NodeView, share: Share, needs: Needs) -> bool:
    devices = Counter(one.type for one in node.devices)
    return (
        node.cpus >= share.cpus
        and node.memory >= (share.memory or 0)
        and _gpus(node, needs.model) >= share.gpus
        and devices >= Counter(needs.devices)
    )


def _whole(
    nodes: list[NodeView], share: Share, needs: Needs, exclusive: bool
) -> tuple[list[NodeView], Share]:
    """A job's slots are alike, so whole nodes must be too. It takes the kind with fewest GPUs."""
    kinds: dict[tuple[int, float], list[NodeView]] = {}
    for node in nodes:
        kinds.setdefault((_gpus(node, needs.model), node.cpus), []).append(node)

    def rank(kind: tuple[int, float]) -> tuple[bool, int, int]:
        ready = sum(node.state == "ready" for node in kinds[kind])
        return ready < len(share.tasks), kind[0], -ready

    if not (enough := [kind for kind in kinds if len(kinds[kind]) >= len(share.tasks)]):
        return [], share
    gpus, cpus = kind = min(enough, key=rank)
    if share.memory == 0:
        share = share._replace(memory=min(node.memory for node in kinds[kind]))
    return kinds[kind], share._replace(cpus=cpus, gpus=gpus) if exclusive else share


def describe(share: Share, needs: Needs) -> str:
    """As in `2 nodes with 8 CPUs and 1 GPU each`."""
    parts = [plural(share.cpus, "CPU")]
    parts += [format_memory(share.memory)] if share.memory else []
    parts += [plural(share.gpus, f"{needs.model or ''} GPU".strip())] if share.gpus else []
    parts += [f"{count} {kind}" for kind, count in needs.devices.items()]
    nodes = len(share.tasks)
    return f"{plural(nodes, 'node')} with {', '.join(parts)}" + " each" * (nodes > 1)


def _shortfall(needs: Needs, count: int, allowed: list[NodeView]) -> str:
    if count > len(allowed):
        return f"it needs {plural(count, 'node')}, and may use {len(allowed)}. See `sinfo`."
    share = needs.share(count)
    if (able := sum(_holds(node, share, needs) for node in allowed)) >= count:
        return f"it takes whole nodes, and no {count} are alike. Ask for CPUs and memory by number."
    cpus, memory = max(node.cpus for node in allowed), max(node.memory for node in allowed)
    gpus = max(_gpus(node, needs.model) for node in allowed)
    most = [plural(cpus, "CPU"), format_memory(memory)]
    most += [plural(gpus, "such GPU")] if share.gpus else []
    for kind in needs.devices:
        have = max(sum(one.type == kind for one in node.devices) for node in allowed)
        most.append(f"{have} {kind}")
    return (
        f"it needs {describe(share, needs)}, and {able} of {len(allowed)} can hold that. The most "
        f"on one is {', '.join(most[:-1])} and {most[-1]}."
    )
