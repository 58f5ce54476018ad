"""Records an export for a new format version: pytest tests/replay/record_fixture.py

Never record over the fixture of a released format.
"""

from pathlib import Path

import covey
from covey.replay.export import FORMAT
from tests.replay.mixed_run import mixed_run


def test_record(fresh, tmp_path):
    path = Path(__file__).parent / "fixtures" / f"export-{FORMAT}.jsonl"
    assert not path.exists()
    with covey.connect(fresh.url) as client:
        mixed_run(fresh, client, tmp_path)
    fresh.covey("export", path)
    assert str(tmp_path) not in path.read_text()
