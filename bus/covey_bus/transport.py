"""The life of one AMQP connection and its main channel, as coroutines.

Nothing here reconnects. A lost connection, a closed channel, a cancelled consumer or a refused
publish all end the same way: `lost` is set, and the owner starts again with a new Connection.
"""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable
from typing import Any, Self

import pika
from pika.channel import Channel
from pika.exceptions import ChannelClosedByBroker

from covey_bus.framing import Framer
from covey_bus.urls import describe_failure, parameters, redact, split
from covey_schemas.errors import Unavailable

_CONNECT_SECONDS = 5
CALL_SECONDS = 30
_FORBIDDEN = 403
LOCKED = 405
_OUT_OF_REACH = re.compile("is down or inaccessible|due to timeout|has crashed|is stopped")

_last_trouble: dict[str, float] = {}
"""By URL. A broker node can take logins and still be useless: cut off, or without a replica."""


class Refused(Unavailable):
    """The broker refused one operation, with an AMQP reply code."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(f"the broker refused: {text}")
        self.code = code


def is_forbidden(error: BaseException) -> bool:
    """Whether the broker refused for lack of permission."""
    return isinstance(error, Refused) and error.code == _FORBIDDEN


class Transport:
    """Opening, closing, synchronous calls and confirms. Connection adds what covey does on it."""

    def __init__(self) -> None:
        self._loop = asyncio.get_running_loop()
        self.lost: asyncio.Future[Unavailable] = self._loop.create_future()
        """Resolves, with the reason, when the connection can no longer be trusted."""
        self.blocked: str | None = None
        """The broker's reason while an alarm stops it from taking messages."""
        self.on_return: Callable[[str], None] = lambda correlation: None
        """Hears the correlation id of each `mandatory` message that reached no queue."""
        self.default_exchange_in_doubt = False
        """Whether the broker may refuse it. Then that costs one message, not the connection."""
        self._closed: asyncio.Future[None] = self._loop.create_future()
        self._published = 0
        self._confirming = False
        self._unconfirmed: dict[int, bool] = {}
        """By number: whether the broker's refusal of it would mean that it is lost."""
        self._claimed: dict[str, str] = {}
        self._brokers = 1
        self._waiters: deque[tuple[int, asyncio.Future[None]]] = deque()
        self._url = ""
        self._link: Framer
        self._channel: Channel

    @classmethod
    async def open(cls, url: str, name: str, *, confirm: bool = False) -> Self:
        """Connect to the first of the comma-separated URLs that answers, or raise Unavailable.

        Those that have failed this process come last, in the order of their failures.
        """
        failures = []
        for one in sorted(split(url), key=lambda one: _last_trouble.get(one, 0)):
            self = cls()
            self._url, self._brokers = one, len(split(url))
            try:
                await self._connect(one, name, confirm)
            except Unavailable as error:
                failures.append(error)
            else:
                return self
        raise type(failures[-1])("; ".join(map(str, failures)))

    async def _connect(self, url: str, name: str, confirm: bool) -> None:
        opened = self._loop.create_future()

        def closed(_: object, error: BaseException) -> None:
            if opened.done():
                self._lose(Unavailable(f"lost the connection to the broker at {redact(url)}"))
            else:
                self._lose(describe_failure(url, error))
            resolve(self._closed, None)

        self._link = Framer(
            parameters(url, name, _CONNECT_SECONDS),
            on_open_callback=lambda _: resolve(opened, None),
            on_open_error_callback=closed,
            on_close_callback=closed,
            custom_ioloop=self._loop,
        )
        self._link.add_on_connection_blocked_callback(
            lambda _, frame: setattr(self, "blocked", frame.method.reason)
        )
        self._link.add_on_connection_unblocked_callback(lambda *_: setattr(self, "blocked", None))
        try:
            await self._until(opened, CALL_SECONDS)
            self._channel = await self._open_channel()
            self._channel.add_on_close_callback(self._channel_closed)
            self._channel.add_on_cancel_callback(
                lambda _: self._lose(Unavailable("the broker cancelled a consumer"))
            )
            self._channel.add_on_return_callback(
                lambda _, __, properties, ___: self.on_return(str(properties.correlation_id))
            )
            if confirm:
                self._confirming = True
                await self._call(self._channel.confirm_delivery, self._confirm)
        except BaseException:
            self._abort()
            raise

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def close(self) -> None:
        """Close politely if the broker answers at once, and drop the socket if not."""
        healthy = not self.lost.done() and self.blocked is None
        resolve(self.lost, Unavailable("the connection was closed"))
        try:
            if healthy and self._link.is_open:
                self._link.close()
                await asyncio.wait([self._closed], timeout=1)
        finally:
            self._abort()

    def _abort(self) -> None:
        if self._link._transport is not None:
            # The library asserts that a stream which ends has a reason.
            self._link._error = self._link._error or ConnectionAbortedError()
            self._link._transport.abort()
        elif not (self._link.is_closed or self._link.is_closing):
            self._link.close()

    def _lose(self, reason: Unavailable) -> None:
        if not self.lost.done():
            _last_trouble[self._url] = time.monotonic()
        resolve(self.lost, reason)

    def _channel_closed(self, _: object, error: Exception) -> None:
        if isinstance(error, ChannelClosedByBroker):
            self._lose(Refused(error.reply_code, error.reply_text))
        else:
            # The connection's own callback, which knows more, runs first.
            self._loop.call_soon(self._lose, Unavailable("lost the connection to the broker"))

    async def _until(self, future: asyncio.Future[Any], timeout: float | None) -> Any:
        await asyncio.wait(
            [future, self.lost], timeout=timeout, return_when=asyncio.FIRST_COMPLETED
        )
        if future.done():
            return future.result()
        future.cancel()
        self._lose(Unavailable(f"the broker did not answer within {timeout} s"))
        raise self.lost.result()

    async def _call(self, method: Callable[..., object], *arguments: Any, **options: Any) -> Any:
        if self.lost.done() or not self._channel.is_open:
            raise await asyncio.shield(self.lost)
        answer = self._loop.create_future()
        method(*arguments, **options, callback=lambda frame: resolve(answer, frame))
        return await self._until(answer, CALL_SECONDS)

    async def _open_channel(self) -> Channel:
        if not self._link.is_open:
            raise await asyncio.shield(self.lost)
        opened = self._loop.create_future()
        channel = self._link.channel(on_open_callback=lambda _: resolve(opened, None))
        await self._until(opened, CALL_SECONDS)
        return channel

    async def _try_declare(self, queue: str, **options: Any) -> int:
        """Return 0, or the reply code if the queue is missing or locked."""
        return await self._try((404, LOCKED), Channel.queue_declare, queue, **options)

    async def _try(
        self, expected: tuple[int, ...], method: Callable[..., object], *names: str, **options: Any
    ) -> int:
        """Call on a spare channel, since a refusal closes it. Return 0 or an expected code."""
        channel = await self._open_channel()
        outcome = self._loop.create_future()
        channel.add_on_close_callback(lambda _, error: resolve(outcome, error))
        method(channel, *names, **options, callback=lambda _: resolve(outcome, None))
        error = await self._until(outcome, CALL_SECONDS)
        if error is None:
            channel.close()
            return 0
        if not isinstance(error, ChannelClosedByBroker):
            raise await asyncio.shield(self.lost)
        # A stream that is between leaders is "not found" too, but must not pass for missing.
        out_of_reach = options.get("passive") and _OUT_OF_REACH.search(error.reply_text)
        if error.reply_code not in expected or out_of_reach:
            raise Refused(error.reply_code, error.reply_text)
        return error.reply_code

    def fail(self, error: Exception) -> None:
        """Give up the connection because its owner can no longer trust its own state."""
        reason = error if isinstance(error, Unavailable) else Unavailable(f"internal: {error!r}")
        if reason is not error:
            reason.__cause__ = error
        self._lose(reason)

    async def confirmed(self) -> None:
        """Wait until the broker has taken all that was published so far. Raises Unavailable."""
        if self.lost.done() or not self._channel.is_open:
            raise await asyncio.shield(self.lost)
        if self._unconfirmed:
            waiter = self._loop.create_future()
            self._waiters.append((self._published, waiter))
            await self._until(waiter, None)

    def _confirm(self, frame: Any) -> None:
        method, pending = frame.method, self._unconfirmed
        vital = pending.pop(method.delivery_tag, False)
        while method.multiple and pending and (oldest := next(iter(pending))) < method.delivery_tag:
            vital |= pending.pop(oldest)
        if vital and isinstance(method, pika.spec.Basic.Nack):
            self._lose(Unavailable("the broker could not store a message"))
            return
        first_open = next(iter(pending), self._published + 1)
        while self._waiters and self._waiters[0][0] < first_open:
            resolve(self._waiters.popleft()[1], None)


def resolve(future: asyncio.Future[Any], value: object) -> None:
    if not future.done():
        future.set_result(value)
