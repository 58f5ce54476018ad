"""python -m tests.replay.record_log_fixture: store a log with all that its format has added.

The snapshots at its end are stored beside it. Never record over the fixture of a released format.
"""

from pathlib import Path

from covey.replay import export
from covey_schemas.base import SERVICES
from covey_schemas.capabilities import ADJUST, BESIDE, OWNERS, for_image
from covey_schemas.cluster import LOG_FORMAT
from covey_schemas.senders import Role, Sender
from covey_services import snapshot
from tests.services.story import Story

story = Story(multi_user=True)
story.join("a", cpus=8, capabilities=[OWNERS, ADJUST, BESIDE, for_image("x.sif")])
story.sender = Sender("ada", Role.SUBMIT, "laptop")
story.submit(job="train", time_limit=60, warn="USR1@10", time_retries=1, image="x.sif")
story.submit(job="sweep", array="0-2", replicas=2, max_parallel=1, solo=True)
story.submit(job="server", keep_up=True)
story.submit(job="later", hold=True, after_any=["sweep"], after_failure=["train"])
story.start_all()
story.send("job.update", job="train", time_limit="+1h", name="baseline")
story.send("job.signal", job="train", signal="USR2")
story.send("job.cancel", job="sweep", task=1)
host = story.job("train").processes[0].id
story.send("process.start", processes=[{"node": "a", "beside": host, "command": ["top"]}])
story.start_all()
story.send("job.requeue", job="server")

entries = enumerate(zip(story.raw, story.log, strict=True))
lines = [export.line(offset, key, body, message) for offset, ((key, body, _), message) in entries]
path = Path(__file__).parent / "fixtures" / f"log-{LOG_FORMAT}.jsonl"
path.write_bytes(b"".join([export.header(), *lines]))
taken = (b"".join(snapshot.take(story.host.fold, name, 0, "")) + b"\n" for name in SERVICES)
path.with_name(f"log-{LOG_FORMAT}-snapshots.jsonl").write_bytes(b"".join(taken))
