"""The commands that list jobs and nodes."""

import asyncio
from contextlib import suppress
from functools import partial
from typing import Annotated, get_args

from covey.cli.connecting import connected
from covey.cli.filters import Labels, Mine, Named, OnNode, Selection, User
from covey.cli.parameters import AsJson, option, switch
from covey.cli.terminal.tables import format_jobs, format_nodes, latest_jobs, nodes_json
from covey.cli.terminal.text import print_json, remark
from covey.client.cluster import AsyncCluster
from covey_schemas.allocations import Ledger, ListDevices
from covey_schemas.base import check
from covey_schemas.errors import Unavailable, UsageError
from covey_schemas.jobs import TERMINAL, JobState, JobView
from covey_schemas.nodes import NodeView
from covey_schemas.units import read_moment
from covey_schemas.validation import nearest

_ENDED_SHOWN = 20
_ENDED_SOUGHT = 500
_OTHER_WORDS = {
    **dict.fromkeys(("pending", "pd", "queued", "blocked", "held"), "waiting"),
    **dict.fromkeys(("completed", "cd", "done", "finished"), "succeeded"),
}
_STATES: tuple[JobState, ...] = get_args(JobState)


def jobs(
    state: Annotated[
        list[str] | None,
        option(
            "STATE",
            f"Only these: {', '.join(_STATES)}. Repeatable.",
            autocompletion=lambda: _STATES,
        ),
    ] = None,
    since: Annotated[str | None, option("TIME", "Only since 2h ago, or 2025-06-30T14:00.")] = None,
    mine: Mine = False,
    user: User = None,
    name: Named = None,
    labels: Labels = None,
    node: OnNode = None,
    show_all: Annotated[
        bool, switch("--all", "Every ended job, not only the latest. JSON has all anyway.")
    ] = False,
    as_json: AsJson = False,
) -> None:
    """List the latest jobs to end, and below them all that wait or run."""
    states = [_read_state(word) for words in state or () for word in words.split(",")]
    check("since", read_moment, since)
    start = None if since is None else read_moment(since)
    selection = Selection(mine, user, name, labels, node)

    async def fetch(cluster: AsyncCluster) -> list[JobView]:
        listing = partial(cluster.jobs, since=start, **selection.filters(cluster.link))
        if show_all or as_json:
            return await listing(states=states)
        live = [one for one in states or _STATES if one not in TERMINAL]
        ended = [one for one in states or _STATES if one in TERMINAL]
        parts = (live, None), (ended, _ENDED_SOUGHT + 1)
        pages = await asyncio.gather(*(listing(states=s, limit=most) for s, most in parts if s))
        return list({view.job: view for page in pages for view in page}.values())

    found = connected(fetch)
    if as_json:
        print_json(found)
    elif found:
        most = len(found) if show_all else _ENDED_SOUGHT if states or start else _ENDED_SHOWN
        print(format_jobs(shown := latest_jobs(found, most)))
        if len(shown) < len(found):
            remark(f"of the ended jobs, these are the latest {most}. --all lists the others.")
    else:
        remark("no job matches" if states or start or selection else "there are no jobs yet")


def nodes(as_json: AsJson = False) -> None:
    """List nodes, with what is allocated on each and what is measured in use."""

    async def fetch(cluster: AsyncCluster) -> tuple[list[NodeView], Ledger]:
        views = await cluster.nodes()
        with suppress(Unavailable):
            return views, await cluster.ask(ListDevices(), timeout=2)
        return views, Ledger([], [], [])

    views, ledger = connected(fetch)
    if as_json:
        print_json(nodes_json(views, ledger))
    elif views:
        print(format_nodes(views, ledger))
    else:
        remark("no node has joined. `covey node` starts one.")


def _read_state(word: str) -> JobState:
    for state in _STATES:
        if state == word.strip().lower():
            return state
    meant = _OTHER_WORDS.get(word.strip().lower(), word)
    raise UsageError(f"--state: {word!r:.50} is not a state. {nearest(meant, _STATES)}")
