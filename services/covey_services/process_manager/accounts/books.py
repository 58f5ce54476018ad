"""How jobs, grants and releases become entries in the accounts of users, labels and nodes."""

from msgspec import Struct, field

from covey_schemas import limits
from covey_schemas.allocations import Group, RequestAllocation
from covey_schemas.envelopes import Fact
from covey_schemas.quotas import Quotas
from covey_schemas.resources import GPU, Slot
from covey_schemas.usage import LABEL, NODE, OTHER, USER, GpusMeasured
from covey_services.process_manager.accounts.timeline import MICRO, Tally, Timeline

_STEPS_REMEMBERED = 100


class Part(Struct, array_like=True, omit_defaults=True, gc=False):
    """What an allocation holds on one node, in millionths, and that node's account."""

    account: int
    cpus: int = 0
    gpus: dict[str, int] = {}


class Hold(Struct, omit_defaults=True, gc=False):
    """An allocation, from its request to its release. Once granted, it has `parts` by node."""

    job: str | None
    accounts: list[int]
    cores: list[tuple[int, int]]
    """For each group of slots, how many they are and the cores of each."""
    parts: dict[str, Part] = {}
    since: float = 0
    warned: bool = False
    stopped: bool = False
    """These two say what the latest `gpu.idle` about it said."""


class Tab(Struct, omit_defaults=True, gc=False):
    """A job, until it has ended and has no `holds` left."""

    accounts: list[int]
    holds: int = 0
    counted: set[int] = set()
    """The accounts in which it counts as under way."""
    ended: bool = False


class Books(Struct):
    """Only `measured`, and what a hold has of `gpu.idle`, are the process manager's own word.

    Times are on the steady clock.
    """

    columns: dict[str, dict[str, int]] = {}
    """The accounts' numbers, by `user`, `node` or `label:KEY`, and then by name."""
    opened: int = 0
    tabs: dict[str, Tab] = {}
    holds: dict[str, Hold] = {}
    held: Timeline = field(default_factory=Timeline)
    measured: Timeline = field(default_factory=Timeline)
    skews: list[tuple[float, int]] = []
    """Since when the steady clock was how far ahead of the wall's."""
    quotas: Quotas = field(default_factory=Quotas)
    """For their groups' members."""

    @property
    def takes_new_keys(self) -> bool:
        return len(self.columns.keys() - {USER, NODE}) < limits.USAGE_LABEL_KEYS

    def _account(self, column: str, name: str) -> int:
        names = self.columns.setdefault(column, {})
        if name not in names:
            crowded = column.startswith(LABEL) and self.opened >= limits.USAGE_ACCOUNTS
            name = OTHER if crowded or len(names) >= limits.USAGE_NAMES else name
            self.opened += name not in names
        return names.setdefault(name, self.opened)

    def accept(self, job: str, user: str | None, labels: dict[str, str]) -> None:
        """Open a job's tab."""
        accounts = [self._account(USER, user or "")]
        for key, value in labels.items():
            if LABEL + key in self.columns or self.takes_new_keys:
                accounts.append(self._account(LABEL + key, value))
        # If the id is used again while the earlier job's release is on its way, both share a tab.
        tab = self.tabs.setdefault(job, Tab(accounts))
        tab.accounts, tab.ended = accounts, False

    def end(self, job: str) -> None:
        """Note that a job will ask for nothing more."""
        if (tab := self.tabs.get(job)) is not None:
            tab.ended = True
            if not tab.holds and self.tabs.pop(job).counted:
                ends = dict.fromkeys(sorted(tab.counted), Tally(ended=1))
                self.held.add(self.held.end, self.held.end, ends)

    def request(self, asked: RequestAllocation, job: str | None, user: str | None) -> None:
        """Note whose an allocation is, unless it is known."""
        if asked.allocation not in self.holds:
            if (tab := self.tabs.get(job or "")) is not None:
                tab.holds += 1
            accounts = tab.accounts if tab else [self._account(USER, user or asked.user or "")]
            groups = asked.groups or [Group(asked.count, asked.resources)]
            cores = [(one.count, round(one.resources.cpus * MICRO)) for one in groups]
            self.holds[asked.allocation] = Hold(job, accounts, cores)

    def grant(self, name: str, slots: list[Slot], steady: float) -> Hold | None:
        """Start to charge for an allocation. Return it, unless it is unknown or charged already."""
        if (hold := self.holds.get(name)) is None or hold.parts:
            return None
        cores = [cpus for count, cpus in hold.cores for _ in range(count)]
        # An elastic gang's further slots are like its last.
        cores += cores[-1:] * (len(slots) - len(cores))
        for slot, cpus in zip(slots, cores, strict=True):
            if (part := hold.parts.get(slot.node)) is None:
                part = hold.parts[slot.node] = Part(self._account(NODE, slot.node))
            part.cpus += cpus
            for one in slot.devices:
                if one.type == GPU:
                    part.gpus[one.id] = part.gpus.get(one.id, 0) + round(one.share * MICRO)
        hold.since, tallies = steady, _tallies(hold, 1)
        if (tab := self.tabs.get(hold.job or "")) is not None:
            for account in tallies.keys() - tab.counted:
                tallies[account].begun = 1
                tab.counted.add(account)
        self.held.add(time := round(steady * MICRO), time, tallies)
        return hold

    def release(self, name: str, steady: float) -> Hold | None:
        """Stop charging for an allocation, and return it."""
        if (hold := self.holds.pop(name, None)) is None:
            return None
        tallies = _tallies(hold, -1) if hold.parts else {}
        if (tab := self.tabs.get(hold.job or "")) is not None:
            tab.holds -= 1
            if tab.ended and not tab.holds:
                for account in sorted(self.tabs.pop(hold.job or "").counted):
                    tallies.setdefault(account, Tally()).ended = 1
        if tallies:
            self.held.add(time := round(steady * MICRO), time, tallies)
        return hold

    def measure(self, data: GpusMeasured, steady: float, timeline: Timeline) -> None:
        """Enter readings. They open no account, since others' messages do that."""
        tallies = {
            account: Tally(measured=in_units(one.measured), busy=in_units(one.busy))
            for column, measures in data.use.items()
            for name, one in measures.items()
            if (account := self.columns.get(column, {}).get(name)) is not None
        }
        timeline.add(round((steady - data.seconds) * MICRO), round(steady * MICRO), tallies)

    def note_clocks(self, fact: Fact) -> None:
        """A skew is rounded, so a change by one second may be none."""
        if not self.skews or abs(fact.skew - self.skews[-1][1]) > 1:
            self.skews = [*self.skews[1 - _STEPS_REMEMBERED :], (fact.steady, fact.skew)]

    def steady(self, wall: float) -> float:
        """When the wall clock last showed this time, or stepped over it."""
        limit, skew = float("inf"), 0
        for since, skew in reversed(self.skews):
            if wall + skew >= since:
                break
            limit = since
        return min(wall + skew, limit)


def in_units(gpu_seconds: float) -> int:
    """As a Tally has them."""
    return round(gpu_seconds * MICRO * MICRO)


def _tallies(hold: Hold, sign: int) -> dict[int, Tally]:
    tallies: dict[int, Tally] = {}
    for part in hold.parts.values():
        gpus, cpus = sign * sum(part.gpus.values()), sign * part.cpus
        for account in (*hold.accounts, part.account):
            if (tally := tallies.get(account)) is None:
                tallies[account] = Tally(gpus, cpus)
            else:
                tally.gpus += gpus
                tally.cpus += cpus
    return tallies
