"""Which nodes to start and to end. It has no I/O, clock or randomness.

Each round is `observe`, then `offers` to the scheduler, then `decide` on its answer. Every step
follows from what is seen, so that a successor needs only the nodes' names to carry on.
"""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from covey.provision import offering
from covey.provision.kinds import Kind
from covey_schemas import limits
from covey_schemas.backoff import Backoff
from covey_schemas.jobs import JobView
from covey_schemas.nodes import NodeView
from covey_schemas.supply import MOST_KINDS, Demand, Offer
from covey_schemas.units import format_duration, seconds

DRAINED = "idle, so its provisioner ends it"
FIRST_PAUSE, LONGEST_PAUSE = 5, 600
PROVEN_SECONDS = 60
"""A node that is lost sooner than this counts as a failed start."""
REPEAT_SECONDS = 10
REMEMBERED_SECONDS = 3600
"""For so long after a kind's last node, what that node really had counts."""

_NAME = re.compile(r"(.+)-od-[0-9a-f]{6}")
_FORMER = Kind(cpus=1, max=0, idle=0, start=["false"])
"""Stands for a kind that the file no longer has."""
_LONGEST_PROBLEM = 300


def node_name(kind: str, digits: str) -> str:
    """No name is used twice, so a late node is never taken for a new one."""
    return f"{kind}-od-{digits}"


class Status(NamedTuple):
    """What a provider knows of a node. One that has `ended` with no `detail` never began."""

    state: Literal["queued", "running", "ended", "unknown"]
    detail: str | None = None


Verb = Literal[
    "start", "drain", "resume", "stop", "withdraw", "terminate", "kill", "remove", "forget"
]


class Step(NamedTuple):
    """`subject` is a kind for `start`, and otherwise a node."""

    verb: Verb
    subject: str


@dataclass
class Node:
    """One of the provisioner's nodes. Its times are of this run alone."""

    kind: str
    view: NodeView | None = None
    status: Status = field(default_factory=lambda: Status("unknown"))
    is_new: bool = False
    """This run started it, and so saw it join."""
    running: float | None = None
    joined: float | None = None
    life: float | None = None
    wanted: float | None = None
    """When it was last seen in use, or counted on."""
    ending: float | None = None
    told: dict[str, float] = field(default_factory=dict)

    @property
    def is_present(self) -> bool:
        return self.view is not None and self.view.state != "lost"


@dataclass
class Trouble:
    """A kind's failed starts. A node that joins ends the pause, and one that lasts the doubling."""

    pauses: Backoff = field(default_factory=lambda: Backoff(FIRST_PAUSE, LONGEST_PAUSE))
    until: float = -math.inf
    problem: str | None = None


class Planner:
    """`nodes` is all that must be stored. `news` is for whoever watches."""

    def __init__(self, kinds: Mapping[str, Kind], stored: Mapping[str, str]) -> None:
        self.kinds = kinds
        self.nodes = {name: Node(kind) for name, kind in stored.items()}
        self.closing = False
        """Start nothing, and end at once whatever is not in use."""
        self.news: list[str] = []
        self._troubles = {name: Trouble() for name in kinds}
        self._seen: dict[str, tuple[NodeView, float | None, float]] = {}

    def started(self, name: str, kind: str) -> None:
        """Note a node before anything is done to start it."""
        self.nodes[name] = Node(kind, is_new=True)

    def in_doubt(self, views: Iterable[NodeView]) -> list[str]:
        """The nodes about which providers must be asked."""
        present = {view.name for view in views if view.state != "lost"}
        return [name for name in self.nodes if name not in present]

    def observe(self, views: list[NodeView], statuses: Mapping[str, Status], now: float) -> None:
        """Take the cluster's nodes, and the providers' word on those `in_doubt`."""
        known = {view.name: view for view in views}
        for name in known.keys() - self.nodes.keys():
            # It has joined after it was given up, or the stored names were lost.
            if (match := _NAME.fullmatch(name)) and match[1] in self.kinds:
                self.nodes[name] = Node(match[1])
        for name, node in self.nodes.items():
            node.view, node.status = known.get(name), statuses.get(name, Status("unknown"))
            if node.view is not None and node.is_present:
                self._note_present(node, node.view, now)
            elif node.ending is None:
                self._note_absent(name, node, now)

    def _note_present(self, node: Node, view: NodeView, now: float) -> None:
        trouble = self._troubles.get(node.kind, Trouble())
        if node.joined is None:
            node.joined, node.wanted, node.ending = now, now, None
            if node.is_new:
                self.news.append(f"{view.name} has joined")
                node.life, trouble.problem, trouble.until = view.ends_in, None, -math.inf
        if node.is_new and not trouble.problem and now >= node.joined + PROVEN_SECONDS:
            trouble.pauses.reset()
        self._seen[node.kind] = view, node.life, now

    def _note_absent(self, name: str, node: Node, now: float) -> None:
        state, detail = node.status
        if node.view is not None or node.joined is not None:
            node.ending = now
            self.news.append(f"{name} is gone")
            lasted = math.inf if node.joined is None else now - node.joined
            if node.is_new and lasted < min(PROVEN_SECONDS, (node.life or math.inf) / 2):
                self._fail(node, f"{name} was lost {format_duration(lasted)} after it joined", now)
        elif state == "ended":
            node.ending = now
            if detail and "withdraw" not in node.told:
                self._fail(node, detail, now)
        elif state == "queued":
            node.running = None
        elif state == "running":
            node.running = now if node.running is None else node.running
            if now >= node.running + (patience := seconds(self._kind(node).join_within)):
                node.ending, said = now, f": {detail}" if detail else ""
                self._fail(node, f"{name} did not join in {format_duration(patience)}{said}", now)

    def _fail(self, node: Node, problem: str, now: float) -> None:
        if (trouble := self._troubles.get(node.kind)) is None:
            return
        # Starts that were made together fail together, and count once.
        if now >= trouble.until:
            trouble.until = now + trouble.pauses.next()
        trouble.problem = problem[:_LONGEST_PROBLEM]
        pause = format_duration(trouble.until - now)
        self.news.append(f"no start of {node.kind} for {pause}, since one failed: {problem}")

    def _kind(self, node: Node) -> Kind:
        return self.kinds.get(node.kind, _FORMER)

    def offers(self, now: float) -> list[Offer]:
        """What can be had of each kind. A node counts against `max` until it is wholly gone."""
        offers, counts = [], Counter(node.kind for node in self.nodes.values())
        for name, kind in self.kinds.items():
            own = {n: node for n, node in self.nodes.items() if node.kind == name}
            live = [n for n, node in own.items() if node.is_present or node.ending is None]
            delays = (n.status.detail for n in own.values() if n.status.state == "queued")
            trouble, (view, life, when) = (
                self._troubles[name],
                self._seen.get(name, (None, None, 0)),
            )
            is_open = not self.closing and now >= trouble.until
            offers.append(
                offering.describe(
                    name,
                    kind,
                    view if now < when + REMEMBERED_SECONDS else None,
                    life if now < when + REMEMBERED_SECONDS else None,
                    nodes=live,
                    room=max(0, kind.max - counts[name]) * is_open,
                    note=next((delay[:_LONGEST_PROBLEM] for delay in delays if delay), None),
                    problem=trouble.problem,
                )
            )
        for name in counts.keys() - self.kinds.keys():
            present = [n for n, node in self.nodes.items() if node.kind == name and node.is_present]
            offers.append(Offer(name, _FORMER.cpus, nodes=present))
        return offers[:MOST_KINDS]

    def decide(self, demand: Demand, now: float) -> list[Step]:
        """`demand` must have been asked for after the views were."""
        steps = []
        for name, count in demand.start.items():
            if self._troubles[name].problem:
                # One at a time, until it is known that starts work again.
                own = (node for node in self.nodes.values() if node.kind == name)
                count = min(count, all(node.view is not None for node in own))
            steps += [Step("start", name)] * count
        for name, node in self.nodes.items():
            if node.wanted is None or name in demand.needed:
                node.wanted = now
            verbs = self._present if node.is_present else self._absent
            steps += [Step(verb, name) for verb in verbs(name, node, demand, now)]
        return steps

    def _is_unwanted(self, name: str, node: Node, demand: Demand, now: float) -> bool:
        ripe = now >= (node.wanted or 0) + seconds(self._kind(node).idle)
        return self.closing or (ripe and name not in demand.needed)

    def _present(self, name: str, node: Node, demand: Demand, now: float) -> Iterator[Verb]:
        assert node.view is not None
        is_drained = node.view.reason == DRAINED
        if name not in demand.unused or node.view.processes:
            node.wanted, node.ending, node.told = now, None, {}
            if is_drained:
                yield "resume"
        elif is_drained or node.ending is not None:
            # This look came after the drain, so nothing can be placed there any more.
            node.ending = now if node.ending is None else node.ending
            if not is_drained and node.view.state == "ready":
                node.wanted, node.ending, node.told = now, None, {}
            elif self._is_due(node, "stop", now):
                yield "stop"
            yield from self._force(node, now)
        else:
            if (ago := demand.unused[name]) is not None:
                node.wanted = max(node.wanted or 0, now - ago)
            if self._is_unwanted(name, node, demand, now):
                yield "drain"

    def _absent(self, name: str, node: Node, demand: Demand, now: float) -> Iterator[Verb]:
        if node.status.state == "ended":
            yield "forget" if node.view is None else "remove"
        elif node.ending is not None:
            yield from self._force(node, now)
        elif self.closing:
            node.ending = now
            yield from self._force(node, now)
        else:
            # One that has begun may join at any moment. It is drained then, like any other.
            can_go = node.status.state == "queued" and self._is_unwanted(name, node, demand, now)
            if can_go and self._is_due(node, "withdraw", now):
                yield "withdraw"

    def _force(self, node: Node, now: float) -> Iterator[Verb]:
        """A command whose node has joined gets time to end by itself, since it may tidy up."""
        patience = seconds(self._kind(node).end_within)
        has_joined = node.view is not None or node.joined is not None
        if node.ending is None or now < node.ending + patience * has_joined:
            return
        if "terminate" not in node.told:
            node.told["terminate"] = now
            yield "terminate"
        elif now >= node.told["terminate"] + patience and self._is_due(node, "kill", now):
            yield "kill"

    def _is_due(self, node: Node, verb: Verb, now: float) -> bool:
        if is_due := now >= node.told.get(verb, -math.inf) + REPEAT_SECONDS:
            node.told[verb] = now
        return is_due

    def in_use(self, demand: Demand) -> list[str]:
        """The nodes on which something runs."""
        present = ((name, node.view) for name, node in self.nodes.items() if node.is_present)
        return [n for n, view in present if n not in demand.unused or (view and view.processes)]


def lanes(jobs: Iterable[JobView]) -> dict[str, int]:
    """How many tasks each array could run at once. One that pauses before a retry could not."""
    return {
        job.job: min(
            max(0, job.array.running + job.array.waiting - job.array.retrying),
            job.spec.get("max_parallel") or limits.LANES,
            limits.LANES,
        )
        for job in jobs
        if job.array is not None and job.array.waiting
    }
