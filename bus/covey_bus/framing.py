"""pika's connection, with short cuts for a message that fits in one frame.

Without them, pika takes two fifths of the services' time. All else goes through it unchanged.
"""

import asyncio
import socket
import struct
from contextlib import suppress
from typing import Any

from pika import spec
from pika.adapters.asyncio_connection import AsyncioConnection
from pika.channel import Channel

from covey_bus.properties import TolerantProperties

_FRAME = struct.Struct(">BHI")
"""A frame's type, channel and size. Its payload and one more byte follow."""
_METHOD = struct.Struct(">BHII")
_HEADER = struct.Struct(">BHIHHQ")
_AROUND = _FRAME.size + 1
_END = bytes([spec.FRAME_END])
_DELIVER = spec.Basic.Deliver.INDEX.to_bytes(4)
_LONGEST_NAME = 255


class Framer(AsyncioConnection):
    """Sends all that one turn of the loop produced in one write, not one write per frame."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        self._unsent: list[bytes] = []
        self._unread = b""
        self._soon = asyncio.get_running_loop().call_soon
        super().__init__(*arguments, **options)

    def publish(
        self,
        channel: Channel,
        exchange: str,
        key: str,
        body: bytes,
        properties: spec.BasicProperties,
        mandatory: bool,
    ) -> None:
        """As `basic_publish` on an open channel."""
        to, by, number = exchange.encode(), key.encode(), channel.channel_number
        if not 0 < len(body) <= self._body_max_length or len(by) > _LONGEST_NAME:
            channel.basic_publish(exchange, key, body, properties, mandatory)
            return
        fields = b"\0\0%c%s%c%s%c" % (len(to), to, len(by), by, mandatory)
        encoded = b"".join(properties.encode())
        parts = (
            _METHOD.pack(spec.FRAME_METHOD, number, 4 + len(fields), spec.Basic.Publish.INDEX),
            fields,
            _END,
            _HEADER.pack(
                spec.FRAME_HEADER, number, 12 + len(encoded), spec.Basic.INDEX, 0, len(body)
            ),
            encoded,
            _END,
            _FRAME.pack(spec.FRAME_BODY, number, len(body)),
            body,
            _END,
        )
        self._output_marshaled_frames([b"".join(parts)])

    def _adapter_emit_data(self, data: bytes) -> None:
        if not self._unsent:
            self._soon(self._flush)
        self._unsent.append(data)

    def _flush(self) -> None:
        frames, self._unsent = self._unsent, []
        transport: Any = self._transport
        if transport is None:
            return
        data = b"".join(frames)
        # The library would wait a turn of the loop to hear that the socket takes data.
        if type(transport._sock) is socket.socket and not transport.get_write_buffer_size():
            with suppress(OSError):
                data = data[transport._sock.send(data) :]
        try:
            if data:
                transport.write(data)
        except RuntimeError:
            # uvloop drops a reset socket after one more read, which may not reach the error.
            transport._initiate_abort(ConnectionResetError())

    def _on_data_available(self, data_in: bytes) -> None:
        data, at = self._unread + data_in, 0
        while at < len(data):
            if self.connection_state != self.CONNECTION_OPEN or self._frame_buffer:
                end = len(data)
            elif (end := _end_of_frame(data, at)) > len(data):
                break
            elif data[at] == spec.FRAME_METHOD and data.startswith(_DELIVER, at + _FRAME.size):
                if (delivered := self._deliver(data, at, end)) is None:
                    break
                if delivered:
                    at = delivered
                    continue
            super()._on_data_available(data[at:end])
            at = end
        self._unread = data[at:]

    def _deliver(self, data: bytes, at: int, header: int) -> int | None:
        """Where the delivery at `at` ends. None if more must come first, or 0 if it is pika's."""
        if (body := _end_of_frame(data, header)) > len(data):
            return None
        channel = self._channels.get(number := _FRAME.unpack_from(data, at)[1])
        if channel is None or _FRAME.unpack_from(data, header)[:2] != (spec.FRAME_HEADER, number):
            return 0
        size = _HEADER.unpack_from(data, header)[-1]
        if not 0 < size <= self._body_max_length:
            return 0
        if (end := _end_of_frame(data, body)) > len(data):
            return None
        method, properties = spec.Basic.Deliver(), TolerantProperties()
        method.decode(data, at + _METHOD.size)
        consumer = channel._consumers.get(method.consumer_tag) if channel.is_open else None
        if consumer is None or _FRAME.unpack_from(data, body) != (spec.FRAME_BODY, number, size):
            return 0
        properties.decode(data[header + _HEADER.size : body - 1])
        self.bytes_received += end - at
        consumer(channel, method, properties, data[body + _FRAME.size : end - 1])
        return end


def _end_of_frame(data: bytes, at: int) -> int:
    """It lies beyond the data if the frame is not all there."""
    return at + _AROUND + int.from_bytes(data[at + 3 : at + _FRAME.size])
