"""A made-up lab that three users share: the real services, with the nodes played."""

from covey.dashboard.history import History
from covey.replay import export
from covey_schemas.nodes import DeviceUsage, Heartbeat, Usage
from covey_schemas.processes import Halt
from tests.dashboard.busy_lab import MARKUP
from tests.services.story import Story


def obey(story):
    """Play the nodes until they have nothing left to start or stop."""
    while (halts := story.told(Halt)) or story.start_all():
        for tell in halts:
            for process in tell.order.processes:
                story.exit(tell.node, process, 143, tell.order.job, cause="stopped")


def submit(story, job, user, gpus, **spec):
    story.submit(job=job, user=user, resources={"gpus": gpus}, framework="none", **spec)
    obey(story)


def join(story, node, gpus):
    story.join(node, 16, devices=[{"type": "gpu", "id": str(i)} for i in range(gpus)])
    obey(story)


def crowded():
    """Every GPU is held, one idly, and jobs wait for each kind of reason."""
    story = Story()
    story.send("quota.set", default=True, gpus=6)
    story.send("quota.set", user="cy", jobs=1, max_time="1h30m15s", share=2)
    story.send("quota.set", group="vision", members=["ada", "ben"], gpus=12, guarantee=0.125)
    story.send("config.set", key="idle-gpu-warn", value="5m")
    join(story, "a", 8)
    submit(story, "train", "ada", 5, time_limit="4h", labels={"team": "red"})
    submit(story, "half", "cy", 0.5)
    submit(story, "sweep", "ben", 1, array="0-9", time_limit="2h")
    readings = Usage(devices=[DeviceUsage("gpu", str(i), 0.5 * bool(i)) for i in range(8)])
    for _ in range(41):
        story.wait(30)
        story.core("process-manager").hear(Heartbeat("a", readings))
        story.settle()
    submit(story, "more", "ada", 4)
    submit(story, "huge", "ada", 16)
    submit(story, "greedy", "ben", 7)
    submit(story, "parked", "ben", 1, hold=True, name=MARKUP)
    submit(story, "small", "dee", 1)
    submit(story, "urgent", "eve", 2, priority=1, time_limit="1h")
    story.send("allocation.request", allocation="desk", user="fay", resources={"gpus": 6})
    return story


def write(story, path):
    lines = (
        export.line(offset, key, body, message)
        for offset, ((key, body, _), message) in enumerate(zip(story.raw, story.log, strict=True))
    )
    path.write_bytes(export.header() + b"".join(lines))
    return path


def history(story, folder):
    return History.of_file(write(story, folder / "log.jsonl"), lambda *_: None, print)
