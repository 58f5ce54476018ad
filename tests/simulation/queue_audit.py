"""Quotas, pre-emption, starvation and the accounts, judged from the log without the cores."""

from collections import Counter
from dataclasses import dataclass, field

from msgspec.structs import replace

from covey_schemas import allocations, jobs, nodes, quotas
from covey_schemas.usage import GetUsage
from tests.simulation.clock import require

_NODE = Counter(gpus=2, cpus=4)
_CHANGES = (
    *(nodes.NodeJoined, nodes.NodeLeft, nodes.NodeLost, nodes.NodeDrained, nodes.NodeResumed),
    *(quotas.QuotaChanged, quotas.QuotaCleared, quotas.ConfigChanged),
    *(allocations.AllocationPreempted, allocations.AllocationsUpdated),
    allocations.AllocationResizing,
)


@dataclass(eq=False)
class Entry:
    """An allocation. `passers` have started since it was first in the queue, and overdue."""

    request: allocations.RequestAllocation
    job: str | None
    user: str
    asked: float
    slots: list | None = None
    since: float = 0
    charged: float = 0
    late: bool = False
    claims: bool = False
    passers: list = field(default_factory=list)

    def on(self, node=None):
        held = Counter()
        for slot, need in zip(self.slots, self.request.needs(len(self.slots)), strict=True):
            if node in (None, slot.node):
                held.update(cpus=need.cpus, gpus=sum(one.share for one in slot.devices))
        return held

    @property
    def place(self):
        return -self.request.priority, self.request.age or self.asked


class QueueAudit:
    def __init__(self, tally):
        self._tally = tally
        self._entries, self._quotas, self._config = {}, quotas.Quotas(), quotas.Config()
        self._commands, self._preemptible, self._used = {}, set(), Counter()
        self._charged, self._arriving = 0, {}

    def command(self, request):
        self._commands[request.ticket] = request
        if request.job and isinstance(data := request.data, allocations.RequestAllocation):
            self._arriving[request.ticket] = Entry(data, request.job, data.user or "", float("inf"))

    def fact(self, fact, open_nodes):
        data, asked = fact.data, self._commands.get(fact.ticket)
        self._arriving.pop(fact.ticket, None)
        if isinstance(data, _CHANGES):
            for entry in self._entries.values():
                entry.passers = []
        match data:
            case jobs.JobAccepted() if self._is_preemptible(asked.data):
                self._preemptible.add(data.job)
            case quotas.QuotaChanged() | quotas.QuotaCleared():
                self._quotas.apply(data)
            case quotas.ConfigChanged():
                self._config = data.config
            case allocations.AllocationWaiting() | allocations.AllocationGranted():
                if data.allocation not in self._entries:
                    user = asked.user or asked.data.user or ""
                    self._entries[data.allocation] = Entry(asked.data, asked.job, user, fact.steady)
                entry = self._entries[data.allocation]
                if isinstance(data, allocations.AllocationWaiting):
                    self._tally["waits on a quota"] += data.reason.code == "quota"
                elif entry.slots is None:
                    entry.slots, entry.since = data.slots, fact.steady
                    entry.charged = self._charge(fact)
                    entry.late = self._is_overdue(entry, fact.steady)
                    self._check_quotas(entry.user, entry.on())
                    self._check_size(entry)
                    self._check_passing(entry, open_nodes)
            case allocations.AllocationsUpdated():
                for entry in (one for one in self._entries.values() if one.job == fact.subject):
                    limit = data.time_limit or entry.request.time_limit
                    entry.request = replace(entry.request, priority=data.priority, time_limit=limit)
            case allocations.AllocationPreempted():
                self._check_preemption(data, fact.steady)
            case allocations.AllocationResizing():
                self._check_resize(data, fact.steady)
            case allocations.AllocationReleased():
                if (entry := self._entries.pop(data.allocation, None)) and entry.slots:
                    for kind, amount in entry.on().items():
                        self._used[entry.user, kind] += amount * (
                            self._charge(fact) - entry.charged
                        )

    def _is_preemptible(self, command):
        if isinstance(command, jobs.SubmitJob):
            return command.preemptible
        return command.spec.preemptible if command.spec else command.job in self._preemptible

    def _charge(self, fact):
        """Another machine may date an event before the last. The accounts never run back."""
        self._charged = max(self._charged, fact.steady)
        return self._charged

    def _check_quotas(self, user, added):
        for quota in (self._quotas.of(user), *self._quotas.groups_of(user)):
            held = Counter()
            for one in self._entries.values():
                if one.slots and one.user in (quota.members or [user]):
                    held.update(one.on(), jobs=1)
            for kind in (*+added, "jobs"):
                most = getattr(quota, kind)
                within = most is None or held[kind] <= most + 1e-6
                require(within, f"{quota.name} holds {held[kind]} {kind}, past a quota of {most}")

    def _check_preemption(self, data, now):
        self._tally["pre-emptions"] += 1
        victim, claimant = self._entries[data.allocation], self._entries[data.claimant]
        require(victim.job in self._preemptible, f"job {victim.job} is not pre-emptible")
        ran = now - victim.since
        require(ran > self._config.preempt_after - 0.01, f"it was pre-empted after only {ran} s")
        require(claimant.slots is None, f"{data.claimant} pre-empts, though it is granted")
        claimant.claims = True

    def _check_size(self, entry):
        least, size = len(entry.request.needs()), len(entry.slots)
        require(least <= size <= least + entry.request.more, f"job {entry.job} has {size} slots")
        self._tally["gangs above their least size"] += size > least

    def _check_resize(self, data, now):
        gang, config = self._entries[data.allocation], self._config
        why = "a claim" if data.claimant else data.reason.message.rpartition(" ")[2]
        self._tally[f"resizes for {why}"] += 1
        left = len(gang.slots) - len(data.ceded)
        require(left >= len(gang.request.needs()), f"job {gang.job} gives up its least size")
        pause = min(config.resize_after, config.preempt_after if data.claimant else now)
        early = now - gang.since < pause - 0.01 and why != "drained"
        require(not early, f"job {gang.job} is resized without a pause")
        if data.claimant:
            self._entries[data.claimant].claims = True

    def _is_overdue(self, entry, now):
        return now >= entry.asked - (entry.request.waited or 0) + self._config.hold_after

    def _check_passing(self, passer, open_nodes):
        """Those who pass the oldest waiter once it is overdue must leave it a node."""
        entries = self._entries.values()
        waiting = [one for one in entries if one.slots is None]
        if not waiting or self._config.queue != "fair" or self._quotas != quotas.Quotas():
            return
        first = min(waiting, key=lambda one: one.place)
        wanted, now = first.request, passer.since
        plain = wanted.count == 1 and not (wanted.groups or wanted.strict or wanted.avoid)
        plain = plain and wanted.resources == type(wanted.resources)(gpus=wanted.resources.gpus)
        others = [one for one in entries if one is not first]
        excused = any(
            (one.claims and one.slots is None) or (one.late and one.user == first.user)
            for one in others
        )
        # Only a user's oldest is overdue, and that may be a retry which awaits its answer.
        own = (one for one in self._arriving.values() if one.user == first.user)
        excused = excused or any(one.place < first.place for one in own)
        excused = excused or passer.request.resizes or passer.claims or passer.place < first.place
        excused = excused or passer.request.time_limit is not None or wanted.runtime
        if excused or not plain or not self._is_overdue(first, now - 0.01):
            first.passers = []
            return
        if (need := wanted.resources.gpus) > 2 or not open_nodes:
            return
        self._tally["overdue waiters passed"] += 1
        first.passers = [one for one in (*first.passers, passer) if one in others]
        left = (
            _NODE - sum((one.on(node) for one in first.passers), Counter()) for node in open_nodes
        )
        spared = any(free["gpus"] >= need and free["cpus"] >= 1 for free in left)
        require(spared, f"{wanted.allocation} starves: later work has taken every node")

    def check_accounts(self, manager, now):
        """Once nothing is held."""
        by_user, by_node = (manager.usage(GetUsage(by), now).rows for by in ("user", "node"))
        told = Counter()
        for row in by_user:
            told[row.name or "", "gpus"], told[row.name or "", "cpus"] = (
                row.gpu_hours,
                row.cpu_hours,
            )
        for key in {*told, *self._used}:
            seconds = told[key] * 3600
            require(abs(seconds - self._used[key]) < 0.01, f"usage of {key} is {seconds} s")
        difference = sum(r.cpu_hours for r in by_user) - sum(r.cpu_hours for r in by_node)
        require(abs(difference) < 1e-9, "usage by node does not add up to usage by user")
