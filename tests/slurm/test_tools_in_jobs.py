"""Real frameworks and launchers, which find a job's nodes by Slurm's variables."""

import os

import pytest

from tests import ports
from tests.multi_host.mpi import KINDS, build_world
from tests.slurm.tools import PROGRAMS, TOOLS, TORCHRUN, results

pytestmark = pytest.mark.full
TWO_NODES = "--nodes=2", "--partition=gpu", "--mem=4G"


def test_lightning_trains_on_two_nodes(lab):
    body = f"srun {TOOLS}/python {PROGRAMS}/with_lightning.py"
    assert results(lab.output(body, *TWO_NODES, "--ntasks-per-node=1")) == [
        f"node {node} of SLURMEnvironment learned 5.000" for node in range(2)
    ]


def test_jax_gathers_from_two_nodes(lab):
    lines = lab.output(f"srun python {PROGRAMS}/with_jax.py", *TWO_NODES)
    assert results(lines) == [f"process {rank} gathered [10, 11]" for rank in range(2)]


def test_torchrun_joins_two_nodes(lab):
    lines = lab.output(TORCHRUN, *TWO_NODES, env={"PORT": str(ports.spare()[0])})
    assert results(lines) == ["3 on gpu1", "3 on gpu2"]


@pytest.mark.skipif(os.geteuid(), reason="the folder that MPI is kept in is root's")
@pytest.mark.timeout(900)
@pytest.mark.parametrize("kind", KINDS)
def test_mpirun_finds_the_jobs_nodes_and_tasks(lab, kind):
    home = build_world(kind, lab.folder / "world")
    body = f"export PATH={home}/bin:$PATH\nmpirun ./world\nmpirun ./world 7 &>/dev/null\necho $?"
    root = {"OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}
    *lines, code = lab.output(body, *TWO_NODES, "--ntasks-per-node=2", "--gres=gpu:2", env=root)
    nodes = [one.node for one in lab.client.job(lab.client.jobs(limit=1)[0].job).view().processes]
    assert sorted(line for line in lines if line.startswith("rank")) == [
        f"rank {rank} of 4, sum 6, on {nodes[rank // 2]} with GPUs 0,1" for rank in range(4)
    ]
    assert code == "7"
