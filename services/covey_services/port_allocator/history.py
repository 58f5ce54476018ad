"""How the log's messages become the port allocator's state."""

from covey_schemas import jobs, ports
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact
from covey_schemas.nodes import NodeJoined, NodeLeft, NodeLost, NodeRemoved
from covey_services.kernel import roster
from covey_services.kernel.alarms import Alarms
from covey_services.kernel.core import Core, folds
from covey_services.port_allocator.state import AllocatorState, Lease


class LeaseHistory(Core):
    """The half of the port allocator that folds facts and never decides."""

    STATE = AllocatorState
    state: AllocatorState

    def __init__(self, state: AllocatorState | None = None) -> None:
        self.state = state or AllocatorState()
        self.changed = dict.fromkeys(self.state.leases)
        self.taken: dict[str, set[int]] = {}
        """Leased ports by host, whichever pool they came from."""
        self.probed: dict[str, dict[str, tuple[int, str]]] = {}
        """For each lease and node, the round and the report for which a test was last ordered."""
        self.alarms = Alarms()
        self._on_node: dict[str, dict[str, None]] = {}
        for lease in self.state.leases.values():
            self._index(lease.reservation)

    def _index(self, reservation: ports.PortsReserved) -> None:
        for node, held in reservation.ports.items():
            self.taken.setdefault(reservation.hosts[node], set()).update(held)
            self._on_node.setdefault(node, {})[reservation.lease] = None

    def _unindex(self, reservation: ports.PortsReserved) -> None:
        for node, held in reservation.ports.items():
            self.taken[reservation.hosts[node]].difference_update(held)
            del self._on_node[node][reservation.lease]

    @folds(NodeJoined)
    def _joined(self, data: NodeJoined, fact: Fact) -> None:
        roster.enrol(self.state.nodes, data, fact.id)
        self.changed.update(self._on_node.get(data.node, {}))

    @folds(NodeLeft, NodeLost)
    def _gone(self, data: NodeLeft | NodeLost, fact: Fact) -> None:
        if roster.update(self.state.nodes, data):
            self.changed.update(self._on_node.get(data.node, {}))

    @folds(NodeRemoved)
    def _removed(self, data: NodeRemoved, fact: Fact) -> None:
        roster.remove(self.state.nodes, data)

    @folds(jobs.JobAccepted)
    def _job_accepted(self, data: jobs.JobAccepted, fact: Fact) -> None:
        if data.user:
            self.state.job_users[data.job] = data.user

    @folds(jobs.JobSucceeded, jobs.JobFailed, jobs.JobCancelled)
    def _job_ended(self, data: jobs.JobEnded, fact: Fact) -> None:
        self.state.job_users.pop(data.job, None)

    @folds(ports.PoolCreated)
    def _created(self, data: ports.PoolCreated, fact: Fact) -> None:
        if fact.authid is not None and data.pool not in self.state.pools:
            self.state.pool_users[data.pool] = fact.authid
        self.state.pools[data.pool] = data

    @folds(ports.PoolDestroyed)
    def _destroyed(self, data: ports.PoolDestroyed, fact: Fact) -> None:
        self.state.pools.pop(data.pool, None)
        self.state.pool_users.pop(data.pool, None)

    @folds(ports.PartitionsAssigned)
    def _assigned(self, data: ports.PartitionsAssigned, fact: Fact) -> None:
        # The first release reserved ports with no such event.
        lease = self.state.leases.get(data.lease)
        if lease is None or lease.reservation.request != data.request:
            self.state.assigned[data.request] = data

    @folds(ports.PortsReserved)
    def _reserved(self, data: ports.PortsReserved, fact: Fact) -> None:
        self.state.assigned.pop(data.request, None)
        if (before := self.state.leases.get(data.lease)) is not None:
            self._unindex(before.reservation)
        self.state.leases[data.lease] = Lease(data, fact.time)
        self._index(data)
        self.changed[data.lease] = None

    @folds(ports.PortsProbed)
    def _tested(self, data: ports.PortsProbed, fact: Fact) -> None:
        lease = self.state.leases.get(data.lease)
        if lease is None or lease.held or data.node not in lease.reservation.ports:
            return
        if (data.request, data.round) == (lease.reservation.request, lease.reservation.round):
            lease.busy.setdefault(data.node, data.busy)
            self.changed[data.lease] = None

    @folds(ports.PortsAcquired, ports.ClusterResolved)
    def _acquired(self, data: ports.PortsAcquired | ports.ClusterResolved, fact: Fact) -> None:
        if (lease := self.state.leases.get(data.lease)) is not None:
            lease.held, lease.busy = True, {}
            self.probed.pop(data.lease, None)
            self.alarms.cancel(data.lease)

    @folds(ports.PortsReleased)
    def _released(self, data: ports.PortsReleased, fact: Fact) -> None:
        if (lease := self.state.leases.pop(data.lease, None)) is not None:
            self._unindex(lease.reservation)
            self.changed.pop(data.lease, None)
            self.probed.pop(data.lease, None)
            self.alarms.cancel(data.lease)

    @folds(CommandRejected)
    def _withdrawn(self, data: CommandRejected, fact: Fact) -> None:
        """A lease whose request was refused holds nothing, even if its release never follows."""
        self.state.assigned.pop(fact.ticket or "", None)
        command = fact.request and fact.request.data
        if isinstance(command, ports.AcquirePorts | ports.ResolveCluster):
            lease = self.state.leases.get(command.lease)
            if lease is not None and lease.reservation.request == fact.ticket and not lease.held:
                self._released(ports.PortsReleased(command.lease), fact)
