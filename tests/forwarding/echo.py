"""A job's server: `echo.py [HOST [PORT]]`. It sends back what it gets, unless that is a word below.

With GATE set, it listens only once that file exists.
"""

import os
import socket
import struct
import sys
import threading
import time
from contextlib import suppress

WHO, RESET, COUNT, FAIL, LAST, FLOOD = b"who?", b"reset", b"count", b"fail", b"last", b"flood"
LAST_WORDS = bytes(range(256)) * 4096


def serve(connection):
    with connection, suppress(OSError):
        data = connection.recv(1 << 16)
        if data == WHO:
            names = "COVEY_NODE", "COVEY_ATTEMPT", "COVEY_RANK", "COVEY_TASK"
            connection.sendall(" ".join(os.environ.get(name, "-") for name in names).encode())
        elif data == RESET:
            connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        elif data == COUNT:
            connection.shutdown(socket.SHUT_WR)
            try:
                print(len(connection.makefile("rb").read()), flush=True)
            except ConnectionResetError:
                print("cut short", flush=True)
        elif data == FAIL:
            os._exit(1)
        elif data == LAST:
            connection.sendall(LAST_WORDS)
            os._exit(0)
        elif data == FLOOD:
            while True:
                connection.sendall(LAST_WORDS)
        else:
            while data:
                connection.sendall(data)
                data = connection.recv(1 << 16)


def main(host="127.0.0.1", port=None):
    while not os.path.exists(os.environ.get("GATE", ".")):
        time.sleep(0.02)
    place = host, int(port or os.environ["COVEY_PORTS"].split(",")[0])
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    with socket.create_server(place, family=family, backlog=1024) as listener:
        while True:
            threading.Thread(target=serve, args=listener.accept()[:1], daemon=True).start()


if __name__ == "__main__":
    main(*sys.argv[1:])
