"""The loop around the planner: it looks, asks the scheduler, and carries out each step."""

import asyncio
import logging
import math
import os
import secrets
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from covey.client.cluster import AsyncCluster
from covey.provision import planning, store
from covey.provision.commands import Commands
from covey.provision.kinds import Kind
from covey.provision.planning import Planner, Status, Step
from covey.provision.slurm import Slurm
from covey_schemas import senders
from covey_schemas.errors import Code, CoveyError, Rejected, Unavailable
from covey_schemas.nodes import ListNodes, StopNode
from covey_schemas.supply import REPORT_SECONDS, Demand, GetDemand, Offer, ReportSupply
from covey_schemas.tokens import RevokeToken

_ROUND_SECONDS = 1.0
_BUSY_PART = 0.2
"""On a large cluster, rounds are spaced so that they take at most this part of the time."""
_RENEW_SECONDS = REPORT_SECONDS / 2.5
_SAYINGS = {
    "drain": "draining {}, which is idle",
    "resume": "resuming {}, which has just got work",
    "stop": "ending {}",
    "withdraw": "withdrawing {}, which no job needs any more",
    "terminate": "terminating {}",
    "kill": "killing {}",
}
_log = logging.getLogger(__name__)


class Provisioner:
    """Serves one file, whose folder in the store the caller holds."""

    def __init__(
        self, cluster: AsyncCluster, file: Path, kinds: Mapping[str, Kind], stored: store.Stored
    ) -> None:
        self._cluster, self._kinds, self._stored = cluster, kinds, stored
        self._folder = store.folder_of(file)
        self._commands = Commands(self._folder, file.parent)
        self._providers: dict[str, Commands | Slurm] = {
            "command": self._commands,
            "slurm": Slurm(self._commands),
        }
        self.planner = Planner(kinds, {name: one.kind for name, one in stored.nodes.items()})
        self._reported: list[Offer] | None = None
        self._renew = -math.inf
        self._complaint: str | None = None

    async def run(self) -> list[str]:
        """Until the planner is closing, and only nodes that are in use are left. Return those."""
        while True:
            began = time.monotonic()
            try:
                demand, steps = await self._round()
            except Unavailable as error:
                self._complain(f"{error} Still trying.")
            else:
                busy = self.planner.in_use(demand)
                if self.planner.closing and not steps and len(busy) == len(self.planner.nodes):
                    await self._cluster.send(ReportSupply(self._stored.provisioner))
                    return busy
            spent = time.monotonic() - began
            await asyncio.sleep(min(max(_ROUND_SECONDS, spent / _BUSY_PART), _RENEW_SECONDS / 2))

    async def _round(self) -> tuple[Demand, list[Step]]:
        cluster, planner = self._cluster, self.planner
        views = await cluster.link.insist(ListNodes())
        planner.observe(views, self._look(planner.in_doubt(views)), time.monotonic())
        offers = planner.offers(time.monotonic())
        while planner.news:
            _log.info("%s", planner.news.pop(0))
        demand = await cluster.ask(GetDemand(offers))
        if demand.waiting and (demand.start or demand.needed):
            jobs = await cluster.jobs(states=["waiting", "running"])
            if lanes := planning.lanes(jobs):
                demand = await cluster.ask(GetDemand(offers, lanes))
        if demand.waiting or planner.nodes or self._reported is None:
            await self._report(offers, {view.name for view in views})
        steps = planner.decide(demand, time.monotonic())
        for step in steps:
            await self._take(step)
        return demand, steps

    def _look(self, names: list[str]) -> dict[str, Status]:
        statuses: dict[str, Status] = {}
        for key, provider in self._providers.items():
            statuses |= provider.look([name for name in names if self._provider(name) == key])
        for state, detail in statuses.values():
            if state == "unknown" and detail:
                self._complain(detail)
        return statuses

    def _provider(self, name: str) -> str:
        if entry := self._stored.nodes.get(name):
            return entry.provider
        return "command" if self._kinds[self.planner.nodes[name].kind].start else "slurm"

    async def _report(self, offers: list[Offer], joined: set[str]) -> None:
        """It comes before any step, since it is refused while another provisioner has the kinds."""
        offers = [
            structs.replace(offer, nodes=[name for name in offer.nodes if name not in joined])
            for offer in offers
            if offer.kind in self._kinds
        ]
        if offers != self._reported or time.monotonic() >= self._renew:
            self._renew = -math.inf
            sent = time.monotonic()
            await self._cluster.send(ReportSupply(self._stored.provisioner, offers))
            self._reported, self._renew = offers, sent + _RENEW_SECONDS

    async def _take(self, step: Step) -> None:
        cluster, (verb, name) = self._cluster, step
        if verb in _SAYINGS:
            _log.info("%s", _SAYINGS[verb].format(name))
        try:
            match verb:
                case "start":
                    self._start(name)
                case "drain":
                    await cluster.drain(name, planning.DRAINED)
                case "resume":
                    await cluster.resume(name)
                case "stop":
                    await cluster.send(StopNode(name))
                case "remove":
                    await self._remove(name)
                case "forget":
                    self._forget(name)
                case _:
                    self._providers[self._provider(name)].end(name, verb)
        except Unavailable:
            raise
        except CoveyError as error:
            self._complain(f"cannot {verb} {name} yet: {error}")

    def _start(self, kind_name: str) -> None:
        kind, name = self._kinds[kind_name], planning.node_name(kind_name, secrets.token_hex(3))
        if name in self.planner.nodes:
            return
        entry = self._stored.nodes[name] = store.Entry(
            kind_name, "command" if kind.start else "slurm"
        )
        store.save(self._folder, self._stored)
        self.planner.started(name, kind_name)
        _log.info("starting %s", name)
        environment = {**os.environ, "COVEY_NODE_NAME": name, "COVEY_NODE_KIND": kind_name}
        if kind.token:
            environment.pop("COVEY_URL", None)
            environment["COVEY_TOKEN"] = kind.token
        elif kind.slurm is not None and self._cluster.link.follows_home:
            # Such a node has a home of its own, which knows of no cluster.
            environment["COVEY_URL"] = self._cluster.link.url
        self._providers[entry.provider].start(name, kind, environment)

    async def _remove(self, name: str) -> None:
        if senders.of_url(self._cluster.link.url):
            # With many users, each node has traded the shared token for one of its own.
            with suppress(Rejected):
                await self._cluster.ask(RevokeToken("own", name))
        try:
            await self._cluster.remove(name)
        except Rejected as error:
            if error.code != Code.NOT_FOUND:
                raise
        _log.info("%s has ended, and is removed", name)
        self._forget(name)

    def _forget(self, name: str) -> None:
        self._commands.forget(name)
        self._stored.nodes.pop(name, None)
        store.save(self._folder, self._stored)
        del self.planner.nodes[name]

    def _complain(self, complaint: str) -> None:
        if complaint != self._complaint:
            _log.warning("%s", complaint)
        self._complaint = complaint
