"""The keeper's memory on disk: what it has started, and how that ended."""

import os
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from covey_node import journal_format
from covey_node.keeper_protocol import DAMAGE, End, Entry, output_path, sendable
from covey_node.procfs import boot_id
from covey_schemas.errors import CoveyError

REMEMBERED = 50_000
REMEMBERED_SECONDS = 14 * 86400
_LEAST_SECONDS = 3600
_SLACK_LINES = 10_000


def damage(path: Path) -> str | None:
    """What is wrong with the journal at `path`, if anything. This only reads."""
    try:
        return journal_format.read(path).damage
    except OSError as error:
        return f"cannot read {path}: {error.strerror}. The node does not start until it can."
    except CoveyError as error:
        return str(error)


def lost(why: str) -> End:
    """The end of a process whose exit code nobody will learn."""
    return End(None, time.time(), "lost", None, why)


class Journal:
    """Every remembered entry. It is not synced, so it survives any kill but not a power cut."""

    def __init__(self, folder: Path, remembered: int = REMEMBERED) -> None:
        self.entries: dict[str, Entry] = {}
        self.rebooted = False
        self.behind = False
        """A write failed, so the file lacks something until `tidy` has rewritten it."""
        self._path = folder / "journal"
        self._remembered = remembered
        self._logged: OrderedDict[str, float] = OrderedDict()
        """When each id may be forgotten, on a clock that does not step."""
        self._noted: dict[str, Entry] = {}
        self._lines = 0
        self._file: int | None = None
        self._load()
        self._rewrite()

    def write(self, entries: Sequence[Entry]) -> None:
        """Put what has been noted on disk, and then these entries, or raise OSError."""
        lines, self._noted = [*self._noted.values(), *entries], {}
        try:
            file = self._write_anew() if self._file is None else self._file
            # The leading newline ends whatever a failed write left.
            _write_all(file, b"\n" + journal_format.encode(lines))
        except OSError:
            self.behind |= len(lines) > len(entries)
            raise
        self._lines += len(lines)

    def note(self, entries: Sequence[Entry]) -> None:
        """Remember what has already happened. It reaches the disk with the next write."""
        for entry in entries:
            self._keep(entry)
            self._noted[entry.id] = entry

    def flush(self) -> None:
        """Put what has been noted on disk, or else leave that to `tidy`."""
        if self._noted:
            with suppress(OSError):
                self.write(())

    def tidy(self) -> list[str]:
        """Forget what is old and in the log, compact the file if due, and return the ids."""
        self.flush()
        forgotten = []
        now = time.monotonic()
        while self._logged and (
            len(self._logged) > self._remembered or next(iter(self._logged.values())) < now
        ):
            forgotten.append(self._logged.popitem(last=False)[0])
            if self.entries.pop(forgotten[-1]).beside:
                # Only its entry says that its output is private.
                for stream in ("stdout", "stderr"):
                    with suppress(OSError):
                        os.unlink(output_path(self._path.parent, forgotten[-1], stream))
        if self.behind or self._lines > 4 * len(self.entries) + _SLACK_LINES:
            self._rewrite()
        return forgotten

    def _keep(self, entry: Entry) -> None:
        self.entries[entry.id] = entry
        if entry.logged and entry.end is not None:
            left = REMEMBERED_SECONDS - max(0, time.time() - entry.end.time)
            self._logged[entry.id] = time.monotonic() + max(left, _LEAST_SECONDS)
        else:
            self._logged.pop(entry.id, None)

    def _load(self) -> None:
        content = journal_format.read(self._path)
        same_boot = content.boot == boot_id()
        self.rebooted = bool(content.boot) and not same_boot
        for entry in content.entries.values():
            if not same_boot:
                # Ticks start again at each boot, so this could match a stranger.
                entry.born = 0
            self._keep(entry)
        for process in sorted(content.suspects - self.entries.keys()):
            end = lost("its line in the node's journal is damaged")
            self._keep(Entry(process, end=end, logged=True))
        if content.damage:
            self._keep(Entry(DAMAGE, end=lost(sendable(content.damage))))

    def _rewrite(self) -> None:
        try:
            self._write_anew()
        except OSError:
            self.behind = True

    def _write_anew(self) -> int:
        draft = self._path.with_suffix(".new")
        file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        try:
            header = journal_format.Header(journal_format.FORMAT, boot_id())
            _write_all(file, journal_format.encode([header, *self.entries.values()]))
            draft.replace(self._path)
        except OSError:
            os.close(file)
            draft.unlink(missing_ok=True)
            raise
        if self._file is not None:
            os.close(self._file)
        self._file, self._lines, self.behind = file, len(self.entries), False
        return file


def _write_all(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]
