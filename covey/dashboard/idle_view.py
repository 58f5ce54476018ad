"""The GPUs that are held and idle. One without a reading is unknown, and is never called idle."""

from typing import Any, NamedTuple

from covey.dashboard.parameters import Parameters, paged
from covey.replay.past import Past
from covey_schemas.nodes import Usage
from covey_schemas.resources import GPU
from covey_schemas.usage import IdleGpu
from covey_services.sharing_model import Sharing

_PER_PAGE = 10


class Readings(NamedTuple):
    """What only the running process manager knows, as it was at `time`."""

    time: float
    idle: list[IdleGpu]
    usage: dict[str, Usage]


def idle_gpus(past: Past, asked: Parameters, live: Readings | None) -> dict[str, Any]:
    """Counts of cards, and a row for each holder of an idle one, the longest idle first."""
    cards = (one for one in past.devices().devices if one.type == GPU)
    held = {(one.node, one.id): one.holders for one in cards if one.holders}
    if live is None:
        warnings = [one for one in _warnings(past) if asked.matches(one["user"], one["job"])]
        return {
            "held": len(held),
            "measured": None,
            "warnings": paged(warnings, asked.idle, _PER_PAGE),
        }
    busy = held.keys() & {
        (node, one.id)
        for node, usage in live.usage.items()
        for one in usage.devices
        if one.type == GPU and one.load
    }
    rows = [
        {
            "node": one.node,
            "gpu": one.gpu,
            "holder": holder,
            "name": job.spec.name if (job := past.job(holder.job or "")) else None,
            "since": live.time - one.seconds,
        }
        for one in sorted(live.idle, key=lambda one: (-one.seconds, one.node, one.gpu))
        for holder in held.get((one.node, one.gpu), ())
        if holder.allocation == one.allocation
    ]
    idle = {(row["node"], row["gpu"]) for row in rows}
    return {
        "held": len(held),
        "measured": len(busy | idle),
        "idle": len(idle),
        "rows": paged([row for row in rows if _matches(asked, row)], asked.idle, _PER_PAGE),
    }


def _matches(asked: Parameters, row: dict[str, Any]) -> bool:
    return asked.matches(row["holder"].user, row["holder"].job, row["name"], row["node"])


def _warnings(past: Past) -> list[dict[str, Any]]:
    """What the log says: the warnings of `idle-gpu-warn` that stood at this moment."""
    sharing, found = Sharing(past.fold), {}
    for allocation, job in sharing.warned_of_idle_gpus():
        view = past.view(job) if job and past.job(job) else None
        found[job or allocation] = {
            "job": job,
            "allocation": allocation,
            "name": view and view.name,
            "user": sharing.user_of(allocation),
            "warning": view and view.warning,
        }
    return list(found.values())
