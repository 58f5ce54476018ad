"""This installation beside another: python benchmarks/commands.py OTHER_COVEY [WORKLOAD ...]

Each has a cluster of its own, and they take turns.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

from peers.workloads import RANK_COMMAND, RANKS, SLOTS, TRUE
from throwaway import COVEY

TURNS, LOG_BYTES = 21, 2 << 30
COMMANDS = {
    "show": ["show", "1"],
    "jobs": ["jobs"],
    "submit": ["submit", "--", TRUE],
    "run": ["run", "-n", RANKS, "--cpus", SLOTS / RANKS, "--", *RANK_COMMAND],
}
CONNECTED = "job", "array"


class Installation:
    def __init__(self, program: str, stack: ExitStack) -> None:
        self._program = program
        self._env = {k: v for k, v in os.environ.items() if k != "PYTHONDONTWRITEBYTECODE"}
        self._env["COVEY_HOME"] = stack.enter_context(tempfile.TemporaryDirectory())
        stack.callback(self.command, "down")
        self.command("up", "--cpus", SLOTS)
        self.command("run", "--", TRUE)
        client = [Path(program).with_name("python"), Path(__file__).with_name("connected.py")]
        pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
        self._client = stack.enter_context(
            subprocess.Popen(client, env=self._env, text=True, bufsize=1, **pipes)
        )

    def command(self, *arguments: object) -> float:
        quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
        began = time.monotonic()
        subprocess.run([self._program, *map(str, arguments)], env=self._env, check=True, **quiet)
        return time.monotonic() - began

    def seconds(self, workload: str) -> float:
        if workload in COMMANDS:
            return self.command(*COMMANDS[workload])
        print(workload, file=self._client.stdin)
        return float(self._client.stdout.readline())

    def logs(self) -> float:
        self.command("submit", "--job", "loud", "--", "sh", "-c", f"yes | head -c {LOG_BYTES}")
        self.command("wait", "loud")
        return LOG_BYTES / 1e6 / self.command("logs", "loud")


def main() -> None:
    with ExitStack() as stack:
        both = [Installation(program, stack) for program in (COVEY, sys.argv[1])]
        for workload in sys.argv[2:] or (*COMMANDS, *CONNECTED, "logs"):
            if workload == "logs":
                print("logs: {:.0f} MB/s, beside {:.0f}".format(*(one.logs() for one in both)))
                continue
            turns = [[one.seconds(workload) for one in both] for _ in range(1 + TURNS)][1:]
            this, other = (statistics.median(side) * 1e3 for side in zip(*turns, strict=True))
            print(f"{workload}: {this:.1f} ms, beside {other:.1f} ({this / other:.2f})")


if __name__ == "__main__":
    main()
