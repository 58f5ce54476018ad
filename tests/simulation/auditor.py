"""The promises, checked against the machines' live processes and a fold of the log alone."""

from collections import Counter

import msgspec

from covey_schemas import limits, wire
from covey_schemas.allocations import AllocationGranted, AllocationWaiting
from covey_schemas.base import (
    DEVICE_SCHEDULER,
    JOB_DRIVER,
    PORT_ALLOCATOR,
    PROCESS_MANAGER,
    SERVICES,
)
from covey_schemas.envelopes import Fact
from covey_schemas.jobs import JobAccepted, JobEnded, JobFailed, JobRetrying
from covey_schemas.nodes import (
    NodeDrained,
    NodeEnding,
    NodeJoined,
    NodeLeft,
    NodeLost,
    NodeRemoved,
    NodeResumed,
)
from covey_schemas.ports import PortsReserved
from covey_schemas.processes import Launch, ProcessesExited
from covey_services.cores import build
from covey_services.kernel.fold import Fold
from tests.simulation.changes import ChangeAudit
from tests.simulation.clock import Violation, require
from tests.simulation.extremist import PREFIX
from tests.simulation.queue_audit import QueueAudit
from tests.simulation.rights_audit import RightsAudit
from tests.simulation.stalls import StallAudit

_MOST_IDLE_MESSAGES = 400
_OWN_FAULTS = {"exit", "time_limit", "start_failed", "tasks_failed", "stalled"}
_NODES_FAULTS = {"node_lost", "data_moved"}


class Auditor:
    """Each check runs at the step that could break it: a spawn, a logged message, a read."""

    def __init__(self, world):
        self.world = world
        self._starts = {}
        self._codes = {}
        self._runs_as = {}
        self._signals_asked = {}
        self._idle_messages = 0
        self.stalls = StallAudit(world)
        self.start_over([])

    def start_over(self, log):
        self.fold = Fold([build(name) for name in SERVICES])
        self._length = 0
        self._outcomes = {}
        self._answers = {}
        self._retried, self._had_choice = {}, {}
        self._choice_changed = False
        self._ends = {}
        self._queue = QueueAudit(self.world.tally)
        self.changes = ChangeAudit(self.world.tally, self._signals_asked)
        self._rights = RightsAudit(self.world.tally, self._runs_as) if self.world.verified else None
        for delivery in log:
            self._audit(delivery)

    def something_happened(self):
        self._idle_messages = 0

    def ordered(self, delivery):
        if self._rights and isinstance(order := wire.decode_order(delivery.body), Launch):
            self._rights.launched(order)

    def started(self, machine, process):
        self.something_happened()
        self.world.story.note(f"{machine.name} runs {process.id} {process.devices} {process.ports}")
        self.world.tally["processes"] += 1
        first = self._starts.get(process.id)
        require(not first, f"{process.id} started twice: on {first}, and on {machine.name}")
        self._starts[process.id] = machine.name
        if self._rights:
            self._rights.runs(process.id, process.user, "runs")
        held = Counter()
        for one in machine.processes.values():
            held.update({f"{kind} {name}": share for kind, name, share in one.devices})
            held.update(f"port {port}" for port in one.ports)
        _require_single(held, f"has too many live holders on {machine.name}")

    def ended(self, machine, process, code):
        self.something_happened()
        self.world.story.note(f"{machine.name} ends {process.id} with {code}")
        self.stalls.ended(process, code)
        self._codes[process.id] = 128 - code if code < 0 else code

    def logged(self, delivery):
        self.world.story.logged(self._length, delivery)
        self._idle_messages += 1
        require(self._idle_messages < _MOST_IDLE_MESSAGES, "the log grows while nothing happens")
        self._audit(delivery)

    def replied(self, answer):
        logged = self._answers.get(answer.ticket)
        require(logged and logged.id == answer.id, f"a caller heard {answer}, which is not logged")

    def compare(self, session):
        """A settled service that has read the whole log must hold what the log alone gives."""
        if session.offset + 1 == self._length:
            self.world.tally["comparisons"] += 1
            for name, core in session.host.fold.cores.items():
                if core.state != (folded := self.fold.cores[name].state):
                    where = _difference(core.state, folded)
                    raise Violation(f"the live {name} differs from the fold of the log at {where}")

    def check_accounts(self):
        self._queue.check_accounts(self.fold.cores[PROCESS_MANAGER], now=2e9)

    def unrest(self):
        """The first thing that is unfinished, held or running, or None when all is at rest."""
        return next(self._unrest(), None)

    def _unrest(self):
        cores = self.fold.cores
        for job, count in self._outcomes.items():
            if not count:
                yield f"job {job} has no outcome"
        yield from (f"{ticket} has no answer" for ticket in self.fold.inbox.pending)
        yield from (f"{name} got no reply" for name in self.world.callers.unanswered)
        scheduler, manager = cores[DEVICE_SCHEDULER].state, cores[PROCESS_MANAGER].state
        yield from (f"the allocation {name} is held" for name in scheduler.allocations)
        yield from (f"the lease {name} is held" for name in cores[PORT_ALLOCATOR].state.leases)
        yield from (f"the process {name} is remembered" for name in manager.processes)
        for machine in self.world.machines:
            name = machine.name
            yield from (f"{one.id} runs on {name}" for one in machine.processes.values())
            if not (machine.node and machine.node.connected) or machine.node.keeper.live:
                yield f"{name} is not connected and idle"
            if name not in scheduler.nodes or cores[DEVICE_SCHEDULER].fleet.machines[name].closed:
                yield f"{name} gets no work"

    def _audit(self, delivery):
        message = wire.decode(*delivery)
        self._length += 1
        require(message is not None, "the log holds a message that cannot be read")
        if not self.fold.fence.admits(message):
            return
        self.fold.apply(message)
        if not isinstance(message, Fact):
            self._queue.command(message)
            self.changes.command(message)
            self.stalls.command(message)
            if self._rights:
                self._rights.command(delivery.key, message)
            return
        if self._rights:
            self._rights.fact(message)
        machines = self.fold.cores[DEVICE_SCHEDULER].fleet.machines
        # A node that is settling after a reconnection can be the one that is kept for a waiter.
        usable = [name for name, one in machines.items() if one.closed in (None, "settling")]
        # One that ends may be of no use to the waiter, so it is not the one that is kept.
        usable = [name for name in usable if machines[name].report.ends_in is None]
        self._queue.fact(message, usable)
        self.changes.fact(message)
        if message.ticket is not None:
            require(message.ticket not in self._answers, f"{message.cause} was answered twice")
            self._answers[message.ticket] = message
        if isinstance(message.data, NodeDrained | NodeResumed | NodeLost | NodeLeft | NodeEnding):
            self._choice_changed = True
        match data := message.data:
            case JobAccepted():
                require(data.job not in self._outcomes, f"job {data.job} was accepted twice")
                self._outcomes[data.job] = 0
            case JobEnded():
                self._check_outcome(data)
            case NodeRemoved():
                self.world.tally[data.TYPE] += 1
            case AllocationGranted():
                self._check_grants()
                self._check_ends(data, message)
                self._check_retry(data, message)
            case NodeJoined() if data.ends_in is None:
                self._ends.pop(data.node, None)
            case NodeEnding():
                member = self.fold.cores[DEVICE_SCHEDULER].state.nodes.get(data.node)
                if member and member.join == data.join:
                    self._ends[data.node] = message.steady + data.seconds
            case AllocationWaiting():
                self.world.tally["waits for a lasting node"] += " sooner." in data.reason.message
                self.world.tally["waits for another node"] += data.avoiding
            case JobRetrying():
                failed = data.reason.code in ("exit", "start_failed")
                failed = failed and self._had_choice.get(data.job)
                self._retried[data.job] = (data.failure.node, message.steady) if failed else None
            case NodeDrained() if data.seconds:
                self._check_suspension(data.node)
            case PortsReserved():
                self._check_leases()
            case ProcessesExited():
                # The driver may decide on this before it has read of a node that joins later.
                self._had_choice[message.subject] = len(machines) > 1
                for end in data.processes:
                    true = end.cause != "exit" or end.exit_code == self._codes.get(end.id)
                    require(true, f"{end.id} did not exit with {end.exit_code}")

    def _check_outcome(self, data):
        require(self._outcomes.get(data.job) == 0, f"job {data.job} ended twice")
        self._outcomes[data.job] = 1
        self.world.tally[data.TYPE] += 1
        if isinstance(data, JobFailed) and not data.job.startswith(PREFIX):
            fair = data.reason.code in _OWN_FAULTS | _NODES_FAULTS
            require(fair, f"the bystander {data.job} failed: {data.reason}")
        if isinstance(data, JobFailed):
            require(data.reason.code != "internal", f"job {data.job} failed: {data.reason}")
            self.world.tally["jobs past a limit"] += data.reason.code == "limit"
        if isinstance(data, JobFailed) and "could not start" in data.reason.message:
            unfair = "still holds" in data.reason.message
            require(not unfair, f"job {data.job} failed for another's process: {data.reason}")
        require(self.fold.cores[JOB_DRIVER].state.jobs[data.job].outcome, "an outcome was ignored")

    def _check_suspension(self, node):
        self.world.tally["suspensions"] += 1
        (machine,) = (one for one in self.world.machines if one.name == node)
        was_sick = node in self.world.broken or machine.full_until
        require(was_sick, f"{node} was suspended, though nothing was wrong with it")

    def _check_retry(self, grant, fact):
        """A lone process goes back to where it failed only after its wait, or if it must."""
        job = self.fold.cores[JOB_DRIVER].state.jobs.get(fact.subject)
        if not (retried := self._retried.pop(fact.subject, None)) or job.id.startswith(PREFIX):
            return
        node, since = retried
        untried = len({one.failure.node for one in job.attempts if one.failure}) == 1
        if [slot.node for slot in grant.slots] == [node] and untried and not self._choice_changed:
            waited = fact.steady - since
            require(
                waited > limits.RETRY_WAIT_SECONDS - 1, f"job {job.id} went back to {node} at once"
            )

    def _check_ends(self, grant, fact):
        """The request is as the scheduler knew it, since the limit may be changed meanwhile."""
        held = self.fold.cores[DEVICE_SCHEDULER].state.allocations[grant.allocation]
        for node in {slot.node for slot in grant.slots} & self._ends.keys():
            self.world.tally["grants on nodes that end"] += 1
            needs, left = held.request.lasts or 0, self._ends[node] - fact.steady
            require(needs < left, f"{grant.allocation} needs {needs} s, and {node} ends in {left}")

    def _check_grants(self):
        held = Counter()
        for allocation in self.fold.cores[DEVICE_SCHEDULER].state.allocations.values():
            for slot in allocation.slots or ():
                for device in slot.devices:
                    held[f"{device.type} {device.id} of {slot.node}"] += device.share
        _require_single(held, "is granted twice")

    def _check_leases(self):
        held = Counter(
            f"port {port} of {node}"
            for lease in self.fold.cores[PORT_ALLOCATOR].state.leases.values()
            for node, ports in lease.reservation.ports.items()
            for port in ports
        )
        _require_single(held, "is leased twice")


def _require_single(held, complaint):
    for thing, amount in held.items():
        require(amount <= 1, f"{thing} {complaint}")


def _difference(live, folded):
    if isinstance(live, msgspec.Struct) and type(live) is type(folded):
        live, folded = map(msgspec.structs.asdict, (live, folded))
    if isinstance(live, list) and isinstance(folded, list):
        live, folded = dict(enumerate(live)), dict(enumerate(folded))
    if isinstance(live, dict) and isinstance(folded, dict):
        for key in {**live, **folded}:
            one, other = live.get(key), folded.get(key)
            if one != other:
                return f".{key}{_difference(one, other)}"
    return f": {live} against {folded}"
