"""Sizes and searches, from a log that the cores have just written."""

import pytest

from covey.dashboard import cluster_view, job_views, queue_view
from covey.dashboard.job_history import JobHistories
from covey.dashboard.parameters import Parameters
from covey.replay.past import Past
from covey.replay.timeline import Timeline
from covey_schemas import limits
from tests.dashboard.troubled_jobs import troubled_jobs
from tests.services.story import Story
from tests.services.test_roles_and_data import holds


def folded(story, *observers):
    past = Past(None, observers)
    past.feed(enumerate(story.log))
    return past


@pytest.fixture(scope="module")
def troubled():
    return folded(troubled_jobs())


ROLES = {"updater": {"resources": {"cpus": 2}}, "mapper": {"replicas": 4, "resources": {"gpus": 1}}}


@pytest.mark.parametrize(
    ("spec", "size"),
    [
        ({}, "1 CPU"),
        ({"replicas": 3, "resources": {"gpus": 2}}, "3 x 2 GPUs"),
        ({"resources": {"gpu_memory": "4GiB"}}, "4 GiB of a GPU"),
        ({"resources": {"devices": {"gpu": 1, "fpga": 2}}}, "1 GPU + 2 fpga"),
        ({"roles": ROLES}, "updater: 2 CPUs, mapper: 4 x 1 GPU"),
        ({"roles": ROLES, "min_replicas": 2}, "updater: 2 CPUs, mapper: 2 to 4 x 1 GPU"),
        ({"near": "d"}, "chief: 1 CPU, worker: 1 CPU"),
        ({"near": "other"}, "chief: 1 CPU, worker: 1 CPU on each node that has other"),
        ({"replicas": 9, "min_replicas": 2, "framework": "none"}, "4 x 1 CPU (of 2 to 9)"),
        ({"replicas": 9, "min_replicas": 5}, "5 to 9 x 1 CPU"),
        ({"array": "1-1200", "resources": {"gpus": 0.5}}, "1,200 tasks of 0.5 GPU"),
        ({"array": "0-9", "replicas": 2}, "10 tasks of 2 x 1 CPU"),
        ({"solo": True, "replicas": 3}, "3 slots x 1 CPU"),
        ({"solo": True, "replicas": 2, "per_node": 1}, "2 nodes x 1 CPU"),
    ],
)
def test_a_size_is_true_for_each_kind_of_job(spec, size):
    story = Story()
    holds(story, "a", "p0")
    story.submit(**spec)
    story.start_all()
    (row,) = job_views.jobs(folded(story), Parameters())["jobs"].items
    assert row["size"].replace("\N{MULTIPLICATION SIGN}", "x") == size


@pytest.mark.parametrize(
    ("search", "expected"),
    [
        ("12", ["12"]),
        ("id:11*", [str(number) for number in (*range(119, 109, -1), 11)]),
        ("USER:Ann", ["2", "1"]),
        ("user:ann name:fit-a", ["2"]),
        ("user:ann name:fit", []),
        ("user:ann name:fit* node:", ["2", "1"]),
        ("user:ann it-b", ["1"]),
        ("lr=0.1", ["12"]),
        ("label:lr=0.1", ["12"]),
        ('user:ann label:team label:"team=computer vision"', ["2", "1"]),
        ("node:gpu-1 state:running", ["batch"]),
        ("node:gpu-10 state:running", ["far", "batch"]),
        ("given", ["given-up"]),
        ("twi", []),
        ("fit-a id:2", ["2"]),
        ('name:[ ( "', []),
    ],
)
def test_a_search_matches_fields_and_ids_whole(troubled, search, expected):
    found = job_views.jobs(troubled, Parameters(q=search))["jobs"]
    assert [row["job"] for row in found.items] == expected


def test_a_search_for_an_unknown_state_names_the_states(troubled):
    assert "waiting, running" in job_views.jobs(troubled, Parameters(q="state:done"))["hint"]


def test_a_task_keeps_its_line_once_the_services_have_let_go_of_it(monkeypatch):
    monkeypatch.setattr(limits, "RERUNNABLE_BYTES", 0)
    story = Story()
    story.join("a")
    job = story.submit(lines=["first", "second"], array="1")
    story.exit("a", story.start_all()[0].id, 0, job)
    past = folded(story, histories := JobHistories())
    assert not past.spec(job).lines
    assert job_views.job(past, histories, job, Parameters(), 0)["line"] == "second"


def test_both_queues_count_a_wait_from_the_latest_request():
    story = Story()
    story.join("a", 1)
    story.submit(job="modest", preemptible=True)
    (process,) = story.start_all()
    story.wait(180)
    story.submit(job="urgent", priority=10)
    story.exit("a", process.id, 143, "modest", cause="stopped")
    story.start_all()
    now = (past := folded(story)).time.timestamp()
    (brief,) = cluster_view.cluster(past, Parameters(), {}, now)["queue"].items
    (full,) = queue_view.queue(past, Parameters(), now)["waiting"].items
    assert brief["since"] == full["since"].timestamp() == pytest.approx(now, abs=5)


def test_only_the_rank_that_failed_first_is_marked():
    folded(troubled_jobs(), timeline := Timeline("twice"))
    assert [(one.attempt, one.rank) for one in timeline.spans if one.incidents] == [(1, 2), (2, 1)]
