"""A long loop that saves when it is asked to stop, and goes on from there at its next attempt."""

import json
import signal
import sys
import time
from pathlib import Path

STEPS = 10_000
path = Path(sys.argv[1])
asked_to_stop = []


def save(step):
    # A kill in the middle of the write must leave the last checkpoint whole.
    draft = path.with_suffix(".new")
    draft.write_text(json.dumps({"step": step}))
    draft.replace(path)


for number in (signal.SIGUSR1, signal.SIGTERM):
    signal.signal(number, lambda number, frame: asked_to_stop.append(number))

step = json.loads(path.read_text())["step"] if path.exists() else 0
print("begins at step", step, flush=True)
while step < STEPS:
    time.sleep(0.5)  # The work of one step.
    step += 1
    if asked_to_stop:
        save(step)
        print("saved at step", step)
        sys.exit(99)  # 0 would mean that the work is done.
    if step % 100 == 0:  # A node that dies gives no warning.
        save(step)
