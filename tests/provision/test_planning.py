from datetime import UTC, datetime

from covey.provision.kinds import Kind
from covey.provision.planning import DRAINED, Planner, Status
from covey_schemas.nodes import NodeView
from covey_schemas.supply import Demand

A, B = "small-od-00000a", "small-od-00000b"
RUNNING, QUEUED = Status("running"), Status("queued", "Slurm has it queued")
IDLE = Demand(unused={A: None})


def planner(*started, stored=(), **fields):
    kinds = {"small": Kind(cpus=4, max=2, idle=100, start=["sh"], **fields)}
    made = Planner(kinds, dict.fromkeys(stored, "small"))
    for name in started:
        made.started(name, "small")
    return made


def view(name=A, state="ready", cpus=4, **fields):
    return NodeView(name, state, cpus, 1024, "127.0.0.1", datetime.now(UTC), **fields)


def turn(planner, now, views=(), demand=None, **statuses):
    """One round. `a` and `b` are the providers' word on those nodes."""
    named = {{"a": A, "b": B}[key]: status for key, status in statuses.items()}
    planner.observe(list(views), named, now)
    return [step.verb for step in planner.decide(demand or Demand(), now)]


def test_an_idle_node_is_drained_looked_at_again_stopped_and_removed():
    one = planner(A)
    assert turn(one, 0, [view()], IDLE) == turn(one, 99, [view()], IDLE) == []
    assert turn(one, 100, [view()], IDLE) == ["drain"]
    assert turn(one, 101, [view(state="draining", reason=DRAINED)], IDLE) == ["stop"]
    assert turn(one, 102, [view(state="lost")], a=RUNNING) == []
    assert one.offers(102)[0].room == 1
    assert turn(one, 103, [view(state="lost")], a=Status("ended", "exit 0")) == ["remove"]
    assert one.offers(103)[0].problem is None


def test_a_job_that_came_before_the_drain_keeps_its_node():
    one = planner(stored=[A])
    assert turn(one, 0, [view(state="draining", reason=DRAINED)]) == ["resume"]
    assert turn(one, 1, [view(state="draining", reason="a new fan")]) == []


def test_work_between_two_looks_and_a_waiting_gang_both_keep_a_node():
    one = planner(A)
    turn(one, 0, [view()], IDLE)
    assert turn(one, 100, [view()], Demand(unused={A: 10})) == []
    assert turn(one, 500, [view()], Demand(unused={A: 410}, needed=[A])) == []
    assert turn(one, 600, [view()], Demand(unused={A: 510})) == ["drain"]


def test_failed_starts_pause_longer_and_longer_and_then_go_singly():
    one, now, pauses = planner(), 0, []
    for _ in range(9):
        one.started(A, "small")
        one.started(B, "small")
        failed = Status("ended", "no ssh")
        assert turn(one, now, a=failed, b=failed) == ["forget", "forget"]
        one.nodes.clear()
        pauses.append(next(t for t in range(1000) if one.offers(now + t)[0].room))
        now += pauses[-1]
    assert pauses == [5, 10, 20, 40, 80, 160, 320, 600, 600]
    assert one.offers(now)[0].problem == "no ssh"
    assert turn(one, now, demand=Demand({"small": 2})) == ["start"]
    one.started(A, "small")
    assert turn(one, now, demand=Demand({"small": 1}), a=RUNNING) == []
    assert turn(one, now, [view()], Demand({"small": 1})) == ["start"]
    assert one.offers(now)[0].problem is None


def test_a_node_that_never_joins_is_ended_and_slurms_queue_does_not_count():
    one, needed = planner(A, join_within=50), Demand(needed=[A])
    assert turn(one, 0, demand=needed, a=QUEUED) == turn(one, 900, demand=needed, a=RUNNING) == []
    assert turn(one, 950, demand=needed, a=RUNNING) == ["terminate"]
    offer = one.offers(950)[0]
    assert (offer.nodes, offer.room, offer.problem) == ([], 0, f"{A} did not join in 50s")
    assert turn(one, 1010, a=RUNNING) == ["kill"]


def test_only_a_node_that_has_not_begun_is_withdrawn():
    one = planner(A, B)
    assert turn(one, 0, a=QUEUED, b=RUNNING) == []
    assert turn(one, 100, a=QUEUED, b=RUNNING) == ["withdraw"]
    assert turn(one, 101, a=Status("ended", "cancelled"), b=RUNNING) == ["forget"]
    assert one.offers(101)[0].problem is None


def test_a_node_that_dies_at_once_is_a_failed_start():
    one = planner(A)
    turn(one, 0, [view()])
    assert turn(one, 3, [view(state="lost")], a=RUNNING) == []
    assert one.offers(3)[0].problem == f"{A} was lost 3s after it joined"
    assert turn(one, 63, [view(state="lost")], a=RUNNING) == ["terminate"]


def test_a_successor_counts_stored_and_found_nodes_and_drops_what_never_began():
    one = planner(stored=[A])
    assert turn(one, 0, [view(B), view("small-1")], a=RUNNING) == []
    assert (one.offers(0)[0].nodes, one.offers(0)[0].room) == ([A, B], 0)
    assert turn(one, 1, [view(B)], a=Status("unknown", "no squeue")) == []
    assert turn(one, 2, [view(B)], a=Status("ended")) == ["forget"]
    assert one.offers(2)[0].problem is None


def test_what_a_node_really_had_counts_for_an_hour():
    one = planner(A, gpus=2)
    turn(one, 0, [view(cpus=2, ends_in=500)])
    sizes = [(o.cpus, o.memory, o.gpus, o.life) for now in (3599, 3600) for o in one.offers(now)]
    assert sizes == [(2, 1024, 0, 500), (4, None, 2, None)]


def test_closing_ends_all_that_is_not_in_use():
    one = planner(A, B)
    one.closing = True
    assert turn(one, 0, [view()], b=RUNNING) == ["terminate"]
    assert one.in_use(Demand()) == [A]
    assert turn(one, 1, [view()], IDLE, b=RUNNING) == ["drain"]


def test_nodes_of_a_kind_that_left_the_file_go_when_idle():
    one = Planner({}, {A: "small"})
    assert turn(one, 0, [view()]) == []
    assert one.offers(0)[0].nodes == [A]
    assert turn(one, 1, [view()], IDLE) == ["drain"]
