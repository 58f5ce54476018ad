"""The keeper: a small process that is the parent of a node's processes, and outlives its runtime.

It serves one runtime at a time, and exits when it has neither a runtime nor a live tree.
"""

import ctypes
import fcntl
import os
import select
import signal
import socket
import sys
import time
import traceback
from collections import deque
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from covey_node import keeper_protocol as protocol
from covey_node.keeper.driver import Driver
from covey_node.keeper.fenced.driver import FencedDriver
from covey_node.keeper.forest import Forest
from covey_node.keeper.plain_driver import PlainDriver
from covey_node.keeper.trees import Tree
from covey_node.local_sockets import frame, short_path
from covey_schemas import capabilities
from covey_schemas.errors import CoveyError

_PR_SET_CHILD_SUBREAPER = 36
_FIRST_CALL_SECONDS = 10.0
_TIDY_SECONDS = 1.0
_LONGEST_SLEEP = 3600.0
_READ_BYTES = 1 << 16
_PLANS_PER_TURN = 16
_QUEUED_PER_TURN = 256


class Keeper:
    """One thread and one poll loop."""

    def __init__(self, folder: Path, driver: Driver) -> None:
        self._node = folder.name
        self._poll = select.poll()
        self._driver = driver
        self._output = driver.output.fileno()
        self._helpers = driver.helpers and driver.helpers.fileno()
        self._inputs_ended: dict[str, int] = {}
        self._forest = Forest(folder, driver, self._note_input)
        self._client: socket.socket | None = None
        self._received = bytearray()
        self._backlog: deque[protocol.Request] = deque()
        self._unsent = bytearray()
        self._linger_until = time.monotonic() + _FIRST_CALL_SECONDS
        self._tidy_at = 0.0
        self._signals, wakeup = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
        signal.set_wakeup_fd(wakeup, warn_on_full_buffer=False)
        for number in (signal.SIGCHLD, signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            signal.signal(number, lambda *_: None)
        self._listener = socket.socket(socket.AF_UNIX)
        (folder / protocol.SOCKET).unlink(missing_ok=True)
        with short_path(folder / protocol.SOCKET) as path:
            self._listener.bind(path)
            os.chmod(path, 0o600)
        self._listener.listen()
        self._poll.register(self._signals, select.POLLIN)
        self._poll.register(self._listener, select.POLLIN)
        self._poll.register(self._output, select.POLLIN)
        if self._helpers is not None:
            self._poll.register(self._helpers, select.POLLIN)

    def run(self) -> None:
        while True:
            # One request a turn, so that a long launch delays no exit.
            if (request := self._next_request()) is not None:
                self._serve(request)
            pause = self._forest.tend()
            pause = min(pause, self._tell())
            if self._client is None and request is None and not self._forest.trees:
                pause = self._linger_until - time.monotonic()
                if pause <= 0:
                    self._forest.journal.tidy()
                    self._driver.close()
                    return
            if request is not None:
                pause = 0
            self._wait(min(max(pause, 0), _LONGEST_SLEEP))

    def _next_request(self) -> protocol.Request | None:
        """The oldest request, except that a stop overtakes the launches that it is about."""
        backlog = self._backlog
        while self._received and (body := protocol.take_frame(self._received)) is not None:
            request = protocol.decode_request(body, self._node)
            if isinstance(request, protocol.Stop):
                spawns = (one for one in backlog if isinstance(one, protocol.Spawn))
                queued = {plan.id for spawn in spawns for plan in spawn.plans}
                request.unstarted += [process for process in request.ids if process in queued]
                return request
            if isinstance(request, protocol.Refused):
                self._send(request)
            else:
                backlog += _parts(request) if isinstance(request, protocol.Spawn) else [request]
        return backlog.popleft() if backlog else None

    def _wait(self, seconds: float) -> None:
        ready = dict(self._poll.poll(seconds * 1000))
        if self._output in ready:
            self._forest.copy_output()
        if self._helpers in ready:
            self._forest.hear_helpers()
        if self._signals in ready:
            numbers = os.read(self._signals, _READ_BYTES)
            self._forest.reap()
            if signal.SIGTERM in numbers or signal.SIGINT in numbers:
                self._forest.close(hasten=False)
                self._linger_until = 0
        if self._client is not None and self._client.fileno() in ready:
            self._receive(self._client)
        if self._listener.fileno() in ready:
            self._accept()

    def _accept(self) -> None:
        try:
            client, _ = self._listener.accept()
        except OSError:
            return
        self._hang_up()
        # What the last runtime asked for comes before the new one's picture of things.
        while (request := self._next_request()) is not None:
            self._serve(request)
        self._received.clear()
        self._client, self._linger_until = client, 0
        client.setblocking(False)
        self._forest.closing = False
        self._forest.give_back()
        self._forest.take_news()
        self._forest.journal.tidy()
        entries = list(self._forest.journal.entries.values())
        able = [*capabilities.OF_KEEPER, *self._driver.capabilities]
        release, fences = protocol.RELEASE, self._driver.fences
        self._send(protocol.Hello(protocol.VERSION, os.getpid(), entries, able, release, fences))

    def _hang_up(self) -> None:
        if self._client is not None:
            with suppress(KeyError):
                self._poll.unregister(self._client)
            self._client.close()
        self._client = None
        self._unsent.clear()

    def _receive(self, client: socket.socket) -> None:
        try:
            data = client.recv(_READ_BYTES)
        except BlockingIOError:
            return
        except OSError:
            data = b""
        self._received += data
        if not data:
            self._hang_up()

    def _serve(self, request: protocol.Request) -> None:
        try:
            self._dispatch(request)
        except Exception as error:
            with suppress(OSError):
                traceback.print_exc()
            problem = f"the keeper failed to serve a {type(request).__name__}: {error!a:.300}"
            self._send(protocol.Refused(problem, getattr(request, "call", None)))

    def _dispatch(self, request: protocol.Request) -> None:
        forest = self._forest
        match request:
            case protocol.Spawn():
                forest.start(request)
            case protocol.Stop():
                forest.stop(request.ids, request.job, set(request.unstarted), request.lost)
            case protocol.Amend():
                forest.amend(request)
            case protocol.Close():
                forest.close(request.hasten)
            case protocol.Count():
                self._send(protocol.Census(request.call, forest.census()))
            case protocol.Look():
                self._send(forest.look(request))
            case protocol.Feed():
                self._send(self._feed(request))
            case protocol.Logged():
                known = map(forest.journal.entries.get, request.ids)
                entries = [entry for entry in known if entry and entry.end and not entry.logged]
                for entry in entries:
                    entry.logged = True
                forest.journal.note(entries)

    def _feed(self, request: protocol.Feed) -> protocol.Fed:
        tree = self._forest.trees.get(request.id)
        if tree is None or (attachment := tree.task.attachment) is None:
            closed = request.id in self._forest.journal.entries
            return protocol.Fed(request.call, self._inputs_ended.get(request.id, 0), closed)
        if request.window is not None:
            attachment.resize(request.window)
        attachment.feed(request.offset, request.data, request.eof)
        return protocol.Fed(request.call, attachment.offset, attachment.closed)

    def _send(self, reply: protocol.Reply) -> None:
        if self._client is not None:
            self._unsent += frame(reply, protocol.LENGTH_BYTES)

    def _tell(self) -> float:
        """Send the news, and return the seconds until what is held back must go."""
        forgotten: list[str] = []
        if (now := time.monotonic()) >= self._tidy_at:
            self._tidy_at = now + _TIDY_SECONDS
            forgotten = self._forest.journal.tidy()
            for process in forgotten:
                self._inputs_ended.pop(process, None)
        if forgotten or now >= self._forest.news_due:
            self._send(protocol.Changed(self._forest.take_news(), forgotten))
        if changed := self._forest.progress.changed:
            self._send(protocol.Spells(changed))
            changed.clear()
        # News that is held back is of a lane, whose next start will write it down.
        if not self._forest.news:
            self._forest.journal.flush()
        if self._client is not None and self._unsent:
            self._write(self._client)
        return self._forest.news_due - now

    def _write(self, client: socket.socket) -> None:
        try:
            with suppress(BlockingIOError):
                del self._unsent[: client.send(self._unsent)]
        except OSError:
            self._hang_up()
        else:
            self._poll.register(client, select.POLLIN | select.POLLOUT * bool(self._unsent))

    def _note_input(self, tree: Tree) -> None:
        if (attachment := tree.task.attachment) is not None:
            self._inputs_ended[tree.entry.id] = attachment.offset


def _parts(request: protocol.Spawn) -> list[protocol.Spawn]:
    """A launch in parts of one turn each, which share one copy of its environment."""
    plans = request.plans
    size = _QUEUED_PER_TURN if plans and plans[0].lane else _PLANS_PER_TURN
    return [replace(request, plans=plans[at : at + size]) for at in range(0, len(plans), size)]


def main(folder: Path) -> None:
    """Keep the processes of the node whose folder this is, unless another keeper does."""
    try:
        lock = os.open(folder / "keeper.lock", os.O_RDWR | os.O_CREAT, 0o600)
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        if ctypes.CDLL(None, use_errno=True).prctl(_PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0):
            raise OSError(ctypes.get_errno(), "this kernel has no subreapers")
        signal.pthread_sigmask(signal.SIG_SETMASK, [])
        (folder / "output").mkdir(mode=0o700, exist_ok=True)
        multi_user = bool(os.environb.get(protocol.MULTI_USER))
        keeper = Keeper(folder, (FencedDriver if multi_user else PlainDriver)(folder))
    except BlockingIOError:
        return
    except (CoveyError, OSError) as error:
        sys.exit(str(error))
    keeper.run()
