"""All that the queue's rules look at."""

from collections.abc import Callable
from dataclasses import dataclass

from covey_schemas.quotas import Config
from covey_services.device_scheduler.placement.placer import Placer
from covey_services.device_scheduler.queue.grants import Grant, Grants
from covey_services.device_scheduler.queue.lineup import Lineup
from covey_services.device_scheduler.queue.prospects import Prospects
from covey_services.device_scheduler.queue.standing import Standing
from covey_services.device_scheduler.queue.waiting import Queue


@dataclass(frozen=True, slots=True)
class Board:
    """The scheduler at one moment. The rules change none of it."""

    now: float
    config: Config
    queue: Queue
    grants: Grants
    standing: Standing
    placer: Placer
    lineup: Lineup
    prospects: Prospects
    ancestors: Callable[[str | None], list[Grant]]
    """What a job holds, and the job that submitted it, and so on."""
    preempted: dict[str, dict[str, float]]
    """When each user last pre-empted each other user."""

    @property
    def fair(self) -> bool:
        return self.config.queue == "fair"
