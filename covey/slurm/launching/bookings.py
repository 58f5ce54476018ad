"""Which of a job's cores and GPUs its steps hold, in a folder that they share.

Each srun keeps a lock on its own file, so what it held is free however it ends.
"""

import fcntl
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from covey.slurm import signals


class Held(NamedTuple):
    """A step's part of one node. GPUs go by their places among the job's."""

    node: int
    cpus: int
    gpus: list[int]


class Bookings:
    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold it from `held` until `book`."""
        with open(self._folder / "lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            yield

    def held(self) -> list[Held]:
        return [Held(*part) for _, parts in self._steps() for part in parts]

    def book(self, parts: list[Held]) -> int:
        """Keep these until this process ends. Returns the step's number."""
        with open(self._folder / "count", "ab") as count:
            number = count.tell()
            count.write(b".")
        own = os.open(self._folder / f"{number}.step", os.O_WRONLY | os.O_CREAT, 0o600)
        fcntl.flock(own, fcntl.LOCK_EX)
        os.write(own, json.dumps([os.getpid(), parts]).encode())
        return number

    def signal(self, number: int) -> None:
        """Have each srun pass a signal to its tasks."""
        with self.locked():
            for pid, _ in self._steps():
                with suppress(ProcessLookupError):
                    os.kill(pid, signals.wrapped(number))

    def _steps(self) -> Iterator[tuple[int, list[Held]]]:
        for path in self._folder.glob("*.step"):
            with path.open() as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
                except BlockingIOError:
                    yield json.load(file)
                else:
                    path.unlink()
