"""The device scheduler's answers to provisioners."""

from msgspec import structs

from covey_schemas import nodes
from covey_schemas.envelopes import Fact, Request
from covey_schemas.errors import Code, Rejected
from covey_schemas.supply import (
    REPORT_SECONDS,
    Demand,
    GetDemand,
    Offer,
    ReportSupply,
    SupplyReported,
)
from covey_services.device_scheduler.endings import Endings
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.demand import Trial
from covey_services.device_scheduler.state import Supply
from covey_services.kernel.core import folds, handles
from covey_services.kernel.decisions import Answer, Decisions, Tell

MOST_PROVISIONERS = 16


class Supplies(Endings):
    """What provisioners report changes no grant. It only tells `why` what can be had."""

    def _reports(self, now: float) -> dict[str, Supply]:
        return {name: one for name, one in self.state.supplies.items() if now < one.until}

    def offers(self, now: float) -> list[Offer]:
        """Those of the provisioners that have reported lately."""
        return [offer for supply in self._reports(now).values() for offer in supply.offers]

    def demand(self, query: GetDemand, board: Board) -> Demand:
        """What other provisioners have on its way counts too."""
        names = [name for offer in query.offers for name in offer.nodes]
        machines, vacated = self.fleet.machines, self.vacated
        unused = {
            name: max(0, board.now - vacated[name]) if name in vacated else None
            for name in names
            if name in machines and not machines[name].holders
        }
        if not (waiting := sum(len(one.waiters) for one in self.queue.subqueues.values())):
            return Demand(unused=unused)
        more = {}
        for job, lanes in query.lanes.items():
            own = self.all_of_job(job)
            if queued := [one.request.allocation for one in own if one.slots is None]:
                more[queued[-1]] = max(0, lanes - len(own))
        kinds = {offer.kind for offer in query.offers}
        others = [structs.replace(o, room=0) for o in self.offers(board.now) if o.kind not in kinds]
        trial = Trial(board, [*query.offers, *others])
        for _ in trial.serve_all(more):
            pass
        return Demand(
            dict(trial.starts()), sorted(trial.needed.intersection(names)), unused, waiting
        )

    @handles(ReportSupply)
    def _report(self, data: ReportSupply, request: Request, now: float) -> Decisions:
        others = [one for name, one in self._reports(now).items() if name != data.provisioner]
        taken = {offer.kind for supply in others for offer in supply.offers}
        if kind := next((offer.kind for offer in data.offers if offer.kind in taken), None):
            raise Rejected(
                Code.IN_USE,
                f"another provisioner starts nodes of the kind {kind}. Stop it, or rename the "
                f"kind. If it has just died, try again in {REPORT_SECONDS} s.",
            )
        if data.offers and len(others) >= MOST_PROVISIONERS:
            message = f"{MOST_PROVISIONERS} provisioners run, which is the limit. Join their files."
            raise Rejected(Code.LIMIT, message)
        yield Answer(request.ticket, "supply", SupplyReported(data.provisioner, data.offers))

    @folds(SupplyReported)
    def _reported(self, data: SupplyReported, fact: Fact) -> None:
        supplies = self.state.supplies = self._reports(fact.steady)
        supplies.pop(data.provisioner, None)
        if data.offers:
            supplies[data.provisioner] = Supply(data.offers, fact.steady + REPORT_SECONDS)

    @handles(nodes.StopNode)
    def _stop(self, data: nodes.StopNode, request: Request, now: float) -> Decisions:
        self._member(data.node)
        drain = self.state.drains.get(data.node)
        if drain is None or drain.until is not None or self.fleet.machines[data.node].holders:
            message = f"node {data.node} is in use. Drain it, and wait until its jobs have ended."
            raise Rejected(Code.IN_USE, message)
        yield Answer(request.ticket, data.node, nodes.NodeStopping(data.node))
        yield Tell(data.node, nodes.Leave())
