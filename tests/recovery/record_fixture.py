"""Records snapshots for a new format version: pytest tests/recovery/record_fixture.py

Never record over the fixture of a released format.
"""

from pathlib import Path

import pytest

import covey
from covey_bus import snapshots
from covey_schemas.base import SERVICES
from covey_schemas.errors import Rejected
from covey_schemas.jobs import SubmitJob
from covey_services.snapshot import FORMAT
from tests.harness import wait_for
from tests.recovery.test_retention import on_broker
from tests.replay.mixed_run import mixed_run

TASK = "case $COVEY_TASK in 0|1) exit 0;; 2) exit 4;; *) sleep 600;; esac"


def test_record(blank, tmp_path):
    path = Path(__file__).parent / "fixtures" / f"snapshots-{FORMAT}.jsonl"
    assert not path.exists()
    blank.env["COVEY_LOG_SIZE"] = "4MiB"
    blank.start_service("all")
    blank.wait_for_services()
    with covey.connect(blank.url) as client:
        mixed_run(blank, client, tmp_path)
        client.send(SubmitJob(["sh", "-c", TASK], job="sweep", array="0-5", max_parallel=1))
        sweep = client.job("sweep")
        wait_for(lambda: (tasks := sweep.view().array).failed and tasks.running)
        wait_for(lambda: any(process.pid for process in sweep.view().processes))

        def stored():
            # The log keeps even a command that is refused, and enough bytes make a snapshot due.
            with pytest.raises(Rejected):
                client.send(SubmitJob(["x" * 100_000], job="sweep"))
            found = on_broker(blank.url, lambda connection: snapshots.load(connection, SERVICES))
            whole = len(found) == len(SERVICES) and b"x" * 100 not in b"".join(found.values())
            return whole and found

        path.write_bytes(b"".join(body + b"\n" for body in wait_for(stored).values()))
    assert str(tmp_path) not in path.read_text()
