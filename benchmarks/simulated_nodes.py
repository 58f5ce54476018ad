"""Nodes that speak the real protocol, each on its own connection, but start no process.

    python benchmarks/simulated_nodes.py COUNT

A job `true` ends at once. Any other runs until it is stopped, or until a number is written to this
program's standard input: then so many end, one after another as fast as the cluster replaces them.
"""

import asyncio
import itertools
import random
import sys
import time
from collections import OrderedDict

import uvloop

from covey import access
from covey_bus import node_link, publishing
from covey_bus.connection import Connection
from covey_bus.sessions import keep_connected
from covey_schemas.base import Event, Order
from covey_schemas.envelopes import Fact, moment
from covey_schemas.nodes import Device, Heartbeat, NodeJoined, Report
from covey_schemas.ports import PortsProbed, Probe
from covey_schemas.processes import Exit, Halt, Launch, ProcessesExited, ProcessesStarted, Start
from covey_schemas.timing import heartbeat_seconds

GPUS = [Device("gpu", str(index), "A100", "80GiB") for index in range(8)]
IN_FLIGHT = 50
numbers = itertools.count(1)
running: OrderedDict[str, tuple["Node", str | None]] = OrderedDict()
owed = 0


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
                report = NodeJoined(self.name, 96, "1TiB", self.rack, devices=GPUS, processes=live)
                self.say(None, report)
            case Launch():
                ids = [spec.id for spec in order.processes]
                self.say(order.job, ProcessesStarted(self.name, [Start(one, 1) for one in ids]))
                if order.processes[0].command == ["true"]:
                    self.end(order.job, ids)
                else:
                    self.live.update(ids)
                    running.update(dict.fromkeys(ids, (self, order.job)))
                    pay(len(ids))
            case Halt():
                for process in order.processes:
                    running.pop(process, None)
                self.end(order.job, order.processes, 143, "stopped")
            case Probe():
                probed = PortsProbed(order.lease, order.request, order.round, self.name, [])
                self.say(order.subject, probed)


def pay(count: int) -> None:
    """End the oldest processes, as far as any are owed."""
    global owed
    for _ in range(min(count, owed, len(running))):
        owed -= 1
        process, (node, job) = running.popitem(last=False)
        node.end(job, [process])


async def main(count: int) -> None:
    global owed
    url, tasks = access.broker_url(), []
    for first in range(0, count, 20):
        nodes = [Node(number) for number in range(first, min(first + 20, count))]
        tasks += [asyncio.create_task(keep_connected(url, one.name, one.session)) for one in nodes]
        await asyncio.gather(*(node.joined.wait() for node in nodes))
    print("ready", flush=True)
    while line := await asyncio.to_thread(sys.stdin.readline):
        owed += int(line)
        pay(IN_FLIGHT)


if __name__ == "__main__":
    uvloop.run(main(int(sys.argv[1])))
