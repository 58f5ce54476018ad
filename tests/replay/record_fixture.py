"""Records an export for a new format version: pytest tests/replay/record_fixture.py

Never record over the fixture of a released format.
"""

from pathlib import Path

import covey
from covey.replay.export import FORMAT
from covey_schemas.jobs import SubmitJob
from tests.replay.mixed_run import mixed_run

LOUD = r"seq 80; printf '1%%\r99%%\n\033[31mValueError\033[0m: <b>\033]0;x\007\n' >&2; exit 1"


def test_record(fresh, tmp_path):
    path = Path(__file__).parent / "fixtures" / f"export-{FORMAT}.jsonl"
    assert not path.exists()
    with covey.connect(fresh.url) as client:
        mixed_run(fresh, client, tmp_path)
        client.send(SubmitJob(["sh", "-c", LOUD], job="loud", user="lab"))
        assert client.job("loud").wait().state == "failed"
    fresh.covey("export", path, "--last-lines")
    assert str(tmp_path) not in path.read_text()
