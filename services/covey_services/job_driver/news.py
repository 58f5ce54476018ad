"""How what the other services and the nodes say becomes the job driver's state."""

from collections.abc import Iterable
from typing import TypeVar

from covey_schemas import allocations, nodes, ports, processes, quotas, usage
from covey_schemas.base import Reason
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact
from covey_schemas.errors import Code
from covey_schemas.job_changes import JobRequeuing, TaskCancelled
from covey_schemas.jobs import PREEMPTED
from covey_schemas.processes import Exit, Start
from covey_services.job_driver import endings, solo, tasks
from covey_services.job_driver.history import JobHistory, Process
from covey_services.job_driver.state import Array, Holding, Job
from covey_services.kernel import roster
from covey_services.kernel.core import folds, folds_in_order
from covey_services.kernel.sharing import shared

News = TypeVar("News", Start, Exit)


class JobNews(JobHistory):
    """The part of the job driver that folds what it hears."""

    def _hear(self, job: Job, name: str, fact: Fact) -> Holding | None:
        """Note news of a holding, which the driver may have released since."""
        job.revision += 1
        job.news, self.changed[job.id] = fact.id, None
        if (holding := job.holdings.get(name)) is not None:
            holding.news = fact.id
            self.touched.get(job.id, {})[name] = None
        return holding

    def _holding(self, name: str, fact: Fact) -> Holding | None:
        """An outside caller's allocation or lease is its own subject, and a job's is not."""
        job = self.state.jobs.get(fact.subject) if fact.subject != name else None
        return self._hear(job, name, fact) if job else None

    @folds(allocations.AllocationWaiting)
    def _waiting(self, data: allocations.AllocationWaiting, fact: Fact) -> None:
        self._note_waiter(fact.subject, data.allocation, data.reason.code != Code.NO_FIT)
        if holding := self._holding(data.allocation, fact):
            holding.waiting = shared(data.reason)
            holding.had_choice |= data.avoiding

    @folds(allocations.AllocationGranted)
    def _granted(self, data: allocations.AllocationGranted, fact: Fact) -> None:
        self._note_waiter(fact.subject, data.allocation, False)
        if holding := self._holding(data.allocation, fact):
            holding.slots, holding.waiting, holding.granted = data.slots, None, fact.steady
            holding.backfilled = data.backfilled
            # A replay of a log whose start is gone may not have seen a node join.
            members = filter(None, (self.state.nodes.get(slot.node) for slot in data.slots))
            holding.addresses = {one.report.node: one.report.address for one in members}

    @folds(allocations.AllocationPreempted)
    def _preempted(self, data: allocations.AllocationPreempted, fact: Fact) -> None:
        if holding := self._holding(data.allocation, fact):
            holding.evicted = holding.evicted or Reason(PREEMPTED, data.reason.message)
        # Also if the driver has released the holding, since the log may have that after this.
        if job := self.state.jobs.get(fact.subject):
            job.waited = data.waited

    @folds(allocations.AllocationResizing)
    def _resizing(self, data: allocations.AllocationResizing, fact: Fact) -> None:
        if holding := self._holding(data.allocation, fact):
            holding.evicted = holding.evicted or data.reason

    @folds(usage.GpusIdle)
    def _idle(self, data: usage.GpusIdle, fact: Fact) -> None:
        if holding := self._holding(data.allocation, fact):
            reason = endings.of_idleness(data) if data.gpus else None
            holding.warning = None if data.stop else reason
            holding.evicted = holding.evicted or (reason if data.stop else None)

    @folds(quotas.QuotaChanged, quotas.QuotaCleared)
    def _quota_changed(self, data: quotas.QuotaChanged | quotas.QuotaCleared, fact: Fact) -> None:
        self.state.quotas.apply(data)
        self.state.requoted = fact.steady

    @folds(allocations.AllocationReleased)
    def _revoked(self, data: allocations.AllocationReleased, fact: Fact) -> None:
        self._note_waiter(fact.subject, data.allocation, False)
        if data.reason and fact.subject != data.allocation:
            self._refused(fact.subject, data.allocation, data.reason, fact)

    def _note_waiter(self, subject: str, allocation: str, waits: bool) -> None:
        """Keep track of who would use a slot that an array gave back."""
        if waits:
            self.state.waiters.setdefault(subject, set()).add(allocation)
        elif (waiting := self.state.waiters.get(subject)) is not None:
            waiting.discard(allocation)
            if not waiting:
                del self.state.waiters[subject]

    def _refused(self, name: str, held: str, reason: Reason, fact: Fact) -> None:
        if (job := self.state.jobs.get(name)) is None:
            return
        if holding := self._hear(job, held, fact):
            holding.refusal = reason
        if (array := job.array) is not None and reason.code != Code.WITHDRAWN:
            final = array.refusal is not None and array.refusal.code != endings.NOT_STARTED
            array.refusal = array.refusal if final else endings.of_refusal(reason)

    @folds(ports.PortsAcquired)
    def _leased(self, data: ports.PortsAcquired, fact: Fact) -> None:
        if holding := self._holding(data.lease, fact):
            holding.ports = data.ports

    @folds(ports.ClusterResolved, CommandRejected)
    def _answered(self, data: ports.ClusterResolved | CommandRejected, fact: Fact) -> None:
        self.state.resolving.discard(fact.ticket or "")
        sent = fact.request
        job = self.state.jobs.get(sent.job or "") if sent else None
        if sent is None or job is None or not isinstance(data, CommandRejected):
            return
        reason = Reason(data.code, data.message)
        if isinstance(sent.data, allocations.RequestAllocation):
            self._refused(job.id, sent.data.allocation, reason, fact)
        elif isinstance(sent.data, ports.AcquirePorts):
            self._refused(job.id, sent.data.lease, reason, fact)
        elif (run := job.runs.get(sent.id)) is not None:
            self._refused(job.id, run.holding, reason, fact)
            run.refused = True
            for at, process in enumerate(run.processes):
                self._end(Process(job, run, at), Exit(process, None, fact.time, "stopped"))

    @folds(nodes.NodeJoined)
    def _node_joined(self, data: nodes.NodeJoined, fact: Fact) -> None:
        roster.enrol(self.state.nodes, data, fact.id)
        if data.ends_in is None:
            self.state.ends.pop(data.node, None)
        self._data_changed(data.node)

    @folds(nodes.NodeEnding)
    def _node_ending(self, data: nodes.NodeEnding, fact: Fact) -> None:
        if (member := self.state.nodes.get(data.node)) and member.join == data.join:
            self.state.ends[data.node] = fact.steady + data.seconds

    @folds(nodes.NodeLeft, nodes.NodeLost)
    def _node_gone(self, data: nodes.NodeLeft | nodes.NodeLost, fact: Fact) -> None:
        if roster.update(self.state.nodes, data):
            self._data_changed(data.node)

    def _data_changed(self, node: str) -> None:
        self.datasets.note_change(node)
        self.changed.update(self._near_data)

    @folds(nodes.NodeDrained, nodes.NodeResumed, nodes.NodeRemoved)
    def _drain_changed(self, data: nodes.NodeDrained | nodes.NodeRemoved, fact: Fact) -> None:
        drained = self.state.drained
        (drained.add if isinstance(data, nodes.NodeDrained) else drained.discard)(data.node)
        self.suspects.pardon(data.node)
        if isinstance(data, nodes.NodeRemoved):
            roster.remove(self.state.nodes, data)
            self.state.ends.pop(data.node, None)

    def _find(self, node: str, news: list[News], fact: Fact) -> list[tuple[Process, News]]:
        """Pair news with its processes, provided that it is from where they were placed."""
        job = self.state.jobs.get(fact.subject)
        pairs = [
            (found, one)
            for one in news
            if (found := self._processes.get(one.id)) and found.job is job
            if found.run.node(found.at) == node
        ]
        if job is not None:
            revision = job.revision + (bool(pairs or job.array.began) if job.array else len(pairs))
            for holding in {found.run.holding: None for found, _ in pairs}:
                self._hear(job, holding, fact)
            job.revision = revision
        return pairs

    @folds(processes.ProcessesStarted)
    def _processes_started(self, data: processes.ProcessesStarted, fact: Fact) -> None:
        for (job, run, at), start in self._find(data.node, data.processes, fact):
            run.pids[at] = start.pid
            if (array := job.array) is not None:
                array.began = True
                if job.spec.replicas and not at:
                    array.started[run.tasks[at]] = fact.time
                if job.spec.keep_up:
                    run.began = fact.time.timestamp()
                if array.refusal and array.refusal.code == endings.NOT_STARTED:
                    array.refusal = None

    @folds(processes.ProcessStuck)
    def _process_stuck(self, data: processes.ProcessStuck, fact: Fact) -> None:
        for (job, run, at), _ in self._find(data.node, [Start(data.process, 0)], fact):
            if at not in run.exits:
                job.stuck[data.process] = data.message

    @folds(processes.ProcessesExited)
    def _processes_exited(self, data: processes.ProcessesExited, fact: Fact) -> None:
        if pairs := self._ends(data.node, data.processes, fact):
            job, run, _ = pairs[-1][0]
            # A rank that fails after its peer says nothing of its own node.
            ends = [end for (_, one, at), end in pairs if one.first_failed in (None, at)]
            if job.array and (lane := job.holdings.get(run.holding)):
                self.suspects.tasks_ended(job.spec, data.node, lane, ends)

    @folds(processes.ProcessesLost)
    def _processes_lost(self, data: processes.ProcessesLost, fact: Fact) -> None:
        message = "its node left or stopped answering"
        for node, ids in data.processes.items():
            ends = [Exit(one, None, fact.time, "lost", None, message) for one in ids]
            self._ends(node, ends, fact)

    def _ends(self, node: str, ends: list[Exit], fact: Fact) -> list[tuple[Process, Exit]]:
        pairs = self._find(node, ends, fact)
        for found, end in pairs:
            self._end(found, end)
        return pairs

    def _end(self, found: Process, end: Exit) -> None:
        """The first word on a process's end is final: a superseded attempt's result is ignored."""
        job, run, at = found
        if at in run.exits:
            return
        job.stuck.pop(end.id, None)
        end = run.exits[at] = endings.as_warned(job.spec, end)
        if holding := job.holdings.get(run.holding):
            holding.live -= 1
        alone = bool(run.tasks) and len(run.slots) == 1
        if not alone and endings.is_failure(end):
            first = run.first_failed
            # A tree that is slow to clear is reported late. Only one node's clock can show that.
            if first is None or (
                run.node(first) == run.node(at) and end.time < run.exits[first].time
            ):
                run.first_failed = at
        if is_over := len(run.exits) == len(run.processes):
            del job.runs[run.id]
        if job.array is None:
            job.attempts[-1].run = run if is_over else None
        elif alone or is_over:
            ranks = [at] if alone else range(len(run.processes))
            for rank in ranks:
                del self._processes[run.processes[rank]]
            if not alone and solo.has_succeeded(job.spec, run):
                at, ranks = 0, [0]
            elif not alone:
                at = endings.culprit(run, job.spec.fatal_codes) or 0
            cut_short = any(endings.was_cut_short(run.exits[rank]) for rank in ranks)
            tasks.ended(job, job.array, run, at, holding.evicted if holding and cut_short else None)
            if pace := self.paces.get(job.id):
                pace.came_back(run.tasks[at], run.exits[at])

    # The driver's own word on a task, which stands only if the log does not have its end first.

    @folds_in_order(TaskCancelled)
    def _task_cancelled(self, data: TaskCancelled, fact: Fact) -> None:
        if (job := self.state.jobs.get(data.job)) is not None:
            array, position = tasks.locate(job, data.task)
            if not array.has_ended(position):
                array.cancelled.add(position)
            self._hear_of_tasks(job, array, [position])

    @folds_in_order(JobRequeuing)
    def _tasks_requeued(self, data: JobRequeuing, fact: Fact) -> None:
        if (job := self.state.jobs.get(data.job)) and (array := job.array):
            meant = {tasks.locate(job, task)[1]: process for task, process in data.tasks.items()}
            for position, process in meant.items():
                if position in array.out and tasks.first_process(job, array, position) == process:
                    array.requeued.add(position)
            self._hear_of_tasks(job, array, meant)

    def _hear_of_tasks(self, job: Job, array: Array, positions: Iterable[int]) -> None:
        job.revision += 1
        self.changed[job.id] = None
        for position in filter(array.out.__contains__, positions):
            self.touched.get(job.id, {})[job.runs[array.out[position]].holding] = None
