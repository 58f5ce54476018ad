"""A line that is read without typer means what it would to typer."""

import subprocess
import sys
from random import Random

import pytest
import typer

from covey.cli import plain_line, table
from covey.cli.command import app

CLI = typer.main.get_command(app)
BRIEF = [name for name, module in table.COMMANDS.items() if module in table.BRIEF]
WORDS = ["1", "-1", "0", "2.5", "x", "", "-", "--", "a=b", "-x", "--help", "-n2", " 3", "--json=1"]


@pytest.mark.parametrize("name", BRIEF)
def test_random_lines_are_read_alike_or_left_to_typer(name):
    command, random, read = CLI.commands[name], Random(name), 0
    options = [word for one in command.params for word in one.opts if word.startswith("-")]
    for _ in range(300):
        pool = [*WORDS, *"123456", *options, *(f"{one}=1" for one in options)]
        words = [random.choice(random.choice((pool, "123"))) for _ in range(random.randint(0, 4))]
        values = plain_line.read(table.load(name), words, name not in table.TAKE_A_COMMAND_LINE)
        if values is not None:
            typers = command.make_context(name, list(words)).params
            lists = {k: list(v) or None for k, v in typers.items() if isinstance(v, list | tuple)}
            assert values == typers | lists, words
            read += 1
    assert read >= 10


def test_those_commands_import_no_typer():
    script = (
        f"import sys, covey.cli.main as m; [m.table.load(n) for n in {BRIEF}]; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "covey.cli.commands.show" in loaded and not {"typer", "rich"} & {*loaded}
