"""Every type of message, by its name on the wire."""

from typing import Any

from covey_schemas import (
    adjusting,
    allocations,
    cluster,
    forwarding,
    job_changes,
    jobs,
    nodes,
    notes,
    output,
    ports,
    processes,
    quotas,
    stalls,
    supply,
    tokens,
    usage,
)
from covey_schemas.base import Command, Event, Order, Query

_MODULES = (
    jobs,
    job_changes,
    processes,
    adjusting,
    stalls,
    notes,
    allocations,
    ports,
    nodes,
    output,
    forwarding,
    cluster,
    tokens,
    quotas,
    usage,
    supply,
)


def _collect(kind: type) -> dict[str, Any]:
    return {
        vars(found)["TYPE"]: found
        for module in _MODULES
        for found in vars(module).values()
        if isinstance(found, type) and issubclass(found, kind) and "TYPE" in vars(found)
    }


COMMANDS: dict[str, type[Command]] = _collect(Command)
EVENTS: dict[str, type[Event]] = _collect(Event)
QUERIES: dict[str, type[Query[Any]]] = _collect(Query)
ORDERS: dict[str, type[Order]] = _collect(Order)

NODE_EVENTS = frozenset(
    kind.TYPE
    for kind in (
        nodes.NodeJoined,
        nodes.NodeLeft,
        processes.ProcessesStarted,
        processes.ProcessesExited,
        processes.ProcessStuck,
        stalls.ProcessesQuiet,
        stalls.ProcessesInspected,
        notes.ProcessNoted,
        ports.PortsProbed,
    )
)
"""The events that nodes write. Services write all the others."""
