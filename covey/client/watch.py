"""The latest view of one job, shared by the tasks that follow it."""

import asyncio
from collections.abc import Callable

from covey.client.link import Link
from covey_schemas import limits
from covey_schemas.jobs import TERMINAL, GetJob, JobView

_POLL_SECONDS = 0.25


class Watch:
    """However many tasks wait for a change, one query is in flight."""

    def __init__(self, link: Link, view: JobView) -> None:
        self.link = link
        self.view = view
        self._asking = asyncio.Lock()

    @property
    def ended(self) -> bool:
        return self.view.state in TERMINAL

    def is_over(self, attempt: int) -> bool:
        """Whether every process that `attempt` had has ended."""
        return self.ended or self.view.attempt > attempt

    async def change(self) -> None:
        """Return once `view` is newer, or at once if the job has ended."""
        seen = self.view
        async with self._asking:
            while self.view.revision == seen.revision and not self.ended:
                query = GetJob(seen.job, wait=limits.WATCH_SECONDS, after=seen.revision)
                self.view = await self.link.insist(query)

    async def poll(self) -> None:
        """Refresh `view` after a short while, or at the job's end: an array changes too often."""
        seen = self.view
        async with self._asking:
            if self.view is seen and not self.ended:
                self.view = await self.link.insist(GetJob(seen.job, wait=_POLL_SECONDS))

    async def until(self, condition: Callable[[JobView], object]) -> JobView:
        """The first view that meets `condition`, or else the job's last."""
        while not (self.ended or condition(self.view)):
            await self.change()
        return self.view
