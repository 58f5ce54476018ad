import re
from datetime import UTC, datetime
from pathlib import Path

import pytest

import covey
from tests.harness import wait_for

pytestmark = pytest.mark.full

SCRIPT = Path(__file__).parents[2] / "examples" / "resumable.py"


def weights(output):
    return re.search(r"weights (\w+)", output)[1]


def test_training_passes_three_time_limits_and_a_preemption_unchanged(fresh, tmp_path):
    fresh.start_node("a", "--cpus", 2)
    fresh.covey("config", "set", "preempt-after", "0")
    script = "python", SCRIPT, "--steps", 300
    unbroken = fresh.covey("run", "-n", 2, "--", *script, tmp_path / "unused.pt").stdout
    options = "--preemptible", "--time-limit", "1h", "--time-retries", 3, "--warn", "USR1@9s"
    slowly = *script, "--pause", 0.03, tmp_path / "state.pt"
    run = fresh.popen("run", "--job", "long", "-n", 2, *options, "--", *slowly)
    begins = []
    with covey.connect(fresh.url) as cluster:
        job = cluster.job("long")
        for line in run.stdout:
            if not (found := re.search(r"begins at step (\d+)", line)):
                continue
            begins.append(int(found[1]))
            view = job.view()
            if len(begins) == 2:
                cluster.submit("true", cpus=2, priority=1).wait()
            elif len(begins) < 5:
                # However long the imports took, the warning comes half a second from now.
                job.update(time_limit=(datetime.now(UTC) - view.started).total_seconds() + 9.5)
                wait_for(lambda: job.view().attempt > len(begins))
                job.update(time_limit="1h")
        view = job.wait()
    assert (run.wait(), weights(line)) == (0, weights(unbroken))
    reasons = [attempt.reason.code for attempt in view.earlier]
    assert reasons == ["time_limit", "preempted", "time_limit", "time_limit"]
    assert begins == sorted(set(begins))
