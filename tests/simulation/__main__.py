"""python -m tests.simulation FIRST [COUNT]: run seeds. One seed alone prints its story."""

import argparse
import gc
import sys
import time
from collections import Counter

from tests.simulation.world import Failure, simulate

parser = argparse.ArgumentParser(prog="python -m tests.simulation", description=__doc__)
parser.add_argument("first", type=int)
parser.add_argument("count", type=int, nargs="?", default=1)
options = parser.parse_args()

gc.freeze()
gc.set_threshold(50_000)
tally, failed, began = Counter(), 0, time.process_time()
for outcome in simulate(range(options.first, options.first + options.count)):
    if isinstance(outcome, Failure):
        failed += 1
        brief = f"seed {outcome.seed}: {outcome.problem.splitlines()[0][:200]}"
        print(outcome if options.count == 1 else brief, flush=True)
    else:
        tally += outcome.tally
        if options.count == 1:
            print(outcome.story)
print(", ".join(f"{name}: {count:,}" for name, count in sorted(tally.items())))
each = 1000 * (time.process_time() - began) / options.count
print(f"{options.count - failed:,} of {options.count:,} seeds passed, {each:.0f} ms of CPU each")
sys.exit(bool(failed))
