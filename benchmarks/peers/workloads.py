"""Workload sizes, timing and reporting shared by covey and its peers."""

import json
import math
import os
import statistics
import time
from collections.abc import Callable, Sequence

TRUE = "/bin/true"
SLOTS = 2
LAUNCHES = 200
BATCH = 2000
BATCHES = 7
RANKS = 4
RANK_PYTHON = os.environ.get("RANK_PYTHON", "python3")
RANK_COMMAND = [RANK_PYTHON, "-c", "pass"]
SLEEPER = r"import os, time; os.write(1, b'%d\n' % os.getpid()); time.sleep(600)"
RESTARTS = 20
WORKER_COUNTS = (4,)
# Label, number of float32 elements, timed iterations.
ARRAYS = (("1KiB", 256, 1000), ("4MiB", 1 << 20, 100), ("64MiB", 1 << 24, 20))


def emit(peer: str, workload: str, value: float, unit: str) -> None:
    """Print one figure as one line of JSON."""
    figure = {"peer": peer, "workload": workload, "value": round(value, 3), "unit": unit}
    print(json.dumps(figure), flush=True)


def emit_times(peer: str, workload: str, seconds: Sequence[float]) -> None:
    """Print the median and, given 20 samples or more, the nearest-rank 95th percentile."""
    emit(peer, f"{workload}.median", statistics.median(seconds) * 1e3, "ms")
    if len(seconds) >= 20:
        p95 = sorted(seconds)[math.ceil(0.95 * len(seconds)) - 1]
        emit(peer, f"{workload}.p95", p95 * 1e3, "ms")


def emit_rate(peer: str, workload: str, seconds: Sequence[float], count: int = BATCH) -> None:
    """Print the median rate of batches of `count` processes."""
    emit(peer, f"{workload}.median", count / statistics.median(seconds), "proc/s")


def sample(
    action: Callable[[], object], repeats: int, warmup: int = 1, pause: float = 0
) -> list[float]:
    """Return the seconds taken by each call of `action` after the warm-up calls."""
    seconds = []
    for _ in range(warmup + repeats):
        if pause:
            time.sleep(pause)
        start = time.monotonic()
        action()
        seconds.append(time.monotonic() - start)
    return seconds[warmup:]


def emit_launch(peer: str, launch_one: Callable[[], object]) -> None:
    """Time launches back to back, then with an untimed 100 ms pause before each."""
    emit_times(peer, "A.launch", sample(launch_one, LAUNCHES, warmup=5))
    emit_times(peer, "A.launch_spaced", sample(launch_one, 50, pause=0.1))
