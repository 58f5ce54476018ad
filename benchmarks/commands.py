"""Whole commands, beside another installation's: python benchmarks/commands.py OTHER_COVEY

Each has a cluster of its own, and they take turns. The last figure is `covey logs` of 1 GB.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial

from peers.workloads import RANK_COMMAND, RANKS, SLOTS, TRUE, emit
from throwaway import COVEY

TURNS, LOG_BYTES = 21, 10**9
COMMANDS = {
    "show": ["show", "1"],
    "jobs": ["jobs"],
    "submit": ["submit", "--", TRUE],
    "run": ["run", "-n", RANKS, "--cpus", SLOTS / RANKS, "--", *RANK_COMMAND],
}


def timed(program: str, home: str, *arguments: object) -> float:
    env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    began = time.monotonic()
    command = [program, *map(str, arguments)]
    subprocess.run(command, env=env | {"COVEY_HOME": home}, check=True, **quiet)
    return time.monotonic() - began


def main() -> None:
    with ExitStack() as stack:
        both = {}
        for name, program in {"this": COVEY, "other": sys.argv[1]}.items():
            home = stack.enter_context(tempfile.TemporaryDirectory())
            both[name] = covey = partial(timed, program, home)
            stack.callback(covey, "down")
            covey("up", "--cpus", SLOTS)
            covey("run", "--", TRUE)
        for title, arguments in COMMANDS.items():
            turns = [[covey(*arguments) for covey in both.values()] for _ in range(TURNS)]
            for name, seconds in zip(both, zip(*turns, strict=True), strict=True):
                emit(name, title, statistics.median(seconds) * 1e3, "ms")
        for name, covey in both.items():
            covey("submit", "--job", "loud", "--", "sh", "-c", f"yes | head -c {LOG_BYTES}")
            covey("wait", "loud")
            emit(name, "logs", LOG_BYTES / 1e6 / covey("logs", "loud"), "MB/s")


if __name__ == "__main__":
    main()
