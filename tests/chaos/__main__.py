"""Runs jobs on real processes and a real broker under faults. Needs root, ip and nft."""

import argparse
import asyncio
import io
import shutil
import sys
import tempfile
from contextlib import ExitStack, redirect_stdout
from pathlib import Path

from tests.chaos.run import Run
from tests.chaos.testbed import testbed

parser = argparse.ArgumentParser(prog="python -m tests.chaos", description=__doc__)
parser.add_argument("--jobs", type=int, default=2000)
parser.add_argument("--faults", type=int, default=100)
parser.add_argument("--seed", type=int, default=1, help="fixes the jobs and faults, not the timing")
options = parser.parse_args()

folder = Path(tempfile.mkdtemp(prefix="covey-chaos-"))
print(f"logs and records are in {folder}, and are kept if the run fails", flush=True)
with ExitStack() as stack:
    run = Run(stack.enter_context(testbed(folder)), folder, options.seed)
    summary = asyncio.run(run.perform(options.jobs, options.faults))
    # Hosts print their logs as they close.
    with redirect_stdout(io.StringIO()):
        stack.close()
print(*run.problems, summary, sep="\n")
if run.problems:
    sys.exit(1)
shutil.rmtree(folder)
