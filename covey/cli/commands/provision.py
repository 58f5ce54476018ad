"""The command that starts and ends nodes on demand."""

import asyncio
import logging
import signal
from typing import Annotated

from msgspec import structs

from covey import paths
from covey.cli.connecting import connected
from covey.cli.parameters import argument, switch
from covey.cli.terminal.text import plain, print_json, remark
from covey.client.cluster import AsyncCluster
from covey_schemas.units import plural


class _Plain(logging.Formatter):
    """What a start command has said is shown as text."""

    def format(self, record: logging.LogRecord) -> str:
        return plain(super().format(record))


def provision(
    file: Annotated[str, argument(metavar="FILE", help="The kinds of node, in TOML.")],
    check: Annotated[bool, switch("--check", "Only read the file, and print its kinds.")] = False,
    as_json: Annotated[bool, switch("--json", "The same as --check, which prints JSON.")] = False,
) -> None:
    """Start nodes when waiting jobs could use them, and end idle ones, until Ctrl-C."""
    from covey.provision import kinds, slurm, store
    from covey.provision.provisioner import Provisioner

    path = paths.typed(file).absolute()
    known = kinds.load(path)
    if check or as_json:
        print_json({name: structs.asdict(kind) for name, kind in known.items()})
        return
    if any(kind.slurm is not None for kind in known.values()):
        slurm.check_installed()
    (handler := logging.StreamHandler()).setFormatter(_Plain("%(asctime)s %(message)s"))
    (log := logging.getLogger("covey.provision")).addHandler(handler)
    log.setLevel(logging.INFO)

    async def serve(cluster: AsyncCluster) -> list[str]:
        provisioner, loop = Provisioner(cluster, path, known, stored), asyncio.get_running_loop()

        def close() -> None:
            log.info("ending the nodes that are not in use; signal again to leave them")
            provisioner.planner.closing = True
            for number in (signal.SIGINT, signal.SIGTERM):
                loop.remove_signal_handler(number)

        for number in (signal.SIGINT, signal.SIGTERM):
            loop.add_signal_handler(number, close)
        log.info("providing %s. Their logs are in %s", ", ".join(known), folder)
        return await provisioner.run()

    with store.held(folder := store.folder_of(path), path) as stored:
        if busy := connected(serve):
            remark(
                f"left {plural(len(busy), 'node')} in use: {', '.join(busy)}. "
                "Run this again to have them ended once they are idle."
            )
