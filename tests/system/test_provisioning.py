"""`covey provision` inside a real Slurm. The cluster shares Slurm's namespaces."""

import subprocess

import psutil
import pytest

from tests.harness import COVEY, Cluster, wait_for
from tests.system import slurm

pytestmark = [pytest.mark.system, pytest.mark.timeout(600)]

KINDS = """
[large]
cpus = 4
memory = "1G"
max = 3
idle = "2s"
slurm = ["--partition=gpu", "--time=30"]

[wrong]
cpus = 1
rack = "nowhere"
max = 1
slurm = ["--partition=absent", "--time=5"]
"""


@pytest.fixture(scope="module")
def lab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("provision")
    with slurm.started(tmp_path_factory.mktemp("slurm")) as real, Cluster(folder / "home") as lab:
        lab.program, lab.file = [*real.prefix(folder), *COVEY], folder / "kinds.toml"
        lab.file.write_text(KINDS)
        squeue = [*real.prefix(folder), "squeue", "--noheader", "--format=%T"]
        lab.states = lambda: sorted(
            subprocess.check_output(squeue, env=real.env, text=True).split()
        )
        lab.covey("up", "--no-node")
        yield lab


@pytest.fixture
def restart(lab):
    """Kills the provisioner, if there is one, and starts another."""
    started = []

    def kill():
        while started:
            (inside,) = psutil.Process((nsenter := started.pop()).pid).children()
            inside.kill()
            nsenter.wait()

    def restart():
        kill()
        started.append(lab._start_logged("provision", "provision", lab.file))

    yield restart
    kill()


def submit(lab, *words):
    return lab.covey("submit", *words).stdout.strip()


def supply(lab, job):
    return lab.json("why", job)["supply"] or ""


def test_nodes_come_from_slurm_know_their_end_and_go_back(lab, restart):
    restart()
    too_long = submit(lab, "--time-limit", "1h", "--", "true")
    wait_for(lambda: "no kind fits it that lasts 1h" in supply(lab, too_long))
    assert lab.states() == []

    until_done = "sh", "-c", "until [ -e done ]; do sleep 0.1; done"
    gang = submit(lab, "-n", 2, "--cpus", 4, "--time-limit", "10m", "--", *until_done)
    wait_for(lab.states)
    restart()
    wait_for(lambda: lab.json("show", gang)["state"] == "running")
    nodes = lab.json("nodes")
    assert [(node["cpus"], node["memory"]) for node in nodes] == [(4, 1024)] * 2
    assert all(1500 < node["ends_in"] <= 1800 for node in nodes)
    assert lab.states() == ["RUNNING"] * 2

    third = submit(lab, "--", "true")
    wait_for(lambda: "is on its way" in (said := supply(lab, third)) and "Slurm has it" in said)
    wait_for(lambda: lab.states() == ["PENDING", "RUNNING", "RUNNING"])
    restart()
    lab.covey("cancel", third)
    wait_for(lambda: lab.states() == ["RUNNING"] * 2)

    (lab.file.parent / "done").touch()
    lab.covey("wait", gang)
    wait_for(lambda: not lab.states() and not lab.json("nodes"))
    assert lab.logs().count("starting large") == 3
    assert lab.json("show", too_long)["state"] == "waiting"


def test_why_has_the_words_with_which_sbatch_refuses(lab, restart):
    restart()
    job = submit(lab, "--rack", "nowhere", "--strict", "--", "true")
    wait_for(lambda: "failing" in supply(lab, job))
    assert "Invalid partition name" in supply(lab, job)
