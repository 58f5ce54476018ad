"""What `why` says of nodes on demand: that one is on its way, or why none is."""

from collections import Counter

from msgspec import structs

from covey_schemas.allocations import Explanation
from covey_schemas.lifetimes import SPARE_SECONDS
from covey_schemas.supply import Offer
from covey_schemas.units import format_duration, plural
from covey_services.device_scheduler.explaining.needs import some
from covey_services.device_scheduler.placement.shapes import Shape
from covey_services.device_scheduler.queue.board import Board
from covey_services.device_scheduler.queue.demand import Outcome, Trial, is_new, nodes_for


def told(found: Explanation, board: Board, shape: Shape, offers: list[Offer]) -> Explanation:
    """An explanation, with what provisioners are doing for its waiter."""
    if not offers or found.reason is None or found.quota:
        return found
    trial = Trial(board, offers)
    outcome = next((one for name, one in trial.serve_all({}) if name == found.allocation), None)
    if outcome is None:
        return found
    if added := {name: trial.added[name] for name in outcome.nodes if name in trial.added}:
        remedy = found.remedy if found.place else None
        return structs.replace(found, supply=_coming(added), remedy=remedy)
    if outcome.nodes:
        return found
    # Nobody starts nodes by hand where a provisioner does.
    remedy = None if "`covey node`" in (found.remedy or "") else found.remedy
    return structs.replace(found, supply=_none(outcome, shape, offers, board.now), remedy=remedy)


def _coming(added: dict[str, Offer]) -> str:
    parts = []
    if named := {name for name in added if not is_new(name)}:
        verb = "is on its way" if len(named) == 1 else "are on their way"
        parts.append(f"{plural(len(named), 'node')} {verb}: {some(named)}.")
    for kind, count in Counter(one.kind for name, one in added.items() if is_new(name)).items():
        parts.append(f"{plural(count, 'node')} of the kind {kind} will be started.")
    for offer in {offer.kind: offer for offer in added.values()}.values():
        parts += [f"{offer.note}."] * bool(offer.note)
        parts += [_failing(offer)] * bool(offer.problem)
    return " ".join(parts)


def _failing(offer: Offer) -> str:
    return f"Starts of {offer.kind} are failing. The last error: {offer.problem}"


def _none(outcome: Outcome, shape: Shape, offers: list[Offer], now: float) -> str:
    lead = "no node is on its way"
    if outcome.quota:
        return f"{lead}, since a quota would still stop it."
    fitting = [(offer, count) for offer in offers if (count := nodes_for(shape, offer, now))]
    if not fitting:
        kinds = some({offer.kind for offer in offers})
        if any(nodes_for(shape, structs.replace(offer, life=None), now) for offer in offers):
            span = format_duration(shape.groups[0].lasts + SPARE_SECONDS)
            return f"{lead}, since no kind fits it that lasts {span}. Kinds: {kinds}."
        sizes = some(
            {f"{o.kind} ({plural(o.cpus, 'CPU')}, {plural(o.gpus, 'GPU')})" for o in offers}
        )
        return f"{lead}, since no kind fits it. Kinds: {sizes}."
    return " ".join([f"{lead}.", *(_limit(offer, count) for offer, count in fitting)])


def _limit(offer: Offer, count: int) -> str:
    if count > offer.max:
        return f"It needs {plural(count, 'node')} of {offer.kind}, whose max is {offer.max}."
    if offer.problem:
        return _failing(offer)
    if not offer.room:
        return f"The kind {offer.kind} is at its max of {offer.max}."
    return f"The kind {offer.kind} has a max of {offer.max}, and other jobs take too much of that."
