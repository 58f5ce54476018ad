"""The cluster at one moment: totals, a map of every node, a page of nodes, and the queue."""

import re
from collections import Counter
from datetime import datetime
from functools import partial
from itertools import chain, islice
from typing import Any, NamedTuple

from msgspec import structs

from covey.dashboard.parameters import Parameters, paged
from covey.replay.past import Past
from covey_schemas.allocations import CapacityView, DeviceView, Ledger
from covey_schemas.nodes import NodeView, Usage
from covey_schemas.resources import GPU
from covey_services.read_models import QueueEntry

_NODES_PER_PAGE = 48
_QUEUED_PER_PAGE = 8
_LATEST_JOBS = 5
_NAMED_PER_NODE = 6


class _Cell(NamedTuple):
    """One node on the map. In JSON it is an array."""

    node: str
    state: str
    fullness: float


class _Holder(NamedTuple):
    """A job, or else an outside caller's allocation."""

    job: str | None
    allocation: str | None
    name: str | None
    user: str | None


def by_rack(nodes: list[NodeView]) -> list[NodeView]:
    """In the order that people count: `gpu-2` before `gpu-10`."""

    def natural(text: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text)

    return sorted(nodes, key=lambda n: (not n.rack, natural(n.rack or ""), natural(n.name)))


def cluster(past: Past, asked: Parameters, usage: dict[str, Usage], now: float) -> dict[str, Any]:
    """All that the cluster's view shows."""
    ledger, nodes = past.devices(), by_rack(past.nodes())
    capacity = {one.node: one for one in ledger.nodes}
    devices: dict[str, list[DeviceView]] = {node.name: [] for node in nodes}
    for device in ledger.devices:
        devices.setdefault(device.node, []).append(device)
    racks: dict[str, list[_Cell]] = {}
    for node in nodes:
        own = devices[node.name]
        ailing = node.state == "ready" and any(one.state == "withheld" for one in own)
        state = "ailing" if ailing else node.state
        cell = _Cell(node.name, state, _fullness(own, capacity[node.name]))
        racks.setdefault(node.rack or "", []).append(cell)
    on_cores, about = _on_cores(past), partial(_about, past)

    def words(device: DeviceView, uuid: str | None) -> list[str | None]:
        holders = (word for one in device.holders for word in about(one.job, one.allocation))
        users = (one.user for one in device.holders)
        return [device.type, device.id, uuid, device.model, device.state, *holders, *users]

    def found(node: NodeView) -> list[int] | None:
        """If the node matches the search: which of its devices, if any, make it match."""
        own = node.name, node.rack, node.state
        if asked.matches(*own):
            return []
        uuids = {(one.type, one.id): one.uuid for one in node.devices}
        each = [words(one, uuids.get((one.type, one.id))) for one in devices[node.name]]
        others = (word for one in on_cores.get(node.name, ()) for word in one)
        if not asked.matches(*own, *others, *chain(*each)):
            return None
        return [at for at, texts in enumerate(each) if asked.matches(*own, *texts)]

    def card(node: NodeView) -> dict[str, Any]:
        others = list(on_cores.get(node.name, ()))
        return structs.asdict(node) | {
            "usage": usage.get(node.name),
            "capacity": capacity[node.name],
            "devices": devices[node.name],
            "found": found(node),
            "on_cores": paged(others, 0, _NAMED_PER_NODE).map(_Holder._asdict),
        }

    chosen = [node for node in nodes if asked.rack in (None, node.rack or "")]
    chosen = [node for node in chosen if not asked.q or found(node) is not None]
    page = paged(chosen, asked.page, _NODES_PER_PAGE)
    holders = {one.job for node in page.items for d in devices[node.name] for one in d.holders}
    states = past.job_states()
    queue = paged(past.queue(now), asked.queue, _QUEUED_PER_PAGE)
    requested = _requested(past)
    return {
        "totals": _totals(ledger, nodes, usage) | {"jobs": Counter(states.values())},
        "racks": list(racks.items()),
        "nodes": page.map(card),
        "names": {job.id: job.spec.name for name in holders if name and (job := past.job(name))},
        "queue": queue.map(lambda entry: _queued(past, entry, requested, now)),
        "latest": [
            about(job, None)._asdict() | {"state": states[job]}
            for job in islice(reversed(states), _LATEST_JOBS)
        ],
    }


def _totals(ledger: Ledger, nodes: list[NodeView], usage: dict[str, Usage]) -> dict[str, Any]:
    """What a lost node had is no part of any total."""
    present = {one.node: one for one in ledger.nodes if one.state != "lost"}
    known = [one for one in ledger.devices if one.type == GPU]
    gpus = [one for one in known if one.node in present]
    measured = (one for node in usage.keys() & present for one in usage[node].devices)
    loads = [one.load for one in measured if one.type == GPU and one.load is not None]
    return {
        "nodes": Counter(node.state for node in nodes),
        "gpus": len(gpus),
        "gpus_lost": len(known) - len(gpus),
        "gpus_used": sum(holder.share for one in gpus for holder in one.holders),
        "gpus_withheld": sum(one.state == "withheld" for one in gpus),
        "gpu_load": sum(loads) / len(loads) if loads else None,
        "cpus": sum(one.cpus for one in present.values()),
        "cpus_used": sum(one.cpus_used for one in present.values()),
    }


def _on_cores(past: Past) -> dict[str, dict[_Holder, None]]:
    """By node, the jobs and the outside allocations that have a slot without a device there."""
    found: dict[str, dict[_Holder, None]] = {}
    for held in past.allocations():
        for slot in held.slots or ():
            if not slot.devices:
                job = None if held.holder == held.name else held.holder
                found.setdefault(slot.node, {})[_about(past, job, held.name)] = None
    return found


def _about(past: Past, job: str | None, allocation: str | None) -> _Holder:
    found = past.job(job) if job else None
    if found is None:
        return _Holder(job, None if job else allocation, None, None)
    return _Holder(job, None, found.spec.name, found.spec.user)


def _fullness(devices: list[DeviceView], capacity: CapacityView) -> float:
    if devices:
        return round(sum(one.share for d in devices for one in d.holders) / len(devices), 4)
    return round(capacity.cpus_used / (capacity.cpus or 1), 4)


def _requested(past: Past) -> dict[str, datetime]:
    """When each job made the request that waits. After a retry, that is not its submission."""
    found: dict[str, datetime] = {}
    for one in past.allocations():
        if one.slots is None and one.holder != one.name:
            found.setdefault(one.holder, one.since)
    return found


def _queued(
    past: Past, entry: QueueEntry, requested: dict[str, datetime], now: float
) -> dict[str, Any]:
    since = requested.get(entry.name, entry.since) if entry.is_job else entry.since
    view = past.view(entry.name) if entry.is_job else None
    reason = past.reason(entry, now) if view is None or view.phase == "queued" else None
    return {
        "id": entry.name,
        "is_job": entry.is_job,
        "name": view and view.name,
        "user": view and view.user,
        "phase": view.phase if view else "queued",
        "priority": entry.priority,
        "since": since.timestamp(),
        "reason": reason or (view and view.reason),
    }
