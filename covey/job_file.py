"""Job files: a `job.submit` written as TOML."""

import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from covey.client.submission import CommandLine, describe_job
from covey.client.sweeps import STDIN
from covey_schemas import limits
from covey_schemas.errors import UsageError
from covey_schemas.jobs import SubmitJob

VERSION = 1


def load_job(path: Path, command: CommandLine | None, options: Mapping[str, Any]) -> SubmitJob:
    """The job in a file, with `command` and `options` taking the place of its own."""
    fields = _read(path)
    try:
        return describe_job(command, options, fields)
    except UsageError as error:
        if _complaint(command, fields) != str(error):
            raise
        raise UsageError(f"{path}: {error}") from None


def _complaint(command: CommandLine | None, fields: Mapping[str, Any]) -> str | None:
    """What is wrong with the file itself, so that it is not blamed for an option."""
    try:
        describe_job(command, {}, fields)
    except UsageError as error:
        return str(error)
    return None


def _read(path: Path) -> dict[str, Any]:
    try:
        with path.open("rb") as file:
            content = file.read(limits.COMMAND_BYTES + 1)
        if len(content) > limits.COMMAND_BYTES:
            raise UsageError(f"{path} is over {limits.COMMAND_BYTES:,} bytes. Is it a job file?")
        fields = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the job file {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    version = fields.pop("version", VERSION)
    if type(version) is not int or version < 1:
        raise UsageError(f"{path}: version: {version!r:.50} is no version. Write version = 1.")
    if version > VERSION:
        raise UsageError(
            f"{path} has version {version}, and this covey reads up to {VERSION}. Upgrade covey."
        )
    if "sealed_env" in fields:
        raise UsageError(f"{path}: sealed_env is covey's to write. Put variables under [env].")
    if isinstance(lines := fields.get("each_line"), str) and lines != STDIN:
        fields["each_line"] = path.parent / os.path.expanduser(lines)
    return fields
