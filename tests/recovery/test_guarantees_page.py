import re
from pathlib import Path

from covey import job_file
from covey.provision import kinds, store
from covey.replay import export
from covey_node import journal_format
from covey_node.devices import device_file
from covey_schemas import limits
from covey_schemas.cluster import LOG_FORMAT
from covey_services import snapshot
from covey_services.running import archivist

ROOT = Path(__file__).parents[2]
PAGE = (ROOT / "docs/guarantees.md").read_text()


def test_every_test_and_fixture_that_it_names_exists():
    source = "".join(path.read_text() for path in ROOT.glob("tests/**/test_*.py"))
    tests, files = re.findall(r"`(test_\w+)`", PAGE), re.findall(r"`(tests/\S+)`", PAGE)
    assert tests and files
    assert [name for name in tests if f"def {name}(" not in source] == []
    assert [name for name in files if not (ROOT / name).exists()] == []


def test_it_states_every_limit():
    rows = re.findall(r"^\| `([A-Z_]+)` \| ([\d,]+)( MiB)? \|", PAGE, re.MULTILINE)
    stated = {name: int(number.replace(",", "")) << 20 * bool(mib) for name, number, mib in rows}
    assert stated == {name: value for name, value in vars(limits).items() if name.isupper()}


def test_its_versions_and_defaults_are_the_codes():
    versions = {
        "Log": LOG_FORMAT,
        "Snapshot": snapshot.FORMAT,
        "Export": export.FORMAT,
        "Node journal": journal_format.FORMAT,
        "Job file": job_file.VERSION,
        "Device file": device_file.VERSION,
        "Provision file": kinds.VERSION,
        "Provisioner's state": store.VERSION,
    }
    assert [name for name in versions if f"| {name} | {versions[name]} |" not in PAGE] == []
    assert f"Every {archivist.MESSAGES:,} messages" in PAGE
    assert f"every {archivist.MOST_BYTES >> 20} MiB" in PAGE
