"""Slurm's commands. Each reads its own options, so `covey.cli.main` gives it the line as typed."""

import shlex
from pathlib import Path
from typing import Annotated

from covey.cli.command import command_group
from covey.cli.parameters import argument
from covey.cli.terminal.text import remark
from covey.slurm import COMMANDS
from covey.slurm.installing import install as write_commands

slurm = command_group("slurm", "Run Slurm's commands, as in `covey slurm sbatch FILE`.")


@slurm.command()
def install(folder: Annotated[Path, argument(metavar="DIR")]) -> None:
    """Write the commands into DIR, for scripts and tools that call them by name."""
    write_commands(folder := folder.expanduser().absolute())
    remark(f"wrote {len(COMMANDS)} commands. To use them:")
    print(f'export PATH={shlex.quote(str(folder))}:"$PATH"')


def _list(name: str) -> None:
    """For help and completion."""

    @slurm.command(
        name, help=f"As Slurm's {name}.", context_settings={"ignore_unknown_options": True}
    )
    def command(words: Annotated[list[str] | None, argument()] = None) -> None:
        from covey.slurm.main import run

        run(name, words or [])


for _name in COMMANDS:
    _list(_name)
