"""A TCP relay on loopback in front of a broker, whose connections a test can cut or silence."""

import socket
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Proxy:
    """`url` is the broker's URL through the relay."""

    def __init__(self, url):
        parts = urlsplit(url)
        self._target = parts.hostname, parts.port
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._open, self._silenced = [], set()
        self.url = url.replace(f":{parts.port}", f":{self._listener.getsockname()[1]}")
        self.connections = 0
        self.refusing = False
        self.cut_after = None
        """Bytes from the broker after which, once passed on, all connections are cut, once."""
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                try:
                    if self.refusing:
                        raise ConnectionRefusedError
                    broker = socket.create_connection(self._target)
                except OSError:
                    client.close()
                    continue
                self.connections += 1
                self._open += client, broker
                for ends in ((client, broker, False), (broker, client, True)):
                    ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._relay, args=ends, daemon=True).start()

    def _relay(self, source, sink, from_broker):
        with suppress(OSError):
            while data := source.recv(1 << 16):
                if source in self._silenced:
                    continue
                fatal = from_broker and self.cut_after is not None and self.cut_after in data
                if fatal:
                    self.cut_after = None
                    self._silenced.add(sink)
                sink.sendall(data)
                if fatal:
                    self.cut()
        if source not in self._silenced:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)

    def cut(self):
        """Close every connection, so that both ends notice."""
        sockets, self._open = self._open, []
        for one in sockets:
            with suppress(OSError):
                one.shutdown(socket.SHUT_RDWR)
            one.close()

    def silence(self):
        """Drop all that the present connections carry from now on, and tell neither end."""
        self._silenced.update(self._open)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
        self.cut()
