"""Copies processes' output from their pipes and terminals to files.

A process never holds a plain file itself, since `> /dev/stderr` would open it anew and erase it.
"""

import errno
import fcntl
import os
import select
import stat
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from msgspec import Struct

from covey_node.keeper_protocol import Entry, Plan, output_path

_APPEND = os.O_WRONLY | os.O_CREAT | os.O_APPEND | os.O_NOCTTY | os.O_NONBLOCK
_STREAMS = ("stdout", "stderr")
_LEAST_FREE_BYTES = 1 << 20
_COPY_BYTES = 1 << 16
_LAST_COPIES = 1024
"""Enough to empty any pipe or terminal, and a bound if a stranger goes on writing to it."""
_MOST_LINKS = 40


class _Stream(Struct, gc=False):
    process: str
    source: int
    inlet: int | None
    """The pipe's other end. Holding it spares the keeper a wake-up when the process closes it."""
    path: str | bytes
    file: int | None = None
    dropping: bool = False
    uid: int | None = None
    """Whose rights the file is written with, if not the keeper's own."""


class Sinks:
    """No empty file is kept, and a lane's task gets its files only once it writes."""

    def __init__(self, folder: Path) -> None:
        self.listeners: dict[str, Callable[[], None]] = {}
        self._folder = str(folder)
        self._handle = os.open(folder / "output", os.O_PATH)
        self._ready = select.epoll()
        self._by_source: dict[int, _Stream] = {}
        self._by_process: dict[str, list[_Stream]] = {}
        self._spares: dict[str | None, list[list[_Stream]]] = {}
        """The empty pipes of a lane's last tasks, for its next."""

    def fileno(self) -> int:
        """Readable when there is something to `copy`."""
        return self._ready.fileno()

    def open(self, plan: Plan, entry: Entry, terminal: int | None, lent: list[int]) -> list[int]:
        """The descriptors for standard output and error, unless `terminal` is both.

        The caller closes what this adds to `lent`. Raises OSError.
        """
        if plan.output is None:
            return self.open_own(plan, terminal)
        file, entry.first, is_copied = open_named(plan, lent)
        entry.output = named_path(plan)
        if not is_copied:
            return [file, file]
        inlets = self.expect(plan, terminal)
        self.direct(entry, lent.pop())
        return inlets

    def open_own(self, plan: Plan, terminal: int | None) -> list[int]:
        """As `open`, for output that goes to the node's own files."""
        _check_room(self._handle)
        if terminal is None and self._spares.get(plan.lane):
            return self._take_spares(plan)
        names = _STREAMS if terminal is None else _STREAMS[:1]
        paths = [output_path(self._folder, plan.id, name) for name in names]
        streams = [self._add(plan.id, path, terminal, select.EPOLLIN) for path in paths]
        # A reader can wait on a file only once it is there.
        for stream in streams if plan.lane is None else ():
            stream.file = os.open(stream.path, _APPEND, 0o600)
        return [stream.inlet for stream in streams if stream.inlet is not None]

    def _take_spares(self, plan: Plan) -> list[int]:
        streams = self._by_process[plan.id] = self._spares[plan.lane].pop()
        inlets = []
        for stream, name in zip(streams, _STREAMS, strict=True):
            stream.process, stream.dropping = plan.id, False
            stream.path = output_path(self._folder, plan.id, name)
            assert stream.inlet is not None
            # The last task may have made it non-blocking.
            fcntl.fcntl(stream.inlet, fcntl.F_SETFL, 0)
            inlets.append(stream.inlet)
        return inlets

    def drop_spares(self) -> None:
        """Call this once lanes have had their turn."""
        while self._spares:
            for streams in self._spares.popitem()[1]:
                self._discard(streams)

    def expect(self, plan: Plan, terminal: int | None) -> list[int]:
        """As `open`, for a user's own file. This never opens it: the output waits for `direct`."""
        stream = self._add(plan.id, named_path(plan), terminal, 0)
        stream.dropping = True
        return [] if stream.inlet is None else [stream.inlet] * 2

    def direct(self, entry: Entry, file: int) -> None:
        """Copy to this file from now on, and close it in the end."""
        (stream,) = self._by_process[entry.id]
        stream.file, stream.uid, stream.dropping = file, entry.uid, False
        self._ready.modify(stream.source, select.EPOLLIN)

    def file_of(self, process: str) -> int | None:
        """The user's own output file, if this copies to one."""
        return next((stream.file for stream in self._by_process.get(process, ())), None)

    def copy(self) -> dict[str, str]:
        """Move some of what has been written. Returns why, for each process whose file failed."""
        failures = {}
        for source, _ in self._ready.poll(0):
            try:
                self._move(stream := self._by_source[source])
            except OSError as error:
                failures[stream.process] = _failure(stream, error)
        return failures

    def drop(self, process: str) -> None:
        """Keep nothing more of this process's output."""
        for stream in self._by_process.get(process, ()):
            stream.dropping = True

    def close(self, entry: Entry) -> str | None:
        """Copy the rest, and fix where the output ends. Returns why, if a file failed."""
        failure, streams = None, self._by_process.pop(entry.id, [])
        had_files = not streams
        for stream in streams:
            try:
                for _ in range(_LAST_COPIES):
                    if not self._move(stream):
                        break
            except OSError as error:
                failure = _failure(stream, error)
            stream.dropping = True
            if stream.file is not None:
                had_files, failure = True, _close_file(stream, entry) or failure
        if entry.output is None and had_files:
            entry.written = [name for name in _STREAMS if self._keep(entry.id, name)]
        elif entry.output is not None and not streams and entry.uid is None:
            with suppress(OSError):
                entry.last = os.stat(entry.output).st_size
        if entry.lane is None or len(streams) != len(_STREAMS):
            self._discard(streams)
        else:
            self._spares.setdefault(entry.lane, []).append(streams)
        return failure

    def _move(self, stream: _Stream) -> bool:
        moved = _copy(stream)
        if self.listeners and moved and (listener := self.listeners.get(stream.process)):
            listener()
        return moved

    def _discard(self, streams: list[_Stream]) -> None:
        for stream in streams:
            del self._by_source[stream.source]
            self._ready.unregister(stream.source)
            os.close(stream.source)
            if stream.inlet is not None:
                os.close(stream.inlet)

    def _add(self, process: str, path: str | bytes, terminal: int | None, events: int) -> _Stream:
        source, inlet = os.pipe() if terminal is None else (os.dup(terminal), None)
        stream = self._by_source[source] = _Stream(process, source, inlet, path)
        self._by_process.setdefault(process, []).append(stream)
        os.set_blocking(source, False)
        self._ready.register(source, events)
        return stream

    def _keep(self, process: str, name: str) -> bool:
        path = output_path(self._folder, process, name)
        with suppress(OSError, ValueError):
            if os.stat(path).st_size:
                # Output is pruned by its age, which counts from the end.
                os.utime(path)
                return True
            os.unlink(path)
        return False


def _copy(stream: _Stream) -> bool:
    """False if there was nothing to move."""
    try:
        data = os.read(stream.source, _COPY_BYTES)
    except OSError:
        return False
    if data and not stream.dropping:
        if stream.file is None:
            stream.file = os.open(stream.path, _APPEND, 0o600)
        # A FIFO whose reader is slow must not block the keeper.
        with suppress(BlockingIOError), _rights_of(stream.uid):
            written = 0
            while written < len(data):
                written += os.write(stream.file, data[written:])
    return bool(data)


def _close_file(stream: _Stream, entry: Entry) -> str | None:
    """A file server may tell of a failed write only now."""
    file, stream.file = stream.file, None
    assert file is not None
    if entry.output is not None:
        with suppress(OSError), _rights_of(stream.uid):
            entry.last = os.fstat(file).st_size
    try:
        os.close(file)
    except OSError as error:
        return _failure(stream, error)
    return None


def _rights_of(uid: int | None) -> AbstractContextManager[None]:
    return nullcontext() if uid is None else _as_user(uid)


@contextmanager
def _as_user(uid: int) -> Iterator[None]:
    """Root would write past a quota. The real uid stays, so the user can still send no signal."""
    os.seteuid(uid)
    try:
        yield
    finally:
        os.seteuid(0)


def _failure(stream: _Stream, error: OSError) -> str:
    stream.dropping = True
    return f"its output cannot be written to {os.fsdecode(stream.path)!r:.300}: {error.strerror}."


def _check_room(descriptor: int) -> None:
    disk = os.fstatvfs(descriptor)
    if disk.f_blocks and disk.f_bavail * disk.f_frsize < _LEAST_FREE_BYTES:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def named_path(plan: Plan) -> bytes:
    """The user's own output file."""
    return os.path.join(plan.cwd, (plan.output or "").encode())


def open_named(plan: Plan, opened: list[int]) -> tuple[int, int, bool]:
    """Open it, and add it to `opened`. Returns it, its size, and whether to copy to it."""
    opened.append(file := _create(named_path(plan)))
    status = os.fstat(file)
    is_copied = plan.attach == "pty" or stat.S_ISREG(status.st_mode)
    if is_copied:
        _check_room(file)
    else:
        os.set_blocking(file, True)
    return file, status.st_size, is_copied


def _create(path: bytes) -> int:
    """Open a file for appending, and make its folders."""
    try:
        os.makedirs(os.path.dirname(path), exist_ok=True)
    except RecursionError:
        raise OSError(errno.ENAMETOOLONG, "its folders nest too deeply") from None
    step = path
    for _ in range(_MOST_LINKS):
        if not os.path.islink(step):
            break
        if (folder := os.path.realpath(os.path.dirname(step))).startswith(b"/proc/"):
            why = "that names a stream of the node itself. Leave --output out to see the job's"
            raise OSError(errno.EINVAL, why)
        step = os.path.join(folder, os.readlink(step))
    return os.open(path, _APPEND, 0o666)
