"""A port on this machine that only this user's programs can use."""

import errno
import os
import socket
from contextlib import ExitStack

from covey_schemas import tcp
from covey_schemas.errors import CoveyError, UsageError

_NO_IPV6 = (errno.EAFNOSUPPORT, errno.EADDRNOTAVAIL)
_TRIES = 20
_BACKLOG = 4096


def listen(port: int) -> list[socket.socket]:
    """On both loopback addresses, so that nobody else can answer for `localhost`. 0 is any port."""
    if not os.path.exists("/proc/net/tcp"):
        raise CoveyError("this system does not tell whose a connection is. Forward from Linux.")
    for _ in range(_TRIES):
        try:
            return _listen_on_both(port)
        except OSError as error:
            problem = os.strerror(error.errno or 0)
    raise UsageError(f"cannot listen on local port {port}: {problem}. Choose another, or none.")


def _listen_on_both(port: int) -> list[socket.socket]:
    with ExitStack() as stack:
        found = [stack.enter_context(socket.create_server(("127.0.0.1", port), backlog=_BACKLOG))]
        try:
            place = "::1", found[0].getsockname()[1]
            if socket.has_ipv6:
                found.append(socket.create_server(place, family=socket.AF_INET6, backlog=_BACKLOG))
        except OSError as error:
            if error.errno not in _NO_IPV6:
                raise
        stack.pop_all()
    for listener in found:
        listener.setblocking(False)
    return found


def peer(connection: socket.socket) -> tcp.Socket | None:
    """The other end of an accepted connection, if the kernel still knows whose it is."""
    try:
        there = tcp.End.of(*connection.getpeername()[:2])
        found = tcp.find(there, tcp.End.of(*connection.getsockname()[:2]))
        # This fails if it was reset meanwhile, which frees its ports for another's connection.
        connection.getpeername()
    except OSError:
        return None
    return found if found and (found.inode or found.uid) else None
