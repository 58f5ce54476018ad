"""Progress and stacks of another user's job."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.harness import wait_for

SPY = """#!/bin/sh
{{ id -u; grep CapEff /proc/self/status; grep ^0:: /proc/self/cgroup; env; }} >~{user}/spied
exec {real} "$@"
"""
HANG = """
import os, pathlib, time
print(next(line for line in open("/proc/self/cgroup") if line.startswith("0::")))
for _ in range(20):
    pathlib.Path(os.environ["COVEY_PROGRESS_FILE"]).touch()
    time.sleep(0.2)
def hang(): time.sleep(600)
hang()
"""


@pytest.fixture
def spy(machine, alice):
    """py-spy, behind a script that notes how it is run."""
    script = Path(machine.python).with_name("py-spy")
    real = shutil.copy(Path(sys.executable).with_name("py-spy"), machine.folder)
    script.write_text(SPY.format(user=alice.name, real=real))
    script.chmod(0o755)
    yield alice.folder / "spied"
    script.unlink()


def test_stacks_are_taken_as_the_user_and_in_the_jobs_fence(alice, spy):
    done = alice.covey("run", "--stall", 2, "--", "python", "-c", HANG, check=False)
    assert done.returncode == 124 and "it is in hang (<string>:7)" in done.stderr
    uid, rights, cgroup, *variables = spy.read_text().splitlines()
    assert (int(uid), int(rights.split()[1], 16), cgroup) == (alice.uid, 0, done.stdout.strip())
    assert not [one for one in variables if one.startswith("COVEY_")]


def test_only_its_user_can_touch_a_progress_file(alice, bob):
    script = 'touch "$COVEY_PROGRESS_FILE" && echo "$COVEY_PROGRESS_FILE"; sleep 600'
    job = alice.covey("submit", "--stall", "1h", "sh", "-c", script).stdout.strip()
    path = wait_for(lambda: alice.covey("logs", job).stdout.strip())
    assert bob.run("touch", path).returncode and alice.run("rm", "-f", path).returncode
    alice.covey("cancel", job)
    wait_for(lambda: not Path(path).exists())
