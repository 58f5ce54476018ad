"""Messages that every service shares."""

from typing import ClassVar

from covey_schemas.base import JOB_DRIVER, Event, Query, Record


class CommandRejected(Event, frozen=True):
    """A command or a query was refused, and had no effect."""

    TYPE: ClassVar = "command.rejected"
    code: str
    message: str


class ServiceStarted(Event, frozen=True):
    """An instance took over. What its predecessor writes after this marker does not count."""

    TYPE: ClassVar = "service.started"
    service: str


class ClusterView(Record, frozen=True):
    """What a client needs before it submits."""

    public_key: bytes
    version: str


class GetCluster(Query[ClusterView], frozen=True):
    """Ask for the key that seals environments, and for the services' version."""

    TYPE: ClassVar = "cluster.get"
    SERVICE: ClassVar = JOB_DRIVER
    REPLY: ClassVar = "cluster.view"
    RETURNS: ClassVar = ClusterView
