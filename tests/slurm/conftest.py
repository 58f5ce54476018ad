import pytest

from tests.slurm.lab import Lab, started


@pytest.fixture(scope="session")
def slurm_cluster(tmp_path_factory):
    with started(tmp_path_factory.mktemp("slurm")) as both:
        yield both


@pytest.fixture
def lab(slurm_cluster, tmp_path):
    """It works in the test's own folder, and what the test leaves running is cancelled."""
    lab = Lab(*slurm_cluster, tmp_path)
    yield lab
    left = [lab.client.job(view.job) for view in lab.client.jobs(states=["waiting", "running"])]
    for job in left:
        job.cancel()
    for job in left:
        job.wait(60)
