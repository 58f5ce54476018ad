"""The runtime's side of the keeper: starting it, talking to it, and mirroring what it knows."""

import asyncio
import fcntl
import itertools
import logging
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, cast

from covey_node import keeper_protocol as protocol
from covey_node.keeper_protocol import Entry
from covey_node.local_sockets import frame, short_path
from covey_node.runtime import scope
from covey_schemas import capabilities
from covey_schemas.errors import CoveyError, Unavailable

CREDENTIALS = (b"COVEY_URL", b"COVEY_TOKEN", b"COVEY_BROKER")
_START_SECONDS = 30.0
_UNKILLABLE_SECONDS = 10.0
_READ_BYTES = 1 << 20
_NO_SCOPE = "--scope: systemd gave no scope (%s), so jobs stay in the node's own cgroup"
_SYSTEMD = Path("/run/systemd/system")
_log = logging.getLogger(__name__)


class FolderInUse(CoveyError):
    """Another runtime has this node's folder."""


@contextmanager
def holding(folder: Path, shared: bool = False) -> Iterator[None]:
    """Be the only runtime of the node whose folder this is. A shared one stays open to its jobs."""
    try:
        for directory in (folder.parent.parent, folder.parent, folder):
            directory.mkdir(mode=0o700, parents=True, exist_ok=True)
        # Other users' jobs may still be passing through it.
        if not shared and not (folder / protocol.FENCES).exists():
            folder.chmod(0o700)
        lock = (folder / "runtime.lock").open("ab")
    except OSError as error:
        raise CoveyError(
            f"cannot keep the node's state in {folder}: {error.strerror}. "
            "Set COVEY_HOME to a folder that you can write."
        ) from None
    with lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise FolderInUse(
                f"node {folder.name} is already running on this machine. "
                "Give this one another name with --name."
            ) from None
        yield


class KeeperClient:
    """`on_news` hears each entry that changed, that was asked about, or whose end is not logged.

    A keeper of another release, or that differs in `multi_user`, is replaced once it has nothing
    to keep. `on_upgrade` hears that.
    """

    def __init__(
        self,
        folder: Path,
        on_news: Callable[[Entry], None] = lambda _: None,
        on_upgrade: Callable[[], None] = lambda: None,
        multi_user: bool = False,
    ) -> None:
        self.entries: dict[str, Entry] = {}
        self.live: set[str] = set()
        """The ids of live trees, and of those on their way to the keeper."""
        self.pid = 0
        self.capabilities: list[str] = []
        """What the keeper can do, of all that this release knows."""
        self.fences: dict[str, str] = {}
        """How each of its fences holds. Only a keeper of many users has any."""
        self.in_scope = False
        """Whether to start keepers in a systemd scope of their own."""
        self.on_spells: Callable[[protocol.Spells], None] = lambda _: None
        self._folder, self._multi_user = folder, multi_user
        self._on_news, self._on_upgrade = on_news, on_upgrade
        self._outdated = False
        self._unlogged: set[str] = set()
        self._held: list[protocol.Request] | None = None
        """While the keeper is being replaced, the requests for its successor."""
        self._child: subprocess.Popen[bytes] | None = None
        self._writer: asyncio.StreamWriter | None = None
        self._reader: asyncio.StreamReader
        self._numbers = itertools.count()
        self._calls: dict[int, asyncio.Future[Any]] = {}
        self._emptied = asyncio.Event()

    def live_entries(self) -> list[Entry]:
        """Those of `live` that the keeper has told of."""
        return [self.entries[process] for process in sorted(self.live) if process in self.entries]

    async def attach(self) -> None:
        """Connect to the keeper, starting one if there is none."""
        deadline = time.monotonic() + _START_SECONDS
        # Without a scope, most fences could not hold.
        started, in_scope = False, self.in_scope or (self._multi_user and _SYSTEMD.is_dir())
        while (hello := await self._greet()) is None:
            code = self._child.poll() if self._child and started else 0
            if (code or 0) > 0 and in_scope:
                in_scope = False
                _log.warning(_NO_SCOPE, self._last_words())
            elif (code or 0) > 0 or time.monotonic() > deadline:
                raise CoveyError(f"node {self._folder.name} cannot start: {self._last_words()}")
            # A keeper exits with 0 if another, perhaps about to exit, still has the lock.
            # One that was killed as it started is replaced too.
            if code is not None:
                self._start_keeper(in_scope)
                started = True
            await asyncio.sleep(0.005)
        if hello.version != protocol.VERSION:
            raise CoveyError(
                f"the processes of node {self._folder.name} are kept by another release of covey. "
                f"Wait for them to end, or stop them with `kill {hello.pid}`."
            )
        self.pid = hello.pid
        known = (*capabilities.OF_KEEPER, *[capabilities.OWNERS] * self._multi_user)
        known += tuple(capabilities.ENGINE_TITLES)
        self.capabilities = [one for one in known if one in hello.capabilities]
        self.fences = hello.fences
        is_other_kind = (capabilities.OWNERS in hello.capabilities) != self._multi_user
        # One that was just started is the installed release, even if this runtime no longer is.
        self._outdated = (hello.release != protocol.RELEASE or is_other_kind) and not started
        self.entries = {entry.id: entry for entry in hello.entries}
        self.live.clear()
        self._unlogged.clear()
        self._take([entry for entry in hello.entries if not entry.logged])

    async def listen(self) -> None:
        """Hear the keeper until it dies."""
        while True:
            self._retire_if_idle()
            if (body := await self._next()) is not None:
                self._hear(body)
            elif self._held is not None:
                await self._upgrade(self._held)
            else:
                self._hang_up()
                return

    def send(self, request: protocol.Request) -> None:
        """Ask without waiting. With no keeper this does nothing."""
        if self._held is not None:
            self._held.append(request)
        elif self._writer is not None and not self._writer.is_closing():
            self._writer.write(frame(request, protocol.LENGTH_BYTES))
            match request:
                case protocol.Spawn(plans):
                    self.live.update(plan.id for plan in plans if plan.id not in self.entries)
                case protocol.Close():
                    self._outdated = False
                case protocol.Logged(ids):
                    self._unlogged.difference_update(ids)
                    self._retire_if_idle()

    async def feed(
        self, process: str, offset: int, data: bytes, eof: bool, window: tuple[int, int] | None
    ) -> protocol.Fed:
        request = protocol.Feed(next(self._numbers), process, offset, data, eof, window)
        return cast(protocol.Fed, await self._call(request))

    async def census(self) -> dict[str, list[int]]:
        return cast(protocol.Census, await self._call(protocol.Count(next(self._numbers)))).pids

    async def stop_trees(self, patience: float = float("inf")) -> None:
        """Stop every tree and wait, for at most its grace or `patience`. `listen` must run."""
        self.send(protocol.Close())
        graces = [entry.grace for entry in self.live_entries()]
        await self._until_empty(min(patience, max(graces, default=_UNKILLABLE_SECONDS)))
        self.send(protocol.Close(hasten=True))
        await self._until_empty(_UNKILLABLE_SECONDS)

    async def detach(self) -> None:
        """Hang up. A keeper with no trees then exits, and this waits for that."""
        self._hang_up()
        deadline = time.monotonic() + _UNKILLABLE_SECONDS
        with suppress(FileNotFoundError), (self._folder / "keeper.lock").open("rb") as lock:
            while not self.live and time.monotonic() < deadline:
                try:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    await asyncio.sleep(0.005)
                else:
                    if self._child is not None:
                        self._child.wait()
                    break

    async def _until_empty(self, seconds: float) -> None:
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                while self.live:
                    self._emptied.clear()
                    await self._emptied.wait()

    async def _call(self, request: protocol.Feed | protocol.Count) -> Any:
        if self._writer is None:
            raise Unavailable("the keeper is restarting")
        self.send(request)
        answer = self._calls[request.call] = asyncio.get_running_loop().create_future()
        return await answer

    def _hear(self, body: bytes) -> None:
        try:
            reply = protocol.decode_reply(body)
        except ValueError as error:
            _log.warning("cannot read a reply of the keeper (%.300s). Upgrade the node.", error)
            return
        match reply:
            case protocol.Changed(entries, forgotten):
                self._take(entries)
                for process in forgotten:
                    self.entries.pop(process, None)
            case protocol.Spells(spells):
                for process in spells.keys() & self.entries.keys():
                    self.entries[process].spell = spells[process]
                self.on_spells(reply)
            case protocol.Refused(problem, call):
                _log.warning("%s", problem)
                if call is not None and (answer := self._awaited(call)):
                    answer.set_exception(CoveyError(problem))
            case protocol.Fed(call) | protocol.Census(call):
                if answer := self._awaited(call):
                    answer.set_result(reply)

    def _awaited(self, call: int) -> asyncio.Future[Any] | None:
        answer = self._calls.pop(call, None)
        return None if answer is None or answer.done() else answer

    def _retire_if_idle(self) -> None:
        """A keeper of any release exits when it has neither a runtime nor a tree."""
        if self._outdated and not (self.live or self._unlogged):
            self._outdated, self._held = False, []
            self._hang_up()

    async def _upgrade(self, held: list[protocol.Request]) -> None:
        _log.info("replacing the keeper (pid %d), which is of another release", self.pid)
        await self.detach()
        await self.attach()
        self._held = None
        for request in held:
            self.send(request)
        self._on_upgrade()

    def _take(self, entries: list[Entry]) -> None:
        for entry in entries:
            self.entries[entry.id] = entry
            (self.live.discard if entry.end else self.live.add)(entry.id)
            if entry.end and not entry.logged:
                self._unlogged.add(entry.id)
            self._on_news(entry)
        if not self.live:
            self._emptied.set()

    def _hang_up(self) -> None:
        if self._writer is not None:
            self._writer.close()
        self._writer = None
        while self._calls:
            if not (answer := self._calls.popitem()[1]).done():
                answer.set_exception(Unavailable("the keeper is gone"))

    async def _greet(self) -> protocol.Hello | None:
        try:
            with short_path(self._folder / protocol.SOCKET) as path:
                self._reader, writer = await asyncio.open_unix_connection(path, limit=_READ_BYTES)
        except OSError:
            return None
        body = None
        try:
            body = await self._next()
        finally:
            self._writer = writer
            if body is None:
                self._hang_up()
        try:
            hello = body and protocol.decode_reply(body)
        except ValueError:
            raise CoveyError(
                f"the processes of node {self._folder.name} are kept by a later release of covey. "
                "Run that release, or wait for them to end."
            ) from None
        return hello if isinstance(hello, protocol.Hello) else None

    async def _next(self) -> bytes | None:
        try:
            length = int.from_bytes(await self._reader.readexactly(protocol.LENGTH_BYTES))
            return await self._reader.readexactly(length)
        except (OSError, EOFError):
            return None

    def _start_keeper(self, in_scope: bool) -> None:
        if self._child is not None:
            self._child.poll()
        command = [sys.executable, "-P", "-m", "covey_node.keeper", str(self._folder.absolute())]
        if in_scope:
            # Through `env`, a missing systemd-run fails as a refusal does.
            command = ["env", *scope.launcher(self._folder.name), *command]
        env = {k: v for k, v in os.environb.items() if k not in CREDENTIALS}
        env[protocol.MULTI_USER] = b"1" * self._multi_user
        try:
            with (self._folder / "keeper.log").open("ab") as log:
                os.fchmod(log.fileno(), 0o600)
                self._child = subprocess.Popen(
                    command,
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    env=env,
                    start_new_session=True,
                )
        except OSError as error:
            raise CoveyError(f"node {self._folder.name} cannot start: {error}") from None

    def _last_words(self) -> str:
        lines = (self._folder / "keeper.log").read_text(errors="replace").splitlines()
        silence = f"its keeper does not answer. Is the disk of {self._folder} full?"
        return lines[-1] if lines else silence


def shut_down(folder: Path, patience: float = 120) -> None:
    """Stop the trees and the keeper of a node that has no runtime. Otherwise do nothing.

    Each tree gets its own signal and grace, but at most `patience` seconds.
    """

    async def stop() -> None:
        keeper = KeeperClient(folder, multi_user=(folder / protocol.FENCES).exists())
        await keeper.attach()
        listening = asyncio.ensure_future(keeper.listen())
        await keeper.stop_trees(patience)
        listening.cancel()
        await keeper.detach()

    if (folder / "journal").exists():
        with suppress(FolderInUse), holding(folder):
            asyncio.run(stop())
