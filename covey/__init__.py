"""covey: a cluster runtime for GPU machines. Names load on first use, so importing is quick."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from covey.client.beside import Beside
    from covey.client.blocking import Cluster, Job, connect
    from covey.client.cluster import AsyncCluster, AsyncJob, aconnect
    from covey.client.events import LoggedEvent
    from covey.client.output import Output
    from covey.client.submission import JobOptions
    from covey.executor.futures import CallFailed, CallFuture
    from covey.executor.pool import Executor
    from covey_schemas.errors import CoveyError, Rejected, Unavailable, UsageError
    from covey_schemas.jobs import JobView
    from covey_schemas.nodes import NodeView
    from covey_schemas.resources import Resources

__all__ = [
    "AsyncCluster",
    "AsyncJob",
    "Beside",
    "CallFailed",
    "CallFuture",
    "Cluster",
    "CoveyError",
    "Executor",
    "Job",
    "JobOptions",
    "JobView",
    "LoggedEvent",
    "NodeView",
    "Output",
    "Rejected",
    "Resources",
    "Unavailable",
    "UsageError",
    "aconnect",
    "connect",
]

_SOURCES = {
    "covey.client.beside": ("Beside",),
    "covey.client.blocking": ("Cluster", "Job", "connect"),
    "covey.client.cluster": ("AsyncCluster", "AsyncJob", "aconnect"),
    "covey.client.events": ("LoggedEvent",),
    "covey.client.output": ("Output",),
    "covey.client.submission": ("JobOptions",),
    "covey.executor.futures": ("CallFailed", "CallFuture"),
    "covey.executor.pool": ("Executor",),
    "covey_schemas.errors": ("CoveyError", "Rejected", "Unavailable", "UsageError"),
    "covey_schemas.jobs": ("JobView",),
    "covey_schemas.nodes": ("NodeView",),
    "covey_schemas.resources": ("Resources",),
}

# Hidden from type checkers, which would otherwise accept any misspelt name.
if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _SOURCES.items():
            if name in names:
                return getattr(import_module(module), name)
        raise AttributeError(f"module 'covey' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__})
