"""This machine's TCP sockets, as the kernel tells of them, and how one of them ends.

sock_diag(7) answers in microseconds. /proc/net/tcp walks every socket, so it is the second choice.
"""

import errno
import os
import socket
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path
from typing import NamedTuple

Address = IPv4Address | IPv6Address

_SOCK_DIAG, _BY_FAMILY = 4, 20
_REQUEST, _DUMP = 1, 0x300
_ERROR, _DONE = 2, 3
_LISTEN = 10
_HEADER = struct.Struct("=IHHII")
_ENDS = struct.Struct(">HH16s16s")
_ANSWER = struct.Struct(f"=BBxx{_ENDS.size}s24xII")
_ANY_DEVICE_OR_COOKIE = bytes(4) + b"\xff" * 8


class End(NamedTuple):
    """One end of a connection. An IPv4 address is never in its IPv6 form."""

    address: Address
    port: int

    @classmethod
    def of(cls, host: str | bytes, port: int) -> "End":
        address = ip_address(host)
        return cls(getattr(address, "ipv4_mapped", None) or address, port)

    @property
    def family(self) -> socket.AddressFamily:
        return socket.AF_INET if self.address.version == 4 else socket.AF_INET6


class Socket(NamedTuple):
    """`inode` is 0 if no process holds it. The kernel may then show root as its `uid`."""

    local: End
    remote: End
    listens: bool
    uid: int
    inode: int


def listeners(port: int) -> list[Socket]:
    """Those that listen on a port, at any address."""
    try:
        found = [one for family in (socket.AF_INET, socket.AF_INET6) for one in _ask(family)]
    except OSError:
        found = list(_read_tables())
    return [one for one in found if one.listens and one.local.port == port]


def find(local: End, remote: End) -> Socket | None:
    """The socket at the `local` end of a connection."""
    ends = _ENDS.pack(local.port, remote.port, local.address.packed, remote.address.packed)
    try:
        found = list(_ask(local.family, ends))
    except OSError:
        # A kernel without the module says the same as for a socket that is not there.
        found = list(_read_tables())
    return next((one for one in found if (one.local, one.remote) == (local, remote)), None)


def reset_on_close(connection: socket.socket, reset: bool = True) -> None:
    """With a reset, the peer cannot take a stream that was cut short for a whole one."""
    connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", reset, 0))


def _ask(family: int, ends: bytes | None = None) -> Iterator[Socket]:
    """The socket with these ends, or else all listeners."""
    if not hasattr(socket, "AF_NETLINK"):
        raise OSError(errno.EAFNOSUPPORT, "this is not Linux")
    request = struct.pack("=BBxxI", family, socket.IPPROTO_TCP, 1 << _LISTEN)
    request += (ends or bytes(_ENDS.size)) + _ANY_DEVICE_OR_COOKIE
    flags = _REQUEST if ends else _REQUEST | _DUMP
    with socket.socket(socket.AF_NETLINK, socket.SOCK_DGRAM, _SOCK_DIAG) as kernel:
        kernel.send(_HEADER.pack(_HEADER.size + len(request), _BY_FAMILY, flags, 0, 0) + request)
        while True:
            packet = memoryview(kernel.recv(1 << 16))
            while packet:
                length, kind, *_ = _HEADER.unpack_from(packet)
                body, packet = packet[_HEADER.size : length], packet[length + -length % 4 :]
                if kind in (_ERROR, _DONE):
                    if code := -struct.unpack_from("=i", body)[0]:
                        raise OSError(code, os.strerror(code))
                    return
                yield _decode(body)
                if ends:
                    return


def _decode(answer: memoryview) -> Socket:
    family, state, ends, uid, inode = _ANSWER.unpack_from(answer)
    port, remote_port, host, remote_host = _ENDS.unpack(ends)
    size = 4 if family == socket.AF_INET else 16
    local, remote = End.of(host[:size], port), End.of(remote_host[:size], remote_port)
    return Socket(local, remote, state == _LISTEN, uid, inode)


def _read_tables() -> Iterator[Socket]:
    for name in ("tcp", "tcp6"):
        with suppress(FileNotFoundError):
            for row in map(str.split, Path("/proc/net", name).read_text().splitlines()[1:]):
                listens = int(row[3], 16) == _LISTEN
                yield Socket(
                    _read_end(row[1]), _read_end(row[2]), listens, int(row[7]), int(row[9])
                )


def _read_end(text: str) -> End:
    host, _, port = text.partition(":")
    words = (int(host[at : at + 8], 16) for at in range(0, len(host), 8))
    return End.of(b"".join(word.to_bytes(4, sys.byteorder) for word in words), int(port, 16))
