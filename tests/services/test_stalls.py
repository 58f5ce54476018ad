"""A run is stalled only once every node has confirmed that nothing has changed."""

import msgspec
import pytest

from covey_schemas.capabilities import BESIDE, STALL
from covey_schemas.jobs import GetJob, ListJobs
from covey_schemas.processes import Halt
from covey_schemas.stalls import (
    MOST_STACKS,
    NO_PYTHON,
    Activity,
    Inspect,
    ProcessesInspected,
    ProcessesQuiet,
    Program,
    Sample,
)
from covey_services.job_driver import stacks
from covey_services.job_driver.stalls import ASK_AGAIN_SECONDS

WAITS = ["all_reduce (c10d.py:9)", "main (train.py:20)"]
LOADS = ["load (train.py:3)", "main (train.py:18)"]


def running(story, **spec):
    for node in "abc":
        story.join(node, cpus=1, capabilities=[STALL, BESIDE])
    job = story.submit(stall="1m", **spec)
    return job, story.start_all()


def tell(story, job, *processes, changes=1):
    for one in processes:
        news = ProcessesQuiet(one.node, [Activity(one.id, bool(changes % 2), changes)])
        story.node_says(one.node, news, job)


def answer(story, asked, frames=WAITS, changes=1, problem=None):
    ids, job = asked.order.processes, asked.order.job
    states = [Activity(one, bool(changes % 2), changes) for one in ids]
    samples = [Sample([Program(one) for one in ids], frames, problem)] * (changes % 2)
    story.node_says(
        asked.node, ProcessesInspected(asked.node, asked.order.round, states, samples), job
    )


def test_a_stalled_gang_names_its_odd_rank_and_spends_a_retry(story):
    job, ranks = running(story, replicas=3, retries=1)
    for _ in range(2):
        tell(story, job, *ranks[:2])
        assert not story.told(Inspect)
        tell(story, job, ranks[2])
        for asked in story.told(Inspect):
            assert not story.told(Halt)
            answer(story, asked, LOADS if asked.node == ranks[1].node else WAITS)
        assert len(story.told(Halt)) == 3
        story.end_rank(job, 0, 1)
        story.finish(job, 143, cause="stopped")
        ranks = story.start_all()
    view = story.job(job)
    assert (view.state, view.exit_code, view.reason.code) == ("failed", 124, "stalled")
    assert view.reason.message == (
        "it made no progress for 1m00s: rank 1 is in load (train.py:3), "
        "while ranks 0,2 are in all_reduce (c10d.py:9)"
    )
    assert [stall.attempt for stall in view.stalls] == [1, 2]
    assert [(s.ranks, s.frames) for s in view.stalls[0].stacks] == [("1", LOADS), ("0,2", WAITS)]
    assert story.ask(ListJobs())[0].stalls == []


def test_the_stale_word_of_a_node_that_is_away_stalls_nothing(story):
    job, ranks = running(story, replicas=2)
    tell(story, job, *ranks)
    answer(story, story.told(Inspect)[0])
    story.wait(ASK_AGAIN_SECONDS)
    (again,) = story.told(Inspect)
    story.restart()
    assert story.told(Inspect) == [again]
    answer(story, again, changes=2)
    story.wait(600)
    assert story.job(job).phase == "running" and not story.told(Inspect)


def test_answers_from_before_a_change_and_repeated_news_do_not_count(story):
    job, ranks = running(story, replicas=2)
    tell(story, job, *ranks)
    first, second = story.told(Inspect)
    answer(story, first)
    tell(story, job, ranks[0], changes=2)
    tell(story, job, ranks[0], changes=1)
    assert not story.told(Inspect)
    tell(story, job, ranks[0], changes=3)
    answer(story, second)
    answer(story, first, changes=3)
    assert story.job(job).phase == "running"
    for asked in story.told(Inspect):
        answer(story, asked, changes=3 if asked.node == ranks[0].node else 1)
    assert story.job(job).reason.message.endswith("all ranks are in all_reduce (c10d.py:9)")


def test_the_end_of_the_rank_that_printed_is_progress(story):
    job, ranks = running(story, replicas=2)
    tell(story, job, ranks[1])
    story.end_rank(job, 0)
    story.wait(59)
    assert not story.told(Inspect)
    story.wait(1)
    (asked,) = story.told(Inspect)
    answer(story, asked)
    assert story.job(job).reason.code == "stalled"


@pytest.mark.parametrize("replicas", [None, 2])
def test_a_task_stalls_and_retries_alone(story, replicas):
    story.join("a", capabilities=[STALL])
    job = story.submit(stall=60, array="4-5", retries=1, replicas=replicas)
    started = story.start_all()
    ranks = [one for one in started if one.env["COVEY_TASK"] == "5"]
    others = [one for one in started if one not in ranks]
    for _ in range(2):
        tell(story, job, *ranks)
        answer(story, *story.told(Inspect))
        assert story.told(Halt)[0].order.processes == [one.id for one in ranks]
        for one in ranks:
            story.exit("a", one.id, 0, job, cause="stopped")
        ranks = story.start_all()
    for one in others:
        story.exit("a", one.id, 0, job)
    view = story.ask(GetJob(job, task=5))
    assert (view.exit_code, view.array.succeeded, view.processes[0].cause) == (124, 1, "stalled")
    assert [(stall.task, stall.attempt) for stall in view.stalls] == [(5, 1), (5, 2)]
    assert "no progress for 1m" in view.reason.message


def test_the_held_slots_of_a_solo_job_are_no_ranks(story):
    job, ranks = running(story, replicas=2, solo=True)
    tell(story, job, *ranks)
    first, held = story.told(Inspect)
    answer(story, first)
    answer(story, held, [], problem=NO_PYTHON)
    assert [one.ranks for one in story.job(job).stalls[0].stacks] == ["0"]


def test_the_stacks_of_the_largest_gang_stay_small():
    groups = []
    for rank in range(8192):
        stacks.add(groups, [f"spin (a.py:{rank})"] if rank % 2 else WAITS, None, {rank})
    found = stacks.ordered(groups, is_solo=False)
    assert len(found) == MOST_STACKS + 1 and sum(one.count for one in found) == 8192
    assert len(msgspec.json.encode(found)) < 50_000 and len(stacks.describe(found, 8192)) < 300


def test_the_last_rank_of_a_gang_is_named_when_the_others_have_ended():
    stacks.add(groups := [], WAITS, None, {2})
    assert stacks.describe(stacks.ordered(groups, False), 3).startswith("rank 2 is in ")


def test_it_waits_for_a_node_that_can_watch(story):
    story.join("old")
    assert story.job(story.submit(stall=60)).phase == "queued"
    assert story.job(story.submit()).phase == "starting"


@pytest.mark.parametrize("stall", [0, "0.5s", "soon"])
def test_a_useless_stall_is_refused(story, stall):
    assert "stall: " in story.refusal("job.submit", command=["work"], stall=stall).message
