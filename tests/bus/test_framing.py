"""Messages arrive whole and in order, whatever their size and however the bytes are cut."""

import asyncio
import random
import select

import pytest
import uvloop
from pika.adapters.utils.io_services_utils import _AsyncTransportBase

from covey_bus.connection import Connection
from tests.proxy import Proxy


@pytest.mark.parametrize("read_bytes", [5, 61, 65536])
async def test_messages_of_every_size_arrive_as_they_were_sent(blank, monkeypatch, read_bytes):
    monkeypatch.setattr(_AsyncTransportBase, "_MAX_RECV_BYTES", read_bytes)
    pick, heard, queue = random.Random(read_bytes), asyncio.Queue(), "größe"
    async with await Connection.open(blank.url, "test", confirm=True) as connection:
        await connection.declare_private(queue)
        await connection.consume(queue, heard.put_nowait)
        most = connection._link._body_max_length
        sizes = [0, 1, most, 0, most + 1, *(pick.randrange(900) for _ in range(100))]
        sent = [(queue, pick.randbytes(size), str(index)) for index, size in enumerate(sizes)]
        for key, body, correlation in sent:
            connection.publish(key, body, exchange="", correlation=correlation)
        await connection.confirmed()
        async with asyncio.timeout(60):
            got = [await heard.get() for _ in sent]
    assert [(one.key, one.body, one.correlation) for one in got] == sent


def test_a_reset_behind_unread_messages_ends_the_connection(blank, monkeypatch):
    async def reset_with_a_backlog(proxy):
        faults = []
        asyncio.get_running_loop().set_exception_handler(lambda _, fault: faults.append(fault))
        async with await Connection.open(proxy.url, "test") as connection:
            await connection.declare_private("backlog")
            await connection.consume("backlog", lambda delivery: None)
            monkeypatch.setattr(_AsyncTransportBase, "_MAX_CONSUME_BYTES", 1)
            connection.publish("backlog", bytes(20_000), exchange="")
            await asyncio.sleep(0)
            select.select([connection._link._transport._sock], [], [], 60)
            proxy.cut()
            while not (faults or connection.lost.done()):
                connection.publish("backlog", b"more", exchange="")
                await asyncio.sleep(0)
        return faults

    with Proxy(blank.url) as proxy:
        assert uvloop.run(reset_with_a_backlog(proxy)) == []
