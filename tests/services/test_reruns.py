import pytest

from covey_schemas import limits
from covey_schemas.jobs import ListJobs
from covey_schemas.processes import Launch
from covey_schemas.senders import Role, Sender
from tests.services.story import Story


def ended(story, code=0, **spec):
    job = story.submit(**spec)
    story.start_all()
    story.finish(job, code)
    return job


@pytest.mark.parametrize(
    ("option", "code", "phase"),
    [
        ("after", 0, "starting"),
        ("after", 1, "ended"),
        ("after_any", 0, "starting"),
        ("after_any", 1, "starting"),
        ("after_failure", 0, "ended"),
        ("after_failure", 1, "starting"),
    ],
)
def test_a_dependency_decides_whether_a_job_runs(story, option, code, phase):
    story.join("a")
    first = story.submit()
    story.start_all()
    second = story.submit(**{option: [first]})
    assert story.job(second).phase == "blocked"
    story.restart()
    story.finish(first, code)
    assert story.job(second).phase == phase


def test_the_end_of_a_broken_pipeline_counts_as_a_failure(story):
    story.join("a")
    last = story.submit(after=[first := story.submit()])
    alarm = story.submit(after_failure=[last])
    assert [view.job for view in story.ask(ListJobs(after=last))] == [alarm]
    story.start_all()
    story.finish(first, 1)
    assert (story.job(last).state, story.job(alarm).phase) == ("cancelled", "starting")


def test_a_rerun_has_the_old_environment_whatever_else_changes(story):
    story.join("a")
    job = ended(story, sealed_env="c2VjcmV0", attach="pipe", job="first")
    story.restart()
    story.send("job.rerun", job=job)
    story.send("job.rerun", job=job, spec={"command": ["other"]})
    launches = [tell.order for tell in story.told(Launch)]
    assert [one.sealed_env for one in launches] == [b"secret"] * 2
    assert [(one.processes[0].command, one.processes[0].attach) for one in launches] == [
        (["work"], None),
        (["other"], None),
    ]


def test_a_rerun_follows_new_jobs_in_place_of_old_ones(story):
    story.join("a")
    broken, other = ended(story, 1), ended(story)
    follower = story.submit(after=[broken, other])
    assert story.job(story.send("job.rerun", job=follower).job).spec["after"] == []
    mended = story.send("job.rerun", job=broken).job
    again = story.job(story.send("job.rerun", job=follower, instead={broken: mended}).job)
    assert (again.spec["after"], again.phase) == ([mended, other], "blocked")


def test_an_array_runs_whole_again_if_that_is_asked(story):
    story.join("a")
    job = ended(story, lines=["x", "y"])
    assert story.job(story.send("job.rerun", job=job, every_task=True).job).array.total == 2
    beyond = {"command": ["work"], "array": "5"}
    assert "there is no 5" in story.refusal("job.rerun", job=job, spec=beyond).message


def test_only_the_latest_successes_keep_their_environment(story, monkeypatch):
    monkeypatch.setattr(limits, "RERUNNABLE_BYTES", 100)
    story.join("a")
    failed, old, new = (ended(story, code, sealed_env="eA==") for code in (1, 0, 0))
    assert story.refusal("job.rerun", job=old).code == "forgotten"
    own = {"command": ["work"], "sealed_env": "eQ=="}
    for job, spec in (failed, None), (new, None), (old, own):
        story.send("job.rerun", job=job, spec=spec)
    assert [tell.order.sealed_env for tell in story.told(Launch)] == [b"x", b"x", b"y"]
    story.check_against_the_log()


def test_an_admin_can_repeat_anothers_job_but_not_change_it():
    story = Story(multi_user=True)
    story.sender = Sender("ann", Role.SUBMIT, "local")
    story.send("job.cancel", job=(job := story.submit()))
    story.sender = Sender("root", Role.ADMIN, "local")
    assert story.send("job.rerun", job=job).user == "ann"
    assert story.refusal("job.rerun", job=job, spec={"command": ["x"]}).code == "forbidden"
