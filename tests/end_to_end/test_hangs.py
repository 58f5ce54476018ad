"""Real hangs end as stalled, and jobs that progress do not, whatever is away meanwhile."""

import sys

import pytest

from covey.local import issuing
from covey_schemas import catalog
from tests.harness import Cluster, wait_for

pytestmark = pytest.mark.full

TRAINING = """
import os, time, torch, torch.distributed as dist

def next_batch(step):
    if step == 3 and dist.get_rank() == 2 and os.environ["COVEY_ATTEMPT"] == "1":
        time.sleep(3600)
    return torch.ones(1)

dist.init_process_group("gloo")
for step in range(6):
    batch = next_batch(step)
    dist.all_reduce(batch)
    if dist.get_rank() == 0:
        print("step", step, int(batch))
dist.destroy_process_group()
"""
# Importing torch takes as long as the machine likes, so the shell shows progress until step 0.
STARTING = """
{ until [ -e "up$COVEY_ATTEMPT" ]; do touch "$COVEY_PROGRESS_FILE"; sleep 0.2; done & }
python train.py | while read -r line; do echo "$line"; touch "up$COVEY_ATTEMPT"; done
"""


def test_a_gloo_collective_that_one_rank_never_reaches(cluster, tmp_path):
    (tmp_path / "train.py").write_text(TRAINING)
    options = "--job", "gloo", "-n", 3, "--stall", "5s", "--retries", 1
    done = cluster.covey("run", *options, "--", "sh", "-c", STARTING, cwd=tmp_path)
    assert "step 5 3" in done.stdout
    assert "rank 2 is in next_batch (train.py:6), while ranks 0-1 are in all_reduce" in done.stderr
    view = cluster.json("show", "gloo")
    assert (view["attempt"], view["earlier"][0]["reason"]["code"]) == (2, "stalled")
    late, waiting = view["stalls"][0]["stacks"]
    assert late["frames"] == ["next_batch (train.py:6)", "<module> (train.py:11)"]
    assert (waiting["ranks"], waiting["frames"][-1]) == ("0-1", "<module> (train.py:12)")
    shown = cluster.covey("show", "gloo").stdout
    assert "attempt 1 stalled at" in shown and "  rank 2:\n    next_batch (train.py:6)\n" in shown
    story = cluster.covey("replay", "--job", "gloo").stdout
    assert "rank 2 is quiet" in story and "rank 2 in next_batch (train.py:6)" in story


def test_the_tasks_of_a_job_file_stall_alone(cluster, tmp_path):
    script = "import os, time; time.sleep(600 * (os.environ['COVEY_TASK'] == '1'))"
    lines = f'command = ["{sys.executable}", "-c", "{script}"]', 'stall = "3s"', 'array = "0-2"'
    (tmp_path / "job.toml").write_text("\n".join(lines))
    done = cluster.covey("run", "--job", "tasks", "-f", tmp_path / "job.toml", check=False)
    assert done.returncode == 124 and "no progress for 3s: it is in <module>" in done.stderr
    assert cluster.json("show", "tasks")["array"]["failed_tasks"] == "1"
    assert "attempt 1 of task 1 stalled" in cluster.covey("show", "tasks", "--task", 1).stdout


def test_the_last_word_of_a_runtime_that_is_away_stalls_nothing(fresh, tmp_path):
    """The ranks take turns, and rank 0 takes its own while its node can tell nobody."""
    away = fresh.start_node("a", "--cpus", 1)
    fresh.start_node("b", "--cpus", 1)
    (turn := tmp_path / "turn").write_text("b")
    script = f'while :; do grep -q "$COVEY_NODE" {turn} && echo; sleep 0.1; done'
    job = fresh.covey("submit", "-n", 2, "--stall", 2, "sh", "-c", script).stdout.strip()

    def story():
        return fresh.covey("replay", "--job", job).stdout

    wait_for(lambda: " is quiet" in story().partition("process.quiet")[2])
    away.kill()
    turn.write_text("a")
    wait_for(lambda: "on b, still quiet" in story())
    fresh.start_node("a", "--cpus", 1)
    wait_for(lambda: " is active" in story())
    assert fresh.json("show", job)["phase"] == "running"
    turn.write_text("")
    assert fresh.covey("wait", job, check=False).returncode == 124


def test_a_restart_lets_an_earlier_token_tell_of_stalls(tmp_path, monkeypatch):
    with Cluster(tmp_path / "head") as head, Cluster(tmp_path / "worker") as worker:
        head.covey("up", "--no-node")
        token = head.covey("token", "--role", "node").stdout.strip()
        monkeypatch.setattr(catalog, "NODE_EVENTS", catalog.NODE_EVENTS - {"process.quiet"})
        issuing.renew_rights(head.home)
        head.covey("restart")
        worker.start_node("far", "--join", token, wait=False)
        assert head.covey("run", "--stall", 1, "sleep", 600, check=False).returncode == 124
