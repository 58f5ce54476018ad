"""The command that runs a node in the foreground."""

import os
import sys
from typing import Annotated

import typer

from covey import access, tokens
from covey.cli.node_options import NodeOptions, with_node_options


@with_node_options
def node(
    node: NodeOptions,
    join: Annotated[
        str | None,
        typer.Option(metavar="TOKEN", help="A node token, or its file. Default: COVEY_TOKEN."),
    ] = None,
) -> None:
    """Offer this machine to the cluster, until Ctrl-C stops it and its processes."""
    if join is not None:
        _join(join, node)
    import logging

    import uvloop

    from covey_node import machine, runtime

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    url = access.broker_url()
    offer = machine.describe(
        node.node_name,
        cpus=node.cpus,
        memory=node.memory,
        rack=node.rack,
        runtime=node.runtime,
        ports=node.port_range,
        datasets=node.datasets,
    )
    uvloop.run(
        runtime.run(
            url,
            access.home() / "nodes" / offer.node,
            offer,
            node.address or access.own_address(),
            node.declared_devices(),
        )
    )


def _join(given: str, node: NodeOptions) -> None:
    os.environ["COVEY_TOKEN"] = tokens.read(given, "--join").encode()
    if tokens.is_token(given):
        # Every user of this machine can read a command line, so start again without the token.
        os.execv(sys.executable, [sys.executable, "-P", "-m", "covey", "node", *node.argv()])
