"""What keeps a large cluster quick changes no decision, and delays none for long."""

import heapq
import random
from dataclasses import replace
from types import SimpleNamespace

import pytest

from covey_schemas.allocations import ExplainWait
from covey_schemas.nodes import Report
from covey_schemas.processes import Launch
from covey_services.device_scheduler.queue import order
from covey_services.device_scheduler.queue.reservation import Reserved, reserve
from covey_services.job_driver import core as driver
from covey_services.process_manager import core as manager
from tests.services.story import Story

GPUS = [{"type": "gpu", "id": str(number)} for number in range(4)]


def boards(seed):
    """The scheduler's board after each step of a random history."""
    story, chance, jobs = Story(), random.Random(seed), []
    story.send("config.set", key="hold-after", value="10m")
    for number in range(6):
        story.join(f"n{number}", 16, devices=GPUS)
    for _ in range(150):
        user, node, luck = f"u{chance.randrange(6)}", f"n{chance.randrange(6)}", chance.random()
        if luck < 0.55:
            needs = {"resources": {"gpus": chance.choice([1, 2, 4])}, "framework": "none"}
            needs |= {"replicas": chance.choice([1, 1, 3]), "priority": chance.choice([0, 0, 0, 1])}
            jobs.append(
                story.submit(user=user, time_limit=chance.choice([None, 900, 9000]), **needs)
            )
            story.start_all()
        elif luck < 0.75 and jobs:
            story.finish(chance.choice(jobs))
        elif luck < 0.8:
            story.send("quota.set", user=user, **{chance.choice(["share", "guarantee"]): 4})
        elif luck < 0.85:
            story.send(chance.choice(["node.drain", "node.resume"]), node=node)
        else:
            story.wait(chance.choice([0.3, 0.3, 200]))
        yield story.core("device-scheduler").judged(story.now)


@pytest.mark.parametrize("seed", range(4))
def test_turns_come_as_if_every_user_were_looked_at(seed):
    for board in boards(seed):
        for turns in (list(order.turns(board)), list(order.everyone(board))):
            lines = {user: [] for user in board.queue.of_user}
            for turn in turns:
                lines[turn.subqueue.user].append(turn)
            assert all(lines.values())
            assert turns == list(heapq.merge(*lines.values()))


@pytest.mark.parametrize("seed", range(2))
def test_a_place_is_that_in_the_whole_order(seed):
    for board in boards(seed):
        turns = list(order.everyone(board))
        for at, (turn, before) in enumerate(zip(turns, [None, *turns], strict=False)):
            place = order.place_of(board, turn.subqueue.user, turn.waiter.allocation)
            assert place == (turn, at, before)


@pytest.mark.parametrize("seed", range(4))
def test_nodes_are_reserved_as_if_every_node_were_looked_at(seed):
    compared = 0
    for board in boards(seed):
        machines = board.placer.fleet.machines.values()
        every = [(0, 0, -1, one.name) for one in machines if not one.is_out]
        thorough = replace(board, prospects=SimpleNamespace(best_first=lambda *_, all=every: all))
        before = []
        for turn in list(order.turns(board))[:3]:
            before.append(reserve(board, turn, Reserved(before)))
            assert before[-1] == reserve(thorough, turn, Reserved(before[:-1]))
            compared += 1
    assert compared > 100


def test_a_waiter_deep_in_a_long_queue_starts_within_a_second_of_its_room():
    story = Story()
    story.join("big", 8, devices=GPUS)
    story.join("small", 1)
    story.submit(resources={"gpus": 4, "cpus": 8})
    holder = story.submit()
    for number in range(order.BRIEF_DEPTH + 20):
        story.submit(user=f"u{number}", resources={"gpus": 1}, priority=1)
    last = story.submit()
    story.start_all()
    story.finish(holder)
    assert story.job(last).phase == "queued"
    story.wait(1)
    assert [tell.order.job for tell in story.told(Launch)] == [last]


def test_a_waiter_that_is_too_far_back_to_be_tried_is_told_so_with_a_remedy_that_works():
    story = Story()
    story.join("a", 8, "64GiB", devices=GPUS)
    story.submit(resources={"gpus": 3}, time_limit=1000)
    story.start_all()
    for number in range(order.DEPTH_PER_USER - 1):
        story.submit(resources={"gpus": 2, "memory": f"{100 + number}M"})
    assert story.job(story.submit()).phase == "starting"
    story.submit(resources={"gpus": 4})
    why = story.ask(ExplainWait(last := story.submit()))
    assert "tries only the first 101 different requests of each user" in why.reason.message
    assert story.job(last).reason == why.reason
    assert why.remedy == "Wait, or submit it again with a higher --priority."
    assert story.job(story.submit(priority=1)).phase == "starting"


def test_a_new_job_driver_comes_to_every_job_though_not_all_at_once(monkeypatch):
    monkeypatch.setattr(driver, "_INHERITED_AT_ONCE", 2)
    story = Story()
    story.join("a", 8)
    jobs = [story.submit(time_limit=60) for _ in range(7)]
    story.start_all()
    story.now += 61
    story.restart()
    assert len(story.events("process.stopping")) == 2
    story.wait(1)
    assert {story.job(job).phase for job in jobs} == {"stopping"}


def test_a_new_process_manager_asks_for_few_reports_at_a_time(monkeypatch):
    monkeypatch.setattr(manager, "_REPORTS_AWAITED", 2)
    story, names = Story(), list("abcde")
    for name in names:
        story.join(name)
    story.restart()
    asked = [tell.node for tell in story.told(Report)]
    assert len(asked) == 2
    story.join(asked[0])
    asked += [tell.node for tell in story.told(Report)]
    assert len(asked) == 3
    story.beats(1, *names)
    assert sorted(asked + [tell.node for tell in story.told(Report)]) == names


def test_a_report_of_other_processes_alone_has_no_waiter_judged_again():
    story = Story()
    story.join("a", 2)
    story.submit(resources={"cpus": 4})
    queue = story.core("device-scheduler").queue
    judged = []
    story.core("device-scheduler").placer.could_ever = judged.append
    story.join("a", 2, processes=["stray"])
    assert queue.subqueues and not judged
    story.join("a", 3)
    assert judged
