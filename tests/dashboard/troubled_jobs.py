"""Jobs of every kind that went wrong: the real services, with the nodes played."""

from covey.replay import export
from covey_schemas.notes import ProcessNoted
from tests.dashboard.busy_lab import MARKUP
from tests.services.story import Story

LINES = [f"--lr 0.{number}" for number in range(299)] + [MARKUP]
NO_MEMORY = "it used more than its 1GiB"


def troubled_jobs():
    story = Story()
    story.join("gpu-1", 8, capabilities=["beside"])
    story.join("gpu-10", 8, capabilities=["beside"])
    for number in range(1, 121):
        labels = {"lr": "0.1" if number == 12 else "0.15", "team": "computer vision"}
        user = "ann" if number < 3 else "anna"
        story.submit(name=f"fit-{'ab'[number % 2]}", user=user, labels=labels, hold=True)
    _twice_failed(story)
    _array(story, "sweep", lambda task: task < 24 or task == 299, lines=LINES)
    _array(story, "nearly", lambda task: task == 30, array="7,30")
    story.submit(job="pairs", array="4", replicas=2, framework="none")
    story.exit((pair := story.start_all())[1].node, pair[1].id, 3, "pairs")
    story.exit(pair[0].node, pair[0].id, 143, "pairs", cause="stopped")
    story.submit(job="given-up", array="0-9", max_parallel=1)
    (first, *_) = story.start_all()
    story.send("job.cancel", job="given-up")
    story.exit(first.node, first.id, 143, "given-up", cause="stopped")
    story.submit(job="batch", solo=True, replicas=2, per_node=1)
    story.start_all()
    story.send("job.hold", job="batch")
    story.submit(job="far", nodes=["gpu-10"], strict=True)
    story.start_all()
    return story


def _twice_failed(story):
    story.submit(job="twice", replicas=3, retries=1, framework="none")
    for attempt, rank, end in ((1, 2, {"cause": "oom", "message": NO_MEMORY}), (2, 1, {})):
        node = story.start_all()[0].node
        note = {"traceback": f"Traceback of attempt {attempt}"}
        story.node_says(node, ProcessNoted(node, attempt, "failure", note), "twice")
        story.end_rank("twice", rank, 137 if end else 7, **end)
        story.finish("twice", 143, cause="stopped")


def _array(story, job, fails, **spec):
    story.submit(job=job, **spec)
    while started := story.start_all():
        for one in started:
            failed = fails(int(one.env["COVEY_TASK"]))
            end = {"cause": "oom", "message": NO_MEMORY} if failed else {}
            story.exit(one.node, one.id, 137 * failed, job, **end)


def write(path):
    stored, messages = troubled_jobs().drain()
    lines = (
        export.line(offset, key, body, message)
        for offset, ((key, body, _), message) in enumerate(zip(stored, messages, strict=True))
    )
    path.write_bytes(b"".join([export.header(), *lines]))
