import pytest

from covey_schemas import limits
from covey_schemas.errors import Code, UsageError
from covey_schemas.jobs import GetJob
from covey_schemas.validation import convert
from tests.services.story import Story


def nested(depth):
    return [nested(depth - 1)] if depth else []


BEYOND = {
    "COMMAND_BYTES": {"env": {"PAD": "x" * limits.COMMAND_BYTES}},
    "LAUNCH_BYTES": {"command": ["x" * 10_000], "replicas": limits.LAUNCH_BYTES // 10_000 + 1},
    "NESTING": {"labels": nested(limits.NESTING)},
    "REPLICAS": {"replicas": limits.REPLICAS + 1},
    "PORTS_PER_PROCESS": {"ports": limits.PORTS_PER_PROCESS + 1},
    "ARRAY_TASKS": {"array": f"0-{limits.ARRAY_TASKS}"},
    "RETRIES": {"retries": limits.RETRIES + 1},
}


@pytest.mark.parametrize("limit", BEYOND)
def test_a_job_beyond_a_limit_is_refused_at_submission_with_the_number(limit):
    story = Story()
    refusal = story.refusal("job.submit", **{"command": ["work"], **BEYOND[limit]})
    assert str(getattr(limits, limit)) in refusal.message.replace(",", "")
    assert story.submit() == "1"


def test_a_job_at_the_limits_is_accepted():
    story = Story()
    at_limits = {"ports": limits.PORTS_PER_PROCESS, "retries": limits.RETRIES}
    assert story.submit(replicas=limits.REPLICAS, **at_limits) == "1"
    assert story.submit(array=f"1-{limits.ARRAY_TASKS}") == "2"


def test_pools_and_uncleared_processes_are_bounded(monkeypatch):
    monkeypatch.setattr(limits, "POOLS", 1)
    monkeypatch.setattr(limits, "UNCLEARED_PROCESSES", 1)
    story, process = Story(), {"node": "a", "command": ["work"]}
    story.join("a")
    assert story.send("pool.create", pool="a", first=3000, count=1).TYPE == "pool.created"
    assert story.refusal("pool.create", pool="b", first=4000, count=1).code == Code.LIMIT
    assert story.send("process.start", processes=[process]).TYPE == "process.accepted"
    assert story.refusal("process.start", processes=[process]).code == Code.LIMIT


def test_a_query_may_wait_only_so_long():
    assert convert({"job": "1", "wait": limits.WATCH_SECONDS}, GetJob).wait == limits.WATCH_SECONDS
    with pytest.raises(UsageError, match="wait"):
        convert({"job": "1", "wait": limits.WATCH_SECONDS + 1}, GetJob)
