"""One AMQP connection with one channel, as coroutines.

Nothing here reconnects. A lost connection, a closed channel, a cancelled consumer or a refused
publish all end the same way: `lost` is set, and the owner starts again with a new Connection.
"""

import asyncio
import re
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, Literal, Self

import pika
from msgspec import Struct
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel
from pika.exceptions import ChannelClosedByBroker, NoFreeChannels

from covey_bus.properties import LongString, tolerate_deep_headers
from covey_bus.stream_reader import StreamReader
from covey_bus.urls import describe_failure, parameters, redact, split
from covey_schemas import keys
from covey_schemas.envelopes import ReplyTo
from covey_schemas.errors import Unavailable

_CONNECT_SECONDS = 5
_CALL_SECONDS = 30
_PERSISTENT = 2
_LOCKED = 405
_BINARY_CORRELATION = "x-correlation-id"
_MQTT_REPLY = "x-reply-to-topic"
_LONGEST_CORRELATION = 65535
_GUARDED_EXCHANGES = (keys.EXCHANGE, keys.STOCK_MQTT_EXCHANGE, "")
_DEAD_LETTER = "x-first-death-reason"
_OUT_OF_REACH = re.compile("is down or inaccessible|due to timeout|has crashed|is stopped")

_last_trouble: dict[str, float] = {}
"""By URL. A broker node can take logins and still be useless: cut off, or without a replica."""

tolerate_deep_headers()


class Delivery(Struct, gc=False):
    """A message as it arrived. `offset` is its place in a stream.

    `key` is empty if the message came by a way on which the broker checks no keys.
    """

    key: str
    body: bytes
    reply: ReplyTo | None
    correlation: str | None
    offset: int


class Refused(Unavailable):
    """The broker refused one operation, with an AMQP reply code."""

    def __init__(self, code: int, text: str) -> None:
        super().__init__(f"the broker refused: {text}")
        self.code = code


class _CoalescingConnection(AsyncioConnection):
    """Sends all that one turn of the loop produced in one write, not one write per frame."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._unsent: list[bytes] = []
        self._soon = asyncio.get_running_loop().call_soon
        super().__init__(*arguments, **options)

    def _adapter_emit_data(self, data: bytes) -> None:
        if not self._unsent:
            self._soon(self._flush)
        self._unsent.append(data)

    def _flush(self) -> None:
        frames, self._unsent = self._unsent, []
        if self._transport is not None:
            self._transport.write(b"".join(frames))


class Connection:
    """Use `await Connection.open(url, name)`, then `async with` it."""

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
        self._link: AsyncioConnection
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
            _resolve(self._closed, None)

        self._link = _CoalescingConnection(
            parameters(url, name, _CONNECT_SECONDS),
            on_open_callback=lambda _: _resolve(opened, None),
            on_open_error_callback=closed,
            on_close_callback=closed,
            custom_ioloop=self._loop,
        )
        self._link.add_on_connection_blocked_callback(
            lambda _, frame: setattr(self, "blocked", frame.method.reason)
        )
        self._link.add_on_connection_unblocked_callback(lambda *_: setattr(self, "blocked", None))
        try:
            await self._until(opened, _CALL_SECONDS)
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
        _resolve(self.lost, Unavailable("the connection was closed"))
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
        _resolve(self.lost, reason)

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
        method(*arguments, **options, callback=lambda frame: _resolve(answer, frame))
        return await self._until(answer, _CALL_SECONDS)

    async def _open_channel(self) -> Channel:
        if not self._link.is_open:
            raise await asyncio.shield(self.lost)
        opened = self._loop.create_future()
        channel = self._link.channel(on_open_callback=lambda _: _resolve(opened, None))
        await self._until(opened, _CALL_SECONDS)
        return channel

    async def _try_declare(self, queue: str, **options: Any) -> int:
        """Return 0, or the reply code if the queue is missing or locked."""
        return await self._try((404, _LOCKED), Channel.queue_declare, queue, **options)

    async def _try(
        self, expected: tuple[int, ...], method: Callable[..., object], *names: str, **options: Any
    ) -> int:
        """Call on a spare channel, since a refusal closes it. Return 0 or an expected code."""
        channel = await self._open_channel()
        outcome = self._loop.create_future()
        channel.add_on_close_callback(lambda _, error: _resolve(outcome, error))
        method(channel, *names, **options, callback=lambda _: _resolve(outcome, None))
        error = await self._until(outcome, _CALL_SECONDS)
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

    async def claim(self, queue: str, arguments: dict[str, Any] | None = None) -> bool:
        """Take an exclusive queue, which lasts as long as this connection. False if it is held."""
        name = await self._vacancy(queue) if self._brokers > 1 else queue
        if name is None or await self._try_declare(name, exclusive=True, arguments=arguments):
            return False
        self._claimed[queue] = name
        return True

    async def _vacancy(self, queue: str) -> str | None:
        """The first free one of a queue's name and its spare names, unless one has a live holder.

        A dead broker node's exclusive queues stay locked until it returns, and none can be deleted.
        """
        free = None
        for name in (queue, *(f"{queue}~{spare}" for spare in range(1, self._brokers))):
            holder = await self._knock(name)
            if holder == "live":
                return None
            if holder == "none":
                free = free or name
        return free

    async def _knock(self, queue: str) -> Literal["none", "live", "dead"]:
        """Send an empty message. A passive declaration would hang if the queue's node is dead."""
        channel = await self._open_channel()
        outcome = self._loop.create_future()

        def confirmed(frame: Any) -> None:
            _resolve(outcome, "live" if isinstance(frame.method, pika.spec.Basic.Ack) else "dead")

        channel.add_on_close_callback(lambda *_: _resolve(outcome, "live"))
        channel.add_on_return_callback(lambda *_: _resolve(outcome, "none"))
        if channel.is_open:
            await self._call(channel.confirm_delivery, confirmed)
        if channel.is_open:
            channel.basic_publish("", queue, b"", mandatory=True)
        holder: Literal["none", "live", "dead"] = await self._until(outcome, _CALL_SECONDS)
        if channel.is_open:
            channel.close()
        return holder

    async def exists(self, queue: str) -> bool:
        """Whether a queue or stream of that name is there."""
        return await self._try_declare(queue, passive=True) in (0, _LOCKED)

    async def declare_exchange(self, name: str) -> None:
        """Declare a durable topic exchange."""
        await self._call(self._channel.exchange_declare, name, "topic", durable=True)

    async def declare_stream(self, name: str, arguments: dict[str, Any] | None = None) -> int:
        """Declare a stream. Return its length, which can lag by some seconds."""
        arguments = {"x-queue-type": "stream", **(arguments or {})}
        declare = self._channel.queue_declare
        frame = await self._call(declare, name, durable=True, arguments=arguments)
        return int(frame.method.message_count)

    async def delete(self, queue: str) -> None:
        """Delete a queue or stream, if it is there."""
        await self._call(self._channel.queue_delete, queue)

    async def declare_private(self, name: str) -> None:
        """Declare an exclusive queue whose name nobody else would choose."""
        await self._call(self._channel.queue_declare, name, exclusive=True)

    async def bind(self, queue: str, pattern: str) -> None:
        """Route the keys that match `pattern` on covey's exchange to `queue`."""
        queue = self._claimed.get(queue, queue)
        await self._call(self._channel.queue_bind, queue, keys.EXCHANGE, pattern)

    async def forward(self, source: str, pattern: str, destination: str) -> bool:
        """Route matching keys from one exchange to another. False if the broker forbids it."""
        return not await self._try((403, 404), Channel.exchange_bind, destination, source, pattern)

    async def consume(self, queue: str, deliver: Callable[[Delivery], None]) -> None:
        """Call `deliver` for each message, in order. Nothing is acknowledged or redelivered."""

        def on_message(_: object, method: Any, properties: Any, body: bytes) -> None:
            self._deliver(deliver, method, properties, body)

        queue = self._claimed.get(queue, queue)
        await self._call(self._channel.basic_consume, queue, on_message, auto_ack=True)

    async def read_stream(
        self,
        stream: str,
        start: object,
        deliver: Callable[[Delivery], None],
        *,
        prefetch: int = 1000,
        arguments: dict[str, Any] | None = None,
    ) -> StreamReader:
        """Call `deliver` for each message from `start`: an offset, `first`, `last` or `next`."""
        channel = await self._open_channel()
        reader = StreamReader(channel, prefetch)

        def on_message(_: object, method: Any, properties: Any, body: bytes) -> None:
            if not reader.closed:
                self._deliver(deliver, method, properties, body)
                reader.received(method.delivery_tag)

        def on_close(_: object, error: Exception) -> None:
            if not reader.closed:
                self._channel_closed(channel, error)

        channel.add_on_close_callback(on_close)
        channel.add_on_cancel_callback(
            lambda _: self._lose(Unavailable(f"the broker stopped sending {stream}"))
        )
        await self._call(channel.basic_qos, prefetch_count=prefetch)
        arguments = {"x-stream-offset": start, **(arguments or {})}
        await self._call(channel.basic_consume, stream, on_message, arguments=arguments)
        return reader

    async def round_trip(self, reader: StreamReader) -> None:
        """Wait until all that the broker has sent on a reader's channel has been delivered."""
        if not reader.channel.is_open:
            raise await asyncio.shield(self.lost)
        await self._call(reader.channel.basic_qos, prefetch_count=1)

    def _deliver(
        self, deliver: Callable[[Delivery], None], method: Any, properties: Any, body: bytes
    ) -> None:
        if self.lost.done():
            return
        headers = properties.headers or {}
        correlation, address = properties.correlation_id, properties.reply_to
        if isinstance(topic := headers.get(_MQTT_REPLY), str):
            address = keys.topic_reply_to(topic)
        reply = None
        if address and isinstance(address, str):
            binary = headers.get(_BINARY_CORRELATION)
            usable = isinstance(binary, str | bytes) and len(_bytes(binary)) <= _LONGEST_CORRELATION
            reply = ReplyTo(address, binary if usable else correlation)
        key, offset = method.routing_key, headers.get("x-stream-offset")
        offset = int(offset) if isinstance(offset, int) else -1
        # The library hands over a key that is not UTF-8 as bytes.
        key = key if isinstance(key, str) else key.decode(errors="replace")
        if method.exchange not in _GUARDED_EXCHANGES or _DEAD_LETTER in headers:
            key = ""
        try:
            deliver(Delivery(key, body, reply, correlation, offset))
        except Exception as error:
            self.fail(error)

    def fail(self, error: Exception) -> None:
        """Give up the connection because its owner can no longer trust its own state."""
        reason = error if isinstance(error, Unavailable) else Unavailable(f"internal: {error!r}")
        if reason is not error:
            reason.__cause__ = error
        self._lose(reason)

    def publish(
        self,
        key: str,
        body: bytes,
        *,
        exchange: str = keys.EXCHANGE,
        persistent: bool = False,
        mandatory: bool = False,
        reply_to: str | None = None,
        correlation: str | bytes | None = None,
        content_type: str = "application/json",
        headers: dict[str, Any] | None = None,
    ) -> None:
        """Queue a message for sending, in order. On a lost connection this does nothing."""
        if self.lost.done() or not self._channel.is_open:
            return
        if correlation and len(_bytes(correlation)) > 255:
            long = LongString.of(_bytes(correlation))
            headers, correlation = {**(headers or {}), _BINARY_CORRELATION: long}, None
        properties = pika.BasicProperties(
            content_type=content_type,
            delivery_mode=_PERSISTENT if persistent else None,
            reply_to=reply_to,
            correlation_id=correlation,
            headers=headers,
        )
        if not exchange and self.default_exchange_in_doubt:
            self._publish_apart(key, body, properties)
            return
        self._channel.basic_publish(exchange, key, body, properties, mandatory)
        if self._confirming:
            self._published += 1
            # A cluster refuses whatever also matches a queue on a dead node, yet delivers it to
            # the other queues. If the log lacks it after all, echoes and reports show that.
            self._unconfirmed[self._published] = self._brokers == 1 or (persistent and not exchange)

    def _publish_apart(self, queue: str, body: bytes, properties: pika.BasicProperties) -> None:
        def send(channel: Channel) -> None:
            channel.basic_publish("", queue, body, properties)
            channel.close()

        with suppress(NoFreeChannels):
            self._link.channel(on_open_callback=send)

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
            _resolve(self._waiters.popleft()[1], None)


def _bytes(text: str | bytes) -> bytes:
    return text.encode() if isinstance(text, str) else text


def _resolve(future: asyncio.Future[Any], value: object) -> None:
    if not future.done():
        future.set_result(value)
