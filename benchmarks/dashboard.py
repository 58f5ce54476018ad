"""How soon the dashboard shows a large export, and a jump of its slider.

python benchmarks/dashboard.py [FILE]

FILE is an export. If it is absent, one of 1,000 nodes and 20,000 jobs is written there first.
Each figure is until the cluster page has its data, in seconds and in the dashboard's CPU time.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime
from pathlib import Path
from statistics import median
from typing import Any
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import psutil

sys.path.insert(0, str(Path(__file__).parents[1]))

from tests.dashboard import busy_lab

JUMPS = 15


def measure(path: Path) -> None:
    command = [sys.executable, "-m", "covey", "dashboard", str(path), "--port", "0"]
    began = time.perf_counter()
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            assert dashboard.stdout is not None
            address, _, token = dashboard.stdout.readline().strip().partition("?token=")
            process = psutil.Process(dashboard.pid)

            def get(name: str, **parameters: str) -> Any:
                url = f"{address}api/{name}?{urlencode(parameters)}"
                return urlopen(Request(url, headers={"Authorization": f"Bearer {token}"}))

            def clocks() -> tuple[float, float]:
                return time.perf_counter() - began, sum(process.cpu_times()[:2])

            get("cluster").read()
            print("opening: {:.1f} s, {:.1f} s of CPU".format(*clocks()))
            with get("stream") as stream:
                heads = (json.loads(line[5:]) for line in stream if line.strip())
                head = next(head for head in heads if not head.get("indexing"))
            print("indexed: {:.1f} s, {:.1f} s of CPU".format(*clocks()))
            chance, jumps = random.Random(1), []
            for _ in range(JUMPS):
                at = datetime.fromtimestamp(chance.uniform(head["start"], head["end"]), UTC)
                before = clocks()
                get("cluster", at=at.isoformat()).read()
                jumps.append([end - start for start, end in zip(before, clocks(), strict=True)])
            wall, cpu = zip(*jumps, strict=True)
            print(f"a jump, median of {JUMPS}: {median(wall):.2f} s, {median(cpu):.2f} s of CPU")
            print(f"the longest jump: {max(wall):.2f} s, {max(cpu):.2f} s of CPU")
            print(f"memory: {process.memory_info().rss >> 20} MiB")
        finally:
            dashboard.terminate()


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(sys.argv[1]) if sys.argv[1:] else Path(folder, "lab.jsonl")
        if not path.exists():
            busy_lab.write(path, 1000, 20_000)
        measure(path)


if __name__ == "__main__":
    main()
