"""What the services hold for large jobs and commands is bounded in bytes, and spares the small."""

import json

import msgspec

from covey_schemas import keys, limits, wire
from covey_schemas.envelopes import Question, ReplyTo
from covey_schemas.jobs import GetJob, ListJobs
from covey_schemas.processes import Launch
from covey_services.job_driver import launch

LARGE = ["x" * 100_000]


def test_a_launch_is_given_up_as_soon_as_it_passes_the_limit(story, monkeypatch):
    built, real = [], launch.ProcessSpec
    monkeypatch.setattr(launch, "ProcessSpec", lambda **fields: built.append(1) or real(**fields))
    story.join("a")
    job = story.submit(
        command=LARGE * 9, roles={"w": {"replicas": 2000}}, resources={"cpus": 0.001}
    )
    assert story.job(job).reason.code == "limit"
    assert len(built) == limits.LAUNCH_BYTES // 900_000 + 1


def test_tasks_with_long_lines_go_out_in_small_chunks(story):
    story.join("a", cpus=1)
    job = story.submit(lines=["x"] * 200, output="y" * 200_000)
    while story.job(job).state != "succeeded":
        assert all(len(msgspec.json.encode(tell.order)) < 2 << 20 for tell in story.orders)
        for spec in story.start_all():
            story.exit("a", spec.id, 0, job)
    assert not story.told(Launch)


def test_a_succeeded_array_keeps_its_tasks_but_no_lines_past_the_limit(story, monkeypatch):
    monkeypatch.setattr(limits, "RERUNNABLE_BYTES", 10)
    story.join("a")
    job = story.submit(lines=["a", "b"])
    for spec in story.start_all():
        story.exit("a", spec.id, 0, job)
    assert story.job(job).array.succeeded == story.job(job).array.total == 2
    assert story.core("job-driver").state.jobs[job].spec.lines == []


def test_large_ended_jobs_are_forgotten_first(story, monkeypatch):
    monkeypatch.setattr(limits, "ENDED_BYTES", 2_000_000)
    for spec in [{}] + [{"command": LARGE}] * 30:
        story.send("job.cancel", job=story.submit(**spec))
    assert [view.job for view in story.ask(ListJobs())] == ["1", *map(str, range(13, 32))]


def test_large_open_jobs_and_allocations_are_refused_but_small_ones_are_not(story, monkeypatch):
    monkeypatch.setattr(limits, "OPEN_BYTES", 250_000)
    first, _ = story.submit(command=LARGE), story.submit(command=LARGE)
    story.restart()
    assert "250,000" in story.refusal("job.submit", command=LARGE).message
    assert story.submit() == "3"
    story.send("job.cancel", job=first)
    assert story.submit(command=LARGE) == "4"
    racks = ["r" * 1000] * 200
    story.send("allocation.request", allocation="x", racks=racks)
    assert story.refusal("allocation.request", allocation="y", racks=racks).code == "limit"
    assert story.send("allocation.request", allocation="y").TYPE == "allocation.waiting"


def test_a_backlog_of_large_commands_is_refused_past_its_limit(story, monkeypatch):
    monkeypatch.setattr(limits, "BACKLOG_BYTES", 250_000)
    for number, command in enumerate([LARGE] * 3 + [["small"]]):
        body = {"type": "job.submit", "id": f"flood{number}", "data": {"command": command}}
        story.append("covey.cmd.job.submit", json.dumps(body).encode())
    story.settle()
    assert len(story.events("job.accepted")) == 3
    assert [event.code for event in story.events("command.rejected", "flood2")] == ["limit"]


def test_a_repeat_has_no_effect_even_once_its_large_answer_is_dropped(story, monkeypatch):
    monkeypatch.setattr(limits, "ENDED_BYTES", 100_000)
    spec = {"command": ["x"], "labels": {str(n): "x" * 1000 for n in range(64)}}
    for id in "ab":
        story.send("job.submit", id=id, **spec)
    assert "job.accepted of 1" in story.send("job.submit", id="a", **spec).message
    assert story.send("job.submit", id="b", **spec).job == "2"
    assert len(story.events("job.accepted")) == 2


def test_a_flood_of_large_queries_and_repeats_is_paced_and_delays_no_other_caller(story):
    large = story.submit(command=["work", *["x" * 100_000] * 5])  # A view has it twice.
    small, host = story.submit(), story.host
    for number in range(200):
        host.ask("job-driver", Question(f"f{number}", "job.get", GetJob(large), ReplyTo("flood")))
    host.ask("job-driver", Question("other", "job.get", GetJob(small), ReplyTo("other")))
    rounds = []
    while host.step(story.now) or host.outbox:
        host.step(story.now)
        assert sum(len(sent.body) for sent in host.outbox) < limits.UNSENT_BYTES + (1 << 20)
        rounds.append([sent.question.id for sent in host.outbox])
        host.outbox = []
        host.replies_taken()
    assert rounds[0][:2] == ["f0", "other"]
    assert sum(map(len, rounds)) == 201

    names = {"gone": [f"{number:0>60}" for number in range(10_000)]}
    assert story.send("process.stop", id="stop", processes=names).TYPE == "process.stopped"
    repeat = next(raw for raw in reversed(story.raw) if raw[0] == keys.command("process.stop"))
    for _ in range(20):
        host.receive(wire.decode(*repeat))
    host.step(story.now)
    assert 0 < len(host.outbox) < 10
