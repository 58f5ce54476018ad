"""Other people's tools, in the environment of their own that `make test-all` makes."""

import os
import sys
from pathlib import Path

TOOLS = Path(os.environ.get("TOOLS_VENV") or Path(sys.prefix, "tools"), "bin")
PROGRAMS = Path(__file__).parent / "programs"

TORCHRUN = f"""
head=$(scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1)
srun torchrun --nnodes $SLURM_NNODES --nproc-per-node 1 --rdzv-id $SLURM_JOB_ID \\
    --rdzv-backend c10d --rdzv-endpoint $head:$PORT {PROGRAMS}/with_torchrun.py
"""


def results(lines):
    return sorted(line.partition("result: ")[2] for line in lines if "result: " in line)
