"""The commands as typer has them: help in sections, completion, and the wording of mistakes."""

import inspect
import re
from collections import UserDict
from collections.abc import Callable
from functools import wraps
from typing import Annotated, Any, get_args

import typer
from typer.core import TyperCommand, TyperGroup

from covey.cli import table
from covey.cli.parameters import Parameter
from covey.cli.running import EXIT_PIPE, invoke
from covey.cli.wording import hint
from covey_schemas.errors import UsageError

_INVALID_NUMBER = re.compile(r"is not a valid (int|float)\w*( range)?")


def _in_plain_words(found: re.Match[str]) -> str:
    return "is not a whole number" if found[1] == "int" else "is not a number"


def command_group(name: str, text: str) -> typer.Typer:
    """A command that has commands of its own."""
    settings: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}
    return typer.Typer(name=name, help=text, no_args_is_help=True, **settings)


def _for_typer(function: Callable[..., None]) -> Callable[..., None]:
    """The same command, with typer's own kind of annotations."""

    @wraps(function)
    def command(**values: object) -> None:
        invoke(function, values)

    parameters = []
    for one in inspect.signature(function).parameters.values():
        match get_args(one.annotation):
            case (kind, Parameter(is_argument, spellings, settings)):
                about = (typer.Argument if is_argument else typer.Option)(*spellings, **settings)
                one = one.replace(annotation=Annotated[kind, about])
        parameters.append(one)
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__ = {one.name: one.annotation for one in parameters}
    return command


class Command(TyperCommand):
    def format_options(self, ctx: Any, formatter: Any) -> None:
        sections: dict[str, list[tuple[str, str]]] = {"Arguments": [], "Options": []}
        for parameter in self.get_params(ctx):
            if record := parameter.get_help_record(ctx):
                usual = "Arguments" if parameter.param_type_name == "argument" else "Options"
                title = getattr(parameter, "rich_help_panel", None) or usual
                sections.setdefault(title, []).append(record)
        for title, records in sections.items():
            if records:
                with formatter.section(title):
                    formatter.write_dl(records)

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            unknown = getattr(error, "option_name", "")
            known = {spelling for parameter in self.params for spelling in parameter.opts}
            if unknown not in known and (advice := hint(unknown, known)):
                raise UsageError(f"there is no option {unknown}. {advice}") from None
            if isinstance(error, typer.BadParameter):
                error.message = _INVALID_NUMBER.sub(_in_plain_words, error.message)
            raise


class _Commands(UserDict[str, Any]):
    """Imports a command's module only when it is run or listed, which keeps start-up quick."""

    def __getitem__(self, name: str) -> Any:
        if self.data[name] is None:
            single = function = table.load(name)
            if not isinstance(function, typer.Typer):
                settings = {"allow_interspersed_args": name not in table.TAKE_A_COMMAND_LINE}
                single = typer.Typer(add_completion=False, rich_markup_mode=None)
                single.command(name, context_settings=settings)(function)
            for registered in single.registered_commands:
                if registered.cls is not Command:
                    registered.cls, registered.callback = Command, _for_typer(registered.callback)
            self.data[name] = typer.main.get_command(single)
        return self.data[name]


class _Group(TyperGroup):
    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        self.commands = _Commands(dict.fromkeys(table.COMMANDS))

    def list_commands(self, ctx: Any) -> list[str]:
        return list(self.commands)

    def format_commands(self, ctx: Any, formatter: Any) -> None:
        rest = dict(self.commands)
        width = max(map(len, rest))
        for title, names in (*table.SECTIONS.items(), ("More", " ".join(rest))):
            rows = [
                (name.ljust(width), rest.pop(name).get_short_help_str(formatter.width - width - 6))
                for name in names.split()
                if name in rest
            ]
            if rows:
                with formatter.section(title):
                    formatter.write_dl(rows)

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            # Typer would exit with 1.
            raise typer.Exit(EXIT_PIPE) from None


app = typer.Typer(
    cls=_Group,
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"covey {version('covey')}")
        raise typer.Exit


@app.callback()
def _covey(
    version: Annotated[
        bool,
        typer.Option(
            "--version", callback=_print_version, is_eager=True, help="Print the version."
        ),
    ] = False,
) -> None:
    """Run programs on a cluster. To begin: covey run -n 2 -- python train.py"""
