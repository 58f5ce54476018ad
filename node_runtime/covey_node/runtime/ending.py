"""A node that knows when it will end stops each process just in time for its grace."""

import asyncio
import time

from covey_node.keeper_protocol import Stop
from covey_node.runtime.keeper_client import KeeperClient
from covey_schemas.lifetimes import LEAVING_SECONDS

_LOOK_SECONDS = 0.5


async def wind_down(name: str, keeper: KeeperClient, ends: float) -> None:
    """Return when the node must leave. `ends` is on the monotonic clock."""
    stopped: set[str] = set()
    while (left := ends - LEAVING_SECONDS - time.monotonic()) > 0:
        due = {entry.id for entry in keeper.live_entries() if entry.grace + _LOOK_SECONDS >= left}
        if due - stopped:
            keeper.send(Stop(sorted(due - stopped), lost=f"node {name} reached its end"))
        stopped = due
        await asyncio.sleep(min(left + 0.001, _LOOK_SECONDS))
