"""Commands and queries as calls that return their answer, across lost connections."""

import asyncio
import itertools
import os
from collections.abc import Callable
from contextlib import nullcontext, suppress
from typing import Any, Self, TypeVar

from covey_bus.connection import Connection, Refused, is_forbidden
from covey_bus.delivery import ACCEPT_ENCODING, Delivery
from covey_bus.urls import LoginRefused
from covey_bus.waiting import in_time, resolve
from covey_schemas import keys, limits, senders, wire
from covey_schemas.backoff import Backoff
from covey_schemas.base import NODE, SERVICES, Command, Event, Query
from covey_schemas.cluster import ServiceStarted
from covey_schemas.errors import Code, Rejected, Unavailable, UsageError
from covey_schemas.jobs import SubmitJob

T = TypeVar("T")

TIMEOUT = 15.0
_ASK_AGAIN_SECONDS = 3.0
_SEND_AGAIN_SECONDS = 5.0
_PROMPT_SECONDS = 0.25
"""Once a query has taken this long, it is worth hearing of services that take over."""
_LONGEST_PAUSE = 1.0
_TAKEOVER = keys.event(ServiceStarted.TYPE, "")
_MOST_SUBMISSIONS = 200
"""More wait here for their turn. In the log they would delay others, time out and be repeated."""


class Caller:
    """Repeats a call after silence or a reconnection, under one id, so it takes effect once.

    Entering it connects, and raises Unavailable at once if the broker is not there. Later calls
    keep trying until their timeout. Calls may run concurrently.
    """

    def __init__(self, url: str, name: str = "client") -> None:
        self.url = url
        self._name = name
        self._prefix = os.urandom(8).hex()
        self._numbers = itertools.count(1)
        self._answers: dict[str, asyncio.Future[bytes | None]] = {}
        self._connection: Connection | None = None
        self._connecting = asyncio.Lock()
        self._submitting = asyncio.Semaphore(_MOST_SUBMISSIONS)
        self._reply_to = self._queue = ""
        self._secret_reply_to = ""
        """For what nodes answer. The log shows `_reply_to` with each command."""
        self._asked: dict[str, str] = {}
        """The service of each open query, by its correlation."""
        self._hearing: asyncio.Task[None] | None = None

    async def __aenter__(self) -> Self:
        await self.connection()
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close the connection. A later call opens another."""
        if self._hearing is not None:
            self._hearing.cancel()
            self._hearing = None
        if self._connection is not None:
            await self._connection.close()

    async def connection(self) -> Connection:
        """The live connection, opened anew if the last one was lost."""
        async with self._connecting:
            if self._connection is None or self._connection.lost.done():
                await self.close()
                self._connection = await self._open()
            return self._connection

    async def _open(self) -> Connection:
        connection = await Connection.open(self.url, self._name)
        sender = connection.sender
        queue = (sender.replies if sender else keys.REPLIES) + os.urandom(12).hex()
        try:
            await connection.declare_private(queue)
            await connection.bind(queue, queue)
            await connection.consume(queue, self._hear)
        except BaseException as error:
            await connection.close()
            if isinstance(error, Refused) and error.code == 404:
                raise Unavailable(
                    "covey has never started on this broker. Run `covey up --broker URL`."
                ) from None
            raise
        connection.on_return = lambda call_id: self._settle(call_id, None)
        self._queue, self._reply_to = queue, keys.topic_reply_to(queue)
        # Only a verified sender can bind its own keys, whoever knows them.
        self._secret_reply_to = self._reply_to if sender else ""
        return connection

    async def _bind_secret_key(self, connection: Connection) -> None:
        async with self._connecting:
            if not self._secret_reply_to and connection is self._connection:
                key = keys.REPLIES + os.urandom(16).hex() + keys.AMQP_ONLY
                await connection.bind(self._queue, key)
                self._secret_reply_to = keys.topic_reply_to(key)

    def _hear(self, delivery: Delivery) -> None:
        if delivery.key.startswith(keys.REPLIES):
            self._settle(delivery.correlation or "", delivery.body)
        elif delivery.key.startswith(_TAKEOVER):
            self._ask_again(delivery.key.removeprefix(_TAKEOVER))

    def _ask_again(self, *services: str) -> None:
        """A query dies with the instance that took it."""
        for correlation, service in self._asked.items():
            if service in services:
                self._settle(correlation, None)

    def _hear_takeovers(self, connection: Connection) -> None:
        async def subscribe() -> None:
            with suppress(Unavailable):
                if await connection.try_bind(self._queue, _TAKEOVER + "*"):
                    self._ask_again(*SERVICES)

        if self._hearing is None and not connection.lost.done():
            self._hearing = asyncio.ensure_future(subscribe())

    def _settle(self, correlation: str, body: bytes | None) -> None:
        if correlation in self._answers:
            resolve(self._answers[correlation], body)

    def new_id(self) -> str:
        """An id that no other call has."""
        return f"{self._prefix}-{next(self._numbers)}"

    async def send(
        self, command: Command, *, call_id: str | None = None, timeout: float = TIMEOUT
    ) -> Event:
        """Send a command and return its answer. Raises Rejected or Unavailable."""
        key, call_id = keys.command(command.TYPE), call_id or self.new_id()
        async with self._submitting if isinstance(command, SubmitJob) else nullcontext():
            body = await self._call(key, call_id, command, timeout, _SEND_AGAIN_SECONDS)
        answer: Event = wire.decode_reply(body)
        return answer

    async def ask(self, query: Query[T], *, timeout: float = TIMEOUT) -> T:
        """Ask, allowing `timeout` beyond the query's own `wait`. Raises Rejected or Unavailable."""
        if query.SERVICE == NODE:
            key = keys.node_query(query.TYPE, getattr(query, "node", ""))
        else:
            key = keys.query(query.TYPE)
        wait, call_id = getattr(query, "wait", 0), self.new_id()
        body = await self._call(key, call_id, query, wait + timeout, wait + _ASK_AGAIN_SECONDS)
        answer: T = wire.decode_reply(body, query.RETURNS)
        return answer

    async def _call(
        self, key: str, call_id: str, data: Command | Query[Any], timeout: float, again: float
    ) -> bytes:
        body = _encode(call_id, data)
        correlation = self.new_id()
        trouble: Unavailable | None = None
        pauses, is_query = Backoff(0.02, _LONGEST_PAUSE), isinstance(data, Query)
        to_node = data.SERVICE == NODE
        if is_query and not to_node:
            self._asked[correlation] = data.SERVICE

        def publish(connection: Connection) -> None:
            connection.publish(
                senders.sign(key, connection.sender),
                body,
                persistent=not is_query,
                mandatory=True,
                reply_to=self._secret_reply_to if to_node else self._reply_to,
                correlation=correlation,
                headers={ACCEPT_ENCODING: "gzip"} if is_query else None,
            )

        try:
            async with asyncio.timeout(timeout):
                while True:
                    try:
                        trouble = None
                        if answer := await self._try(correlation, publish, again, to_node):
                            return answer
                    except LoginRefused:
                        raise
                    except Unavailable as error:
                        if is_forbidden(error):
                            raise Rejected(
                                Code.FORBIDDEN,
                                f"these credentials may not send {data.TYPE}. "
                                "Use a token from `covey token --role submit`.",
                            ) from None
                        trouble = error
                    if not is_query and trouble is None:
                        again *= 2  # Repeats are logged, so they must not feed a backlog.
                    await asyncio.sleep(pauses.next())
        except TimeoutError:
            raise self._silence(data, call_id, timeout, trouble) from None
        finally:
            self._answers.pop(correlation, None)
            self._asked.pop(correlation, None)

    async def _try(
        self,
        correlation: str,
        publish: Callable[[Connection], None],
        patience: float,
        to_node: bool,
    ) -> bytes | None:
        """Send once. None if nobody listens, its service is replaced, or `patience` runs out."""
        connection = await self.connection()
        if to_node and not self._secret_reply_to:
            await self._bind_secret_key(connection)
        answer = self._answers.get(correlation)
        if answer is None or (answer.done() and answer.result() is None):
            answer = self._answers[correlation] = asyncio.get_running_loop().create_future()
        if not (answer.done() or connection.blocked):
            publish(connection)
        unwatched = self._hearing is None and correlation in self._asked
        if unwatched and not await in_time(answer, connection.lost, _PROMPT_SECONDS):
            self._hear_takeovers(connection)
        return answer.result() if await in_time(answer, connection.lost, patience) else None

    def _silence(
        self, data: Command | Query[Any], call_id: str, timeout: float, trouble: Unavailable | None
    ) -> Unavailable:
        if self._connection is not None and self._connection.blocked:
            cause = (
                f"the broker takes no messages while it is {self._connection.blocked}. "
                "Free memory or disk on its machine."
            )
        elif trouble is not None:
            cause = str(trouble).rstrip(".") + "."
        elif data.SERVICE == NODE:
            cause = f"node {getattr(data, 'node', '')} is not connected. See `covey nodes`."
        else:
            cause = f"the {data.SERVICE} service is not running. See `covey status`."
        if isinstance(data, Command):
            cause += f" The command may still take effect; its id is {call_id}."
        return Unavailable(f"{data.TYPE} got no answer in {timeout:g} s: {cause}")


def _encode(call_id: str, data: Command | Query[Any]) -> bytes:
    try:
        body = wire.encode_call(call_id, data)
    except UnicodeEncodeError as error:
        raise UsageError(
            f"{data.TYPE}: {error.object[:60]!r} is not valid UTF-8. Pass it in a file."
        ) from None
    if len(body) > limits.COMMAND_BYTES:
        raise UsageError(
            f"{data.TYPE} has {len(body):,} bytes, and the limit is {limits.COMMAND_BYTES:,}. "
            "Put large arguments or variables in a file."
        )
    return body
