"""How long a node may be silent, which nodes and the process manager must agree on."""

import os

from covey_schemas.base import check
from covey_schemas.errors import UsageError
from covey_schemas.units import seconds

MISSED_BEATS = 10
"""A node is lost after this many heartbeats' worth of silence."""
MISSED_IN_HASTE = 3
"""Or after this many, if all that it runs is being stopped in haste."""


def heartbeat_seconds() -> float:
    """The time between heartbeats: a tenth of COVEY_NODE_TIMEOUT, which defaults to 30 s."""
    timeout = os.environ.get("COVEY_NODE_TIMEOUT") or "30"
    check("COVEY_NODE_TIMEOUT", seconds, timeout)
    if seconds(timeout) < 1:
        raise UsageError(f"COVEY_NODE_TIMEOUT: {timeout} is too short. Give at least 1s.")
    return seconds(timeout) / MISSED_BEATS
