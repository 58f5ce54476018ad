"""Parameters that several commands share, and their completion in a shell."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

from covey import paths
from covey.cli.terminal.text import plain, remark, shorten
from covey_schemas.errors import CoveyError

if TYPE_CHECKING:
    from covey.client.cluster import AsyncCluster

Choices = list[tuple[str, str]]

_COMPLETION_SECONDS = 1


class Parameter(NamedTuple):
    """What typer is to be told of an option or an argument, without importing it."""

    is_argument: bool
    spellings: tuple[str, ...]
    settings: dict[str, Any]

    def spellings_of(self, name: str) -> tuple[str, ...]:
        return () if self.is_argument else self.spellings or ("--" + name.replace("_", "-"),)


def spelled(*spellings: str, **settings: Any) -> Parameter:
    """An option, with the settings of `typer.Option`."""
    return Parameter(False, spellings, settings)


def argument(**settings: Any) -> Parameter:
    """An argument, with the settings of `typer.Argument`."""
    return Parameter(True, (), settings)


def _complete(fetch: Callable[["AsyncCluster"], Awaitable[Choices]]) -> Choices:
    import asyncio

    from covey.client.cluster import AsyncCluster

    async def quickly() -> Choices:
        async with asyncio.timeout(_COMPLETION_SECONDS), AsyncCluster() as cluster:
            return await fetch(cluster)

    try:
        return asyncio.run(quickly())
    except (CoveyError, TimeoutError):
        return []


def complete_job() -> Choices:
    async def fetch(cluster: "AsyncCluster") -> Choices:
        return [
            (view.job, shorten(plain(f"{view.state} {view.name or ''}".strip()), 50))
            for view in await cluster.jobs(limit=200)
        ]

    return _complete(fetch)


def complete_node() -> Choices:
    async def fetch(cluster: "AsyncCluster") -> Choices:
        return [(node.name, node.state) for node in await cluster.nodes()]

    return _complete(fetch)


AsJson = Annotated[bool, spelled("--json", help="Print JSON.")]
_JOB = argument(metavar="JOB", help="An id or a name.", autocompletion=complete_job)
_JOBS = argument(metavar="JOB...", help="Ids or names.", autocompletion=complete_job)
JobId = Annotated[str, _JOB]
JobIds = Annotated[list[str], _JOBS]
AnyJobIds = Annotated[list[str] | None, _JOBS]


def remark_on_time_limit(limit: str | float | None) -> None:
    """Say that a limit with no unit, or a change such as `+30`, is in seconds."""
    text = f"{limit:.15g}" if isinstance(limit, float) else str(limit).strip()
    if re.fullmatch(r"[+-]?[0-9]*\.?[0-9]+\.?", text) and float(text):
        remark(
            f"a time limit of {text} is in seconds, not in minutes as in Slurm. "
            f"Write {text}s or {text}m."
        )


def option(metavar: str, text: str, **settings: Any) -> Parameter:
    """An option that takes a value, and is named as its parameter is."""
    return spelled(metavar=metavar, help=text, **settings)


def file_argument(metavar: str, text: str) -> Parameter:
    """An argument that names a file."""
    return argument(metavar=metavar, help=text, callback=expanded)


def expanded(path: Path | None) -> Path | None:
    return path and paths.typed(str(path))


def switch(name: str, text: str) -> Parameter:
    """An option that takes no value."""
    return spelled(name, help=text)


Tasks = Annotated[list[int] | None, option("N", "Only this task of an array. Repeatable.", min=0)]


def each_task(tasks: list[int] | None) -> list[int | None]:
    """Those of `--task`, or else None for the whole job."""
    return [*tasks] if tasks else [None]
