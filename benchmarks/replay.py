"""How fast `covey replay` folds an export, and how that scales: python benchmarks/replay.py

The logs are written by the real cores, with 4 nodes and a mix of single jobs, gangs and retries.
"""

import gc
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

sys.path.insert(0, str(Path(__file__).parents[1]))

from covey.replay import export, sources
from covey.replay.past import Past
from tests.services.story import Story

SIZES = (5_000, 50_000)
ROUNDS = 5
SEALED_ENVIRONMENT = "QUJD" * 1000


def write_log(path: Path, jobs: int) -> None:
    story = Story()
    for name in "abcd":
        story.join(name, cpus=32, devices=[{"type": "gpu", "id": str(index)} for index in range(8)])
    with path.open("wb") as file:
        file.write(export.header())
        offset = 0
        for index in range(jobs):
            gang = {"replicas": 4} if index % 5 == 0 else {}
            job = story.submit(
                resources={"gpus": 1}, retries=1, sealed_env=SEALED_ENVIRONMENT, **gang
            )
            for code in (1, 0) if index % 10 == 1 else (0,):
                story.start_all()
                story.finish(job, code)
            story.wait(1)
            for (key, body, _), message in zip(*story.drain(), strict=True):
                file.write(export.line(offset, key, body, message))
                offset += 1


def fold(path: Path) -> tuple[int, float]:
    past = Past()
    gc.collect()
    start = time.perf_counter()
    sources.from_file(past, path, lambda *_: None, print)
    return past.count, time.perf_counter() - start


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        runs: dict[Path, list[tuple[int, float]]] = {}
        for jobs in SIZES:
            write_log(path := Path(folder, f"{jobs}.jsonl"), jobs)
            runs[path] = []
        # The sizes take turns, so that a slow spell of the machine hits both.
        for _ in range(ROUNDS):
            for path, folds in runs.items():
                folds.append(fold(path))
        for path, folds in runs.items():
            rates = sorted(count / seconds for count, seconds in folds)
            print(f"{folds[0][0]:9,} messages, {path.stat().st_size / 1e6:4.0f} MB:", end=" ")
            print(f"{median(rates):,.0f} a second, from {rates[0]:,.0f} to {rates[-1]:,.0f}")
    small, large = (median(seconds for _, seconds in folds) for folds in runs.values())
    print(f"{SIZES[1] // SIZES[0]} times the jobs took {large / small:.1f} times as long")


if __name__ == "__main__":
    main()
