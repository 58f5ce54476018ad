"""Links within a host: a unix socket for small packets, and shared memory for large ones.

The memory is an unnamed file passed over the socket, so it ends with the last process that maps it.
"""

import mmap
import os
import socket
import weakref
from collections.abc import Collection, Sequence
from contextlib import suppress

import numpy as np

from covey.imru import handshake, packets
from covey.imru.handshake import PeerLost
from covey.imru.packets import Packet

_INLINE_BYTES = 32 << 10
_HANDSHAKE_SECONDS = 30
# A message's last byte. `_KEPT`: user code still refers to the last block that the other side sent.
_SHARED, _KEPT = 1, 2


def host() -> str:
    """Equal for two processes only if they share a kernel and a network namespace."""
    with open("/proc/sys/kernel/random/boot_id") as boot:
        return f"{boot.read().strip()}/{os.stat('/proc/self/ns/net').st_ino}"


class MemoryLink:
    """One end. The two ends take turns, so a block is free again once the answer has come."""

    def __init__(self, connection: socket.socket, rank: int) -> None:
        self.rank = rank
        self.peer_keeps = False
        self._socket = connection
        self._block: mmap.mmap | None = None
        self._lent: weakref.ref[object] | None = None

    def post(self, body: bytes | bytearray, descriptor: int | None = None) -> None:
        """Send a packet's block, or with no `body` the news that it is in shared memory."""
        kept = self._lent is not None and self._lent() is not None
        parts = [body, bytes(((not body) * _SHARED | kept * _KEPT,))]
        try:
            if descriptor is None:
                self._socket.sendmsg(parts)
            else:
                socket.send_fds(self._socket, parts, [descriptor])
        except ConnectionError:
            raise PeerLost(f"rank {self.rank} is gone.") from None

    def receive(self) -> Packet:
        try:
            message, descriptors, _, _ = socket.recv_fds(self._socket, _INLINE_BYTES + 1, 1)
        except ConnectionError:
            message = b""
        if not message:
            raise PeerLost(f"rank {self.rank} is gone.")
        self.peer_keeps = bool(message[-1] & _KEPT)
        if not message[-1] & _SHARED:
            return packets.read(memoryview(bytearray(message)))
        for descriptor in descriptors:
            self._block = _map(descriptor)
            os.close(descriptor)
        assert self._block is not None
        # Every array made from the packet keeps this object alive.
        loan = np.frombuffer(self._block, np.uint8)
        self._lent = weakref.ref(loan)
        return packets.read(loan.data)

    def wait_at_most(self, seconds: float) -> None:
        self._socket.settimeout(seconds)


def _map(descriptor: int) -> mmap.mmap:
    return mmap.mmap(descriptor, 0, flags=mmap.MAP_SHARED | mmap.MAP_POPULATE)


class Outlet:
    """Sends one packet over any number of links, with one copy."""

    def __init__(self, links: Sequence[MemoryLink]) -> None:
        self._links = links
        self._block = memoryview(b"")

    def send(self, packet: Packet) -> None:
        if not self._links:
            return
        size = packets.extent(list(map(len, packet)))
        body, descriptor = bytearray(), None
        if size <= _INLINE_BYTES:
            body = bytearray(size)
            packets.write(packet, memoryview(body))
        else:
            if size > len(self._block) or any(link.peer_keeps for link in self._links):
                descriptor = os.memfd_create("covey-imru")
                os.ftruncate(descriptor, size + size // 16)
                self._block = memoryview(_map(descriptor))
            packets.write(packet, self._block)
        for link in self._links:
            link.post(body, descriptor)
        if descriptor is not None:
            os.close(descriptor)


class Door:
    """Where the other processes of this host call. Its name is in no file system."""

    def __init__(self, key: bytes) -> None:
        self.name = f"covey-imru-{os.urandom(12).hex()}"
        self._key = key
        self._socket = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        self._socket.bind("\0" + self.name)
        self._socket.listen(socket.SOMAXCONN)

    def admit(self, ranks: Collection[int]) -> list[MemoryLink]:
        """Wait for these ranks, and then stop listening."""
        links: dict[int, MemoryLink] = {}
        with self._socket:
            while len(links) < len(ranks):
                caller, _ = self._socket.accept()
                caller.settimeout(_HANDSHAKE_SECONDS)
                with suppress(OSError):
                    caller.send(challenge := handshake.challenge())
                    if admitted := handshake.admit(self._key, challenge, caller.recv(256)):
                        caller.send(admitted[1])
                        caller.settimeout(None)
                        links[admitted[0]] = MemoryLink(caller, admitted[0])
                        continue
                caller.close()
        return [links[rank] for rank in ranks]


def call(name: str, key: bytes, rank: int, peer: int) -> MemoryLink:
    """A link to the process `peer`, whose door has this name."""
    connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
    try:
        connection.connect("\0" + name)
        answer, expected = handshake.claim(key, rank, connection.recv(256))
        connection.send(answer)
        handshake.confirm(expected, connection.recv(256))
    except ConnectionError:
        raise PeerLost(f"rank {peer} is gone.") from None
    return MemoryLink(connection, peer)
