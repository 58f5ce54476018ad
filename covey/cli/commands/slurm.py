"""Slurm's commands. Each reads its own options, so `covey.cli.main` runs them itself."""

import shlex
from pathlib import Path
from typing import Annotated

from covey.cli.command import command_group
from covey.cli.parameters import argument
from covey.cli.terminal.text import remark
from covey.slurm import COMMANDS
from covey.slurm.installing import install as write_commands

slurm = command_group(
    "slurm", f"Run Slurm's commands, as in `covey slurm sbatch FILE`.\n\n{', '.join(COMMANDS)}."
)


@slurm.callback()
def _as_a_group() -> None:
    # Otherwise typer takes a group's only command for the group itself.
    pass


@slurm.command()
def install(folder: Annotated[Path, argument(metavar="DIR")]) -> None:
    """Write the commands into DIR, for scripts and tools that call them by name."""
    write_commands(folder := folder.expanduser().absolute())
    remark(f"wrote {len(COMMANDS)} commands. To use them:")
    print(f'export PATH={shlex.quote(str(folder))}:"$PATH"')
