"""The command that prints another's help."""

from typing import Annotated, Any

import typer

from covey.cli.parameters import argument
from covey_schemas.errors import UsageError
from covey_schemas.validation import nearest


def help(
    ctx: typer.Context,
    words: Annotated[
        list[str] | None, argument(metavar="[COMMAND]", help="Such as run, or quota set.")
    ] = None,
) -> None:
    """List the commands, or show one's options."""
    about: Any = ctx.find_root()
    for word in words or ():
        commands = getattr(about.command, "commands", {})
        if word not in commands:
            raise UsageError(
                f"{about.command_path} has no command {word!r:.50}. {nearest(word, commands)}"
            )
        about = typer.Context(commands[word], parent=about, info_name=word)
    print(about.get_help())
