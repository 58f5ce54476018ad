"""`covey forward` beside a direct TCP connection to the same server, in turns.

python benchmarks/forward.py
"""

import json
import os
import socket
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlsplit

import psutil
from throwaway import COVEY, cluster, covey_command, part

BLOCK = os.urandom(1_000_000)
MEGABYTES = 192
ROUNDS = 3
TRIPS = 200


def serve(connection: socket.socket) -> None:
    """The first byte says what to do: send so many megabytes, take all, or echo."""
    with connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        mode = connection.recv(1)
        if mode == b"d":
            for _ in range(connection.recv(1)[0]):
                connection.sendall(BLOCK)
        elif mode == b"u":
            connection.sendall(str(drain(connection)).encode())
        else:
            while data := connection.recv(1 << 20):
                connection.sendall(data)


def drain(connection: socket.socket) -> int:
    return sum(map(len, iter(lambda: connection.recv(1 << 20), b"")))


def dial(port: int, mode: bytes) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(mode)
    return connection


def down(port: int, megabytes: int = MEGABYTES) -> None:
    with dial(port, b"d" + bytes([megabytes])) as connection:
        assert drain(connection) == megabytes * len(BLOCK)


def up(port: int) -> None:
    with dial(port, b"u") as connection:
        for _ in range(MEGABYTES):
            connection.sendall(BLOCK)
        connection.shutdown(socket.SHUT_WR)
        assert int(connection.recv(32)) == MEGABYTES * len(BLOCK)


def both(port: int) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda way: way(port), (down, up)))


def many(port: int) -> None:
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(lambda _: down(port, MEGABYTES // 64), range(64)))


def trips(port: int, each: int = TRIPS) -> None:
    with dial(port, b"e") as connection:
        for _ in range(each):
            connection.sendall(b"x")
            assert connection.recv(1) == b"x"


def connections(port: int) -> None:
    for _ in range(TRIPS):
        trips(port, 1)


def timed(work: Callable[[int], None], port: int, parts: list[psutil.Process]) -> list[float]:
    """The seconds that it takes, and the CPU seconds of each part."""

    def clocks() -> list[float]:
        return [time.perf_counter(), *(sum(one.cpu_times()[:2]) for one in parts)]

    before = clocks()
    work(port)
    return [after - was for after, was in zip(clocks(), before, strict=True)]


def compare(direct: int, forwarded: int, parts: list[psutil.Process]) -> None:
    print("workload     forward, direct (ratio); CPU seconds of the forward, node and broker")
    for work in (down, up, both, many, trips, connections):
        runs = [(timed(work, forwarded, parts), timed(work, direct, [])) for _ in range(ROUNDS)]
        ours, *cpu = map(statistics.median, zip(*(run for run, _ in runs), strict=True))
        floor = statistics.median(run[0] for _, run in runs)
        if work in (trips, connections):
            ours, floor, unit = ours / TRIPS * 1000, floor / TRIPS * 1000, "ms"
        else:
            ours, floor, unit = MEGABYTES / ours, MEGABYTES / floor, "MB/s"
        used = " ".join(f"{seconds:.2f}" for seconds in cpu)
        print(f"{work.__name__:12} {ours:.2f}, {floor:.2f} {unit} ({ours / floor:.3f}); {used}")


def main() -> None:
    with cluster():
        job = covey_command("submit", "--ports", 1, "--", sys.executable, __file__, "serve").strip()
        with subprocess.Popen([COVEY, "forward", job], stdout=subprocess.PIPE) as forward:
            try:
                assert forward.stdout is not None
                trips(local := urlsplit(forward.stdout.readline()).port or 0)
                [process] = json.loads(covey_command("show", job, "--json"))["processes"]
                parts = [psutil.Process(forward.pid), part("node"), part("broker")]
                compare(process["ports"][0], local, parts)
            finally:
                covey_command("cancel", job)


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        with socket.create_server(("127.0.0.1", int(os.environ["COVEY_PORTS"]))) as listener:
            while True:
                threading.Thread(target=serve, args=listener.accept()[:1]).start()
    main()
