import os
import pickle
import socket
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import zmq

from covey.imru import handshake, memory_links, packets, tcp_links
from covey.imru.handshake import PeerLost

KEY = os.urandom(32)


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def test_a_proof_needs_the_key_and_this_challenge():
    challenge = handshake.challenge()
    answer, expected = handshake.claim(KEY, 3, challenge)
    assert handshake.admit(KEY, challenge, answer) == (3, expected)
    assert handshake.admit(b"other", challenge, answer) is None
    assert handshake.admit(KEY, handshake.challenge(), answer) is None
    with pytest.raises(PeerLost):
        handshake.confirm(expected, answer[-32:])


def test_a_hub_hears_only_its_own_job():
    address, value = free_address(), {"a": (np.arange(700_000.0), np.empty(0)), "b": "text"}
    hub = tcp_links.Hub(address, KEY)

    def callers():
        with zmq.Context.instance().socket(zmq.DEALER) as stray:
            stray.connect(f"tcp://{address}")
            stray.send(pickle.dumps("from another program"))
            stray.recv()
        with pytest.raises(PeerLost, match="key"):
            tcp_links.Uplink(address, b"another job's", 1)
        link = tcp_links.Uplink(address, KEY, 1)
        link.send(packets.pack(value))
        return link

    with ThreadPoolExecutor() as pool:
        called = pool.submit(callers)
        hub.wait_at_most(30)
        hub.admit([1])
        np.testing.assert_equal(packets.unpack(hub.receive(1)), value)
        called.result().close()


def test_shared_memory_is_reused_unless_the_receiver_keeps_it():
    door = memory_links.Door(KEY)
    with ThreadPoolExecutor() as pool:
        admitted = pool.submit(door.admit, [1])
        with pytest.raises(PeerLost):
            memory_links.call(door.name, b"another job's", 1, 0)
        child = memory_links.call(door.name, KEY, 1, 0)
        [parent] = admitted.result()
    down, up = memory_links.Outlet([parent]), memory_links.Outlet([child])

    def exchange(number, keep):
        down.send(packets.pack(np.full(100_000, number)))
        array = packets.unpack(child.receive())
        assert (array == number).all()
        address, array = array.ctypes.data, array[5:] if keep else None
        up.send([])
        parent.receive()
        return address, array

    first, _ = exchange(1, keep=False)
    second, kept = exchange(2, keep=True)
    third, _ = exchange(3, keep=False)
    assert first == second != third and (kept == 2).all()
