"""What every command does alike: its help has sections, and its errors name its options."""

import re
from pathlib import Path
from typing import Any

import typer
from typer.core import TyperCommand

from covey_schemas.errors import Rejected, UsageError

_INVALID_NUMBER = re.compile(r"is not a valid (int|float)\w*( range)?")


def _in_plain_words(found: re.Match[str]) -> str:
    return "is not a whole number" if found[1] == "int" else "is not a number"


class Command(TyperCommand):
    """A parameter that is named as the field that it sets stands for that field in errors."""

    _typed: frozenset[str] = frozenset()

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
        self._typed = frozenset(word.partition("=")[0] for word in args)
        try:
            return super().parse_args(ctx, args)
        except typer.TyperException as error:
            from covey.cli.wording import hint

            unknown = getattr(error, "option_name", "")
            known = {spelling for parameter in self.params for spelling in parameter.opts}
            if unknown not in known and (advice := hint(unknown, known)):
                raise UsageError(f"there is no option {unknown}. {advice}") from None
            if isinstance(error, typer.BadParameter):
                error.message = _INVALID_NUMBER.sub(_in_plain_words, error.message)
            raise

    def invoke(self, ctx: Any) -> Any:
        try:
            return super().invoke(ctx)
        except UsageError as error:
            raise UsageError(self._reword(ctx, str(error))) from None
        except Rejected as error:
            raise Rejected(error.code, self._reword(ctx, error.message)) from None

    def _reword(self, ctx: Any, complaint: str) -> str:
        from covey.cli.wording import reword

        given = {name: value for name, value in ctx.params.items() if value not in (None, (), [])}
        lists = (value if isinstance(value, list | tuple) else [value] for value in given.values())
        values = {str(value) for listed in lists for value in listed}
        # What a file holds is named as the file names it.
        if "file" in given and complaint.partition(": ")[0].endswith(Path(given["file"]).name):
            return complaint
        options = {
            one.name: self._spelling(one)
            for one in self.params
            if one.name and (one.name in given or "file" not in given)
        }
        return reword(complaint, options, values)

    def _spelling(self, parameter: Any) -> str:
        if parameter.param_type_name == "argument":
            return str(parameter.metavar or parameter.name).strip("[].")
        return str(next((one for one in parameter.opts if one in self._typed), parameter.opts[0]))
