"""A node's life: from taking its folder, through lost keepers and connections, to shutting down."""

import asyncio
import logging
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

from covey_bus.connection import Connection
from covey_bus.sessions import keep_connected
from covey_node.devices.device_file import Declared
from covey_node.keeper_protocol import Close
from covey_node.output import files
from covey_node.runtime import copies, ending
from covey_node.runtime.keeper_client import holding
from covey_node.runtime.node import Node
from covey_schemas import senders, timing
from covey_schemas.nodes import NodeJoined
from covey_schemas.units import plural

_FAREWELL_SECONDS = 3.0
_PRUNE_SECONDS = 600.0
_CONNECTED_SECONDS = 0.05
_log = logging.getLogger(__name__)


class Restart(NamedTuple):
    """On `signal`, `begin` replaces this program. Its successor calls `finish` once connected."""

    signal: signal.Signals
    begin: Callable[[], None]
    finish: Callable[[], None]


async def run(
    url: str,
    folder: Path,
    description: NodeJoined,
    address: str | None = None,
    declared: Mapping[str, Declared] | None = None,
    restart: Restart | None = None,
    in_scope: bool = False,
    allow_system_users: bool = False,
) -> None:
    """Serve until SIGTERM or SIGINT. After an error or a kill, the processes keep running."""
    loop = asyncio.get_running_loop()
    told_to_stop = asyncio.Event()
    if restart:
        # Before the lock is taken, since that is how `covey restart` finds a node.
        loop.add_signal_handler(restart.signal, _begin_restart, restart, told_to_stop)
    with holding(folder, shared=senders.of_url(url) is not None):
        copies.disown(folder)
        node = Node(
            url, folder, description, address, declared or {}, allow_system_users, told_to_stop
        )
        node.keeper.in_scope = in_scope

        def on_signal() -> None:
            if told_to_stop.is_set():
                node.keeper.send(Close(hasten=True))
            told_to_stop.set()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, on_signal)
        await node.datasets.start()
        await node.keeper.attach()
        await node.inventory.start(node.keeper.live)
        duties = (
            _shut_down(node, told_to_stop),
            *([] if node.ends is None else [_end(node, description.node, node.ends)]),
            _follow_keeper(node, told_to_stop),
            keep_connected(url, f"node {description.node}", partial(_session, node)),
            node.measure(),
            node.locker.serve(),
            *([node.logins.serve()] if node.logins else []),
            node.inventory.watch(timing.heartbeat_seconds()),
            node.datasets.watch(),
            _prune(node, folder),
            *([_finish_restart(node, restart)] if restart else []),
        )
        tasks = [asyncio.ensure_future(duty) for duty in duties]
        try:
            done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            for task in done:
                task.result()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            await node.keeper.detach()


async def _session(node: Node, connection: Connection) -> None:
    try:
        await node.session(connection)
    finally:
        if connection.lost.done():
            node.gate.learn(connection.lost.result())


def _begin_restart(restart: Restart, told_to_stop: asyncio.Event) -> None:
    """It needs no farewell: the keeper and its journal make it safe to end at any moment."""
    if not told_to_stop.is_set():
        _log.info("restarting")
        try:
            restart.begin()
        except OSError as error:
            _log.warning("cannot restart: %s", error)


async def _finish_restart(node: Node, restart: Restart) -> None:
    while not node.connected:
        await asyncio.sleep(_CONNECTED_SECONDS)
    with suppress(OSError):
        restart.finish()
    await asyncio.Future()


async def _end(node: Node, name: str, ends: float) -> None:
    await ending.wind_down(name, node.keeper, ends)
    _log.info("node %s has reached its end", name)
    node.told_to_stop.set()
    node.keeper.send(Close(hasten=True))
    await asyncio.Future()


async def _shut_down(node: Node, told_to_stop: asyncio.Event) -> None:
    await told_to_stop.wait()
    if live := node.keeper.live:
        node.refuse_work()
        _log.info("stopping %s; signal again to kill at once", plural(len(live), "process"))
    await node.keeper.stop_trees()
    await node.inventory.settle()
    # News that cannot be published now stays in the journal, for the node's next start.
    if node.connected:
        with suppress(TimeoutError):
            async with asyncio.timeout(_FAREWELL_SECONDS):
                await node.leave()


async def _follow_keeper(node: Node, told_to_stop: asyncio.Event) -> None:
    while True:
        await node.keeper.listen()
        _log.warning("the keeper (pid %d) died, so its processes are lost", node.keeper.pid)
        await node.keeper.attach()
        if told_to_stop.is_set():
            node.keeper.send(Close())
        # Orders may have died with the keeper, and a report makes the services send them again.
        node.report()


async def _prune(node: Node, folder: Path) -> None:
    while True:
        try:
            await asyncio.to_thread(files.prune, folder, set(node.keeper.live))
            await node.launches.prune()
        except OSError as error:
            _log.warning("cannot prune old output: %s", error)
        await asyncio.sleep(_PRUNE_SECONDS)
