import os
import re
import signal
from pathlib import Path

import pytest

pytestmark = pytest.mark.full

SCRIPT = Path(__file__).parents[2] / "examples" / "train_ddp.py"


def accuracy(output):
    return float(re.search(r"held-out accuracy: ([\d.]+)", output)[1])


def test_two_ranks_learn_the_digits(cluster):
    assert "import covey" not in SCRIPT.read_text()
    assert accuracy(cluster.covey("run", "-n", 2, "--", "python", SCRIPT).stdout) > 0.9


def test_training_resumes_from_its_checkpoint_after_a_rank_is_killed(cluster, tmp_path):
    options = "--job", "ddp", "-n", 2, "--retries", 1
    script = SCRIPT, "--epochs", 60, "--checkpoint", tmp_path / "digits.pt"
    run = cluster.popen("run", *options, "--", "python", *script)
    victim = None
    for line in run.stdout:
        if victim is None:
            victim = cluster.json("show", "ddp")["processes"][1]["pid"]
        if "epoch 3:" in line:
            os.kill(victim, signal.SIGKILL)
            break
    output = run.stdout.read()
    assert run.wait() == 0
    assert 3 <= int(re.search(r"resuming after epoch (\d+)", output)[1]) < 60
    assert accuracy(output) > 0.9
    job = cluster.json("show", "ddp")
    assert (job["attempt"], job["earlier"][0]["failure"]["rank"]) == (2, 1)
