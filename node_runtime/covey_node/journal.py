"""The keeper's memory on disk: a header, then JSON lines of which the last for an id counts."""

import os
import time
from collections import OrderedDict
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from covey_node.keeper_protocol import Entry
from covey_node.procfs import boot_id
from covey_schemas.errors import CoveyError

FORMAT = 1
REMEMBERED = 50_000
REMEMBERED_SECONDS = 14 * 86400
_SLACK_LINES = 10_000

_encode_lines = msgspec.json.Encoder().encode_lines


class _Header(msgspec.Struct):
    format: int
    boot: str = ""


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
        self._noted: list[Entry] = []
        self._lines = 0
        self._file: int | None = None
        self._load()
        self._rewrite()

    def write(self, entries: Sequence[Entry]) -> None:
        """Put what has been noted on disk, and then these entries, or raise OSError."""
        lines, self._noted = [*self._noted, *entries], []
        try:
            if self._file is None:
                self._file = self._write_anew()
            # The leading newline ends whatever a failed write left.
            _write_all(self._file, b"\n" + _encode_lines(lines))
        except OSError:
            self.behind |= len(lines) > len(entries)
            raise
        self._lines += len(lines)

    def note(self, entries: Sequence[Entry]) -> None:
        """Remember what has already happened. It reaches the disk with the next write."""
        for entry in entries:
            self._keep(entry)
        self._noted += entries

    def flush(self) -> None:
        """Put what has been noted on disk, or else leave that to `tidy`."""
        if self._noted:
            with suppress(OSError):
                self.write(())

    def tidy(self) -> list[str]:
        """Forget what is old and in the log, compact the file if due, and return the ids."""
        self.flush()
        forgotten = []
        oldest = time.time() - REMEMBERED_SECONDS
        while self._logged and (
            len(self._logged) > self._remembered or next(iter(self._logged.values())) < oldest
        ):
            forgotten.append(self._logged.popitem(last=False)[0])
            del self.entries[forgotten[-1]]
        if self.behind or self._lines > 4 * len(self.entries) + _SLACK_LINES:
            self._rewrite()
        return forgotten

    def _keep(self, entry: Entry) -> None:
        self.entries[entry.id] = entry
        if entry.logged and entry.end is not None:
            self._logged[entry.id] = entry.end.time
        else:
            self._logged.pop(entry.id, None)

    def _load(self) -> None:
        decode = msgspec.json.Decoder(Entry).decode
        with suppress(FileNotFoundError), self._path.open("rb") as file:
            try:
                header = msgspec.json.decode(file.readline(), type=_Header)
            except msgspec.DecodeError:
                header = _Header(FORMAT)
            if header.format != FORMAT:
                raise CoveyError(
                    f"{self._path} has format {header.format}, and this release reads {FORMAT}. "
                    "Run the release that wrote it, or remove the file if no process is running."
                )
            same_boot = header.boot == boot_id()
            self.rebooted = bool(header.boot) and not same_boot
            for line in file:
                # A kill or a full disk can cut a line short.
                with suppress(msgspec.DecodeError, UnicodeDecodeError):
                    entry = decode(line)
                    if not same_boot:
                        # Ticks start again at each boot, so this could match a stranger.
                        entry.born = 0
                    self._keep(entry)

    def _rewrite(self) -> None:
        try:
            fresh = self._write_anew()
        except OSError:
            self.behind = True
            return
        if self._file is not None:
            os.close(self._file)
        self._file = fresh

    def _write_anew(self) -> int:
        draft = self._path.with_suffix(".new")
        file = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        try:
            _write_all(file, _encode_lines([_Header(FORMAT, boot_id()), *self.entries.values()]))
            draft.replace(self._path)
        except OSError:
            os.close(file)
            draft.unlink(missing_ok=True)
            raise
        self._lines, self.behind = len(self.entries), False
        return file


def _write_all(file: int, data: bytes) -> None:
    while data:
        data = data[os.write(file, data) :]
