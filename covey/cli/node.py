"""The command that runs a node in the foreground."""

from covey import access
from covey.cli.node_options import NodeOptions, with_node_options


@with_node_options
def node(node: NodeOptions) -> None:
    """Offer this machine to the cluster, until Ctrl-C stops it and its processes."""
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
            url, access.home() / "nodes" / offer.node, offer, node.address, node.declared_devices()
        )
    )
