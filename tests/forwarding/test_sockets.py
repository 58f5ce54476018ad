"""Whose a socket is, and that the node takes no listener for the job's that has replaced it."""

import os
import socket

import pytest

from covey.client import loopback
from covey_node.runtime.listeners import Listeners
from covey_schemas import tcp


@pytest.fixture(params=["sock_diag", "proc"])
def either_table(request, monkeypatch):
    if request.param == "proc":
        monkeypatch.delattr(socket, "AF_NETLINK")
    else:
        monkeypatch.setattr(tcp, "_read_tables", list)


@pytest.mark.parametrize("host", ["127.0.0.1", "::1", "::ffff:127.0.0.1"])
def test_the_kernel_tells_who_listens_and_who_connects(either_table, host):
    four, six = loopback.listen(0)
    with four, six, socket.create_connection((host, port := four.getsockname()[1])) as caller:
        inodes = {os.fstat(one.fileno()).st_ino for one in (four, six)}
        assert {one.inode for one in tcp.listeners(port)} == inodes
        listener = six if host == "::1" else four
        listener.settimeout(30)
        with listener.accept()[0] as accepted:
            peer = loopback.peer(accepted)
            assert (peer.uid, peer.inode) == (os.geteuid(), os.fstat(caller.fileno()).st_ino)
            tcp.reset_on_close(caller)
            caller.close()
            assert loopback.peer(accepted) is None


async def test_a_listener_that_takes_the_port_after_the_search_gets_no_byte():
    with socket.create_server(("127.0.0.1", 0)) as jobs:
        own = tcp.listeners(port := jobs.getsockname()[1])
        (await Listeners("main", None).connect(own)).close()
    with socket.create_server(("127.0.0.1", port)):
        assert await Listeners("main", None).connect(own) is None
