"""What a runner is told. It comes on a descriptor, since it holds the job's environment.

A keeper can outlive its installation, so a later runner must read an earlier order.
"""

import marshal
import os
from typing import NamedTuple

DESCRIPTOR = 3


class Container(NamedTuple):
    """One of podman's."""

    podman: list[bytes]
    """The words that begin each of its commands."""
    name: bytes
    image: bytes
    is_anothers: bool
    """It is entered, not made."""
    absent: str
    """What to say if the image, or the other's container, is not there."""


class Order(NamedTuple):
    """With a `container`, the command is only what follows podman's `run` or `exec`."""

    command: list[bytes]
    env: dict[bytes, bytes]
    container: Container | None = None


def write(order: Order) -> int:
    descriptor = os.memfd_create("order")
    with open(descriptor, "wb", closefd=False) as file:
        marshal.dump((order.command, order.env, tuple(order.container or ())), file)
    return descriptor


def read() -> Order:
    with open(DESCRIPTOR, "rb") as file:
        file.seek(0)
        command, env, container = marshal.load(file)
    return Order(command, env, Container(*container) if container else None)
