"""Connects a Host to the broker and the clock."""

import asyncio
import logging
import os
import time
from collections.abc import Sequence
from functools import partial
from importlib.metadata import version
from typing import Any, NoReturn

from covey_bus import publishing, topology
from covey_bus.connection import Connection, Delivery
from covey_bus.sessions import keep_connected
from covey_schemas import keys, sealing, wire
from covey_schemas.base import DEVICE_SCHEDULER, JOB_DRIVER, NODE, PROCESS_MANAGER
from covey_schemas.catalog import QUERIES
from covey_schemas.cluster import ClusterView, GetCluster
from covey_schemas.nodes import Heartbeat
from covey_schemas.timing import heartbeat_seconds
from covey_services import extensions
from covey_services.core import Core, Tell
from covey_services.cores import build
from covey_services.device_scheduler.core import DeviceScheduler
from covey_services.fold import Fold
from covey_services.host import Doubt, Effect, Host, Reply, Respond, responder
from covey_services.process_manager.core import ProcessManager
from covey_services.process_manager.liveness import OWN_BEAT

_LOCK_POLL_SECONDS = 0.5
_ECHO_SECONDS = 30
_QUEUE_BOUND = {"x-max-length": 100_000}
_log = logging.getLogger(__name__)


async def serve(url: str, services: Sequence[str]) -> NoReturn:
    """Run these services until cancelled. Each is a standby while another instance acts."""
    beat = heartbeat_seconds()
    extensions.policy()
    await keep_connected(url, "+".join(services), lambda link: Session(link, services, beat).run())


class Session:
    """All that lasts as long as one connection. Any doubt ends it, state included."""

    def __init__(self, connection: Connection, services: Sequence[str], beat: float) -> None:
        self._connection = connection
        self._services = services
        self._beat_seconds = beat
        self._loop = asyncio.get_running_loop()
        self._cluster: ClusterView | None = None
        fold = Fold([_live_core(name) for name in services], _log_fault)
        self._host = Host(fold, {GetCluster: lambda *_: self._cluster})
        self._offset = -1
        self._step_due = False
        self._timer: asyncio.TimerHandle | None = None
        self._wake: float | None = None
        self._beat_heard = asyncio.Event()

    async def run(self) -> None:
        """Follow the log, and lead each service as soon as its lock is free."""
        connection = self._connection
        await topology.declare(connection)
        key = await topology.private_key(connection)
        self._cluster = ClusterView(sealing.public_key(key), version("covey"))
        await connection.read_stream(keys.LOG, "first", self._on_log)
        chores = [self._lead(service) for service in self._services] + [self._watch_echoes()]
        tasks = [asyncio.ensure_future(chore) for chore in chores]
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            if self._timer is not None:
                self._timer.cancel()

    async def _lead(self, service: str) -> None:
        connection, queue = self._connection, keys.service_queue(service)
        if not await connection.claim(queue, _QUEUE_BOUND):
            _log.info("%s is a standby: another instance acts", service)
            while not await connection.claim(queue, _QUEUE_BOUND):
                await asyncio.sleep(_LOCK_POLL_SECONDS)
        self._host.lead(service, os.urandom(6).hex(), time.time())
        self._step_soon()
        _log.info("%s takes over", service)
        await connection.consume(queue, partial(self._on_queue, service))
        for pattern in _patterns(service):
            await connection.bind(queue, pattern)
        while service == PROCESS_MANAGER:
            # One at a time: a backlog of own beats would count as the nodes' silence.
            self._beat_heard.clear()
            publishing.heartbeat(connection, Heartbeat(OWN_BEAT))
            await asyncio.sleep(self._beat_seconds)
            await self._beat_heard.wait()

    async def _watch_echoes(self) -> None:
        while True:
            offset, settled = self._offset, self._host.settled
            await asyncio.sleep(_ECHO_SECONDS)
            if not settled and offset == self._offset and not self._connection.blocked:
                raise Doubt(f"the log has been silent for {_ECHO_SECONDS} s after a write")

    def _on_log(self, delivery: Delivery) -> None:
        self._offset = delivery.offset
        message = wire.decode(delivery.key, delivery.body, delivery.reply)
        if message is not None:
            self._host.receive(message)
            self._step_soon()

    def _on_queue(self, service: str, delivery: Delivery) -> None:
        core = self._host.fold.cores[service]
        if isinstance(core, ProcessManager) and delivery.key.startswith(keys.HEARTBEATS):
            beat = wire.decode_heartbeat(delivery.body)
            if beat is not None and delivery.key == keys.HEARTBEATS + beat.node:
                core.hear(beat)
                if beat.node == OWN_BEAT:
                    self._beat_heard.set()
        else:
            kind = delivery.key.removeprefix(keys.QUERIES)
            if responder(kind) == service or (service == JOB_DRIVER and responder(kind) == NODE):
                self._host.ask(service, wire.decode_question(kind, delivery.body, delivery.reply))
        self._step_soon()

    def _step_soon(self) -> None:
        """Decide once for all that arrived in this turn of the loop."""
        if not self._step_due:
            self._step_due = True
            self._loop.call_soon(self._step)

    def _step(self) -> None:
        self._step_due = False
        if self._connection.lost.done():
            return
        try:
            now = time.time()
            wake = self._host.step(now)
            effects, self._host.outbox = self._host.outbox, []
            for effect in effects:
                self._perform(effect)
        except Exception as error:
            self._connection.fail(error)
            return
        if wake is not None and (self._wake is None or wake < self._wake):
            if self._timer is not None:
                self._timer.cancel()
            self._wake, self._timer = wake, self._loop.call_later(wake - now, self._on_timer)

    def _on_timer(self) -> None:
        self._wake = None
        self._step_soon()

    def _perform(self, effect: Effect) -> None:
        connection = self._connection
        if isinstance(effect, Tell):
            publishing.order(connection, effect.node, effect.order)
        elif isinstance(effect, Respond):
            publishing.answer(connection, effect.question, effect.data)
        elif isinstance(effect, Reply):
            body, cause = wire.encode(effect.answer)[1], effect.answer.cause or ""
            publishing.reply(connection, effect.to, cause, body, publishing.CLOUDEVENT)
        else:
            publishing.append(connection, effect)


def _live_core(service: str, state: Any = None) -> Core:
    if service == DEVICE_SCHEDULER:
        return DeviceScheduler(state, extensions.policy(), extensions.choosers())
    return build(service, state)


def _patterns(service: str) -> list[str]:
    if service == JOB_DRIVER:
        return [keys.query("#")]
    own = [keys.query(kind) for kind in QUERIES if responder(kind) == service]
    return [*own, keys.HEARTBEATS + "*"] if service == PROCESS_MANAGER else own


def _log_fault(error: Exception) -> None:
    _log.error("a fault in a service; it carries on", exc_info=error)
