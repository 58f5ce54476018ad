"""The metrics that have the label `user`."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from prometheus_client import CollectorRegistry, Counter, Summary
from prometheus_client.core import GaugeMetricFamily, Metric

from covey.replay.past import Past
from covey_schemas.allocations import AllocationGranted, AllocationPreempted
from covey_schemas.jobs import RESIZED, JobAccepted, JobRetrying
from covey_schemas.usage import OTHER, GetUsage
from covey_services.sharing_model import Sharing

MOST_USERS = 200

_PRESENT = {
    "gpus": ("gpus_held", "The GPUs that a user holds."),
    "cpus": ("cpus_held", "The cores that a user holds."),
    "queued": ("queue_length", "A user's requests that wait for resources."),
}
# These are gauges. What is held counts up to now, so a release that is read late takes a little
# back, and Prometheus would take that for a counter's reset.
_USAGE = {
    "gpu_hours": ("gpu_seconds", "All the GPU time that a user has held."),
    "cpu_hours": ("cpu_seconds", "All the core time that a user has held."),
    "gpu_measured_hours": ("gpu_measured_seconds", "The GPU time that has readings."),
    "gpu_busy_hours": ("gpu_busy_seconds", "The measured GPU time, weighted by its load."),
}


class UserMetrics:
    """The first `MOST_USERS` in the log get series of their own, and the rest share one."""

    def __init__(self, registry: CollectorRegistry) -> None:
        self._named: set[str] = set()
        self._waits = Summary(
            "covey_user_wait_seconds", "From a request to its grant.", ["user"], registry=registry
        )
        self._preemptions = Counter(
            "covey_preemptions", "Attempts and tasks that gave way.", ["user"], registry=registry
        )
        self._resizes = Counter(
            "covey_resizes", "Changes of an elastic gang's size.", ["user"], registry=registry
        )

    def _label(self, user: str | None) -> str:
        label = user or ""
        if label not in self._named and len(self._named) >= MOST_USERS:
            label = OTHER
        if label not in self._named:
            self._named.add(label)
            # Prometheus sees no increase in a series that appears with its first count.
            for metric in (self._waits, self._preemptions, self._resizes):
                metric.labels(label)
        return label

    def count(self, past: Past, event: object) -> None:
        """Note an event that `past` has just folded."""
        if isinstance(event, JobAccepted):
            self._label(event.user)
        elif isinstance(event, JobRetrying) and event.reason.code == RESIZED:
            self._resizes.labels(self._label(event.user)).inc()
        elif isinstance(event, AllocationGranted | AllocationPreempted):
            user = self._label(Sharing(past.fold).user_of(event.allocation))
            if isinstance(event, AllocationPreempted):
                self._preemptions.labels(user).inc()
            elif held := past.allocation(event.allocation):
                self._waits.labels(user).observe(held.waited)

    def gauges(self, past: Past, now: float) -> Iterator[Metric]:
        """What each user holds and waits for, and has held up to `now`."""
        users, rows = Sharing(past.fold).users(), past.usage(GetUsage(), now).rows
        for field, (name, about) in _PRESENT.items():
            yield self._gauge(name, about, ((one.name, getattr(one, field)) for one in users))
        for field, (name, about) in _USAGE.items():
            hours = ((row.name, getattr(row, field)) for row in rows)
            yield self._gauge(name, about, ((who, h * 3600) for who, h in hours if h is not None))

    def _gauge(self, name: str, about: str, values: Iterable[tuple[str | None, float]]) -> Metric:
        sums: defaultdict[str, float] = defaultdict(float)
        for user, value in values:
            sums[self._label(user)] += value
        family = GaugeMetricFamily(f"covey_user_{name}", about, labels=["user"])
        for label, total in sums.items():
            family.add_metric([label], total)
        return family
