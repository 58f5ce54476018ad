"""Finds jobs by what people know of them."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import TypedDict, TypeVar

from msgspec import structs

from covey.client.concurrency import run_together
from covey.client.identity import claimed_user
from covey.client.link import Link
from covey_schemas import senders
from covey_schemas.base import is_name
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.jobs import (
    DEPENDENCIES,
    TERMINAL,
    GetJob,
    JobState,
    JobView,
    ListJobs,
    SubmitJob,
)
from covey_schemas.validation import convert

T = TypeVar("T")
R = TypeVar("R")

LIVE: list[JobState] = ["waiting", "running"]
_NAMED = 10
_AT_ONCE = 128


class JobFilters(TypedDict, total=False):
    """A job matches if it has all of these."""

    user: str | None
    name: str | None
    labels: Mapping[str, str]
    node: str | None
    after: str | None


def own_user(link: Link) -> str:
    """The `user` of the jobs that this caller submits."""
    sender = senders.of_url(link.url)
    return sender.user if sender else claimed_user()


def is_number(word: str) -> bool:
    """A number is always an id, so that the id of a forgotten job never leads to another job."""
    return word.isdecimal() and bool(is_name(word))


async def find_job(link: Link, word: str, own: bool = False) -> str:
    """The id of the job that has this id, or else this name.

    `own` is for callers that change the job: another user's is then found only by its id.
    """
    try:
        if is_name(word):
            return (await link.ask(GetJob(word))).job
    except Rejected as error:
        if error.code != Code.NOT_FOUND or is_number(word):
            raise
    if not word:
        raise UsageError("the job's id or name is empty. `covey jobs` lists them.")
    me = own_user(link)
    query = convert({"name": word, "limit": _NAMED + 1}, ListJobs)
    named = await link.ask(query)
    if len(named) > _NAMED:
        narrower = (me, LIVE), (me, query.states), (None, LIVE)
        queries = (structs.replace(query, user=user, states=states) for user, states in narrower)
        named += [view for page in await asyncio.gather(*map(link.ask, queries)) for view in page]
    view = choose(word, named, me, own)
    if len(named) > 1 or view.user != me:
        link.announce(f"taking {word} to mean job {_described(view)}")
    return view.job


def choose(name: str, named: Iterable[JobView], me: str, own: bool = False) -> JobView:
    """Of the jobs with one name, one's own come before others', and then live before ended."""
    views = sorted({view.job: view for view in named}.values(), key=lambda view: view.submitted)
    if not views:
        raise Rejected(Code.NOT_FOUND, f"there is no job {name:.80}. `covey jobs` lists them.")
    views = [view for view in views if view.user == me] or views
    views = [view for view in views if view.state not in TERMINAL] or views
    listed = ", ".join(map(_described, views[::-1][:_NAMED])) + " and more" * (len(views) > _NAMED)
    if own and views[0].user != me:
        raise UsageError(
            f"no job of yours is named {name:.80}. For another's, give its id: {listed}."
        )
    if views[1:]:
        raise UsageError(f"several jobs are named {name:.80}. Give an id, newest first: {listed}.")
    return views[0]


def _described(view: JobView) -> str:
    return f"{view.job} ({', '.join(filter(None, (view.user, view.state)))})"


async def on_job(link: Link, word: str, act: Callable[[str], Awaitable[T]], own: bool = False) -> T:
    """`act` on the job with this id or name. An id costs no look-up, since it is tried first."""
    if not is_name(word):
        return await act(await find_job(link, word, own))
    try:
        return await act(word)
    except Rejected as error:
        if error.code != Code.NOT_FOUND or (job := await find_job(link, word, own)) == word:
            raise
    return await act(job)


async def with_dependencies(link: Link, spec: SubmitJob) -> SubmitJob:
    """`spec` with an id for each job that it waits for."""

    async def id_of(word: str) -> str:
        return word if is_number(word) else await find_job(link, word, own=True)

    given = {field: words for field in DEPENDENCIES if (words := getattr(spec, field))}
    found = {field: await for_each(words, id_of) for field, words in given.items()}
    return spec if found == given else structs.replace(spec, **found)


async def for_each(items: list[T], act: Callable[[T], Awaitable[R]]) -> list[R]:
    """What `act` gives for each item, in order. Many are under way at once, but not thousands."""
    results: dict[int, R] = {}
    pending = enumerate(items)

    async def work() -> None:
        for position, item in pending:
            results[position] = await act(item)

    if items:
        await run_together(work() for _ in items[:_AT_ONCE])
    return [results[position] for position in range(len(items))]
