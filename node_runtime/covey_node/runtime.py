"""A node's life: from taking its folder, through lost keepers and connections, to shutting down."""

import asyncio
import logging
import signal
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from covey_bus.sessions import keep_connected
from covey_node import output_files
from covey_node.devices.device_file import Declared
from covey_node.keeper_client import holding
from covey_node.keeper_protocol import Close
from covey_node.session import Node
from covey_schemas.nodes import NodeJoined
from covey_schemas.units import plural

_FAREWELL_SECONDS = 3.0
_PRUNE_SECONDS = 600.0
_log = logging.getLogger(__name__)


async def run(
    url: str,
    folder: Path,
    offer: NodeJoined,
    address: str | None = None,
    declared: Mapping[str, Declared] | None = None,
) -> None:
    """Serve until SIGTERM or SIGINT. After an error or a kill, the processes keep running."""
    with holding(folder):
        node = Node(url, folder, offer, address, declared or {})
        told_to_stop = asyncio.Event()

        def on_signal() -> None:
            if told_to_stop.is_set():
                node.keeper.send(Close(hasten=True))
            told_to_stop.set()

        for number in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(number, on_signal)
        await node.datasets.start()
        await node.keeper.attach()
        await node.inventory.start(node.keeper.live)
        duties = (
            _shut_down(node, told_to_stop),
            _follow_keeper(node, told_to_stop),
            keep_connected(url, f"node {offer.node}", node.session),
            node.measure(),
            node.locker.serve(),
            node.watch_devices(),
            node.datasets.watch(),
            _prune(node, folder),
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
            await asyncio.to_thread(output_files.prune, folder, set(node.keeper.live))
            await node.launches.prune()
        except OSError as error:
            _log.warning("cannot prune old output: %s", error)
        await asyncio.sleep(_PRUNE_SECONDS)
