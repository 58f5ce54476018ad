"""What the port allocator knows."""

from datetime import datetime

from msgspec import Struct

from covey_schemas.ports import PartitionsAssigned, PoolCreated, PortsReserved
from covey_services.kernel.roster import Member


class Lease(Struct, omit_defaults=True):
    """Ports that are being tested, or are held."""

    reservation: PortsReserved
    since: datetime
    held: bool = False
    busy: dict[str, list[int]] = {}
    """The nodes' answers in the current round."""


class AllocatorState(Struct):
    """Nodes, leases and pools by name."""

    nodes: dict[str, Member] = {}
    leases: dict[str, Lease] = {}
    pools: dict[str, PoolCreated] = {}
    assigned: dict[str, PartitionsAssigned] = {}
    """The `cluster.resolve` commands that have no lease yet, by ticket."""
    pool_users: dict[str, str] = {}
    """The pools' verified owners."""
    job_users: dict[str, str] = {}
    """Whose the jobs are that have not ended."""
