"""The figures of the users' page, the queue's page and the metrics, against the services' own."""

from datetime import UTC, datetime

import pytest
from prometheus_client.parser import text_string_to_metric_families

from covey.dashboard import idle_view, metrics, queue_view, user_metrics, users_view
from covey.dashboard.parameters import Parameters
from covey_schemas.allocations import ExplainWait
from covey_schemas.nodes import DeviceUsage, Usage
from covey_schemas.quotas import ListQuotas
from covey_schemas.usage import GetUsage, IdleGpu, ListIdleGpus
from tests.dashboard import shared_lab
from tests.dashboard.shared_lab import join, obey, submit
from tests.services.story import Story


def held(rows):
    return [(row.name, row.gpu_hours, row.cpu_hours, row.jobs) for row in rows]


def scraped(history):
    text = metrics.exposition(history.past, history.counters, {}, None).decode()
    samples = (one for family in text_string_to_metric_families(text) for one in family.samples)
    return {" ".join([one.name, *one.labels.values()]): one.value for one in samples}


@pytest.mark.parametrize("by", ["user", "group", "node", "label:team"])
def test_a_past_moment_has_the_quotas_and_usage_that_the_services_gave_then(tmp_path, by):
    story = shared_lab.crowded()
    story.wait(2 * 86_400)
    then, offset, quotas = story.now, len(story.log) - 1, story.ask(ListQuotas())
    windows = {None: None, 1: datetime.fromtimestamp(then - 86_400, UTC)}
    used = {days: story.ask(GetUsage(by, since)).rows for days, since in windows.items()}
    story.wait(60)
    story.send("quota.clear", group="vision")
    story.send("job.cancel", job="train")
    obey(story)
    past = shared_lab.history(story, tmp_path).archive.visit(offset)
    for days, rows in used.items():
        shown = users_view.users(past, Parameters(by=by, days=days), then, None)
        assert shown["quotas"].items == quotas
        assert held(shown["usage"]["rows"].items) == held(rows) != []


def test_the_queue_is_in_the_order_of_why_and_has_an_array_that_runs(tmp_path):
    story = shared_lab.crowded()
    past = shared_lab.history(story, tmp_path).past
    rows = queue_view.queue(past, Parameters(), story.now)["waiting"].items
    placed, rest = rows[:-3], rows[-3:]
    assert {row["id"] for row in placed} == {"urgent", "small", "sweep", "more", "desk"}
    assert [row["id"] for row in rest] == ["huge", "greedy", "parked"]
    for row in rows[:-1]:
        question = ExplainWait(row["id"]) if row["is_job"] else ExplainWait(allocation=row["id"])
        assert row["why"] == story.ask(question)
    places = [row["why"].place for row in placed]
    assert places == sorted(set(places)) and places[0] == 1
    (found,) = queue_view.queue(past, Parameters(q="dee"), story.now)["waiting"].items
    assert found in placed


def test_only_a_reading_of_zero_makes_a_gpu_idle(tmp_path):
    story = shared_lab.crowded()
    past, idle = shared_lab.history(story, tmp_path).past, story.ask(ListIdleGpus())
    loads = [DeviceUsage("gpu", "0", 0), DeviceUsage("gpu", "1", 0.5), DeviceUsage("gpu", "2")]
    of_last_holder = IdleGpu("released", "a", "3", 900)
    readings = idle_view.Readings(story.now, [*idle, of_last_holder], {"a": Usage(devices=loads)})
    shown = idle_view.idle_gpus(past, Parameters(), readings)
    assert (shown["held"], shown["measured"], shown["idle"]) == (8, 2, 1)
    (row,) = shown["rows"].items
    assert (row["gpu"], row["holder"].user, row["since"]) == ("0", "ada", story.now - 1200)
    shown = idle_view.idle_gpus(past, Parameters(), None)
    assert shown["measured"] is None and "idle" not in shown
    assert [one["job"] for one in shown["warnings"].items] == ["train"]


def test_metrics_count_waits_usage_preemptions_and_resizes_by_user(tmp_path):
    story = Story()
    join(story, "a", 2)
    submit(story, "meek", "ada", 2, preemptible=True)
    submit(story, "urgent", "ben", 2, priority=1)
    story.wait(600)
    obey(story)
    story.send("job.hold", job="meek")
    join(story, "b", 1)
    submit(story, "gang", "cy", 1, replicas=2, min_replicas=1)
    story.wait(100)
    join(story, "c", 1)
    submit(story, "late", "ada", 2)
    assert (story.job("meek").preemptions, story.job("gang").resizes) == (1, 1)
    expected = {
        "covey_preemptions_total ada": 1,
        "covey_preemptions_total ben": 0,
        "covey_resizes_total cy": 1,
        "covey_resizes_total ada": 0,
        "covey_user_wait_seconds_count ben": 1,
        "covey_user_wait_seconds_sum ben": 600,
        "covey_user_gpu_seconds ada": 1200,
        "covey_user_gpu_seconds ben": 200,
        "covey_user_cpu_seconds cy": 100,
        "covey_user_gpus_held cy": 2,
        "covey_user_queue_length ada": 1,
    }
    found = scraped(shared_lab.history(story, tmp_path))
    assert {name: found[name] for name in expected} == pytest.approx(expected, abs=0.01)
    assert "covey_user_gpu_busy_seconds ada" not in found


def test_users_past_the_bound_share_one_series(tmp_path, monkeypatch):
    monkeypatch.setattr(user_metrics, "MOST_USERS", 2)
    found = scraped(shared_lab.history(shared_lab.crowded(), tmp_path))
    gpus = {name: value for name, value in found.items() if name.startswith("covey_user_gpus_held")}
    assert gpus == {
        "covey_user_gpus_held ada": 5,
        "covey_user_gpus_held cy": 0.5,
        "covey_user_gpus_held (other)": 2,
    }
    assert not any(name.endswith((" ben", " dee")) for name in found)
