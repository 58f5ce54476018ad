"""The process manager: starts and stops processes on nodes, and notices when a node is gone."""

from collections.abc import Iterable, Iterator
from functools import partial

from msgspec import structs

from covey_schemas import capabilities, limits, wire
from covey_schemas.adjusting import Adjust, AdjustProcesses, ProcessesAdjusted
from covey_schemas.base import PROCESS_MANAGER, Reason
from covey_schemas.envelopes import Request
from covey_schemas.errors import Code, Rejected
from covey_schemas.nodes import (
    DrainNotice,
    Heartbeat,
    ListNodes,
    NodeLost,
    NodeReady,
    NodeView,
    Report,
)
from covey_schemas.processes import (
    ClearProcesses,
    Halt,
    Launch,
    PingProcesses,
    ProcessesAccepted,
    ProcessesCleared,
    ProcessesLost,
    ProcessesStopped,
    ProcessesStopping,
    ProcessStatus,
    StartProcesses,
    Statuses,
    StopProcesses,
)
from covey_schemas.rights import Owned
from covey_schemas.senders import Role
from covey_schemas.units import mebibytes, seconds, signal_number
from covey_schemas.usage import GetUsage, IdleGpu, ListIdleGpus, UsageReport
from covey_services.kernel.core import answers, handles, owns
from covey_services.kernel.decisions import Answer, Decisions, Emit, Tell, contained, refuse
from covey_services.process_manager.accounts.meter import LOGGED_EVERY
from covey_services.process_manager.accounts.report import report
from covey_services.process_manager.accounts.timeline import Timeline
from covey_services.process_manager.history import ProcessHistory
from covey_services.process_manager.liveness import OWN_BEAT, Liveness
from covey_services.process_manager.state import ManagerState, Node, Process

_REPORTS_AWAITED = 100
"""A large cluster's reports, all at once, would delay every job behind them in the log."""


class ProcessManager(ProcessHistory):
    """Decides on top of the processes' history and the nodes' heartbeats."""

    NAME = PROCESS_MANAGER

    def __init__(self, state: ManagerState | None = None) -> None:
        super().__init__(state)
        self._liveness = Liveness()
        self._owe_report: dict[str, None] = {}
        self._reporting: set[str] = set()
        """Those whose report is awaited. A beat later, they no longer hold up the others."""
        self._synced: dict[str, str] = {}
        self._unread: dict[str, Heartbeat] = {}
        self._in_doubt: set[str] = set()

    def take_over(self) -> None:
        self._owe_report = {name: None for name, node in self.state.nodes.items() if not node.gone}
        unstarted = (one for one in self.state.processes.values() if one.pid is None)
        self._in_doubt = {one.id for one in unstarted if one.live and one.unstarted is None}

    def hear(self, beat: Heartbeat) -> None:
        """Take a heartbeat."""
        self.stirred = True
        node = self.state.nodes.get(beat.node)
        if beat.node == OWN_BEAT:
            self._liveness.tick()
            self._reporting.clear()
        elif node is None or node.gone:
            self._owe_report[beat.node] = None
        else:
            self._liveness.heard(beat.node)
            self._liveness.beats[beat.node] = self._unread[beat.node] = beat

    @owns(StartProcesses, StopProcesses, ClearProcesses)
    def _owned(self, data: StartProcesses | StopProcesses | ClearProcesses) -> Iterator[Owned]:
        if not isinstance(data, StartProcesses):
            outside = (process for process in self.among(data.processes) if process.job is None)
            yield from (Owned(f"process {process.id}", process.user) for process in outside)
            return
        if grant := self.state.grants.get(data.allocation or ""):
            yield Owned(f"the allocation {data.allocation}", grant.user)
        for spec in data.processes:
            if (host := self.find(spec.node, spec.beside or "")) and host.job is not None:
                yield Owned(f"job {host.job}", host.user)

    @owns(AdjustProcesses)
    def _owned_to_adjust(self, data: AdjustProcesses) -> Iterator[Owned]:
        return self._owned(StopProcesses(data.processes))

    @handles(StartProcesses)
    def _start(self, data: StartProcesses, request: Request, now: float) -> Decisions:
        if request.job is None:
            self._check_outside(data)
        hosts_user = self._check_hosts(data) if any(p.beside for p in data.processes) else None
        stem = wire.digest(f"{request.ticket} {now}".encode())[:12]
        ids: dict[str, list[str]] = {}
        for index, spec in enumerate(data.processes):
            node = self.state.nodes.get(spec.node)
            if spec.id in self._in_doubt:
                # A predecessor may have launched it, so at worst it is lost, and never unstarted.
                self._in_doubt.discard(spec.id)
                if node is None or node.gone:
                    self.changed_nodes[spec.node] = None
            elif node is None or node.gone:
                problem = "is not in the cluster" if node is None else "is lost"
                message = f"node {spec.node} {problem}, so nothing was started. See `covey nodes`."
                raise Rejected(Code.NODE_UNAVAILABLE, message)
            ids.setdefault(spec.node, []).append(spec.id or f"p{stem}-{index}")
        grant = self.state.grants.get(data.allocation or "")
        fences = {node: grant.fences[node] for node in ids} if grant else {}
        # Any other sender stays the owner, so the node can tell if it is not the host's.
        is_admin = request.sender is not None and request.sender.role == Role.ADMIN
        accepted = ProcessesAccepted(ids, fences, hosts_user if is_admin else None)
        yield Answer(request.ticket, request.job or request.id, accepted)
        for name, names in ids.items():
            if name in self.state.nodes and not self.state.nodes[name].gone:
                new = filter(None, map(self.state.processes.get, names))
                yield from self._launch(name, new, early=request.job is not None)

    def _launch(self, name: str, processes: Iterable[Process], early: bool = False) -> Decisions:
        """What needs devices or ports waits while a stray process could hold them."""
        settling = self.state.nodes[name].settling
        wanted = (process for process in processes if process.live and not process.stopping)
        return _launches(name, (one for one in wanted if not (settling and _holds(one))), early)

    def _check_outside(self, data: StartProcesses) -> None:
        claims = (p.id or p.lane or p.ports or p.devices or p.visible for p in data.processes)
        if data.owner or any(claims):
            raise Rejected(
                Code.FORBIDDEN,
                "only the job driver sets a process's id, owner, ports and devices. "
                "Submit a job instead.",
            )
        grant = self.state.grants.get(data.allocation or "")
        for spec in data.processes if data.allocation else ():
            if grant is None or spec.node not in grant.fences:
                raise Rejected(
                    Code.FORBIDDEN,
                    f"the allocation {data.allocation} holds nothing for you on {spec.node}. "
                    "Send allocation.request, and wait for allocation.granted.",
                )
        if self.outside + len(data.processes) > limits.UNCLEARED_PROCESSES:
            raise Rejected(
                Code.LIMIT,
                f"{self.outside:,} processes are not cleared, and the limit is "
                f"{limits.UNCLEARED_PROCESSES:,}. Send process.clear for those that have ended.",
            )

    def _check_hosts(self, data: StartProcesses) -> str | None:
        """The user of the processes that these are to run beside."""
        if data.allocation or data.bundle or not all(spec.beside for spec in data.processes):
            raise Rejected(
                Code.INVALID,
                "with `beside`, every process needs one, and there is no allocation or bundle. "
                "Send the others in a process.start of their own.",
            )
        users = set()
        for spec in data.processes:
            host, node = self.find(spec.node, spec.beside or ""), self.state.nodes.get(spec.node)
            if not (host and host.job and host.live and host.pid) or host.stopping:
                raise Rejected(
                    Code.ENDED,
                    f"no job has the process {spec.beside} running on {spec.node}, so nothing was "
                    "started. It may have ended or be stopping: see `covey show`.",
                )
            if node and capabilities.BESIDE not in node.report.capabilities:
                raise Rejected(
                    Code.NODE_UNAVAILABLE,
                    f"node {spec.node} started job {host.job} with an earlier release, which "
                    "cannot run a process beside another. Upgrade and drain the node.",
                )
            users.add(host.user)
        if len(users) > 1:
            message = "those processes belong to several users. Send a process.start for each."
            raise Rejected(Code.INVALID, message)
        return users.pop()

    def _named(self, ids: dict[str, list[str]], request: Request) -> list[Process]:
        """The known processes among `ids`, provided that the sender may act on them."""
        for process in (found := self.among(ids)):
            if process.job != request.job:
                message = f"process {process.id} belongs to job {process.job}. Cancel the job."
                raise Rejected(Code.FORBIDDEN, message)
        return found

    @handles(StopProcesses)
    def _stop(self, data: StopProcesses, request: Request, now: float) -> Decisions:
        if request.ticket in self.state.stops:
            return
        if data.hasty and request.job is None:
            raise Rejected(Code.FORBIDDEN, "only the job driver sets hasty.")
        subject = request.job or request.id
        if live := [process for process in self._named(data.processes, request) if process.live]:
            yield Emit(
                subject, ProcessesStopping(data.processes, request.ticket, data.clear, data.hasty)
            )
            yield from _halts(live)
        else:
            yield Answer(request.ticket, subject, ProcessesStopped(self._statuses(data.processes)))

    @handles(AdjustProcesses)
    def _adjust(self, data: AdjustProcesses, request: Request, now: float) -> Decisions:
        ids: dict[str, list[str]] = {}
        for process in (one for one in self._named(data.processes, request) if one.live):
            ids.setdefault(process.node, []).append(process.id)
            node = self.state.nodes.get(process.node)
            if node and capabilities.ADJUST not in node.report.capabilities:
                message = f"node {process.node} cannot signal a process, or change its time limit."
                raise Rejected(Code.NODE_UNAVAILABLE, f"{message} Upgrade the node.")
        number = None if data.signal is None else signal_number(data.signal)
        limit = None if data.time_limit is None else seconds(data.time_limit)
        adjusted = ProcessesAdjusted(ids, number, limit)
        yield Answer(request.ticket, request.job or request.id, adjusted)

    @handles(ClearProcesses)
    def _clear(self, data: ClearProcesses, request: Request, now: float) -> Decisions:
        for process in self._named(data.processes, request):
            if process.live:
                raise Rejected(
                    Code.IN_USE,
                    f"process {process.id} on {process.node} still runs, so nothing was cleared. "
                    "Send process.stop with clear.",
                )
        yield Answer(request.ticket, request.id, ProcessesCleared(self._statuses(data.processes)))

    def _is_spare(self, node: str) -> bool:
        """Whether all that a node runs is being stopped in haste, so that its loss harms nobody."""
        stops = (stop.command for stop in self.state.stops.values() if stop.command.hasty)
        hasty = {name for stop in stops for name in stop.processes.get(node, ())}
        own = {one.id for one in self.live.get(node, {}).values() if not one.is_beside}
        return bool(own) and own <= hasty

    def reconcile(self, now: float) -> Decisions:
        nodes = self.state.nodes
        if self.fences_changed:
            self.fences_changed = False
            yield from self._evict()
        for name in self._liveness.silent(self._is_spare):
            if name not in self.changed_nodes and not (node := nodes[name]).gone:
                yield Emit(name, NodeLost(name, node.join), node.join)
        while self.changed_nodes:
            self._reporting.discard(name := self.changed_nodes.popitem()[0])
            present = name in nodes and not nodes[name].gone
            yield from contained(self._sync(name, nodes[name]) if present else self._bury(name))
        if self.to_adjust:
            due, self.to_adjust = self.to_adjust, {}
            yield from contained(_adjustments(due.values()))
        while self._owe_report and len(self._reporting) < _REPORTS_AWAITED:
            self._reporting.add(name := self._owe_report.popitem()[0])
            yield Tell(name, Report())
        while self.changed_stops:
            ticket = self.changed_stops.popitem()[0]
            yield from contained(self._close_stop(ticket), partial(refuse, ticket))
        if self._unread:
            yield from contained(self._read_meter(now))

    def _read_meter(self, now: float) -> Decisions:
        meter, holds = self.meter, self.state.books.holds
        while self._unread:
            for name in meter.read(self._unread.popitem()[1], now):
                if news := meter.news(name, self.state.config):
                    yield Emit(holds[name].job or name, news)
        if meter.since is not None and now >= meter.since + LOGGED_EVERY:
            measured = meter.unlogged(now)
            meter.clear()
            yield Emit("accounts", measured)

    def _evict(self) -> Decisions:
        """A process whose allocation is gone becomes a stray, which its node is told to stop."""
        held = {fence.id for grant in self.state.grants.values() for fence in grant.fences.values()}
        evicted = [process for process in self.fenced.values() if process.fence not in held]
        for (node, _), ids in _by_node_and_job(evicted).items():
            yield Emit(node, ProcessesLost({node: ids}))
            yield Tell(node, Halt(ids))

    def _close_stop(self, ticket: str) -> Decisions:
        stop = self.state.stops.get(ticket)
        if stop is not None and not self._any_live(stop.command.processes):
            statuses = self._statuses(stop.command.processes)
            yield Answer(ticket, stop.subject, ProcessesStopped(statuses))

    def _any_live(self, ids: dict[str, list[str]]) -> bool:
        return any(name in self.live.get(node, ()) for node in ids for name in ids[node])

    def _bury(self, name: str) -> Decisions:
        self._liveness.forget(name)
        self.meter.forget(name)
        self._synced.pop(name, None)
        node = self.state.nodes.get(name)
        for (_, job), ids in _by_node_and_job(self.live.get(name, {}).values()).items():
            yield Emit(job or name, ProcessesLost({name: ids}), node.join if node else None)

    def _sync(self, name: str, node: Node) -> Decisions:
        """Square a node's report with the log: send what it lacks, and stop what is stray."""
        live = self.live.get(name, {})
        if self._synced.get(name) != node.join:
            self._synced[name] = node.join
            self._liveness.heard(name)
            yield from self._launch(name, live.values())
            self.to_adjust.update((one.id, one) for one in live.values() if one.adjustment)
            # Told to stop a process that it does not run, a node says how that process ended.
            yield from _halts(
                process
                for process in live.values()
                if process.stopping or (process.pid is not None and process.id not in node.alive)
            )
        if capabilities.DRAIN_NOTICE in node.report.capabilities and name not in self._owe_report:
            yield Tell(name, DrainNotice(name in self.state.drained))
        if strays := sorted(node.alive - live.keys()):
            yield Tell(name, Halt(strays))
        elif node.settling:
            yield Emit(name, NodeReady(name, node.join), node.join)
            yield from self._launch(name, filter(_holds, live.values()))

    def _statuses(self, ids: dict[str, list[str]]) -> dict[str, list[ProcessStatus]]:
        return {node: [self._status(node, name) for name in ids[node]] for node in ids}

    def _status(self, node: str, name: str) -> ProcessStatus:
        process = self.find(node, name)
        if process is None:
            return ProcessStatus(name, "not_found")
        if (end := process.exit) is not None:
            state = "lost" if end.cause == "lost" else "exited"
            return ProcessStatus(name, state, end.exit_code, process.pid, end.message)
        if process.lost:
            return ProcessStatus(name, "lost", None, process.pid)
        beat = self._liveness.beats.get(node)
        usage = beat.processes.get(name) if beat else None
        state = "starting" if process.pid is None else "running"
        return ProcessStatus(name, state, None, process.pid, None, usage)

    @answers(PingProcesses)
    def _ping(self, query: PingProcesses, now: float) -> Statuses:
        return Statuses(self._statuses(query.processes))

    @answers(GetUsage)
    def usage(self, query: GetUsage, now: float) -> UsageReport:
        """What was held, and how busy its GPUs were."""
        books, unlogged = self.state.books, Timeline()
        books.measure(self.meter.unlogged(now), now, unlogged)
        return report(books, query, now, unlogged)

    @answers(ListIdleGpus)
    def _idle_gpus(self, query: ListIdleGpus, now: float) -> list[IdleGpu]:
        return self.meter.idle(now)

    @answers(ListNodes)
    def nodes(self, query: ListNodes, now: float = 0) -> list[NodeView]:
        """Every known node, by name."""
        return [self._view(name, node, now) for name, node in sorted(self.state.nodes.items())]

    def _view(self, name: str, node: Node, now: float) -> NodeView:
        report, beat = node.report, self._liveness.beats.get(name)
        state, reason = "ready", None
        if node.gone:
            state, reason = "lost", "it shut down" if node.left else "it stopped answering"
        elif report.leaving:
            state, reason = "draining", "it is shutting down"
        elif name in self.state.drained:
            state, reason = "draining", self.state.drained[name]
        ends_in = report.ends_in if node.ends is None else max(0, round(node.ends - now, 1))
        return NodeView(
            name=name,
            state=state,
            cpus=report.cpus,
            memory=mebibytes(report.memory),
            address=report.address,
            joined=node.joined,
            rack=report.rack,
            runtime=report.runtime,
            devices=report.devices,
            processes=len(self.live.get(name, ())),
            version=report.version,
            reason=reason,
            usage=beat.usage if beat else None,
            fences=report.fences,
            ends_in=None if node.gone else ends_in,
            capabilities=report.capabilities,
        )


def _by_node_and_job(processes: Iterable[Process]) -> dict[tuple[str, str | None], list[str]]:
    groups: dict[tuple[str, str | None], list[str]] = {}
    for process in processes:
        groups.setdefault((process.node, process.job), []).append(process.id)
    return groups


def _holds(process: Process) -> bool:
    unstarted = process.unstarted
    return unstarted is not None and bool(unstarted.spec.devices or unstarted.spec.ports)


def _launches(node: str, processes: Iterable[Process], early: bool) -> Decisions:
    """One order for each command that still has unstarted processes on the node."""
    orders: dict[str, Launch] = {}
    for process in processes:
        if (unstarted := process.unstarted) is not None:
            if unstarted.cause not in orders:
                shared = unstarted.cause, process.job, unstarted.sealed_env, unstarted.env
                orders[unstarted.cause] = Launch([], *shared, unstarted.bundle, unstarted.owner)
            spec = unstarted.spec
            spec = spec if spec.id else structs.replace(spec, id=process.id)
            orders[unstarted.cause].processes.append(spec)
    for order in orders.values():
        yield from contained(
            iter([Tell(node, order, early)]), partial(_never_launched, node, order)
        )


def _never_launched(node: str, order: Launch, reason: Reason) -> Decisions:
    ids = [spec.id or "" for spec in order.processes]
    yield Emit(order.job or node, ProcessesLost({node: ids}), order.cause)


def _adjustments(processes: Iterable[Process]) -> Decisions:
    orders: dict[str, Adjust] = {}
    for process in processes:
        if process.pid is not None and process.adjustment is not None:
            orders.setdefault(process.node, Adjust([])).processes.append(process.adjustment)
    for node, order in orders.items():
        yield Tell(node, order)


def _halts(processes: Iterable[Process]) -> Decisions:
    for (node, job), ids in _by_node_and_job(processes).items():
        yield Tell(node, Halt(ids, job))
