"""`covey forward` beside a direct TCP connection to the same server, in turns.

python benchmarks/forward.py [--megabytes N] [--trips N] [--rounds N]
"""

import argparse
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
AT_ONCE = 64


def serve(connection: socket.socket) -> None:
    """The first byte says what to do: send so many bytes, take all, or echo."""
    with connection:
        connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        mode = connection.recv(1)
        if mode == b"d":
            pour(connection, int.from_bytes(connection.recv(8, socket.MSG_WAITALL)))
        elif mode == b"u":
            connection.sendall(str(drain(connection)).encode())
        else:
            while data := connection.recv(1 << 20):
                connection.sendall(data)


def pour(connection: socket.socket, size: int) -> None:
    for sent in range(0, size, len(BLOCK)):
        connection.sendall(BLOCK[: size - sent])


def drain(connection: socket.socket) -> int:
    return sum(map(len, iter(lambda: connection.recv(1 << 20), b"")))


def dial(port: int, mode: bytes) -> socket.socket:
    connection = socket.create_connection(("127.0.0.1", port))
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    connection.sendall(mode)
    return connection


def down(port: int, size: int) -> None:
    with dial(port, b"d" + size.to_bytes(8)) as connection:
        assert drain(connection) == size


def up(port: int, size: int) -> None:
    with dial(port, b"u") as connection:
        pour(connection, size)
        connection.shutdown(socket.SHUT_WR)
        assert int(connection.recv(32)) == size


def both(port: int, size: int) -> None:
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda way: way(port, size), (down, up)))


def many(port: int, size: int) -> None:
    with ThreadPoolExecutor(AT_ONCE) as pool:
        list(pool.map(lambda _: down(port, size // AT_ONCE), range(AT_ONCE)))


def trips(port: int, count: int) -> None:
    with dial(port, b"e") as connection:
        for _ in range(count):
            connection.sendall(b"x")
            assert connection.recv(1) == b"x"


def connections(port: int, count: int) -> None:
    for _ in range(count):
        trips(port, 1)


def timed(
    work: Callable[[int, int], None], port: int, amount: int, parts: list[psutil.Process]
) -> list[float]:
    """The seconds that it takes, and the CPU seconds of each part."""

    def clocks() -> list[float]:
        return [time.perf_counter(), *(sum(one.cpu_times()[:2]) for one in parts)]

    before = clocks()
    work(port, amount)
    return [after - was for after, was in zip(clocks(), before, strict=True)]


def compare(
    direct: int, forwarded: int, parts: list[psutil.Process], sizes: argparse.Namespace
) -> None:
    print("workload     forward, direct (ratio); CPU seconds of the forward, node and broker")
    for work in (down, up, both, many, trips, connections):
        amount = sizes.trips if work in (trips, connections) else sizes.megabytes * len(BLOCK)
        runs = [
            (timed(work, forwarded, amount, parts), timed(work, direct, amount, []))
            for _ in range(sizes.rounds)
        ]
        ours, *cpu = map(statistics.median, zip(*(run for run, _ in runs), strict=True))
        floor = statistics.median(run[0] for _, run in runs)
        if work in (trips, connections):
            ours, floor, unit = ours / amount * 1000, floor / amount * 1000, "ms"
        else:
            ours, floor, unit = sizes.megabytes / ours, sizes.megabytes / floor, "MB/s"
        used = " ".join(f"{seconds:.2f}" for seconds in cpu)
        print(f"{work.__name__:12} {ours:.2f}, {floor:.2f} {unit} ({ours / floor:.3f}); {used}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--megabytes", type=int, default=192, help="in each direction")
    parser.add_argument("--trips", type=int, default=200)
    parser.add_argument("--rounds", type=int, default=3)
    sizes = parser.parse_args()
    with cluster():
        job = covey_command("submit", "--ports", 1, "--", sys.executable, __file__, "serve").strip()
        with subprocess.Popen([COVEY, "forward", job], stdout=subprocess.PIPE) as forward:
            try:
                assert forward.stdout is not None
                trips(local := urlsplit(forward.stdout.readline()).port or 0, sizes.trips)
                [process] = json.loads(covey_command("show", job, "--json"))["processes"]
                parts = [psutil.Process(forward.pid), part("node"), part("broker")]
                compare(process["ports"][0], local, parts, sizes)
            finally:
                covey_command("cancel", job)


if __name__ == "__main__":
    if sys.argv[1:] == ["serve"]:
        with socket.create_server(("127.0.0.1", int(os.environ["COVEY_PORTS"]))) as listener:
            while True:
                threading.Thread(target=serve, args=listener.accept()[:1]).start()
    main()
