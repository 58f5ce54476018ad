import subprocess
import sys
from pathlib import Path
from random import Random

import pytest

from covey_schemas.jobs import JobAccepted, JobCancelled, JobSucceeded
from tests.chaos import audit, workload
from tests.chaos.faults import WEIGHTS


@pytest.mark.full
@pytest.mark.timeout(900)
def test_a_short_chaos_run_with_every_kind_of_fault_breaks_no_promise():
    command = [sys.executable, "-m", "tests.chaos", "--jobs", "200", "--faults", "14"]
    done = subprocess.run(command, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    kinds, totals = done.stdout.splitlines()[-2:]
    assert all(kind in kinds for kind in WEIGHTS)
    assert totals.startswith("200 jobs") and totals.endswith(": 0 problems")


def test_the_audit_sees_each_kind_of_broken_promise(tmp_path):
    works = (workload.invent(Random(seed), 1, tmp_path) for seed in range(100))
    work = next(work for work in works if work.spec.job == "gpu-1")
    names = "gpu-1", None, None, {}
    accepted, succeeded = JobAccepted(*names, "n"), JobSucceeded(*names, 1, 0)

    def problems(*events):
        return "\n".join(audit.judge([work], events, tmp_path))

    def start(ending):
        env = {"COVEY_JOB": "gpu-1", "COVEY_ATTEMPT": "1", "COVEY_RANK": "0", "COVEY_NODE": "a"}
        command = [*work.spec.command[:4], "0", ending]
        env |= {"CUDA_VISIBLE_DEVICES": "4,5", "COVEY_GPU": "1", "PATH": "/usr/bin:/bin"}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        return subprocess.Popen(command, cwd=tmp_path, env=env, **pipes)

    (tmp_path / "locks").mkdir()
    assert "only [] of its processes" in problems(accepted, succeeded)
    start(":").communicate()
    assert problems(accepted, succeeded) == ""
    assert "0 outcomes" in problems(accepted)
    assert "2 outcomes" in problems(accepted, succeeded, succeeded)
    assert "should have succeeded" in problems(accepted, JobCancelled(*names, 1, 130))
    with start("echo holding; cat") as holder:
        holder.stdout.readline()
        start(":").communicate()
        holder.communicate()
    found = problems(accepted, succeeded)
    assert "started 3 times" in found and "found GPU 5 of a held" in found
