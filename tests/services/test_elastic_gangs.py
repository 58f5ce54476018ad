import pytest

from covey_schemas.allocations import ExplainWait
from covey_schemas.processes import Halt
from covey_schemas.timing import MISSED_IN_HASTE
from covey_schemas.usage import GetUsage

GPU = {"gpus": 1}


def join(story, *nodes):
    for node in nodes:
        story.join(node, devices=[{"type": "gpu", "id": name} for name in "01"])


def elastic(story, least=2, most=4, **spec):
    job = story.submit(**{"replicas": most, "min_replicas": least, "resources": GPU} | spec)
    story.start_all()
    return job


def obey(story, job):
    """Play the nodes: stop what they were told to, and start what follows. Returns the nodes."""
    for tell in story.told(Halt):
        for process in tell.order.processes:
            story.exit(tell.node, process, 143, job, cause="stopped")
    specs = [spec for spec in story.start_all() if "RANK" in spec.env]
    assert sorted(int(spec.env["RANK"]) for spec in specs) == list(range(len(specs)))
    return "".join(one.node for one in story.job(job).processes)


def reasons(story, job):
    return [(one.replicas, one.reason.message) for one in story.job(job).earlier]


def test_it_starts_with_what_is_free_and_grows_after_a_pause(story):
    job = elastic(story)
    assert "up to 2 more" in story.ask(ExplainWait(job)).size
    join(story, "a")
    assert obey(story, job) == "aa"
    story.wait(10)
    join(story, "b", "c")
    assert "grows to 4 in 20s" in story.ask(ExplainWait(job)).size
    story.wait(19)
    assert obey(story, job) == "aa"
    story.wait(1)
    assert obey(story, job) == "aabb"
    assert reasons(story, job) == [(2, "it goes from 2 to 4 processes, since there is room")]
    story.wait(3600)
    story.finish(job)
    view, (row,) = story.job(job), story.ask(GetUsage()).rows
    assert (view.state, view.replicas, view.resizes, view.attempt) == ("succeeded", 4, 1, 2)
    assert (row.gpu_hours, row.cpu_hours, row.jobs) == pytest.approx((4 + 1 / 60, 4 + 1 / 60, 1))


def test_it_leaves_a_drained_node_unless_too_little_would_be_left(story):
    join(story, "a", "b")
    job = elastic(story)
    story.send("node.drain", node="a")
    assert obey(story, job) == "bb"
    story.send("node.drain", node="b")
    story.wait(100)
    assert (obey(story, job), story.job(job).resizes) == ("bb", 1)
    assert "It stays on b in spite of the drain" in story.ask(ExplainWait(job)).size
    story.send("node.resume", node="a")
    assert obey(story, job) == "aa"


@pytest.mark.parametrize("shared", [False, True])
def test_a_lost_node_is_given_up_sooner_if_only_the_gang_is_there(story, shared):
    join(story, "a", "b")
    job = elastic(story, node_retries=0)
    waiter = story.submit(resources={"gpus": 2}, priority=-1)
    if shared:
        story.submit(nodes=["b"], strict=True)
        story.start_all()
    story.beats(1, "a", "b")
    for rank, process in enumerate(story.job(job).processes):
        if process.node == "a":
            story.end_rank(job, rank, 1)
    story.beats(MISSED_IN_HASTE + 1, "a")
    assert story.job(job).attempt == 2 - shared
    story.silence_all_but("a")
    story.told(Halt)
    assert (obey(story, job), story.job(waiter).state) == ("aa", "waiting")
    assert story.job(job).earlier[0].reason.code == "resized"


def test_it_gives_a_waiter_only_what_that_needs_and_takes_it_back_ever_more_slowly(story):
    join(story, "a", "b")
    job = elastic(story, least=1)
    humble, large = (
        story.submit(resources=GPU, priority=-1),
        story.submit(resources=GPU, replicas=4),
    )
    story.wait(1000)
    assert len(obey(story, job)) == 4
    for other in (humble, large):
        story.send("job.cancel", job=other)
    for pause in (30, 60, 120):
        other = story.submit(resources=GPU)
        story.wait(30)
        assert (len(obey(story, job)), story.job(other).state) == (3, "running")
        assert reasons(story, job)[-1] == (4, f"it gave 1 slot to job {other}, which waits")
        story.finish(other)
        story.wait(pause - 1)
        assert len(obey(story, job)) == 3
        story.wait(1)
        assert len(obey(story, job)) == 4


def test_a_surplus_goes_before_a_preemptible_job_and_by_whole_nodes(story):
    join(story, "a", "b", "c")
    weak = story.submit(resources={"gpus": 2}, preemptible=True, priority=-1)
    job = elastic(story, most=6, per_node=2)
    story.wait(1000)
    story.submit(resources=GPU, priority=1)
    assert (len(obey(story, job)), story.job(weak).preemptions) == (2, 0)


def test_its_size_obeys_quotas(story):
    join(story, "a", "b")
    story.send("quota.set", user="ada", gpus=3)
    job = elastic(story, user="ada")
    story.wait(100)
    assert len(obey(story, job)) == 3 and "quota of 3 GPUs" in story.ask(ExplainWait(job)).size
    for gpus, size in ((2, 2), (8, 4), (1, 4)):
        story.send("quota.set", user="ada", gpus=gpus)
        story.wait(100)
        assert len(obey(story, job)) == size


def test_its_time_limit_runs_on_through_changes(story):
    join(story, "a")
    job = elastic(story, time_limit=100)
    story.wait(60)
    join(story, "b")
    story.finish(job, 143, cause="stopped")
    assert {spec.time_limit for spec in story.start_all()} == {40}
    assert story.job(job).ran_before == 60
    story.told(Halt)
    story.wait(40)
    obey(story, job)
    assert story.job(job).reason.code == "time_limit"


def test_a_fixed_role_moves_off_a_drained_node_while_the_last_role_shrinks(story):
    join(story, "a", "b")
    roles = {"chief": {"resources": GPU}, "worker": {"replicas": 3, "resources": GPU}}
    job = story.submit(roles=roles, min_replicas=1)
    story.start_all()
    story.send("node.drain", node=story.job(job).processes[0].node)
    obey(story, job)
    assert [one.role for one in story.job(job).processes] == ["chief", "worker"]


@pytest.mark.parametrize(
    ("spec", "complaint"),
    [
        ({"replicas": 2, "min_replicas": 3}, "from 3 to 2 falls"),
        ({"replicas": 4, "min_replicas": 3, "per_node": 2}, "multiple of 2"),
        ({"replicas": 4, "min_replicas": 2, "array": "0-3"}, "no range"),
    ],
)
def test_a_range_that_cannot_be_is_refused(story, spec, complaint):
    assert complaint in story.refusal("job.submit", command=["work"], **spec).message
