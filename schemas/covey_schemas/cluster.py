"""Messages that every service shares."""

from typing import ClassVar

from covey_schemas import base
from covey_schemas.base import Event, Query, Record

LOG_FORMAT = 4
"""Raise it when an earlier release would decide wrongly by skipping a new type or field."""


class CommandRejected(Event, frozen=True):
    """A command or a query was refused, and had no effect."""

    TYPE: ClassVar = "command.rejected"
    code: str
    message: str


class ServiceStarted(Event, frozen=True):
    """An instance took over. What its predecessor writes after this marker does not count."""

    TYPE: ClassVar = "service.started"
    service: str
    format: int = 1
    """The format of the log that it writes. No instance that knows only earlier ones acts again."""
    boot: str | None = None
    uptime: float = 0
    """The monotonic clock of its machine's `boot`, by which a successor keeps the same time."""


class ClusterView(Record, frozen=True):
    """What a client needs before it submits."""

    public_key: bytes
    version: str
    format: int = 1
    """That of the log which the services write. From 3 on, `job.submit` takes `parent`."""


class GetCluster(Query[ClusterView], frozen=True):
    """Ask for the key that seals environments, and for the services' version."""

    TYPE: ClassVar = "cluster.get"
    SERVICE: ClassVar = base.JOB_DRIVER
    REPLY: ClassVar = "cluster.view"
    RETURNS: ClassVar = ClusterView


class ServiceStatus(Record, frozen=True):
    """The last offset that a service has folded, and how many commands await their turn."""

    offset: int
    backlog: int


class _GetStatus(Query[ServiceStatus], frozen=True):
    REPLY: ClassVar = "service.status"
    RETURNS: ClassVar = ServiceStatus


class GetDriverStatus(_GetStatus, frozen=True):
    """Ask how far the job driver has come."""

    TYPE: ClassVar = "driver.status"
    SERVICE: ClassVar = base.JOB_DRIVER


class GetSchedulerStatus(_GetStatus, frozen=True):
    """Ask how far the device scheduler has come."""

    TYPE: ClassVar = "scheduler.status"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER


class GetAllocatorStatus(_GetStatus, frozen=True):
    """Ask how far the port allocator has come."""

    TYPE: ClassVar = "allocator.status"
    SERVICE: ClassVar = base.PORT_ALLOCATOR


class GetManagerStatus(_GetStatus, frozen=True):
    """Ask how far the process manager has come."""

    TYPE: ClassVar = "manager.status"
    SERVICE: ClassVar = base.PROCESS_MANAGER


STATUS_QUERIES: dict[str, type[Query[ServiceStatus]]] = {
    query.SERVICE: query for query in _GetStatus.__subclasses__()
}
