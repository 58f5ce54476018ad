"""Real tools that call Slurm's commands, unchanged."""

import json
import os
import pwd

import pytest

from tests.slurm.tools import PROGRAMS, TOOLS

pytestmark = pytest.mark.full


def run(lab, program, *arguments, **options):
    """As with the tools' environment activated."""
    path = f"{lab.bin}:{TOOLS}:{lab.env['PATH']}"
    return lab.run(TOOLS / program, *arguments, env={"PATH": path}, **options)


def result(lab, name, *arguments):
    return json.loads(run(lab, "python", PROGRAMS / name, *arguments).stdout)


def test_submitit_maps_over_an_array(lab):
    found, job = result(lab, "with_submitit.py", "array"), lab.client.jobs(limit=1)[0].job
    assert found["ids"] == [f"{job}_{task}" for task in range(3)]
    assert found["results"] == [[4, f"{job}_0"], [3, f"{job}_1"]]
    assert "ZeroDivisionError" in found["error"]
    assert found["states"] == ["COMPLETED", "COMPLETED", "FAILED"]


def test_submitit_runs_tasks_on_several_nodes(lab):
    found = result(lab, "with_submitit.py", "nodes")
    nodes = [one.node for one in lab.client.job(lab.client.jobs(limit=1)[0].job).wait(60).processes]
    assert found["results"] == [[n, n // 2, n % 2, 4, 2, "0,1", nodes[n // 2]] for n in range(4)]
    assert "I am 3" in found["last"] and "I am 0" not in found["last"]


def test_submitit_cancels_a_running_task_and_a_waiting_one(lab):
    found = result(lab, "with_submitit.py", "cancel")
    assert found["before"] == ["RUNNING", "PENDING"]
    assert [state.split()[0] for state in found["after"]] == ["CANCELLED"] * 2


def test_submitit_checkpoints_and_requeues_at_the_time_limit(lab):
    found = result(lab, "with_submitit.py", "requeue")
    assert found["runs"] == [[found["id"], None], [found["id"], "1"]]
    assert found["state"] == "COMPLETED" and "this job is timed-out" in found["log"]


def test_hydra_sweeps_with_its_submitit_launcher(lab):
    launcher = "hydra/launcher=submitit_slurm", "hydra.launcher.timeout_min=5"
    run(lab, "python", PROGRAMS / "with_hydra.py", "-m", *launcher, "hydra.sweep.dir=out", "+x=3,4")
    assert [lab.read(f"out/{task}/result") for task in range(2)] == ["9 0", "16 1"]


def test_dask_computes_on_workers_and_cancels_them(lab):
    found = result(lab, "with_dask.py")
    assert (found["total"], len(set(found["jobs"]))) == (328350, 2)
    for job in found["jobs"]:
        view = lab.client.job(job).wait(60)
        assert view.name == "dask-worker" and view.state in ("cancelled", "succeeded")


def test_parsl_starts_a_block_of_two_nodes_and_cancels_it(lab):
    found = result(lab, "with_parsl.py")
    squares, nodes = zip(*found["results"], strict=True)
    assert (squares, sorted(nodes), found["states"]) == ((9, 16), ["gpu1", "gpu2"], ["RUNNING"])
    assert lab.client.job(lab.client.jobs(limit=1)[0].job).wait(60).state == "cancelled"


def test_snakemake_runs_rules_and_learns_of_a_failed_one(lab):
    lab.client.set_quota(group="vision", members=[pwd.getpwuid(os.getuid()).pw_name])
    polling = "--slurm-init-seconds-before-status-checks=1", "--seconds-between-status-checks=1"
    options = "-s", PROGRAMS / "Snakefile", "--executor=slurm", "--jobs=3", "--keep-going", *polling
    try:
        done = run(lab, "snakemake", "total", "broken", *options, check=False)
    finally:
        lab.client.clear_quota(group="vision")
    assert lab.read("total.txt") == "2 CPUs in step 0\nGPUs 0,1 for vision\n", done.stderr
    assert done.returncode == 1 and "SLURM status is: 'FAILED'" in done.stderr
