"""Reads the TOML files that users write, however they were saved, with their format's version."""

import tomllib
from pathlib import Path
from typing import Any

from covey_schemas.errors import UsageError


def read_toml(path: Path, kind: str, newest: int, most_bytes: int) -> dict[str, Any]:
    """The contents of a `kind` of file, less its `version`, which may be at most `newest`."""
    try:
        with path.open("rb") as file:
            content = file.read(most_bytes + 1)
        if len(content) > most_bytes:
            raise UsageError(f"{path} is over {most_bytes:,} bytes. Is it a {kind}?")
        fields = tomllib.loads(content.decode("utf-8-sig"))
    except OSError as error:
        raise UsageError(f"cannot read the {kind} {path}: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise UsageError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise UsageError(f"{path} is not valid TOML: {error}.") from None
    version = fields.pop("version", newest)
    if type(version) is not int or version < 1:
        raise UsageError(f"{path}: version: {version!r:.50} is no version. Write version = 1.")
    if version > newest:
        raise UsageError(
            f"{path} has version {version}, and this covey reads up to {newest}. Upgrade covey."
        )
    return fields
