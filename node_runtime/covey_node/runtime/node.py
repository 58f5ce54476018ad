"""The node on the broker: it takes orders, answers queries, and publishes its news."""

import asyncio
import logging
import os
import time
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from covey_bus import node_link, publishing, topology
from covey_bus.connection import Connection
from covey_node.accounts import Accounts
from covey_node.data.bundles import Bundles
from covey_node.data.datasets import Datasets
from covey_node.data.partition_lists import PartitionLists
from covey_node.devices.device_file import Declared
from covey_node.devices.inventory import Inventory
from covey_node.keeper_protocol import DAMAGE, Amend, Entry, Logged, Look
from covey_node.locker.server import Locker
from covey_node.output import owners
from covey_node.runtime import machine, reports, stuck
from covey_node.runtime.connections import Connections
from covey_node.runtime.fencing import Fencing
from covey_node.runtime.keeper_client import KeeperClient
from covey_node.runtime.launches import Launches
from covey_node.runtime.logins import Logins
from covey_node.runtime.outbox import Outbox, halves
from covey_node.runtime.plans import Planner
from covey_node.runtime.queries import Queries
from covey_node.runtime.stalls import Stalls
from covey_node.runtime.streams import Streams
from covey_node.runtime.usage import Meter
from covey_schemas import capabilities, senders, timing
from covey_schemas.adjusting import Adjust
from covey_schemas.base import Event, Order
from covey_schemas.envelopes import Fact, moment
from covey_schemas.errors import CoveyError, Rejected, Unavailable
from covey_schemas.gate import Gate
from covey_schemas.nodes import DrainNotice, Heartbeat, Leave, NodeJoined, NodeLeft, Recheck, Report
from covey_schemas.orders import Unreadable
from covey_schemas.ports import PortsProbed, Probe
from covey_schemas.processes import Halt, Launch
from covey_schemas.resources import GPU
from covey_schemas.stalls import Inspect

# The broker takes a moment to notice that this node's killed predecessor is gone.
_NAME_SECONDS = 2.0
_RETRY_SECONDS = 0.1
_log = logging.getLogger(__name__)


class Node:
    """Outlives connections. `session` serves one, and is cancelled when it is lost."""

    def __init__(
        self,
        url: str,
        folder: Path,
        description: NodeJoined,
        address: str | None,
        declared: Mapping[str, Declared],
        allow_system_users: bool = False,
        told_to_stop: asyncio.Event | None = None,
    ) -> None:
        multi_user = senders.of_url(url) is not None
        self._folder = folder
        self._accounts = accounts = Accounts(allow_system_users) if multi_user else None
        self.logins = Logins(url, folder) if multi_user else None
        self.keeper = KeeperClient(folder, self._hear_keeper, self.report, multi_user)
        self.inventory = Inventory(folder, declared, self._held_gpus, self.report)
        self.datasets = Datasets(description.datasets, self.report, guarded=multi_user)
        self.connected = False
        self._url, self._description, self._address = url, description, address
        self._name = description.node
        self.ends = None if description.ends_in is None else time.monotonic() + description.ends_in
        self.told_to_stop = told_to_stop or asyncio.Event()
        self._beat_seconds = timing.heartbeat_seconds()
        self._beat = Heartbeat(self._name)
        self._outbox = Outbox(self._name)
        live = self.keeper.live_entries if multi_user else None
        self.locker = Locker(url, folder, self._name, lambda: self._due.set(), live)
        self._lists = PartitionLists(folder)
        self._fencing = Fencing(description, self.inventory, lambda: self.keeper.fences)
        self._planner = Planner(
            self._name,
            self.inventory.variables,
            self.locker.path,
            self._lists.variables,
            accounts,
            str(self.logins.path) if self.logins else "",
            self._fencing if multi_user else None,
        )
        self.launches = Launches(
            self.keeper, self.inventory, self._planner, Bundles(url, folder), self._lists, accounts
        )
        self._streams = Streams(folder, self.keeper, accounts)
        self.gate = Gate()
        connections = Connections(self._name, self.keeper)
        self._queries = Queries(self._name, self._streams, connections, self.gate, multi_user)
        self._due = asyncio.Event()
        self._stalls = Stalls(self._name, self.keeper, accounts, self._due.set)
        self.keeper.on_spells = self._stalls.hear
        self._report_due = self._has_forgotten = False
        self._has_joined = False
        self._leaving = self._keeper_hangs = False
        self._left = asyncio.Event()

    def report(self) -> None:
        """Publish all that the node has, after any news that is still unconfirmed."""
        self._report_due = True
        self._due.set()

    def refuse_work(self) -> None:
        """Say that the node is shutting down, so that what it stops is not retried here."""
        self._description = replace(self._description, leaving=True)
        self.report()

    async def leave(self) -> None:
        """Publish the last news and `node.left`, and wait for the broker to confirm them."""
        self._leaving = True
        self._due.set()
        await self._left.wait()
        await self._queries.finish()

    async def measure(self) -> None:
        """Keep the heartbeat's figures fresh. A slow measurement must not delay a heartbeat."""
        meter = Meter(self._name)
        while True:
            with suppress(CoveyError):
                if self.keeper.live:
                    self._beat = await asyncio.to_thread(meter.measure, await self._census())
                else:
                    self._beat = meter.measure({})
            await asyncio.sleep(self._beat_seconds)

    async def _census(self) -> dict[str, list[int]]:
        """With a keeper that does not answer, the node falls silent, so that its jobs move on."""
        census = asyncio.ensure_future(self.keeper.census())
        try:
            await asyncio.wait([census], timeout=timing.MISSED_BEATS * self._beat_seconds)
            if not census.done():
                _log.warning("the keeper (pid %d) does not answer", self.keeper.pid)
                self._keeper_hangs = True
            return await census
        finally:
            self._keeper_hangs = False
            census.cancel()

    async def session(self, connection: Connection) -> None:
        if not await topology.is_declared(connection):
            _log.info("node %s waits for covey's services to start", self._name)
            while not await topology.is_declared(connection):
                await asyncio.sleep(_RETRY_SECONDS)
        key = await topology.private_key(connection)
        address = self._address or await asyncio.to_thread(machine.address_towards, self._url)
        self._description = replace(self._description, address=address)
        self._planner.defaults = machine.network_variables(address)
        # A launch for the last runtime's report can come before this one's first.
        self._lists.remember(self.datasets.held)
        await self._take_name(connection, key)
        _log.info("node %s is connected, with %d processes", self._name, len(self.keeper.live))
        self._has_joined = self.connected = True
        self.report()
        beating = asyncio.ensure_future(self._send_heartbeats(connection))
        try:
            await self._publish(connection)
        finally:
            self.connected = False
            beating.cancel()

    async def _take_name(self, connection: Connection, key: bytes) -> None:
        deadline = time.monotonic() + _NAME_SECONDS
        while not await node_link.listen(
            connection,
            self._name,
            lambda order: self._obey(connection, key, order),
            lambda question: self._queries.hear(connection, question),
        ):
            if time.monotonic() > deadline:
                problem = f"the cluster already has a node named {self._name}."
                if self._has_joined:
                    raise Unavailable(problem)
                raise CoveyError(
                    f"{problem} Give this one another name with --name. If that node's machine "
                    "has just crashed, the name is free again within a minute."
                )
            await asyncio.sleep(_RETRY_SECONDS)

    async def _publish(self, connection: Connection) -> None:
        while True:
            await self._due.wait()
            self._due.clear()
            leaving, has_forgotten = self._leaving, self._has_forgotten
            # A process's notes go before its exit, so that the next attempt finds them.
            for fact in (*self.locker.take(), *self._outbox.take()):
                self._append(connection, fact)
            for job, event in self._stalls.take(everything=self._report_due):
                self._announce(connection, event, job)
            # Once a node has left, no launch that it may have obeyed is sent to it again.
            if leaving or has_forgotten:
                self._announce(connection, NodeLeft(self._name), self._name)
                self._report_due = True
            if self._report_due and not leaving:
                self._report_due = False
                self._report(connection)
            await connection.confirmed()
            self.locker.confirm()
            if exited := self._outbox.confirm():
                self.keeper.send(Logged(exited))
            if has_forgotten:
                self._has_forgotten = False
                self.keeper.send(Logged([DAMAGE]))
            if leaving:
                self._left.set()
                await asyncio.shield(connection.lost)

    def _report(self, connection: Connection) -> None:
        unkillable = [entry for entry in self.keeper.live_entries() if entry.stuck]
        for entry in unkillable:
            news = stuck.news(self._name, entry)
            self._announce(connection, news, entry.job or self._name, entry.cause)
        whole = replace(
            self._description,
            devices=stuck.withhold(self.inventory.devices, unkillable),
            links=self.inventory.links,
            datasets=self.datasets.held,
            processes=sorted(self.launches.live),
            capabilities=[*capabilities.OF_RUNTIME, *self.keeper.capabilities],
            fences=self._fencing.ways,
            ends_in=None if self.ends is None else max(0, round(self.ends - time.monotonic(), 3)),
        )
        report = reports.fit(whole, lambda one: self.gate.check_message(self._fact(one, one.node)))
        self._lists.remember(report.datasets)
        publishing.append(connection, self._fact(report, self._name))

    async def _send_heartbeats(self, connection: Connection) -> None:
        while True:
            await asyncio.sleep(self._beat_seconds)
            if connection.blocked is None and not (self._leaving or self._keeper_hangs):
                publishing.heartbeat(connection, self._heartbeat())

    def _heartbeat(self) -> Heartbeat:
        """A node must never fall silent for the sake of its figures."""
        beat = replace(self._beat, usage=replace(self._beat.usage, devices=self.inventory.usage))
        try:
            self.gate.check_heartbeat(beat)
        except Rejected:
            return Heartbeat(self._name)
        return beat

    def _announce(
        self, connection: Connection, event: Event, subject: str, cause: str | None = None
    ) -> None:
        self._append(connection, self._fact(event, subject, cause))

    def _fact(self, event: Event, subject: str, cause: str | None = None) -> Fact:
        source, now = f"node/{self._name}", moment(time.time())
        return Fact(os.urandom(16).hex(), source, subject, now, event, cause)

    def _append(self, connection: Connection, fact: Fact) -> None:
        try:
            self.gate.check_message(fact)
        except Rejected as error:
            if not (parts := halves(fact)):
                _log.error("news of %.80a is dropped: %s", fact.subject, error)
            for part in parts:
                self._append(connection, part)
        else:
            publishing.append(connection, fact)

    def _hear_keeper(self, entry: Entry) -> None:
        if entry.id == DAMAGE and entry.end is not None:
            _log.warning("%s", entry.end.message)
            self._has_forgotten = True
            self._due.set()
            return
        if entry.end is not None:
            self.inventory.release(entry.id)
            if self._accounts:
                owners.mark(self._folder, entry, self._accounts)
        self._outbox.add(entry)
        self._streams.wake(entry.id)
        self._report_due |= entry.stuck
        self._due.set()

    def _held_gpus(self) -> set[str]:
        entries = self.keeper.live_entries()
        return {one.id for entry in entries for one in entry.devices if one.type == GPU}

    def _obey(self, connection: Connection, key: bytes, order: Order) -> None:
        try:
            self._carry_out(connection, key, order)
        except Exception as error:
            _log.exception("cannot obey an order")
            if isinstance(order, Launch):
                ids = [spec.id for spec in order.processes if spec.id]
                message = f"node {self._name} failed to start it: {error!r}"
                self.launches.refuse(ids, order.job, order.cause, message)

    def _without_used_ids(self, order: Launch) -> Launch:
        """A process under a forgotten id would take over the output that is still kept under it."""
        if self._accounts is None:
            return order
        known, live = self.keeper.entries, self.keeper.live
        new = [one.id for one in order.processes if one.id and one.id not in known]
        used = [
            one for one in new if one not in live and owners.left_by(self._folder, one) is not None
        ]
        if not used:
            return order
        message = f"node {self._name} keeps an earlier process's output under this id. Use another."
        self.launches.refuse(used, order.job, order.cause, message)
        return replace(order, processes=[spec for spec in order.processes if spec.id not in used])

    def _carry_out(self, connection: Connection, key: bytes, order: Order) -> None:
        match order:
            case Launch():
                self.launches.launch(self._without_used_ids(order), key)
            case Halt():
                self.launches.halt(order)
            case Adjust():
                for one in order.processes:
                    self.keeper.send(Amend(one.id, one.time_limit, one.sent, one.signals))
            case Inspect():
                self.keeper.send(Look(order.job, order.round, order.processes))
            case Report():
                self.report()
            case Leave():
                _log.info("node %s is told to shut down", self._name)
                self.told_to_stop.set()
            case Recheck():
                self.inventory.recheck()
            case DrainNotice():
                self.inventory.drained = order.drained
            case Probe():
                busy = machine.busy_ports(order.ports)
                probed = PortsProbed(order.lease, order.request, order.round, self._name, busy)
                self._announce(connection, probed, order.subject, order.request)
            case Unreadable():
                message = f"node {self._name} cannot read {order.problem}. Upgrade the node."
                _log.warning("%s", message)
                self.launches.refuse(order.processes, order.job, order.cause, message)
