import pytest

from tests.dashboard import busy_lab
from tests.dashboard.served import Served
from tests.harness import Cluster


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    """A dashboard on an export, in a home with no cluster."""
    folder = tmp_path_factory.mktemp("lab")
    busy_lab.write(folder / "lab.jsonl", 6, 70)
    with Cluster(folder / "home") as nowhere:
        served = Served(nowhere, folder / "lab.jsonl")
        served.file, served.nowhere = folder / "lab.jsonl", nowhere
        yield served
