"""Measures covey and its peers in one run, and prints ratios: `make bench`, as root.

Each runs alone under isolated.sh, with only loopback. Arguments pick some of them by name.
"""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).resolve().parent
OWN, PEERS = Path(sys.prefix), Path(sys.prefix, "peers")
SCRIPTS = {
    "floor": (OWN, "peers/bench_floor.py"),
    "covey": (OWN, "launch.py"),
    "hyperqueue": (PEERS, "peers/bench_hyperqueue.py"),
    "slurm": (OWN, "peers/bench_slurm.py"),
    "torch": (OWN, "peers/bench_torch.py"),
    "ray": (PEERS, "peers/bench_ray.py"),
    "mpi": (PEERS, "peers/bench_mpi.py"),
    "elastic": (OWN, "elastic.py"),
    "imru": (OWN, "imru_round.py"),
}
FAST_PATHS = "mpi4py-shm mpi4py-tcp gloo ray"


class Row(NamedTuple):
    """One of covey's figures, and the peers' that it is set against."""

    title: str
    workload: str
    peers: str
    ours: str = "covey"
    our_workload: str | None = None


ROWS = [
    Row("Array of 2,000", "B.throughput", "posix_spawn ray hyperqueue"),
    Row("One job, back to back", "A.launch", "posix_spawn ray hyperqueue slurm"),
    Row("One job, 100 ms apart", "A.launch_spaced", "posix_spawn ray hyperqueue slurm"),
    Row("Gang of 4", "C.gang", "posix_spawn mpiexec slurm"),
    Row("Whole `covey run -n 4`", "C.gang", "slurm torchrun", our_workload="C.command"),
    Row("Gang restart", "C.restart", "torchrun"),
    Row("Lost node to training again", "C.shrink", "torchrun"),
    *(
        Row(f"Round of {size}", f"D.4w.{size}", FAST_PATHS, "covey-shm")
        for size in ("1KiB", "4MiB", "64MiB")
    ),
    Row("Round of 64MiB over TCP", "D.4w.64MiB", "mpi4py-tcp gloo", "covey-tcp"),
]


def measure(name: str) -> list[dict]:
    prefix, script = SCRIPTS[name]
    print(f"measuring {name}", file=sys.stderr)
    env = {"RANK_PYTHON": "/usr/bin/python3", **os.environ}
    env["PATH"] = f"{prefix / 'bin'}:{env['PATH']}"
    command = [HERE / "isolated.sh", "timeout", "400", prefix / "bin" / "python", HERE / script]
    done = subprocess.run(command, env=env, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{name} failed:\n{done.stderr[-3000:]}")
    print(done.stdout, end="", file=sys.stderr)
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def main() -> None:
    figures = {
        (figure["peer"], figure["workload"].removesuffix(".median")): figure
        for name in sys.argv[1:] or SCRIPTS
        for figure in measure(name)
    }
    print("| Workload | covey | Each peer, and covey's figure divided by it |\n|---|---|---|")
    for row in ROWS:
        if (ours := figures.get((row.ours, row.our_workload or row.workload))) is not None:
            others = (figures.get((peer, row.workload)) for peer in row.peers.split())
            against = [
                f"{one['peer']} {one['value']:,.4g} ({ours['value'] / one['value']:.2f})"
                for one in others
                if one is not None
            ]
            print(f"| {row.title} | {ours['value']:,.4g} {ours['unit']} | {', '.join(against)} |")


if __name__ == "__main__":
    main()
