"""The port allocator: leases ports that are unique on their host and known to bind."""

import itertools
import zlib

from covey_schemas.base import PORT_ALLOCATOR, Reason
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact, Request
from covey_schemas.errors import Code, Rejected
from covey_schemas.nodes import NodeJoined, NodeLeft, NodeLost
from covey_schemas.ports import (
    AcquirePorts,
    LeaseView,
    ListPorts,
    PortsAcquired,
    PortsProbed,
    PortsReleased,
    PortsReserved,
    PortsView,
    Probe,
    ReleasePorts,
)
from covey_schemas.units import plural
from covey_services import roster
from covey_services.alarms import Alarms
from covey_services.core import (
    Answer,
    Core,
    Decisions,
    Emit,
    Tell,
    answers,
    folds,
    handles,
    reject,
    subject_of,
)
from covey_services.port_allocator.state import AllocatorState, Lease

PROBE_SECONDS = 60
"""How long a node has to answer a bind test."""


class PortAllocator(Core):
    """A lease is reserved, tested on its nodes in rounds until no port is busy, and then held."""

    NAME = PORT_ALLOCATOR
    STATE = AllocatorState
    state: AllocatorState

    def __init__(self, state: AllocatorState | None = None) -> None:
        self.state = state or AllocatorState()
        self._changed = dict.fromkeys(self.state.leases)
        self._probed: dict[str, dict[str, tuple[int, str]]] = {}
        self._alarms = Alarms()
        self._taken: dict[str, set[int]] = {}
        self._on_node: dict[str, dict[str, None]] = {}
        for lease in self.state.leases.values():
            self._index(lease.reservation)

    def _index(self, reservation: PortsReserved) -> None:
        for node, ports in reservation.ports.items():
            self._taken.setdefault(reservation.hosts[node], set()).update(ports)
            self._on_node.setdefault(node, {})[reservation.lease] = None

    def _unindex(self, reservation: PortsReserved) -> None:
        for node, ports in reservation.ports.items():
            self._taken[reservation.hosts[node]].difference_update(ports)
            del self._on_node[node][reservation.lease]

    @folds(NodeJoined)
    def _joined(self, data: NodeJoined, fact: Fact) -> None:
        roster.enrol(self.state.nodes, data, fact.id)
        self._changed.update(self._on_node.get(data.node, {}))

    @folds(NodeLeft, NodeLost)
    def _gone(self, data: NodeLeft | NodeLost, fact: Fact) -> None:
        if roster.update(self.state.nodes, data):
            self._changed.update(self._on_node.get(data.node, {}))

    @folds(PortsReserved)
    def _reserved(self, data: PortsReserved, fact: Fact) -> None:
        if (before := self.state.leases.get(data.lease)) is not None:
            self._unindex(before.reservation)
        self.state.leases[data.lease] = Lease(data, fact.time)
        self._index(data)
        self._changed[data.lease] = None

    @folds(PortsProbed)
    def _tested(self, data: PortsProbed, fact: Fact) -> None:
        lease = self.state.leases.get(data.lease)
        if lease is None or lease.held or data.node not in lease.reservation.ports:
            return
        if (data.request, data.round) == (lease.reservation.request, lease.reservation.round):
            lease.busy.setdefault(data.node, data.busy)
            self._changed[data.lease] = None

    @folds(PortsAcquired)
    def _acquired(self, data: PortsAcquired, fact: Fact) -> None:
        if (lease := self.state.leases.get(data.lease)) is not None:
            lease.held, lease.busy = True, {}

    @folds(PortsReleased)
    def _released(self, data: PortsReleased, fact: Fact) -> None:
        if (lease := self.state.leases.pop(data.lease, None)) is not None:
            self._unindex(lease.reservation)
            self._changed.pop(data.lease, None)
            self._probed.pop(data.lease, None)
            self._alarms.cancel(data.lease)

    @handles(AcquirePorts)
    def _acquire(self, data: AcquirePorts, request: Request, now: float) -> Decisions:
        if (lease := self.state.leases.get(data.lease)) is not None:
            if lease.reservation.request == request.ticket and not lease.held:
                return
            message = f"the lease {data.lease} already exists. Release it, or use another name."
            raise Rejected(Code.EXISTS, message)
        ports: dict[str, list[int]] = {node: [] for node in data.nodes}
        blank = PortsReserved(data.lease, request.ticket, 0, ports, {}, request.job)
        yield Emit(subject_of(request, data.lease), self._fill(blank, data.nodes, {}))

    def _fill(
        self, last: PortsReserved, counts: dict[str, int], busy: dict[str, list[int]]
    ) -> PortsReserved:
        """The next round: what was not busy, topped up to `counts`. Raises Rejected."""
        refused = {host: list(ports) for host, ports in last.refused.items()}
        for node, ports in busy.items():
            if ports:
                refused.setdefault(last.hosts[node], []).extend(ports)
        picked: dict[str, set[int]] = {}
        chosen, hosts = {}, {}
        for node, count in counts.items():
            report = self._present(node).report
            host = hosts[node] = last.hosts.get(node) or report.host or node
            kept = [port for port in last.ports[node] if port not in busy.get(node, ())]
            taken = self._taken.get(host, set())
            others = picked.setdefault(host, set(refused.get(host, ())))
            first, final = report.ports
            # Starting anywhere keeps two clusters on one machine out of each other's way.
            start = first + zlib.crc32(last.lease.encode()) % max(1, final - first + 1)
            candidates = itertools.chain(range(start, final + 1), range(first, start))
            free = (port for port in candidates if port not in taken and port not in others)
            chosen[node] = kept + list(itertools.islice(free, count - len(kept)))
            others.update(chosen[node])
            if len(chosen[node]) < count:
                raise Rejected(
                    Code.EXHAUSTED,
                    f"the lease {last.lease} needs {plural(count, 'port')} on {node}, and only "
                    f"{len(chosen[node])} of {first}-{final} are free. "
                    "Release a lease, or widen the range.",
                )
        return PortsReserved(
            last.lease, last.request, last.round + 1, chosen, hosts, last.job, refused
        )

    def _present(self, node: str) -> roster.Member:
        member = self.state.nodes.get(node)
        if member is None or member.gone:
            problem = "is not in the cluster" if member is None else "is lost"
            raise Rejected(Code.NODE_UNAVAILABLE, f"node {node} {problem}. See `covey nodes`.")
        return member

    @handles(ReleasePorts)
    def _release(self, data: ReleasePorts, request: Request, now: float) -> Decisions:
        if (lease := self.state.leases.get(data.lease)) is not None:
            if (job := lease.reservation.job) != request.job:
                message = f"the lease {data.lease} belongs to job {job}. Cancel the job."
                raise Rejected(Code.FORBIDDEN, message)
            if not lease.held:
                message = f"the lease {data.lease} was released before it was granted."
                yield reject(lease.reservation.request, Code.WITHDRAWN, message)
        yield Answer(request.ticket, subject_of(request, data.lease), PortsReleased(data.lease))

    def reconcile(self, now: float) -> Decisions:
        self._changed.update(dict.fromkeys(self._alarms.due(now)))
        while self._changed:
            batch, self._changed = self._changed, {}
            for name in batch:
                if (lease := self.state.leases.get(name)) is None:
                    continue
                reservation = lease.reservation
                try:
                    yield from self._advance(lease, now)
                except Rejected as error:
                    # In this order, a crash in between leaves a command to decide again.
                    released = PortsReleased(name, Reason(error.code, error.message))
                    yield Emit(reservation.job or name, released)
                    if not lease.held:
                        yield reject(reservation.request, error.code, error.message)

    def _advance(self, lease: Lease, now: float) -> Decisions:
        reservation = lease.reservation
        name, subject = reservation.lease, reservation.job or reservation.lease
        if lease.held and reservation.job is not None:
            return  # Its processes may still listen, and only the driver knows when they end.
        members = {node: self._present(node) for node in reservation.ports}
        if lease.held:
            return
        if silent := [node for node in members if node not in lease.busy]:
            sent = self._probed.setdefault(name, {})
            for node in silent:
                if sent.get(node) != (reservation.round, members[node].join):
                    sent[node] = reservation.round, members[node].join
                    ports = reservation.ports[node]
                    yield Tell(
                        node, Probe(name, reservation.request, reservation.round, ports, subject)
                    )
                    self._alarms.set(name, now + PROBE_SECONDS)
                elif not self._alarms.is_set(name):
                    message = f"node {node} did not test its ports within {PROBE_SECONDS} s."
                    raise Rejected(Code.NODE_UNAVAILABLE, message)
        elif any(lease.busy.values()):
            counts = {node: len(ports) for node, ports in reservation.ports.items()}
            yield Emit(subject, self._fill(reservation, counts, lease.busy))
        else:
            self._alarms.cancel(name)
            self._probed.pop(name, None)
            yield Answer(reservation.request, subject, PortsAcquired(name, reservation.ports))

    @folds(CommandRejected)
    def _withdrawn(self, data: CommandRejected, fact: Fact) -> None:
        """A lease whose request was refused holds nothing, even if its release never follows."""
        command = fact.request and fact.request.data
        lease = self.state.leases.get(command.lease) if isinstance(command, AcquirePorts) else None
        if lease is not None and lease.reservation.request == fact.ticket and not lease.held:
            self._released(PortsReleased(lease.reservation.lease), fact)

    def wake_at(self) -> float | None:
        return self._alarms.next()

    @answers(ListPorts)
    def ports(self, query: ListPorts, now: float = 0) -> PortsView:
        """Every lease."""
        return PortsView(
            [
                LeaseView(name, "held" if lease.held else "testing", held.job, held.ports)
                for name, lease in self.state.leases.items()
                for held in [lease.reservation]
            ]
        )
