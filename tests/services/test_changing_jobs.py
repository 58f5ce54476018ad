import pytest

from covey_schemas import wire
from covey_schemas.adjusting import Adjust
from covey_schemas.capabilities import ADJUST, OWNERS
from covey_schemas.envelopes import moment
from covey_schemas.processes import Exit, Halt, Launch, ProcessesExited
from covey_schemas.senders import Role, Sender
from tests.services.story import Story

ANN, ADMIN = Sender("ann", Role.SUBMIT, "local"), Sender("root", Role.ADMIN, "local")


def join(story, node="a", cpus=2, **fields):
    story.join(node, cpus=cpus, capabilities=[ADJUST, OWNERS], **fields)


def running(story, **spec):
    job = story.submit(**spec)
    story.start_all()
    return job


def stop(story, job, code=143):
    """Play the nodes: end what they were told to stop."""
    halted = {(tell.node, one) for tell in story.told(Halt) for one in tell.order.processes}
    for node, process in halted:
        story.exit(node, process, code, job, cause="stopped")
    return len(halted)


def adjustments(story):
    return [one for tell in story.told(Adjust) for one in tell.order.processes]


def started_tasks(story):
    return [int(spec.env["COVEY_TASK"]) for spec in story.start_all()]


@pytest.fixture
def many():
    story = Story(multi_user=True)
    yield story
    story.check_against_the_log()


def test_a_held_job_leaves_the_queue_and_comes_back_with_its_age(story):
    join(story, cpus=1)
    first, held, later = running(story), story.submit(), story.submit()
    story.send("job.hold", job=held)
    assert (story.job(held).phase, story.job(held).spec["hold"]) == ("held", True)
    story.restart()
    story.send("job.release", job=held)
    story.finish(first)
    assert (story.job(held).phase, story.job(later).phase) == ("starting", "queued")


def test_a_job_that_is_submitted_held_asks_for_nothing(story):
    join(story)
    job = story.submit(hold=True, array="0-1")
    assert story.job(job).reason.code == "held"
    assert not story.events("allocation.granted")
    story.send("job.release", job=job)
    assert started_tasks(story) == [0, 1]


def test_holding_an_array_lets_running_tasks_finish_and_starts_no_more(story):
    join(story)
    job = running(story, array="0-3")
    story.send("job.hold", job=job)
    story.finish(job)
    view = story.job(job)
    assert (view.phase, view.array.succeeded, view.nodes) == ("held", 2, [])
    story.send("job.release", job=job)
    assert started_tasks(story) == [2, 3]


def test_only_an_admin_lifts_an_admins_hold(many):
    many.sender = ANN
    job = many.submit()
    many.sender = ADMIN
    many.send("job.hold", job=job)
    many.sender = ANN
    many.send("job.hold", job=job)
    assert many.refusal("job.release", job=job).code == "forbidden"
    many.sender = ADMIN
    many.send("job.release", job=job)
    assert many.job(job).phase == "queued"


def test_a_new_priority_reorders_the_queue(story):
    join(story, cpus=1)
    first, older, newer = running(story), story.submit(), story.submit()
    story.send("job.update", job=newer, priority=5, name="urgent")
    story.restart()
    story.finish(first)
    assert (story.job(older).phase, story.job(newer).phase) == ("queued", "starting")
    assert (story.job(newer).name, story.job(newer).priority) == ("urgent", 5)


def test_a_longer_time_limit_reaches_the_driver_and_the_node(story):
    join(story)
    job = running(story, time_limit="1m")
    story.send("job.update", job=job, time_limit="+2m")
    assert [one.time_limit for one in adjustments(story)] == [180]
    story.wait(179)
    assert (story.job(job).phase, story.job(job).spec["time_limit"]) == ("running", 180)
    story.wait(2)
    assert story.job(job).reason.code == "time_limit"


def test_a_node_hears_of_changes_once_the_process_runs_and_again_when_it_returns(story):
    join(story)
    job = story.submit(time_limit=60)
    story.send("job.signal", job=job, signal="usr1")
    story.send("job.update", job=job, time_limit=90)
    assert not adjustments(story)
    (spec,) = story.start_all()
    (told,) = adjustments(story)
    assert (told.id, told.time_limit, told.sent, told.signals) == (spec.id, 90, 1, [10])
    story.restart()
    story.told(Adjust)
    join(story, processes=[spec.id])
    assert adjustments(story) == [told]


def test_a_signal_can_name_a_rank_and_needs_a_job_that_runs(story):
    join(story)
    job, waiting = story.submit(replicas=2), story.submit()
    ranks = story.start_all()
    story.send("job.signal", job=job, signal=12, rank=1)
    assert [one.id for one in adjustments(story)] == [ranks[1].id]
    assert story.refusal("job.signal", job=job, signal=12, rank=2).code == "not_found"
    assert story.refusal("job.signal", job=waiting, signal=12).code == "not_running"


def test_an_old_node_gets_no_job_that_wants_a_warning_and_no_change(story):
    story.join("old")
    assert story.job(story.submit(warn="USR1@5", time_limit=60)).reason.code == "no_fit"
    job = running(story, time_limit=60)
    assert "too old" in story.refusal("job.update", job=job, time_limit=90).message
    assert "too old" in story.refusal("job.signal", job=job, signal="HUP").message


def test_a_user_cannot_pass_a_quota_or_keep_nodes_that_were_lent_for_a_short_time(many):
    join(many)
    many.send("quota.set", user="ann", max_time="10h")
    many.sender = ANN
    long = running(many, time_limit="2h")
    many.submit(resources={"cpus": 2})
    short = running(many, time_limit="1h")
    assert many.job(short).state == "running"
    assert many.refusal("job.update", job=long, time_limit="11h").code == "quota"
    assert many.refusal("job.update", job=long, priority=1).code == "quota"
    assert "started ahead" in many.refusal("job.update", job=short, time_limit="+2h").message
    many.sender = ADMIN
    many.send("job.update", job=short, time_limit="11h", priority=1)
    many.sender = ANN
    assert many.send("job.update", job=short, name="mine").name == "mine"


def test_max_parallel_can_fall_and_rise(story):
    join(story, cpus=4)
    job = running(story, array="0-99", max_parallel=3, max_failures=9)
    story.send("job.update", job=job, max_parallel=1)
    story.finish(job)
    assert started_tasks(story) == [3]
    story.send("job.update", job=job, max_parallel=4)
    assert started_tasks(story) == [4, 5, 6]


@pytest.mark.parametrize("code", [0, 255])
def test_a_requeued_job_runs_again_however_it_exits_and_spends_nothing(story, code):
    join(story, cpus=1)
    job = running(story)
    story.wait(5)
    other = story.submit()
    story.send("job.requeue", job=job)
    story.finish(job, code)
    view = story.job(job)
    assert (view.state, view.attempt, view.earlier[0].reason.code) == ("waiting", 2, "requeued")
    assert story.job(other).phase == "starting"
    assert story.refusal("job.requeue", job=job).code == "not_running"


def test_a_requeued_task_runs_again_alone(story):
    join(story)
    job = running(story, array="0-1")
    story.send("job.requeue", job=job, task=1)
    assert len(story.told(Halt)) == 1
    story.finish(job)
    story.wait(1)
    (again,) = story.start_all()
    assert (again.env["COVEY_TASK"], again.env["COVEY_ATTEMPT"]) == ("1", "2")
    story.finish(job)
    assert story.job(job).state == "succeeded"


@pytest.mark.parametrize("kind", ["job.requeue", "job.cancel"])
def test_a_task_whose_end_is_logged_before_the_answer_stands(story, kind):
    join(story)
    job = running(story, array="0-1")
    process, perform = story.job(job).processes[0].id, story._perform

    def exit_first(effect):
        story._perform = perform
        story._node_says("a", job, ProcessesExited("a", [Exit(process, 0, moment(story.now))]))
        story.append(*wire.encode(effect))

    story._perform = exit_first
    story.send(kind, job=job, task=0)
    story.finish(job)
    assert story.job(job).state == "succeeded"


def test_tasks_are_cancelled_whether_they_run_or_wait(story):
    join(story, cpus=1)
    job = running(story, array="0-3", retries=5)
    story.send("job.cancel", job=job, task=2)
    story.send("job.cancel", job=job, task=0)
    assert stop(story, job) == 1
    story.restart()
    ran = []
    while story.job(job).state == "running":
        ran += set(started_tasks(story))
        story.finish(job)
    view = story.job(job)
    assert (ran, view.state, view.reason.message) == (
        [1, 3],
        "cancelled",
        "2 of 4 tasks were cancelled",
    )
    assert (view.array.succeeded, view.array.cancelled, view.array.waiting) == (2, 2, 0)
    assert story.job(story.send("job.rerun", job=job).job).spec["array"] == "0,2"


@pytest.mark.parametrize("spec", [{}, {"array": "7"}, {"array": "7", "replicas": 2}])
def test_time_retries_are_a_budget_of_their_own(story, spec):
    join(story)
    job = running(story, time_limit=60, time_retries=2, warn="USR1@5", **spec)
    story.finish(job, 143, cause="time_limit")
    story.start_all()
    story.finish(job, 99, warned=True)
    assert len(story.start_all()) == spec.get("replicas", 1)
    story.finish(job, 143, cause="time_limit")
    assert (story.job(job).state, story.job(job).exit_code) == ("failed", 124)


def test_without_time_retries_an_exit_after_the_warning_is_the_programs_own(story):
    join(story)
    job = running(story, time_limit=60, warn="USR1@5")
    story.finish(job, 99, warned=True)
    assert story.job(job).exit_code == 99


@pytest.mark.parametrize("spec", [{}, {"array": "0"}])
def test_a_job_that_is_kept_up_pauses_ever_longer_until_it_has_stayed_up(story, spec):
    join(story)
    job, pauses = running(story, keep_up=True, fatal_codes=[9], **spec), []
    for ran, code in [(0, 0), (0, 1), (0, 0), (60, 1), (0, 1)]:
        story.wait(ran)
        story.finish(job, code)
        ended = story.now
        while not story.start_all():
            story.wait(1)
        pauses.append(story.now - ended)
    assert pauses == [1, 2, 4, 0, 1]
    story.finish(job, 9)
    assert story.job(job).state == "failed"


def test_a_job_that_is_kept_up_remembers_only_its_latest_attempts(story):
    join(story)
    job = running(story, keep_up=True)
    for _ in range(40):
        story.wait(60)
        story.finish(job)
        story.start_all()
    assert story.job(job).attempt == 41
    assert len(story.core("job-driver").state.jobs[job].attempts) < 25


def test_each_task_of_a_sweep_is_a_world_of_its_own(story):
    join(story, "a")
    join(story, "b")
    story.submit(array="3,5", replicas=2, per_node=1, output="log")
    worlds = {}
    for tell in story.told(Launch):
        for spec in tell.order.processes:
            env = tell.order.env | spec.env
            port = env["MASTER_ADDR"], env["MASTER_PORT"]
            worlds.setdefault((env["COVEY_TASK"], port), []).append((env["RANK"], spec.output))
    assert [task for task, _ in worlds] == ["3", "5"]
    assert len({port for _, port in worlds}) == 2
    assert [sorted(ranks) for ranks in worlds.values()] == [
        [("0", f"log.{task}.0"), ("1", f"log.{task}.1")] for task in (3, 5)
    ]


def test_a_rank_that_fails_takes_down_its_task_and_no_other(story):
    join(story, cpus=4)
    job = running(story, array="0-1", replicas=2, retries=1)
    for attempt in (1, 2):
        view = story.job(job).processes[3]
        assert (view.task, view.rank, view.attempt) == (1, 1, attempt)
        story.exit("a", view.id, 3, job)
        story.restart()
        assert stop(story, job) == 1
        story.start_all()
    story.finish(job)
    view = story.job(job)
    assert (view.exit_code, view.failure.task, view.failure.rank) == (3, 1, 1)
    assert (view.array.succeeded, view.array.failed) == (1, 1)
    assert "rank 1 of task 1 on a exited with code 3" in view.reason.message
