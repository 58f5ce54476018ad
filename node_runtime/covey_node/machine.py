"""What this machine offers, where it can be reached, and which of its ports are free."""

import errno
import os
import socket
from contextlib import suppress
from importlib.metadata import version
from urllib.parse import urlsplit

import psutil

from covey_bus import urls
from covey_node import procfs
from covey_schemas.nodes import DEFAULT_PORTS, NodeJoined
from covey_schemas.units import Memory, mebibytes

_LOOPBACK = "127.0.0.1"


def describe(
    name: str,
    *,
    cpus: float | None = None,
    memory: Memory | None = None,
    rack: str | None = None,
    runtime: str | None = None,
    ports: tuple[int, int] | None = None,
) -> NodeJoined:
    """The node's report, less its address and its processes."""
    return NodeJoined(
        node=name,
        cpus=len(os.sched_getaffinity(0)) if cpus is None else cpus,
        memory=psutil.virtual_memory().total >> 20 if memory is None else mebibytes(memory),
        rack=rack,
        runtime=runtime,
        host=f"{procfs.boot_id()}-{os.stat('/proc/self/ns/net').st_ino}",
        ports=ports or DEFAULT_PORTS,
        version=version("covey"),
    )


def address_towards(url: str) -> str:
    """This machine's address on its route to the broker. A host name often resolves to loopback."""
    for one in urls.split(url):
        with suppress(OSError, ValueError):
            routes = socket.getaddrinfo(urlsplit(one).hostname, 5672, type=socket.SOCK_DGRAM)
            family, kind, _, _, broker = min(routes, key=lambda route: route[0])
            with socket.socket(family, kind) as probe:
                # Connecting a datagram socket only picks a route, and sends nothing.
                probe.connect(broker)
                return str(probe.getsockname()[0])
    return _LOOPBACK


def busy_ports(ports: list[int]) -> list[int]:
    """The ports that a server could not bind on all addresses."""
    families = (socket.AF_INET, socket.AF_INET6)
    return [port for port in ports if not all(_can_bind(family, port) for family in families)]


def _can_bind(family: socket.AddressFamily, port: int) -> bool:
    try:
        with socket.socket(family) as server:
            server.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            server.bind(("", port))
    except OSError as error:
        return family == socket.AF_INET6 and error.errno in (
            errno.EAFNOSUPPORT,
            errno.EADDRNOTAVAIL,
        )
    return True
