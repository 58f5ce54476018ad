"""Which of the nodes that fit gets the work."""

from collections.abc import Callable, Collection
from typing import Protocol

from covey_services.device_scheduler.fleet import Offer
from covey_services.device_scheduler.needs import Gpu, Need


class Policy(Protocol):
    """A heuristic. It may learn, but nothing that it learns is part of the scheduler's state."""

    def observe(self, need: Need, copies: int) -> None:
        """Hear of a request, before it is placed."""

    def choose(
        self, need: Need, copies: int, offers: Collection[Offer]
    ) -> tuple[Offer, Gpu | None]:
        """Pick among offers that each hold all `copies`.

        For a share of a GPU it may also name one of the offer's GPUs. Otherwise the fullest that
        fits is used.
        """


class FirstFit:
    """The node that joined first."""

    def observe(self, need: Need, copies: int) -> None:
        pass

    def choose(self, need: Need, copies: int, offers: Collection[Offer]) -> tuple[Offer, None]:
        return min(offers, key=lambda offer: min(m.order for m in offer.machines.values())), None


class BestFit:
    """The node with the least GPU capacity left, then the fewest cores."""

    def observe(self, need: Need, copies: int) -> None:
        pass

    def choose(self, need: Need, copies: int, offers: Collection[Offer]) -> tuple[Offer, None]:
        return min(offers, key=lambda o: (sum(gpu.free for gpu in o.free.gpus), o.free.cpus)), None


POLICIES: dict[str, Callable[[], Policy]] = {"best-fit": BestFit, "first-fit": FirstFit}
DEFAULT = "best-fit"
