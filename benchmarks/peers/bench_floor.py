"""The floor: posix_spawn and wait, with no runtime in between."""

import os

from workloads import (
    BATCH,
    BATCHES,
    RANK_COMMAND,
    RANKS,
    SLOTS,
    TRUE,
    emit_launch,
    emit_rate,
    emit_times,
    sample,
)

PEER = "posix_spawn"
ENVIRONMENT = dict(os.environb)


def reap() -> None:
    if os.wait()[1] != 0:
        raise RuntimeError("a process failed")


def run(command: list[str], count: int, slots: int) -> None:
    """Run `command` `count` times, at most `slots` at once, with inherited output."""
    for index in range(count):
        if index >= slots:
            reap()
        os.posix_spawnp(command[0], command, ENVIRONMENT)
    for _ in range(min(count, slots)):
        reap()


if __name__ == "__main__":
    emit_launch(PEER, lambda: run([TRUE], 1, 1))
    emit_rate(PEER, "B.throughput", sample(lambda: run([TRUE], BATCH, SLOTS), BATCHES))
    emit_times(PEER, "C.gang", sample(lambda: run(RANK_COMMAND, RANKS, RANKS), 20))
