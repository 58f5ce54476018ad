"""What the device scheduler knows."""

from datetime import datetime

from msgspec import Struct, field

from covey_schemas.allocations import RequestAllocation
from covey_schemas.base import Reason
from covey_schemas.quotas import Config, Quotas
from covey_schemas.resources import Slot
from covey_schemas.supply import Offer
from covey_services.device_scheduler.queue.standing import Use
from covey_services.kernel.roster import Member


class Allocation(Struct, omit_defaults=True):
    """A request that waits, or holds `slots` since `since`."""

    request: RequestAllocation
    job: str | None
    number: int
    asked: datetime
    since: datetime
    step: str
    """The id of the scheduler's latest event about it."""
    waiting: Reason | None = None
    slots: list[Slot] | None = None
    skew: int = 0
    """What `since` lacks to be on the steady clock, as `asked` is."""
    avoiding_until: float | None = None
    """While it waits for other nodes than those that it avoids."""
    user: str | None = None
    """Its verified owner, unless it is a job's."""
    late: bool = False
    """It was granted after a wait of `hold-after`."""
    claiming: bool = False
    """Others have been pre-empted for it."""
    preempted: bool = False
    displaced: list[str] = []
    """The users who were pre-empted for it."""
    resizing: bool = False
    ceded: list[int] = []
    """The places of the slots that it is giving up for others."""

    @property
    def subject(self) -> str:
        """Its job, or else its own name."""
        return self.job or self.request.allocation

    @property
    def waits_since(self) -> float:
        """On the steady clock, with its job's waits before any pre-emption counted in."""
        return self.asked.timestamp() - (self.request.waited or 0)

    @property
    def account(self) -> str:
        """The user whose use it counts as, or "" if it names none."""
        return self.user or self.request.user or ""


class Drain(Struct, frozen=True):
    """Why a node gets no work, and until when if covey suspended it."""

    reason: str | None
    until: float | None


class End(Struct, frozen=True):
    """When a node ends on the steady clock, by its report `join`."""

    join: str
    time: float


class Supply(Struct, frozen=True):
    """A provisioner's report, and until when it counts."""

    offers: list[Offer]
    until: float


class SchedulerState(Struct):
    """Nodes as others tell of them, and allocations and drains as the scheduler decided them."""

    nodes: dict[str, Member] = {}
    allocations: dict[str, Allocation] = {}
    drains: dict[str, Drain] = {}
    requests: int = 0
    quotas: Quotas = field(default_factory=Quotas)
    config: Config = field(default_factory=Config)
    use: dict[str, Use] = {}
    preempted: dict[str, dict[str, float]] = {}
    """When each user last pre-empted each other user."""
    ends: dict[str, End] = {}
    supplies: dict[str, Supply] = {}
