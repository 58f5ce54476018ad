"""The local side of a forward, as a user's program would use it."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

from tests.forwarding import echo

ECHO = [sys.executable, "-S", echo.__file__]


def start(cluster, *words, **options):
    """`covey forward`, and the port in the URL that it prints."""
    process = cluster.popen("forward", *words, **options)
    url = process.stdout.readline()
    assert url.startswith("http://127.0.0.1:"), process.stderr.read()
    return process, urlsplit(url).port


def dial(port, host="127.0.0.1"):
    return socket.create_connection((host, port), timeout=90)


def rest(connection):
    with connection.makefile("rb") as stream:
        return stream.read()


def exchange(port, data, host="127.0.0.1"):
    """Send all, end that direction, and return all that comes back."""
    with dial(port, host) as connection, ThreadPoolExecutor(1) as pool:
        answer = pool.submit(rest, connection)
        connection.sendall(data)
        connection.shutdown(socket.SHUT_WR)
        return answer.result()


def who(port):
    """The server's node, attempt, rank and task."""
    return exchange(port, echo.WHO).decode().split()
