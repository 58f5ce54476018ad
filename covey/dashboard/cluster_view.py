"""The cluster at one moment: totals, a map of every node, a page of nodes, and the queue."""

import re
from collections import Counter
from typing import Any

from msgspec import structs

from covey.dashboard.asking import Asked, paged
from covey.dashboard.job_views import why
from covey.replay.past import Past
from covey_schemas.allocations import CapacityView, DeviceView, ListDevices
from covey_schemas.nodes import NodeView, Usage
from covey_schemas.resources import GPU
from covey_services.job_driver import views

_NODES_PER_PAGE = 48
_QUEUED_PER_PAGE = 8


def by_rack(nodes: list[NodeView]) -> list[NodeView]:
    """In the order that people count: `gpu-2` before `gpu-10`."""

    def natural(text: str) -> str:
        return re.sub(r"\d+", lambda digits: digits[0].zfill(12), text)

    return sorted(nodes, key=lambda n: (not n.rack, natural(n.rack or ""), natural(n.name)))


def cluster(past: Past, asked: Asked, usage: dict[str, Usage], now: float) -> dict[str, Any]:
    """All that the cluster's view shows."""
    ledger, nodes = past.scheduler.ledger(ListDevices()), by_rack(past.nodes())
    capacity = {one.node: one for one in ledger.nodes}
    devices: dict[str, list[DeviceView]] = {node.name: [] for node in nodes}
    for device in ledger.devices:
        devices.setdefault(device.node, []).append(device)
    racks: dict[str, list[tuple[str, str, float]]] = {}
    for node in nodes:
        own = devices[node.name]
        ailing = node.state == "ready" and any(one.state == "withheld" for one in own)
        cell = node.name, "ailing" if ailing else node.state, _fullness(own, capacity[node.name])
        racks.setdefault(node.rack or "", []).append(cell)
    chosen = [
        node
        for node in nodes
        if asked.rack in (None, node.rack or "")
        if not asked.q
        or asked.matches(node.name, node.rack, node.state, *_words(devices[node.name]))
    ]
    page = paged(chosen, asked.page, _NODES_PER_PAGE)
    cards = [
        {
            **structs.asdict(node),
            "usage": usage.get(node.name),
            "capacity": capacity[node.name],
            "devices": devices[node.name],
        }
        for node in page.items
    ]
    jobs = past.driver.state.jobs
    holders = {one.job for node in page.items for d in devices[node.name] for one in d.holders}
    gpus = [one for one in ledger.devices if one.type == GPU]
    loads = [
        one.load
        for used in usage.values()
        for one in used.devices
        if one.type == GPU and one.load is not None
    ]
    present = [one for one in ledger.nodes if one.state != "lost"]
    return {
        "totals": {
            "nodes": Counter(node.state for node in nodes),
            "jobs": Counter(map(views.state_of, jobs.values())),
            "gpus": len(gpus),
            "gpus_used": sum(holder.share for one in gpus for holder in one.holders),
            "gpus_withheld": sum(one.state == "withheld" for one in gpus),
            "gpu_load": sum(loads) / len(loads) if loads else None,
            "cpus": sum(one.cpus for one in present),
            "cpus_used": sum(one.cpus_used for one in present),
        },
        "racks": list(racks.items()),
        "nodes": structs.replace(page, items=cards),
        "names": {job: jobs[job].spec.name for job in holders if job in jobs},
        "queue": _queue(past, asked, now),
    }


def _words(devices: list[DeviceView]) -> set[str | None]:
    return {word for one in devices for word in (one.model, one.state)}


def _fullness(devices: list[DeviceView], capacity: CapacityView) -> float:
    if devices:
        return round(sum(one.share for d in devices for one in d.holders) / len(devices), 2)
    return round(capacity.cpus_used / (capacity.cpus or 1), 2)


def _queue(past: Past, asked: Asked, now: float) -> object:
    """Waiting jobs and outside callers' requests, by priority and then by age."""
    jobs = past.driver.state.jobs
    waiting = [
        (-job.spec.priority, job.age, job.id, True)
        for job in jobs.values()
        if views.state_of(job) == "waiting"
    ]
    waiting += [
        (-one.request.priority, one.asked.timestamp(), name, False)
        for name, one in past.scheduler.state.allocations.items()
        if one.job is None and one.slots is None
    ]
    page, rows = paged(sorted(waiting), asked.queue, _QUEUED_PER_PAGE), []
    for priority, since, name, is_job in page.items:
        view = past.job(name) if is_job else None
        explained = why(past, view or name, now)
        rows.append(
            {
                "id": name,
                "is_job": is_job,
                "name": view and view.name,
                "user": view and view.user,
                "phase": view.phase if view else "queued",
                "priority": -priority,
                "since": since,
                "reason": explained.reason if explained else view and view.reason,
            }
        )
    return structs.replace(page, items=rows)
