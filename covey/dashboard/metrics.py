"""Metrics for Prometheus: counts from the log's events, and gauges of the present."""

import time
from collections import Counter as Tally
from collections.abc import Iterable, Iterator
from typing import NamedTuple, get_args

from prometheus_client import CollectorRegistry, Counter, Histogram, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from covey.dashboard.user_metrics import UserMetrics
from covey.replay.past import Past
from covey_schemas.allocations import AllocationGranted
from covey_schemas.cluster import ServiceStatus
from covey_schemas.envelopes import Fact, Message
from covey_schemas.jobs import NO_FAILURES, TERMINAL, JobEnded, JobFailed, JobRetrying, JobState
from covey_schemas.nodes import NodeLost, Usage
from covey_schemas.processes import ProcessesExited
from covey_schemas.resources import GPU

_WAITS = (0.01, 0.1, 1, 10, 60, 300, 900, 3600, 4 * 3600, 12 * 3600, 24 * 3600)


class Health(NamedTuple):
    """The log's last offset, and what each service then said. None stands for no answer."""

    end: int | None
    services: dict[str, ServiceStatus | None]


class Counters:
    """An observer of a Past. It counts from the start of the log that is left."""

    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        self._waits = Histogram(
            "covey_wait_seconds", "From a request to its grant.", buckets=_WAITS, registry=own
        )
        self._ended = Counter("covey_jobs_ended", "Jobs by outcome.", ["state"], registry=own)
        self._failures = Counter(
            "covey_failures", "Failed attempts, retried or not.", ["reason"], registry=own
        )
        self._lost = Counter("covey_nodes_lost", "Times that a node fell silent.", registry=own)
        self.users = UserMetrics(own)
        for state in sorted(TERMINAL):
            self._ended.labels(state)
        # Prometheus sees no increase in a series that appears with its first count.
        for reason in ("exit", "oom", "time_limit", "node_lost"):
            self._failures.labels(reason)

    def __call__(self, past: Past, message: Message) -> None:
        if not isinstance(message, Fact):
            return
        data = message.data
        self.users.count(past, data)
        if isinstance(data, AllocationGranted):
            if held := past.allocation(data.allocation):
                self._waits.observe(held.waited)
        elif isinstance(data, NodeLost):
            self._lost.inc()
        elif isinstance(data, ProcessesExited):
            if (failed := past.failed_tasks(message.subject, data.processes)) is not None:
                self._failures.labels("task").inc(failed)
        elif isinstance(data, JobEnded):
            self._ended.labels(data.TYPE.removeprefix("job.")).inc()
        reason = data.reason if isinstance(data, JobFailed | JobRetrying) else None
        if reason is not None and reason.code not in NO_FAILURES:
            self._failures.labels(reason.code).inc()


class _Scrape(Collector):
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = list(metrics)

    def collect(self) -> list[Metric]:
        return self._metrics


def exposition(
    past: Past, counters: Counters, usage: dict[str, Usage], health: Health | None
) -> bytes:
    """Every metric, in Prometheus's text format."""
    counted = list(counters.registry.collect())
    for metric in counted:
        # That would be when the dashboard started, while the counts are as old as the log.
        metric.samples = [one for one in metric.samples if not one.name.endswith("_created")]
    gauges = *_queue(past), *_hardware(past, usage), *(_services(past, health) if health else ())
    now = time.time() if health else past.time.timestamp() if past.time else 0
    return generate_latest(_Scrape([*gauges, *counters.users.gauges(past, now), *counted]))


def _gauge(
    name: str, about: str, labels: list[str], values: Iterable[tuple[list[str], float | None]]
) -> Metric:
    family = GaugeMetricFamily(f"covey_{name}", about, labels=labels)
    for keys, value in values:
        if value is not None:
            family.add_metric(keys, value)
    return family


def _one(name: str, about: str, value: float | None) -> Metric:
    return _gauge(name, about, [], [([], value)])


def _queue(past: Past) -> Iterator[Metric]:
    states = Tally(past.job_states().values())
    unended = (([state], states[state]) for state in get_args(JobState) if state not in TERMINAL)
    yield _gauge("jobs", "Jobs that have not ended.", ["state"], unended)
    asked = [one.since for one in past.allocations() if one.slots is None]
    yield _one("queue_length", "Requests that wait for resources.", len(asked))
    oldest = min(asked).timestamp() if asked else None
    yield _one("queue_oldest_timestamp_seconds", "When the oldest of them was made.", oldest)


def _hardware(past: Past, usage: dict[str, Usage]) -> Iterator[Metric]:
    states = Tally(node.state for node in past.nodes())
    nodes = (([state], states[state]) for state in ("ready", "draining", "lost"))
    yield _gauge("nodes", "Known nodes.", ["state"], nodes)
    gpus = [one for one in past.devices().devices if one.type == GPU]
    kinds = Tally(gpu.state for gpu in gpus)
    by_state = (([state], kinds[state]) for state in ("free", "shared", "used", "withheld"))
    yield _gauge("gpus", "GPUs, as `covey devices` lists them.", ["state"], by_state)
    place = ["node", "gpu"]
    shares = (([gpu.node, gpu.id], sum(one.share for one in gpu.holders)) for gpu in gpus)
    yield _gauge("gpu_allocated_ratio", "How much of a GPU is held.", place, shares)
    measured = [
        ([node, one.id], one) for node in usage for one in usage[node].devices if one.type == GPU
    ]
    loads = ((keys, one.load) for keys, one in measured)
    yield _gauge("gpu_load_ratio", "A GPU's measured load.", place, loads)
    memory = ((keys, one.memory and one.memory << 20) for keys, one in measured)
    yield _gauge("gpu_memory_used_bytes", "A GPU's measured memory.", place, memory)


def _services(past: Past, health: Health) -> Iterator[Metric]:
    end, label = health.end, ["service"]
    yield _one("broker_up", "Whether the log can be read.", end is not None)
    yield _one("log_offset", "The log's last offset.", end)
    up = (([name], status is not None) for name, status in health.services.items())
    yield _gauge("service_up", "Whether a service answers.", label, up)
    answers = [([name], status) for name, status in health.services.items() if status]
    backlogs = ((keys, status.backlog) for keys, status in answers)
    yield _gauge("service_backlog", "Commands that a service has yet to handle.", label, backlogs)
    if end is not None:
        lags = ((keys, max(0, end - status.offset)) for keys, status in answers)
        yield _gauge("service_lag_messages", "How far it is behind the log's end.", label, lags)
