"""What the process manager and the job driver decide for processes beside a job's own."""

import pytest

from covey_schemas import capabilities, senders
from covey_schemas.processes import Launch
from covey_schemas.senders import Role, Sender
from covey_services.job_driver import mpi
from tests.services.story import Story

ABLE = [capabilities.BESIDE, capabilities.OWNERS]


def beside(story, job, **fields):
    hosts = story.job(job).processes
    return {
        "processes": [{"node": p.node, "beside": p.id, "command": ["ps"], **fields} for p in hosts]
    }


@pytest.fixture
def job(story):
    for node in "ab":
        story.join(node, capabilities=ABLE)
    job = story.submit(replicas=2, per_node=1, framework="none")
    story.start_all()
    return job


def test_they_are_forgotten_at_their_end_and_are_not_the_jobs_concern(story, job):
    ids = story.send("process.start", **beside(story, job)).processes
    story.start_all()
    story.restart()
    story.exit("a", ids["a"][0], 1)
    assert story.job(job).state == "running"
    story.silence_all_but("a")
    manager = story.core("process-manager")
    assert manager.outside == 0 and all(one.job for one in manager.state.processes.values())
    story.check_against_the_log()


def test_a_host_must_be_a_jobs_running_process(story, job):
    start = beside(story, job)
    guest = story.send("process.start", **start).processes["a"][0]
    story.start_all()
    assert story.refusal("process.start", **beside(story, job, beside=guest)).code == "ended"
    plain = {"node": "a", "command": ["ps"]}
    assert story.refusal("process.start", processes=[*start["processes"], plain]).code == "invalid"
    story.send("job.cancel", job=job)
    assert story.refusal("process.start", **start).code == "ended"


def test_an_earlier_keeper_is_named(story):
    story.join("a")
    job = story.submit()
    story.start_all()
    assert "earlier release" in story.refusal("process.start", **beside(story, job)).message


def test_only_the_owner_and_admins_get_in_and_it_runs_as_the_owner():
    story = Story(multi_user=True)
    story.join("a", capabilities=ABLE)
    alice = story.sender = Sender("alice", Role.SUBMIT, "t")
    start = beside(story, job := story.submit())
    story.start_all()
    for story.sender in (Sender("bob", Role.SUBMIT, "t"), Sender("alice", Role.OBSERVE, "o")):
        assert story.refusal("process.start", **start).code == "forbidden"
    for story.sender in (alice, senders.HEAD):
        story.send("process.start", **beside(story, job))
        (launch,) = story.told(Launch)
        assert launch.order.owner.user == "alice"
    story.check_against_the_log()


def test_a_nodes_first_slot_has_the_jobs_gpus_and_memory_there(story):
    for node in "ab":
        gpus = [{"type": "gpu", "id": str(number)} for number in range(2)]
        story.join(node, capabilities=ABLE, devices=gpus)
    each = {"gpus": 1, "memory": "1GiB"}
    job = story.submit(replicas=4, per_node=2, framework="mpi", resources=each)
    specs = sorted(story.start_all(), key=lambda spec: spec.env["COVEY_RANK"])
    assert [(len(one.visible or one.devices), one.memory) for one in specs] == 2 * [
        (2, "2048MiB"),
        (1, "1GiB"),
    ]
    assert ["work" in spec.command for spec in specs] == [True, False, False, False]
    story.end_rank(job, 0)
    story.finish(job, 137, cause="stopped")
    assert story.job(job).state == "succeeded"


@pytest.mark.parametrize(
    ("command", "expected"),
    [
        (["/opt/mpi/bin/mpirun", "./a"], True),
        (["mpiexec.hydra", "./a"], True),
        (["bash", "-lc", "cd x && A=1 mpirun ./a"], True),
        (["sh", "-c", "echo mpirun now"], False),
        (["./a", "--launcher", "mpirun"], False),
    ],
)
def test_which_commands_call_a_launcher_themselves(command, expected):
    assert mpi.calls_launcher(command) == expected
