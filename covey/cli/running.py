"""Calls a command's function, so that its errors name the options that were typed."""

import gc
import inspect
import signal
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import get_args

from covey.cli.parameters import Parameter
from covey_schemas.errors import Rejected, UsageError

EXIT_PIPE = 128 + signal.SIGPIPE


def invoke(function: Callable[..., None], values: Mapping[str, object]) -> None:
    """A parameter that is named as the field that it sets stands for that field in errors."""
    # `main` has held the collector back, since what the imports make is never garbage.
    gc.freeze()
    gc.enable()
    try:
        function(**values)
    except UsageError as error:
        raise UsageError(_reword(function, values, str(error))) from None
    except Rejected as error:
        raise Rejected(error.code, _reword(function, values, error.message)) from None


def _reword(function: Callable[..., None], values: Mapping[str, object], complaint: str) -> str:
    from covey.cli.wording import reword

    given = {name: value for name, value in values.items() if value not in (None, (), [])}
    lists = (value if isinstance(value, list | tuple) else [value] for value in given.values())
    words = {str(value) for listed in lists for value in listed}
    # What a file holds is named as the file names it.
    if "file" in given and complaint.partition(": ")[0].endswith(Path(str(given["file"])).name):
        return complaint
    options = {
        name: _spelling(name, about)
        for name, one in inspect.signature(function).parameters.items()
        for about in get_args(one.annotation)
        if isinstance(about, Parameter) and (name in given or "file" not in given)
    }
    if "replicas" in given and "min_replicas" not in given:
        options["min_replicas"] = options["replicas"]
    return reword(complaint, options, words)


def _spelling(name: str, about: Parameter) -> str:
    if about.is_argument:
        return str(about.settings.get("metavar") or name).strip("[].")
    spellings, typed = about.spellings_of(name), {word.partition("=")[0] for word in sys.argv}
    return next((one for one in spellings if one in typed), spellings[0])
