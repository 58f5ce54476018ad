"""Parameters that several commands share, and their completion in a shell."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from covey import paths
from covey.cli.terminal.text import plain, remark, shorten
from covey_schemas.errors import CoveyError

if TYPE_CHECKING:
    from covey.client.cluster import AsyncCluster

Choices = list[tuple[str, str]]

_COMPLETION_SECONDS = 1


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


AsJson = Annotated[bool, typer.Option("--json", help="Print JSON.")]
_JOB = typer.Argument(metavar="JOB", help="An id or a name.", autocompletion=complete_job)
_JOBS = typer.Argument(metavar="JOB...", help="Ids or names.", autocompletion=complete_job)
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


def option(metavar: str, text: str, **settings: Any) -> Any:
    """An option that takes a value, and is named as its parameter is."""
    return typer.Option(metavar=metavar, help=text, **settings)


def file_argument(metavar: str, text: str) -> Any:
    """An argument that names a file."""
    return typer.Argument(metavar=metavar, help=text, callback=expanded)


def expanded(path: Path | None) -> Path | None:
    return path and paths.typed(str(path))


def switch(name: str, text: str) -> Any:
    """An option that takes no value."""
    return typer.Option(name, help=text)


def command_group(name: str, text: str) -> typer.Typer:
    """A command that has commands of its own."""
    settings: dict[str, Any] = {"add_completion": False, "rich_markup_mode": None}
    return typer.Typer(name=name, help=text, no_args_is_help=True, **settings)


Tasks = Annotated[list[int] | None, option("N", "Only this task of an array. Repeatable.", min=0)]


def each_task(tasks: list[int] | None) -> list[int | None]:
    """Those of `--task`, or else None for the whole job."""
    return [*tasks] if tasks else [None]
