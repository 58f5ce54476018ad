"""Keeps a local cluster's parts running, and stops them in order when it is told to.

`covey up` runs this module as a process of its own, with the home and RabbitMQ's folder as
arguments and the plan on stdin. It lives as long as the cluster does, so it imports little.
"""

import os
import select
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from typing import IO

import msgspec

from covey.local.broker import STOP_GRACE, Broker
from covey.local.files import locked
from covey.local.processes import Process
from covey.local.state import Plan, State, log_path, write_state

FIRST_DELAY = 0.25
LONGEST_DELAY = 30.0
STABLE_AFTER = 60.0
LOG_LIMIT = 10 * 2**20
LOG_CHECK_INTERVAL = 30.0
NODE_GRACE = 120.0
SERVICES_GRACE = 5.0
CLIENTS = ("services", "node")


def restart_delay(previous: float, lifetime: float) -> float:
    if lifetime >= STABLE_AFTER:
        return FIRST_DELAY
    return min(max(2 * previous, FIRST_DELAY), LONGEST_DELAY)


def trim_log(path: Path) -> None:
    """Writers append, so cutting the file under them is safe."""
    if path.exists() and path.stat().st_size > LOG_LIMIT:
        shutil.copyfile(path, path.with_suffix(".log.1"))
        os.truncate(path, 0)


def stop_parts(state: State) -> None:
    """The node goes first, so that the end of its jobs still reaches the log."""
    for part, grace in (("node", NODE_GRACE), ("services", SERVICES_GRACE)):
        if part in state.parts:
            state.parts[part].stop(grace)
    for part in ("broker", "epmd"):
        if part in state.parts:
            state.parts[part].stop_tree(STOP_GRACE)


class Child:
    def __init__(self) -> None:
        self.process: subprocess.Popen[bytes] | None = None
        self.start_at = 0.0
        self.delay = 0.0


class Supervisor:
    def __init__(self, home: Path, plan: Plan, prefix: Path) -> None:
        self._home = home
        self._prefix = prefix
        self._children = {part: Child() for part in plan.parts}
        self._state = State(plan, socket.gethostname(), Process.of(os.getpid()), url=plan.broker)
        self._broker: Broker | None = None
        self._stopping = False

    def run(self) -> None:
        woken, wake = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wake, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._request_stop)
        write_state(self._home, self._state)
        while not self._stopping:
            try:
                pause = self._tend()
            except OSError as error:  # a full disk, say: the jobs need not die of it
                self._note(f"{error}; trying again")
                pause = 1.0
            if select.select([woken], [], [], pause)[0]:
                os.read(woken, 4096)
        stop_parts(self._state)
        for child in self._children.values():
            if child.process:
                child.process.poll()

    def _request_stop(self, *_: object) -> None:
        self._stopping = True

    def _tend(self) -> float:
        """Reap what has ended and start what is due. Returns the seconds until the next look."""
        pause = LOG_CHECK_INTERVAL
        for part, child in self._children.items():
            if child.process and child.process.poll() is not None:
                self._record_exit(part, child, child.process.returncode)
            if child.process is None:
                if (remaining := child.start_at - time.monotonic()) > 0:
                    pause = min(pause, remaining)
                elif part in CLIENTS and self._broker and not self._broker.is_listening():
                    pause = min(pause, 0.05)
                else:
                    self._start(part, child)
            trim_log(log_path(self._home, part))
        trim_log(log_path(self._home, "supervisor"))
        return pause

    def _record_exit(self, part: str, child: Child, code: int) -> None:
        now = time.monotonic()
        child.delay = restart_delay(child.delay, now - child.start_at)
        child.process, child.start_at = None, now + child.delay
        del self._state.parts[part]
        self._state.exits[part] = self._state.exits.get(part, 0) + 1
        write_state(self._home, self._state)
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        self._note(f"{part} {how}; restarting it in {child.delay:g} s")

    def _start(self, part: str, child: Child) -> None:
        with log_path(self._home, part).open("ab") as output:
            if part in CLIENTS:
                child.process = self._spawn_client(part, output)
            else:
                child.process = self._configured_broker(part).spawn(part, output)
        child.start_at = time.monotonic()
        self._state.parts[part] = Process.of(child.process.pid)
        write_state(self._home, self._state)

    def _spawn_client(self, part: str, output: IO[bytes]) -> subprocess.Popen[bytes]:
        arguments = ["node", *self._state.plan.node_argv] if part == "node" else ["service", "all"]
        return subprocess.Popen(
            [sys.executable, "-P", "-m", "covey", *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
        )

    def _configured_broker(self, part: str) -> Broker:
        if self._broker is None:
            self._broker = Broker(self._home / "broker", self._prefix, self._state.plan.listen)
        elif part == "broker" and part in self._state.exits:
            self._broker.reconfigure()
        if self._state.url != self._broker.url:
            # They hold the old address. Killed, a node leaves its jobs running for its successor.
            for client in self._state.parts.keys() & CLIENTS:
                self._state.parts[client].send(signal.SIGKILL)
        self._state.url, self._state.mqtt_url = self._broker.url, self._broker.mqtt_url
        return self._broker

    def _note(self, text: str) -> None:
        with suppress(OSError):
            os.write(2, f"{time.strftime('%F %T')} {text}\n".encode(errors="replace"))


def main() -> None:
    home, prefix = map(Path, sys.argv[1:])
    plan = msgspec.json.decode(sys.stdin.buffer.read(), type=Plan)
    with locked(home / "supervisor.lock"):
        Supervisor(home, plan, prefix).run()


if __name__ == "__main__":
    main()
