"""How the log's messages become the process manager's state."""

from msgspec import structs

from covey_schemas import allocations, nodes, processes, quotas, usage, wire
from covey_schemas.adjusting import Adjustment, ProcessesAdjusted
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact, Request
from covey_schemas.jobs import (
    JobAccepted,
    JobCancelled,
    JobEvent,
    JobFailed,
    JobRetrying,
    JobSucceeded,
)
from covey_services.kernel.core import Core, folds
from covey_services.process_manager.accounts.meter import Meter
from covey_services.process_manager.state import Grant, ManagerState, Node, Process, Stop, Unstarted

_SIGNALS_KEPT = 16
"""A node that was away gets at most so many of a process's signals."""


class ProcessHistory(Core):
    """The half of the process manager that folds facts and never decides."""

    STATE = ManagerState
    state: ManagerState

    def __init__(self, state: ManagerState | None = None) -> None:
        self.state = state or ManagerState()
        self.changed_nodes = dict.fromkeys(self.state.nodes)
        self.changed_stops = dict.fromkeys(self.state.stops)
        self.live: dict[str, dict[str, Process]] = {}
        """Starting and running processes, by node."""
        self.outside = 0
        """How many processes belong to no job."""
        self.fenced: dict[str, Process] = {}
        """The live ones of those that run within an allocation."""
        self.fences_changed = True
        self.to_adjust: dict[str, Process] = {}
        self.meter = Meter(self.state.books)
        self._by_job: dict[str, dict[str, None]] = {}
        self._stops_of: dict[str, list[str]] = {}
        for process in self.state.processes.values():
            self._index(process)
        self.changed_nodes.update(dict.fromkeys(self.live))
        for ticket, stop in self.state.stops.items():
            self._index_stop(ticket, stop)

    def _index(self, process: Process) -> None:
        if process.live:
            self.live.setdefault(process.node, {})[process.id] = process
            if process.fence is not None:
                self.fenced[process.id], self.fences_changed = process, True
        if process.job is None:
            self.outside += 1
        else:
            self._by_job.setdefault(process.job, {})[process.id] = None

    def _index_stop(self, ticket: str, stop: Stop) -> None:
        for process in self.among(stop.command.processes):
            if process.live:
                self._stops_of.setdefault(process.id, []).append(ticket)

    def _over(self, process: Process) -> None:
        self.live.get(process.node, {}).pop(process.id, None)
        self.fenced.pop(process.id, None)
        self.to_adjust.pop(process.id, None)
        for ticket in self._stops_of.pop(process.id, ()):
            self.changed_stops[ticket] = None
        if process.is_beside and process.id in self.state.processes:
            del self.state.processes[process.id]
            self.outside -= 1
        if process.in_lane:
            self.state.processes.pop(process.id, None)
            self._by_job.get(process.job or "", {}).pop(process.id, None)

    def _drop(self, name: str) -> None:
        if (process := self.state.processes.pop(name, None)) is not None:
            self._over(process)
            self.outside -= process.job is None

    def find(self, node: str, name: str) -> Process | None:
        """The process with this id, if it is on this node."""
        process = self.state.processes.get(name)
        return process if process is not None and process.node == node else None

    def among(self, ids: dict[str, list[str]]) -> list[Process]:
        """The known processes among these ids by node."""
        return [process for node in ids for name in ids[node] if (process := self.find(node, name))]

    @folds(nodes.NodeJoined)
    def _joined(self, data: nodes.NodeJoined, fact: Fact) -> None:
        self.state.nodes[data.node] = Node(data, fact.id, fact.time, set(data.processes))
        self.changed_nodes[data.node] = None

    @folds(nodes.NodeLeft, nodes.NodeLost, nodes.NodeReady)
    def _node_changed(
        self, data: nodes.NodeLeft | nodes.NodeLost | nodes.NodeReady, fact: Fact
    ) -> None:
        node = self.state.nodes.get(data.node)
        if node is None or not (isinstance(data, nodes.NodeLeft) or data.join == node.join):
            return
        if isinstance(data, nodes.NodeReady):
            node.ready_join = data.join
            return
        if isinstance(data, nodes.NodeLost):
            node.lost_join = data.join
        else:
            node.left = True
        self.changed_nodes[data.node] = None

    @folds(nodes.NodeEnding)
    def _ending(self, data: nodes.NodeEnding, fact: Fact) -> None:
        if (node := self.state.nodes.get(data.node)) is not None and node.join == data.join:
            node.ends = fact.steady + data.seconds

    @folds(nodes.NodeRemoved)
    def _removed(self, data: nodes.NodeRemoved, fact: Fact) -> None:
        self.state.drained.pop(data.node, None)
        if (node := self.state.nodes.get(data.node)) is not None and node.join == data.join:
            del self.state.nodes[data.node]
            self.changed_nodes[data.node] = None

    @folds(nodes.NodeDrained)
    def _drained(self, data: nodes.NodeDrained, fact: Fact) -> None:
        self.state.drained[data.node] = data.reason
        self.changed_nodes[data.node] = None

    @folds(nodes.NodeResumed)
    def _resumed(self, data: nodes.NodeResumed, fact: Fact) -> None:
        self.state.drained.pop(data.node, None)
        self.changed_nodes[data.node] = None

    @folds(processes.StartProcesses)
    def _asked(self, data: processes.StartProcesses, sent: Request) -> None:
        """Know a job's processes from here: a log that lost their acceptance has news of them."""
        user = data.owner.user if data.owner else None
        for spec in data.processes:
            self._add(Process(spec.id or "", spec.node, sent.job, bool(spec.lane), user))

    def _add(self, process: Process) -> None:
        self.state.processes[process.id] = process
        self._index(process)

    @folds(CommandRejected)
    def _refused(self, data: CommandRejected, fact: Fact) -> None:
        self.state.stops.pop(fact.ticket or "", None)
        if (sent := fact.request) and sent.job and type(sent.data) is allocations.RequestAllocation:
            hold = self.state.books.holds.get(sent.data.allocation)
            if hold is not None and hold.job == sent.job:
                self.state.books.release(sent.data.allocation, fact.steady)
        if (sent := fact.request) and sent.job and isinstance(sent.data, processes.StartProcesses):
            for spec in sent.data.processes:
                self._drop(spec.id or "")
                if (node := self.state.nodes.get(spec.node)) and spec.id in node.alive:
                    self.changed_nodes[spec.node] = None

    @folds(processes.ProcessesAccepted)
    def _accepted(self, data: processes.ProcessesAccepted, fact: Fact) -> None:
        if fact.request is None or not isinstance(
            command := fact.request.data, processes.StartProcesses
        ):
            return
        ids = {node: iter(names) for node, names in data.processes.items()}
        owner, user = command.owner, data.user or fact.authid
        if user is not None:
            owner = processes.Owner(user, fact.request.ticket, data.fences)
        for spec in command.processes:
            name, fence = next(ids[spec.node]), data.fences.get(spec.node)
            if fact.request.job is None:
                within, is_beside = fence.id if fence else None, spec.beside is not None
                self._add(Process(name, spec.node, None, False, user, within, is_beside))
            if fence is not None:
                spec = structs.replace(spec, visible=fence.devices or None)
            process = self.state.processes.get(name)
            if process is not None and process.pid is None and process.exit is None:
                shared = command.sealed_env, command.env, fact.id, command.bundle
                process.unstarted = Unstarted(spec, *shared, _on_node(owner, spec.node))

    @folds(allocations.AllocationWaiting, allocations.AllocationGranted)
    def _decided(
        self, data: allocations.AllocationWaiting | allocations.AllocationGranted, fact: Fact
    ) -> None:
        name, asked = data.allocation, fact.request
        if asked and asked.job is None and isinstance(asked.data, allocations.RequestAllocation):
            self.state.grants.setdefault(name, Grant(asked.data, asked.user))
            self.state.books.request(asked.data, None, asked.user)
        if isinstance(data, allocations.AllocationGranted):
            self.state.books.note_clocks(fact)
            if hold := self.state.books.grant(name, data.slots, fact.steady):
                self.meter.watch(name, hold)
        if isinstance(data, allocations.AllocationGranted) and name in self.state.grants:
            grant = self.state.grants[name]
            # A request that is sent again is granted again.
            grant.fences = grant.fences or processes.fences(
                wire.digest(fact.id.encode()), data.slots, grant.request.needs()
            )

    @folds(allocations.AllocationReleased)
    def _released(self, data: allocations.AllocationReleased, fact: Fact) -> None:
        self.fences_changed |= self.state.grants.pop(data.allocation, None) is not None
        self.state.books.note_clocks(fact)
        self.state.books.release(data.allocation, fact.steady)
        self.meter.unwatch(data.allocation)

    @folds(processes.ProcessesStarted)
    def _started(self, data: processes.ProcessesStarted, fact: Fact) -> None:
        node = self.state.nodes.get(data.node)
        for start in data.processes:
            process = self.find(data.node, start.id)
            if process is not None:
                if process.in_lane and process.unstarted:
                    self.meter.restart(process.unstarted.spec.lane)
                process.pid, process.unstarted = start.pid, None
                if process.adjustment is not None:
                    self.to_adjust[process.id] = process
            if node is not None:
                node.alive.add(start.id)
                if process is None or process.lost:
                    self.changed_nodes[data.node] = None

    @folds(processes.ProcessesExited)
    def _exited(self, data: processes.ProcessesExited, fact: Fact) -> None:
        node = self.state.nodes.get(data.node)
        for end in data.processes:
            if node is not None:
                node.alive.discard(end.id)
            if (process := self.find(data.node, end.id)) is not None and process.exit is None:
                process.exit, process.unstarted = end, None
                self._over(process)
        if node is not None and node.settling:
            self.changed_nodes[data.node] = None

    @folds(processes.ProcessesLost)
    def _lost(self, data: processes.ProcessesLost, fact: Fact) -> None:
        for process in self.among(data.processes):
            process.lost = True
            self._over(process)

    @folds(processes.ProcessesStopping)
    def _stopping(self, data: processes.ProcessesStopping, fact: Fact) -> None:
        for process in self.among(data.processes):
            process.stopping = True
        stop = Stop(
            processes.StopProcesses(data.processes, data.clear, hasty=data.hasty), fact.subject
        )
        self.state.stops[data.request] = stop
        self._index_stop(data.request, stop)
        self.changed_stops[data.request] = None

    @folds(ProcessesAdjusted)
    def _adjusted(self, data: ProcessesAdjusted, fact: Fact) -> None:
        new = [] if data.signal is None else [data.signal]
        for process in self.among(data.processes):
            old = process.adjustment or Adjustment(process.id)
            limit = old.time_limit if data.time_limit is None else data.time_limit
            signals = [*old.signals, *new][-_SIGNALS_KEPT:]
            process.adjustment = Adjustment(process.id, limit, old.sent + len(new), signals)
            if process.live:
                self.to_adjust[process.id] = process

    @folds(processes.ProcessesStopped, processes.ProcessesCleared)
    def _closed(
        self, data: processes.ProcessesStopped | processes.ProcessesCleared, fact: Fact
    ) -> None:
        self.state.stops.pop(fact.ticket or "", None)
        self.changed_stops.pop(fact.ticket or "", None)
        command = fact.request and fact.request.data
        if isinstance(data, processes.ProcessesCleared) or getattr(command, "clear", False):
            for statuses in data.processes.values():
                for status in statuses:
                    if status.state != "not_found":
                        self._drop(status.id)

    @folds(JobRetrying, JobSucceeded, JobFailed, JobCancelled)
    def _attempt_over(self, data: JobEvent, fact: Fact) -> None:
        for name in self._by_job.pop(data.job, ()):
            self._drop(name)
        if not isinstance(data, JobRetrying):
            self.state.books.end(data.job)

    @folds(JobAccepted)
    def _job_accepted(self, data: JobAccepted, fact: Fact) -> None:
        self.state.books.accept(data.job, data.user, data.labels)

    @folds(allocations.RequestAllocation)
    def _job_requested(self, data: allocations.RequestAllocation, sent: Request) -> None:
        self.state.books.request(data, sent.job, None)

    @folds(quotas.QuotaChanged, quotas.QuotaCleared)
    def _quota_changed(self, data: quotas.QuotaChanged | quotas.QuotaCleared, fact: Fact) -> None:
        self.state.books.quotas.apply(data)

    @folds(usage.GpusMeasured)
    def _measured(self, data: usage.GpusMeasured, fact: Fact) -> None:
        self.state.books.measure(data, fact.steady, self.state.books.measured)

    @folds(usage.GpusIdle)
    def _idle(self, data: usage.GpusIdle, fact: Fact) -> None:
        if hold := self.state.books.holds.get(data.allocation):
            hold.warned, hold.stopped = bool(data.gpus), data.stop

    @folds(quotas.ConfigChanged)
    def _config_changed(self, data: quotas.ConfigChanged, fact: Fact) -> None:
        self.state.config = data.config


def _on_node(owner: processes.Owner | None, node: str) -> processes.Owner | None:
    if owner is None or owner.fences.keys() <= {node}:
        return owner
    return structs.replace(owner, fences={node: owner.fences[node]} if node in owner.fences else {})
