"""One subscription to a stream, and the acknowledgements that keep it flowing."""

import asyncio

from pika.channel import Channel

_IDLE_SECONDS = 1


class StreamReader:
    """Acknowledges in batches, and soon after going idle so that the broker never times out."""

    def __init__(self, channel: Channel, prefetch: int) -> None:
        self.channel = channel
        self._batch = max(1, prefetch // 4)
        self._received = self._acknowledged = 0
        self._paused = False
        self._timer: asyncio.TimerHandle | None = None
        self.closed = False

    def received(self, tag: int) -> None:
        """Note a delivery."""
        self._received = tag
        if tag - self._acknowledged >= self._batch:
            self._acknowledge()
        elif self._timer is None:
            self._timer = asyncio.get_running_loop().call_later(_IDLE_SECONDS, self._on_idle)

    def _on_idle(self) -> None:
        self._timer = None
        self._acknowledge()

    def _acknowledge(self) -> None:
        if not self._paused and self._received > self._acknowledged and self.channel.is_open:
            self.channel.basic_ack(self._received, multiple=True)
            self._acknowledged = self._received

    def pause(self, paused: bool) -> None:
        """While paused, the broker stops after about one prefetch of messages."""
        self._paused = paused
        self._acknowledge()

    def close(self) -> None:
        """End the subscription."""
        self.closed = True
        if self.channel.is_open:
            self.channel.close()
