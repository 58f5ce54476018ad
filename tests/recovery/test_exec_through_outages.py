"""`covey exec` while parts of the cluster die."""

import os
import signal
import subprocess

import pytest

from tests.harness import Cluster, is_running, wait_for

pytestmark = pytest.mark.full


def test_its_streams_outlast_a_restart_of_each_part(tmp_path):
    with Cluster(tmp_path / "home") as cluster:
        cluster.covey("up")
        job = cluster.covey("submit", "sleep", "600").stdout.strip()
        visit = cluster.popen("exec", job, "--", "sh", "-c", "cat; exit 5", stdin=subprocess.PIPE)
        for part in (None, "services", "node", "broker"):
            if part:
                pid = wait_for(lambda part=part: cluster.pids()[part])
                os.kill(pid, signal.SIGKILL)
            print(part, file=visit.stdin, flush=True)
            assert visit.stdout.readline() == f"{part}\n"
        visit.stdin.close()
        assert (visit.stdout.read(), visit.wait(60)) == ("", 5)
        cluster.covey("cancel", job)


@pytest.mark.parametrize("victim", ["keeper", "node"])
def test_it_is_lost_with_its_keeper_or_its_node(fresh, victim):
    node = fresh.start_node("first")
    job = fresh.covey("submit", "--node-retries", 0, "sleep", "600").stdout.strip()
    visit = fresh.popen("exec", job, "--", "sh", "-c", "echo $$ $PPID; exec sleep 600")
    pid, keeper = map(int, visit.stdout.readline().split())
    if victim == "keeper":
        os.kill(keeper, signal.SIGKILL)
    else:
        node.kill()
        fresh.lose_node("first")
    assert visit.wait(60) == 125 and "was lost" in visit.stderr.read()
    if victim == "node":
        fresh.start_node("first")
    wait_for(lambda: not is_running(pid))
