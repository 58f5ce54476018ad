"""Sentences on why a job waits, retries or ended."""

import re

from covey.cli.text import shorten
from covey.client.link import Link
from covey.client.output import last_lines
from covey_schemas.base import Reason
from covey_schemas.jobs import AttemptView, JobView

_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_LONGEST_LINE = 400


def describe_wait(job: str, reason: Reason) -> str:
    return f"job {job} waits: {reason.message}"


def describe_retry(job: str, earlier: AttemptView) -> str:
    cause = earlier.reason.message.rstrip(".")
    return f"job {job}: attempt {earlier.attempt} failed: {cause}. Retrying."


def describe_end(view: JobView) -> str:
    """One line on a job that did not succeed."""
    if view.state == "cancelled":
        asked = view.reason is None or view.reason.code == "cancelled"
        return f"job {view.job} was cancelled" + (
            "" if asked or not view.reason else f": {view.reason.message}"
        )
    attempts = f" on attempt {view.attempt}" if view.attempt > 1 else ""
    cause = f": {view.reason.message}" if view.reason else ""
    return f"job {view.job} failed{attempts}{cause}"


async def describe_last_lines(link: Link, view: JobView) -> list[str]:
    """What the first process to fail wrote last, under a heading, if its node can tell."""
    if view.failure is None or (view.reason and view.reason.code == "node_lost"):
        return []
    lines = await last_lines(link, view.failure)
    if not lines:
        return []
    rank = view.failure.rank
    return [
        f"last lines of rank {rank} (all of it: covey logs {view.job} --rank {rank}):",
        *(f"  | {shorten(_COLOUR.sub('', line).expandtabs(), _LONGEST_LINE)}" for line in lines),
    ]


async def summarize(link: Link, view: JobView) -> str:
    """Why a job did not succeed, with the last lines of the first process to fail."""
    return "\n".join([describe_end(view), *await describe_last_lines(link, view)])


def describe_detach(job: str) -> str:
    return (
        f"detached; job {job} is not cancelled. "
        f"Reattach with `covey logs {job} --follow`, or stop it with `covey cancel {job}`."
    )
