"""Nodes that speak the real protocol, each on its own connection, but start no process.

A job `true` ends at once, and any other runs until it is stopped. Each line of input is an order:
`join N` adds so many nodes, in hundreds, and `end N` ends so many of the oldest processes.
"""

import asyncio
import gc
import itertools
import os
import random
import resource
import sys
import time
from collections import OrderedDict

import uvloop

from covey import access
from covey_bus import node_link, publishing
from covey_bus.connection import Connection
from covey_bus.sessions import keep_connected
from covey_schemas.base import Event, Order
from covey_schemas.capabilities import DRAIN_NOTICE
from covey_schemas.envelopes import Fact, moment
from covey_schemas.nodes import Device, Heartbeat, NodeJoined, Report
from covey_schemas.ports import PortsProbed, Probe
from covey_schemas.processes import Exit, Halt, Launch, ProcessesExited, ProcessesStarted, Start
from covey_schemas.timing import heartbeat_seconds

GPUS = [Device("gpu", str(index), "A100", "80GiB") for index in range(8)]
numbers = itertools.count(1)
running: OrderedDict[str, tuple["Node", str | None]] = OrderedDict()


class Node:
    def __init__(self, number: int) -> None:
        self.name, self.rack = f"sim-{number}", f"rack-{number // 20}"
        self.live: set[str] = set()
        self.joined = asyncio.Event()
        self.connection: Connection

    async def session(self, connection: Connection) -> None:
        self.connection = connection
        while not await node_link.listen(connection, self.name, self.obey, lambda question: None):
            await asyncio.sleep(1)
        self.obey(Report())
        self.joined.set()
        await asyncio.sleep(random.uniform(0, heartbeat_seconds()))
        while True:
            publishing.heartbeat(connection, Heartbeat(self.name))
            await asyncio.sleep(heartbeat_seconds())

    def say(self, subject: str | None, data: Event) -> None:
        source, now = f"node/{self.name}", moment(time.time())
        event_id = f"{self.name}-{next(numbers)}"
        publishing.append(self.connection, Fact(event_id, source, subject or self.name, now, data))

    def end(self, job: str | None, ids: list[str], code: int = 0, cause: str = "exit") -> None:
        self.live.difference_update(ids)
        ends = [Exit(process, code, moment(time.time()), cause) for process in ids]
        self.say(job, ProcessesExited(self.name, ends))

    def obey(self, order: Order) -> None:
        match order:
            case Report():
                live = sorted(self.live)
                has = {"devices": GPUS, "processes": live, "capabilities": [DRAIN_NOTICE]}
                self.say(None, NodeJoined(self.name, 96, "1TiB", self.rack, **has))
            case Launch():
                ids = [spec.id for spec in order.processes]
                self.say(order.job, ProcessesStarted(self.name, [Start(one, 1) for one in ids]))
                if order.processes[0].command == ["true"]:
                    self.end(order.job, ids)
                else:
                    self.live.update(ids)
                    running.update(dict.fromkeys(ids, (self, order.job)))
            case Halt():
                for process in order.processes:
                    running.pop(process, None)
                self.end(order.job, order.processes, 143, "stopped")
            case Probe():
                probed = PortsProbed(order.lease, order.request, order.round, self.name, [])
                self.say(order.subject, probed)


def end_oldest(count: int) -> None:
    for _ in range(count):
        process, (node, job) = running.popitem(last=False)
        node.end(job, [process])


async def main() -> None:
    url, tasks = access.broker_url(), []
    while line := await asyncio.to_thread(sys.stdin.readline):
        word, count = line.split()
        if word == "end":
            end_oldest(int(count))
            continue
        for left in range(int(count), 0, -100):
            nodes = [Node(len(tasks) + number) for number in range(min(left, 100))]
            tasks += [asyncio.create_task(keep_connected(url, n.name, n.session)) for n in nodes]
            await asyncio.gather(*(node.joined.wait() for node in nodes))
        print("joined", flush=True)


if __name__ == "__main__":
    gc.disable()
    os.nice(5)  # It stands for other machines.
    resource.setrlimit(resource.RLIMIT_NOFILE, resource.getrlimit(resource.RLIMIT_NOFILE)[1:] * 2)
    uvloop.run(main())
