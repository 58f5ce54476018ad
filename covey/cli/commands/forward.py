"""The command that leads a local port to a server in a job."""

import asyncio
import re
import signal
from typing import Annotated

from covey.cli.connecting import detachable
from covey.cli.parameters import JobId, argument, option
from covey.cli.terminal.summaries import describe_end
from covey.cli.terminal.text import remark
from covey.client.cluster import AsyncCluster
from covey_schemas.errors import UsageError
from covey_schemas.jobs import TERMINAL

_PORTS = re.compile(r"(?:([0-9]{0,9}):)?([0-9]{0,9})")


def forward(
    job: JobId,
    ports: Annotated[
        str,
        argument(
            metavar="[LOCAL:][PORT]",
            help="Default: any free port here, and the job's first leased one.",
            show_default=False,
        ),
    ] = "",
    rank: Annotated[int | None, option("N", "This rank instead of the first.", min=0)] = None,
    task: Annotated[int | None, option("N", "This task of an array.", min=0)] = None,
) -> None:
    """Reach a job's server from this machine, until the job ends. Prints its URL."""
    from covey.client.forwarding import Forward

    if (named := _PORTS.fullmatch(ports)) is None:
        raise UsageError(
            f"{ports!r:.80} is not [LOCAL:][PORT]. Give a port of the job such as 8888, "
            "a local one such as 9000:, or both such as 9000:8888."
        )
    local, port = (int(number) if number else None for number in named.groups())

    async def body(cluster: AsyncCluster) -> None:
        # As at Ctrl-C, the node is then told to let go of the connections.
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                loop = asyncio.get_running_loop()
                loop.add_signal_handler(number, signal.raise_signal, signal.SIGINT)
        serving = Forward(cluster.link, (await cluster.find(job)).id, port, local, rank, task)
        async with serving as endpoint:
            print(endpoint.url, flush=True)
            view = await serving.wait()
        if view.state not in TERMINAL:
            remark(f"task {task} of job {view.job} has ended")
        else:
            remark(f"job {view.job} has ended" if view.state == "succeeded" else describe_end(view))

    detachable(job, body)
