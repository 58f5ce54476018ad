"""Finds jobs by what people know of them."""

from collections.abc import Mapping
from typing import TypedDict

from covey.client.link import Link
from covey_schemas.base import is_name
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.jobs import GetJob, ListJobs


class JobFilters(TypedDict, total=False):
    """A job matches if it has all of these."""

    user: str | None
    name: str | None
    labels: Mapping[str, str]
    node: str | None
    after: str | None


async def find_job(link: Link, word: str) -> str:
    """The id of the job that has this id, or else of the only one that has this name."""
    try:
        if is_name(word):
            return (await link.ask(GetJob(word))).job
    except Rejected as error:
        if error.code != Code.NOT_FOUND:
            raise
    named = [view.job for view in await link.ask(ListJobs(name=word, limit=10))]
    if not named:
        raise Rejected(Code.NOT_FOUND, f"there is no job {word}. `covey jobs` lists them.")
    if named[1:]:
        raise UsageError(f"jobs {', '.join(named)} are all named {word}. Give the id.")
    return named[0]
