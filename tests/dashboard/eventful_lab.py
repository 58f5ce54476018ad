"""A small export with one of each thing that the cluster page and the timeline must tell apart."""

from covey.replay import export
from covey_schemas.processes import Halt
from tests.services.story import Story

START = 1_800_000_000
"""08:00:00 UTC."""
LONG_NAME = "a-node-with-a-very-long-name-in-building-7"


def write(path):
    story = Story()

    def join(node, gpus, cpus=16):
        devices = [{"type": "gpu", "id": str(i), "uuid": f"GPU-{node}-u{i}"} for i in range(gpus)]
        story.join(node, cpus, "64GiB", devices=devices)

    def run(job, node, gpus=1, **spec):
        place = {"nodes": [node], "strict": True, "resources": {"gpus": gpus}}
        story.submit(job=job, **{"framework": "none", **place, **spec})
        return story.start_all()

    def obey(job):
        for tell in story.told(Halt):
            for process in tell.order.processes:
                story.exit(tell.node, process, 143, job, cause="stopped")
        story.start_all()

    for node, gpus in {"gpu-1": 2, "gpu-10": 2, "gpu-2": 1, "gpu-3": 2, "gpu-4": 3}.items():
        join(node, gpus)
    join("gone", 4)
    join(LONG_NAME, 0, cpus=300)
    run("whole", "gpu-1", name="pretrain", user="ada")
    run("quarter", "gpu-1", 0.25, name="notebook", user="grace")
    tasks = run("sweep", "gpu-10", array="5-6")
    run("modest", "gpu-2", preemptible=True)
    run("elastic", "gpu-3", replicas=2, min_replicas=1)
    run("crash", "gpu-4")
    run("fine", "gpu-4")
    run("crowd", LONG_NAME, 0, replicas=299, name="simulate", user="alan")
    story.wait(400)
    first, second = sorted(tasks, key=lambda task: task.devices[0].id)
    story.exit("gpu-10", first.id, 3, "sweep")
    story.wait(200)
    story.exit("gpu-10", second.id, 0, "sweep")
    run("urgent", "gpu-2", priority=10)
    obey("modest")
    run("rival", "gpu-3", priority=10)
    obey("elastic")
    story.wait(200)
    story.finish("crash", 1)
    story.finish("fine")
    story.silence_all_but("gpu-1", "gpu-10", "gpu-2", "gpu-3", "gpu-4", LONG_NAME)
    story.wait(200)
    story.send("job.cancel", job="modest")
    lines = (
        export.line(offset, key, body, message)
        for offset, ((key, body, _), message) in enumerate(zip(*story.drain(), strict=True))
    )
    path.write_bytes(export.header() + b"".join(lines))
