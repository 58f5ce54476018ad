"""Finds the socket on which a job listens, and connects to that one and to no other."""

import asyncio
import socket
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address

import psutil

from covey_node import procfs
from covey_node.keeper_protocol import Entry
from covey_node.runtime.keeper_client import KeeperClient
from covey_schemas import tcp
from covey_schemas.errors import Code, Rejected

_ANY_V4, _ANY_V6 = IPv4Address(0), IPv6Address(0)
_LOOPBACK_V4, _LOOPBACK_V6 = IPv4Address("127.0.0.1"), IPv6Address(1)
_CONNECT_SECONDS = 2.0
_REMEMBERED = 1024


class Listeners:
    def __init__(self, node: str, keeper: KeeperClient) -> None:
        self._node, self._keeper = node, keeper
        self._holders: dict[int, tuple[str, procfs.Descriptor]] = {}
        """By inode: a tree, and where it was last seen to hold that socket."""

    async def of(self, entry: Entry, port: int) -> list[tcp.Socket]:
        """Those of this process's job. Raises Rejected if only others listen on the port."""
        if not (found := tcp.listeners(port)):
            return []
        trees = self._trees(entry)
        if unknown := {one.inode for one in found if not self._holds(trees, one.inode)}:
            await self._search(trees, unknown)
        own = [one for one in found if self._holds(trees, one.inode)]
        usable = [one for one in own if _way(one, found, own)]
        # One that was closed during the search was perhaps the job's.
        if not usable and tcp.listeners(port) == found:
            whose = f"job {entry.job}" if entry.job else f"process {entry.id}"
            raise Rejected(
                Code.IN_USE,
                f"port {port} of node {self._node} belongs to a program outside {whose}. "
                "Name a port on which the job listens.",
            )
        return usable

    async def connect(self, own: list[tcp.Socket]) -> socket.socket | None:
        """None if none of them takes a connection now.

        A listener that is there both before and after has kept its address meanwhile. Otherwise
        the connection may be another's, and is dropped before it has carried a byte.
        """
        for listener in own:
            if (end := _way(listener, own, own)) and (connection := await _dial(end)):
                now = tcp.listeners(end.port)
                if listener in now and _way(listener, now, own):
                    return connection
                connection.close()
        return None

    def _trees(self, entry: Entry) -> set[str]:
        """The live trees of this process's job, and those that run beside them."""
        live = list(self._keeper.live_entries())
        own = {entry.id} | {
            one.id for one in live if entry.job and (one.job, one.user) == (entry.job, entry.user)
        }
        return own | {one.id for one in live if one.beside in own}

    def _holds(self, trees: set[str], inode: int) -> bool:
        tree, descriptor = self._holders.get(inode, ("", None))
        return tree in trees and descriptor is not None and procfs.socket_at(descriptor) == inode

    async def _search(self, trees: set[str], inodes: set[int]) -> None:
        census = await self._keeper.census()
        now = procfs.ticks()

        def search() -> dict[int, tuple[str, procfs.Descriptor]]:
            return {
                inode: (tree, descriptor)
                for tree in trees
                for pid in reversed(census.get(tree, ()))
                for inode, descriptor in procfs.sockets(pid).items()
                # A later one may have been given the pid of a member that has ended.
                if inode in inodes and descriptor.born <= now
            }

        found = await asyncio.to_thread(search)
        if len(self._holders) > _REMEMBERED:
            self._holders.clear()
        self._holders |= found


def _way(listener: tcp.Socket, found: list[tcp.Socket], own: list[tcp.Socket]) -> tcp.End | None:
    """Where to connect, unless the kernel could prefer another's listener to this one there."""
    bound, port = listener.local
    address, rivals = bound, {bound}
    if bound == _ANY_V6 and _is_ours(_LOOPBACK_V6):
        address = _LOOPBACK_V6
    elif bound.is_unspecified:
        address, rivals = _LOOPBACK_V4, {bound, _ANY_V4}
    elif not (bound.is_loopback or _is_ours(bound)):
        return None  # A socket can be bound to an address of another machine.
    others = {one.local.address for one in found if one not in own}
    return None if others & {address, *rivals} else tcp.End(address, port)


def _is_ours(address: tcp.Address) -> bool:
    return any(
        one.family in (socket.AF_INET, socket.AF_INET6) and ip_address(one.address) == address
        for interface in psutil.net_if_addrs().values()
        for one in interface
    )


async def _dial(end: tcp.End) -> socket.socket | None:
    connection, connected = socket.socket(end.family), False
    try:
        connection.setblocking(False)
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        tcp.reset_on_close(connection)
        with suppress(OSError):
            async with asyncio.timeout(_CONNECT_SECONDS):
                loop = asyncio.get_running_loop()
                await loop.sock_connect(connection, (str(end.address), end.port))
            connected = True
    finally:
        if not connected:
            connection.close()
    return connection if connected else None
