import operator
import re
import signal
import time
from pathlib import Path

import pytest

import covey
from covey import imru
from tests.harness import wait_for

SCRIPT = Path(__file__).parents[2] / "examples" / "resumable.py"


@pytest.mark.full
def test_training_goes_from_four_ranks_to_two_and_back_and_learns(fresh, tmp_path):
    nodes = {name: fresh.start_node(name, "--cpus", 2) for name in "ab"}
    fresh.covey("config", "set", "resize-after", "1s")
    script = "python", SCRIPT, tmp_path / "state.pt", "--steps", 400, "--pause", 0.01
    run = fresh.popen("run", "--job", "long", "-n", "2:4", "--node-retries", 0, "--", *script)
    begins = []
    for line in run.stdout:
        if found := re.search(r"begins at step (\d+) with (\d) ranks", line):
            begins.append((int(found[1]), int(found[2])))
            if len(begins) == 1:
                nodes["b"].send_signal(signal.SIGINT)
            elif len(begins) == 2:
                assert "It has 2 of 2 to 4 processes" in fresh.covey("why", "long").stdout
                nodes["b"].wait()
                fresh.start_node("b", "--cpus", 2)
    assert run.wait() == 0, run.stderr.read()
    steps, sizes = zip(*begins, strict=True)
    assert sizes == (4, 2, 4) and steps[0] < steps[1] < steps[2]
    # The target's variance is 0.5.
    assert float(re.search(r"loss ([\d.]+)", line)[1]) < 0.25
    assert "resized after 2 processes" in fresh.covey("show", "long").stdout
    assert "from 2 to 4 processes" in fresh.covey("replay", "--job", "long").stdout


def test_an_iterative_job_carries_on_from_its_round_with_other_mappers(fresh, tmp_path):
    for name in "ab":
        fresh.start_node(name, "--cpus", 2)
    fresh.covey("config", "set", "resize-after", "0")

    class Add:
        def __init__(self, partition):
            self.number = partition.data

        def map(self, turn):
            time.sleep(0.005)
            return turn * self.number

    class Count:
        turn = 1

        def initialize(self):
            return imru.Again(self.turn)

        def update(self, total):
            self.turn += 1
            over = (tmp_path / "enough").exists()
            return imru.Done(total) if over else imru.Again(self.turn, result=total)

    fields = {"dataset": range(7), "map": Add, "reduce": operator.add, "update": Count()}
    with covey.connect(fresh.url) as client:
        handle = imru.Job(name="sum", mappers=(1, 5), **fields).submit(client)
        results, sizes = [next(stream := handle.results())], [len(handle.job.view().processes)]
        for attempt, change in ((2, client.drain), (3, client.resume)):
            change("a")
            wait_for(
                lambda attempt=attempt: (
                    (view := handle.job.view()).attempt == attempt and view.state == "running"
                )
            )
            sizes.append(len(handle.job.view().processes))
        (tmp_path / "enough").touch()
        results += stream
    assert sizes == [4, 2, 4]
    assert results == [21 * turn for turn in range(1, len(results) + 1)]
