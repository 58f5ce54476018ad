"""Measures an idle embedded cluster: CPU, memory, and the time that a later `covey up` takes.

Run it on a quiet machine: python benchmarks/idle.py
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time

import psutil

SETTLE_SECONDS = 15


def covey(*arguments: str) -> str:
    command = [sys.executable, "-m", "covey", *arguments]
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def timed_up() -> float:
    start = time.perf_counter()
    covey("up")
    return time.perf_counter() - start


def processes_by_part() -> dict[str, list[psutil.Process]]:
    pids = json.loads(covey("status", "--json"))["pids"]
    parts = {"supervisor": [psutil.Process(pids.pop("supervisor"))]}
    for part, pid in pids.items():
        process = psutil.Process(pid)
        parts[part] = [process, *process.children(recursive=True)]
    return parts


def cpu_seconds(processes: list[psutil.Process]) -> float:
    """User and system time, including that of children which have ended."""
    return sum(sum(process.cpu_times()[:4]) for process in processes)


def report_idle(seconds: float) -> None:
    time.sleep(SETTLE_SECONDS)
    parts = processes_by_part()
    before = {part: cpu_seconds(processes) for part, processes in parts.items()}
    time.sleep(seconds)
    rows = {}
    for part, processes in parts.items():
        memory = [process.memory_full_info() for process in processes]
        rows[part] = (
            100 * (cpu_seconds(processes) - before[part]) / seconds,
            sum(each.pss for each in memory) / 2**20,
            sum(each.rss for each in memory) / 2**20,
        )
    rows["total"] = tuple(map(sum, zip(*rows.values(), strict=True)))
    print(f"{f'idle {seconds:g} s':<12}{'% of a core':>12}{'PSS MiB':>10}{'RSS MiB':>10}")
    for part, (cpu, pss, rss) in rows.items():
        print(f"{part:<12}{cpu:>12.2f}{pss:>10.1f}{rss:>10.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=60, help="how long to watch it idle")
    parser.add_argument("--restarts", type=int, default=3, help="how many later `up`s to time")
    options = parser.parse_args()

    with tempfile.TemporaryDirectory(prefix="covey-idle-") as home:
        os.environ.pop("COVEY_URL", None)
        os.environ["COVEY_HOME"] = home
        try:
            print(f"first up: {timed_up():.1f} s")
            covey("run", "--", "true")
            report_idle(options.seconds)
            times = []
            for _ in range(options.restarts):
                covey("down")
                times.append(timed_up())
            print(f"later up: median {statistics.median(times):.1f} s, worst {max(times):.1f} s")
        finally:
            covey("down")


if __name__ == "__main__":
    main()
