"""What scancel and scontrol share when they change jobs."""

import os
import signal
from collections.abc import Awaitable

from covey.slurm.main import say
from covey_schemas.errors import Rejected, UsageError


def outlive_own_job() -> None:
    """A job's stop reaches a command that it runs, whose caller still wants the answer."""
    if "COVEY_JOB" in os.environ:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)


async def attempt(change: Awaitable[object]) -> bool:
    """Whether it was made. One job that cannot be changed does not spare the others."""
    try:
        await change
    except (Rejected, UsageError) as error:
        say(f"error: {error}")
        return False
    return True
