"""The port allocator: leases ports that are unique on their host and known to bind."""

import itertools
import zlib
from collections import Counter
from collections.abc import Iterator
from functools import partial

from msgspec import structs

from covey_schemas import limits, rights, senders
from covey_schemas.base import PORT_ALLOCATOR, Reason
from covey_schemas.envelopes import Request
from covey_schemas.errors import Code, Rejected
from covey_schemas.jobs import CHIEF, WORKER
from covey_schemas.ports import (
    AcquirePorts,
    ClusterResolved,
    CreatePool,
    DestroyPool,
    LeaseView,
    ListPorts,
    PartitionsAssigned,
    PoolCreated,
    PoolDestroyed,
    PoolView,
    PortsAcquired,
    PortsReleased,
    PortsReserved,
    PortsView,
    Probe,
    ReleasePorts,
    endpoint,
)
from covey_schemas.rights import Owned
from covey_schemas.units import plural
from covey_services.kernel import roster
from covey_services.kernel.core import answers, handles, owns
from covey_services.kernel.decisions import Answer, Decisions, Emit, Tell, contained, refuse
from covey_services.port_allocator.history import LeaseHistory
from covey_services.port_allocator.state import Lease

PROBE_SECONDS = 60
"""How long a node has to answer a bind test."""


class PortAllocator(LeaseHistory):
    """A lease is reserved, tested on its nodes in rounds until no port is busy, and then held."""

    NAME = PORT_ALLOCATOR

    @owns(CreatePool, DestroyPool, AcquirePorts, ReleasePorts)
    def _owned(self, data: object) -> Iterator[Owned]:
        if (pool := getattr(data, "pool", None)) in self.state.pools:
            yield Owned(f"the pool {pool}", self.state.pool_users.get(str(pool)))
        lease = self.state.leases.get(getattr(data, "lease", ""))
        if lease is not None and lease.reservation.job is None:
            yield Owned(f"the lease {lease.reservation.lease}", lease.reservation.user)

    @handles(CreatePool)
    def _create(self, data: CreatePool, request: Request, now: float) -> Decisions:
        created = PoolCreated(data.pool, data.first, data.count)
        if (known := self.state.pools.get(data.pool, created)) != created:
            raise Rejected(
                Code.EXISTS,
                f"the pool {data.pool} already has {known.count} ports from {known.first}. "
                "Destroy it, or use another name.",
            )
        if data.pool not in self.state.pools and len(self.state.pools) >= limits.POOLS:
            raise Rejected(Code.LIMIT, f"{limits.POOLS} pools is the limit. Destroy one.")
        yield Answer(request.ticket, data.pool, created)

    @handles(DestroyPool)
    def _destroy(self, data: DestroyPool, request: Request, now: float) -> Decisions:
        self._pool(data.pool)
        leases = self.state.leases
        if names := [name for name in leases if leases[name].reservation.pool == data.pool]:
            message = f"the pool {data.pool} has {plural(len(names), 'lease')}, such as {names[0]}."
            raise Rejected(Code.IN_USE, f"{message} Release them first.")
        yield Answer(request.ticket, data.pool, PoolDestroyed(data.pool))

    def _pool(self, name: str) -> PoolCreated:
        if name not in self.state.pools:
            raise Rejected(Code.NOT_FOUND, f"there is no pool {name}. Send pool.create first.")
        return self.state.pools[name]

    @handles(AcquirePorts)
    def _acquire(self, data: AcquirePorts, request: Request, now: float) -> Decisions:
        blank = PortsReserved(data.lease, request.ticket, 0, {}, {}, request.job, {}, data.pool)
        return self._reserve(structs.replace(blank, user=request.user), data.nodes)

    def _serve_owners(self, data: PartitionsAssigned) -> Decisions:
        owners = data.partitions
        blank = PortsReserved(data.lease, data.request, 0, {}, {}, None, {}, data.pool, owners)
        if sender := senders.of_login(data.sender):
            # The job driver, which handled the command, does not know the pools.
            rights.check_owner(sender, self._owned(data))
            blank = structs.replace(blank, user=sender.user)
        # The first owner has a second port, for the chief.
        yield from self._reserve(blank, {node: 1 + (at == 0) for at, node in enumerate(owners)})

    def _reserve(self, blank: PortsReserved, counts: dict[str, int]) -> Decisions:
        if (lease := self.state.leases.get(blank.lease)) is None:
            yield Emit(blank.job or blank.lease, self._fill(blank, counts, {}), blank.request)
        elif lease.reservation.request != blank.request or lease.held:
            message = f"the lease {blank.lease} already exists. Release it, or use another name."
            raise Rejected(Code.EXISTS, message)

    def _fill(
        self, last: PortsReserved, counts: dict[str, int], busy: dict[str, list[int]]
    ) -> PortsReserved:
        """The next round: what was not busy, topped up to `counts`. Raises Rejected."""
        refused = {host: list(ports) for host, ports in last.refused.items()}
        for node, ports in busy.items():
            if ports:
                refused.setdefault(last.hosts[node], []).extend(ports)
        pool = None if last.pool is None else self._pool(last.pool)
        picked: dict[str, set[int]] = {}
        chosen, hosts = {}, {}
        for node, count in counts.items():
            report = self._present(node).report
            host = hosts[node] = last.hosts.get(node) or report.host or node
            kept = [port for port in last.ports.get(node, ()) if port not in busy.get(node, ())]
            taken = self.taken.get(host, set())
            others = picked.setdefault(host, set(refused.get(host, ())))
            first, final = (pool.first, pool.first + pool.count - 1) if pool else report.ports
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
        return structs.replace(
            last, round=last.round + 1, ports=chosen, hosts=hosts, refused=refused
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
                yield from refuse(lease.reservation.request, Reason(Code.WITHDRAWN, message))
        yield Answer(request.ticket, request.job or data.lease, PortsReleased(data.lease))

    def reconcile(self, now: float) -> Decisions:
        for ticket, assigned in list(self.state.assigned.items()):
            yield from contained(self._serve_owners(assigned), partial(refuse, ticket))
        self.changed.update(dict.fromkeys(self.alarms.due(now)))
        while self.changed:
            batch, self.changed = self.changed, {}
            for name in batch:
                if (lease := self.state.leases.get(name)) is not None:
                    yield from contained(self._advance(lease, now), partial(self._give_up, lease))

    def _give_up(self, lease: Lease, reason: Reason) -> Decisions:
        reservation = lease.reservation
        # In this order, a crash in between leaves a command to decide again.
        yield Emit(reservation.job or reservation.lease, PortsReleased(reservation.lease, reason))
        if not lease.held:
            yield from refuse(reservation.request, reason)

    def _advance(self, lease: Lease, now: float) -> Decisions:
        reservation = lease.reservation
        name, subject = reservation.lease, reservation.job or reservation.lease
        if lease.held and reservation.job is not None:
            return  # Its processes may still listen, and only the driver knows when they end.
        members = {node: self._present(node) for node in reservation.ports}
        if lease.held:
            return
        if silent := [node for node in members if node not in lease.busy]:
            sent = self.probed.setdefault(name, {})
            for node in silent:
                if sent.get(node) != (reservation.round, members[node].join):
                    sent[node] = reservation.round, members[node].join
                    test = reservation.request, reservation.round, reservation.ports[node]
                    yield Tell(node, Probe(name, *test, subject))
                    self.alarms.set(name, now + PROBE_SECONDS)
                elif not self.alarms.is_set(name):
                    message = f"node {node} did not test its ports within {PROBE_SECONDS} s."
                    raise Rejected(Code.NODE_UNAVAILABLE, message)
        elif any(lease.busy.values()):
            counts = {node: len(ports) for node, ports in reservation.ports.items()}
            yield Emit(subject, self._fill(reservation, counts, lease.busy))
        else:
            yield Answer(reservation.request, subject, self._grant(reservation))

    def _grant(self, reservation: PortsReserved) -> PortsAcquired | ClusterResolved:
        if not reservation.partitions:
            return PortsAcquired(reservation.lease, reservation.ports)
        endpoints = [
            [endpoint(self.state.nodes[node].report.address, port) for port in ports]
            for node, ports in reservation.ports.items()
        ]
        cluster = {CHIEF: endpoints[0][1:], WORKER: [own[0] for own in endpoints]}
        return ClusterResolved(reservation.lease, cluster, reservation.partitions)

    def wake_at(self) -> float | None:
        return self.alarms.next()

    @answers(ListPorts)
    def ports(self, query: ListPorts, now: float = 0) -> PortsView:
        """Every lease and pool."""
        leases, leased = [], Counter[str | None]()
        for name, lease in self.state.leases.items():
            held, state = lease.reservation, "held" if lease.held else "testing"
            user = self.state.job_users.get(held.job) if held.job else held.user
            leases.append(LeaseView(name, state, held.job, held.ports, held.pool, user))
            leased[held.pool] += sum(map(len, held.ports.values()))
        known = sorted(self.state.pools.items())
        pools = [PoolView(name, pool.first, pool.count, leased[name]) for name, pool in known]
        return PortsView(leases, pools)
