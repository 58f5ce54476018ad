"""Slurm's commands, on covey's client."""

COMMANDS = {
    "sbatch": "launching",
    "srun": "launching",
    "salloc": "launching",
    "squeue": "reporting",
    "sacct": "reporting",
    "scancel": "reporting",
    "scontrol": "reporting",
    "sinfo": "reporting",
    "sacctmgr": "reporting",
}
"""Each is `main` in the module of its name, in this package."""

VERSION = "23.02.0"
"""The release of Slurm that these commands claim to be, since some tools compare it."""
