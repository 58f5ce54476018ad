"""What fits on a node that knows when it will end. Nodes, the scheduler and the driver agree."""

from covey_schemas.units import MOST_SECONDS, Duration, seconds

UNLIMITED_SECONDS = 60
"""Work with no time limit counts as so long. It may then be stopped when its node ends."""
SPARE_SECONDS = 5
"""What a node must have left beyond the work itself, for starting it and for leaving."""
LEAVING_SECONDS = 2
"""A node has stopped everything so long before its end, so that it can still say so."""


def lasts(time_limit: Duration | None, grace: Duration = 0) -> float:
    """How long a node must stay for one process."""
    limit = UNLIMITED_SECONDS if time_limit is None else seconds(time_limit)
    return min(limit + seconds(grace), MOST_SECONDS)
