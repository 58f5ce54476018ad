"""Chooses the running process of a job that another is to start beside."""

from typing import NamedTuple

from covey.client.link import Link
from covey_schemas import limits
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.jobs import TERMINAL, GetJob, JobView, ListTasks, ProcessView
from covey_schemas.units import plural

_PAGE = 5000


class Place(NamedTuple):
    """Of the running processes that have all of these, the first is meant."""

    rank: int | None = None
    task: int | None = None
    node: str | None = None

    def suits(self, process: ProcessView) -> bool:
        return self.rank in (None, process.rank) and self.node in (None, process.node)


class Hosts:
    """One look at a job serves many places. A process that is on its way is waited for."""

    def __init__(self, link: Link, job: str) -> None:
        self._link, self._job = link, job
        self._views: dict[int | None, JobView] = {}

    @property
    def owner(self) -> str | None:
        """The job's verified user, once a process is found."""
        return next((view.user for view in self._views.values() if view.verified), None)

    async def find(self, place: Place) -> ProcessView:
        """Raises UsageError if the job has no such place, and Rejected if nothing runs there."""
        if (task := place.task) is not None and task < 0:
            raise UsageError(f"task: {task} is below 0. Give 0 or more.")
        view = self._views.get(task) or await self._link.insist(GetJob(self._job, task=task))
        while True:
            self._views[task] = view
            _check(view, place)
            suited = list(filter(place.suits, view.processes))
            if not suited and view.array and task is None and place.node in view.nodes:
                suited = await self._among_all_tasks(place)
            if running := next((one for one in suited if one.state == "running"), None):
                return running
            is_coming = view.phase in ("submitted", "starting") and not suited
            if not (is_coming or any(one.state == "starting" for one in suited)):
                raise _why_not(view, place, suited)
            query = GetJob(self._job, wait=limits.WATCH_SECONDS, after=view.revision, task=task)
            view = await self._link.insist(query)

    async def _among_all_tasks(self, place: Place) -> list[ProcessView]:
        """A view has only some of the tasks that run."""
        skip = 0
        while page := await self._link.insist(ListTasks(self._job, False, skip, _PAGE)):
            if found := [one for one in page if one.state == "running" and place.suits(one)]:
                return found
            skip += len(page)
        return []


def _check(view: JobView, place: Place) -> None:
    if place.rank is not None and not 0 <= place.rank < view.replicas:
        if view.array and view.replicas == 1:
            raise UsageError(f"job {view.job} is an array, so it has no ranks. Choose a task.")
        raise UsageError(
            f"job {view.job} has no rank {place.rank}: it has "
            f"{plural(view.replicas, 'process')}, counted from 0."
        )
    if view.state in TERMINAL:
        verb = "was" if view.state == "cancelled" else "has"
        message = f"job {view.job} {verb} {view.state}, so there is nothing to run beside."
        raise Rejected(Code.ENDED, f"{message} `covey logs {view.job}` has its output.")


def _why_not(view: JobView, place: Place, suited: list[ProcessView]) -> Exception:
    job = f"job {view.job}"
    meant = job if place.task is None else f"task {place.task} of {job}"
    if view.array and view.array.has_cancelled(place.task):
        return Rejected(Code.ENDED, f"task {place.task} of {job} was cancelled.")
    if view.state == "waiting" and not suited:
        why = view.reason.message.rstrip(".") if view.reason else "it has not started"
        return Rejected(Code.BUSY, f"{job} waits: {why}. Try again once it runs.")
    if place.node is not None and not suited and view.processes:
        found = (one.node for one in view.processes if place.rank in (None, one.rank))
        is_whole = place.task is None and place.rank is None
        nodes = ", ".join(view.nodes if is_whole else dict.fromkeys(found))
        what = meant if place.rank is None else f"rank {place.rank} of {meant}"
        return UsageError(f"{what} does not run on {place.node!r:.70}. It is on {nodes:.200}.")
    if suited and suited[0].state != "waiting":
        what = f"rank {suited[0].rank} of {meant}" if view.replicas > 1 else meant
        return Rejected(Code.ENDED, f"{what} has ended. `covey show {view.job}` has what runs.")
    return Rejected(Code.BUSY, f"{meant} has no process running now. Try again once it has.")
