"""The provider of any command. Each runs under a shell that outlives the provisioner.

The shell inherits a lock that was taken before it began. So whoever comes later can tell whether
it runs, wherever its starter was killed, and never mistakes another process for it.
"""

import fcntl
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from covey.provision.kinds import Kind
from covey.provision.planning import Status, Verb

_WATCH = 'echo $$ > "$0/pid"; trap : TERM; "$@" < /dev/null; echo $? > "$0/exit"'
_SIGNALS = {"terminate": signal.SIGTERM, "kill": signal.SIGKILL}
_TAIL_BYTES = 2000
_LOGS_KEPT = 100


class Commands:
    """Keeps each node's files in a folder of its name. Commands start in `cwd`."""

    def __init__(self, folder: Path, cwd: Path) -> None:
        self._running, self._ended, self._cwd = folder / "nodes", folder / "ended", cwd
        self._children: list[subprocess.Popen[bytes]] = []

    def folder(self, name: str) -> Path:
        return self._running / name

    def start(self, name: str, kind: Kind, environment: Mapping[str, str]) -> None:
        self.run(name, kind.start or [], environment)

    def run(self, name: str, command: list[str], environment: Mapping[str, str]) -> None:
        (folder := self.folder(name)).mkdir(parents=True, exist_ok=True)
        with (folder / "lock").open("ab") as lock, (folder / "log").open("ab") as log:
            fcntl.flock(lock, fcntl.LOCK_EX)
            try:
                child = subprocess.Popen(
                    ["/bin/sh", "-c", _WATCH, folder, *command],
                    stdin=lock,
                    stdout=log,
                    stderr=log,
                    cwd=self._cwd,
                    env=environment,
                    start_new_session=True,
                )
            except OSError as error:
                log.write(os.fsencode(f"{error}\n"))
                (folder / "exit").write_text("126")
            else:
                self._children.append(child)

    def look(self, names: list[str]) -> dict[str, Status]:
        self._children = [child for child in self._children if child.poll() is None]
        return {name: self._status(name) for name in names}

    def _status(self, name: str) -> Status:
        if self.is_running(name):
            return Status("running", self.last_words(name))
        if not (code := self.exit_code(name)):
            return Status("ended", "its command was killed" if self._read(name, "pid") else None)
        words = self.last_words(name)
        return Status("ended", f"its command exited with {code}" + f": {words}" * bool(words))

    def is_running(self, name: str) -> bool:
        try:
            with (self.folder(name) / "lock").open("rb") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except (BlockingIOError, FileNotFoundError) as error:
            return isinstance(error, BlockingIOError)
        return False

    def exit_code(self, name: str) -> str:
        return self._read(name, "exit")

    def last_words(self, name: str) -> str | None:
        lines = self._read(name, "log").replace("\0", "").splitlines()
        return lines[-1].strip() if lines else None

    def _read(self, name: str, file: str) -> str:
        with suppress(FileNotFoundError), (self.folder(name) / file).open("rb") as stream:
            stream.seek(max(0, stream.seek(0, os.SEEK_END) - _TAIL_BYTES))
            return stream.read().decode(errors="replace").strip()
        return ""

    def end(self, name: str, verb: Verb) -> None:
        """Signal the command's whole process group."""
        if verb in _SIGNALS and (pid := self._read(name, "pid")) and self.is_running(name):
            with suppress(ProcessLookupError):
                os.killpg(int(pid), _SIGNALS[verb])

    def forget(self, name: str) -> None:
        """Keep only its log, among the latest."""
        self._ended.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):
            (self.folder(name) / "log").replace(self._ended / f"{name}.log")
        shutil.rmtree(self.folder(name), ignore_errors=True)
        for old in sorted(self._ended.iterdir(), key=os.path.getmtime)[:-_LOGS_KEPT]:
            old.unlink()
