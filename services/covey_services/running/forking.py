"""Work on a copy of this process's memory, while the process itself goes on."""

import asyncio
import gc
import os
import signal
import traceback
import warnings
from collections.abc import Callable, Iterable
from typing import BinaryIO, NoReturn

from covey_schemas.errors import Unavailable

_LENGTH_BYTES = 8


class Fork:
    """A child that runs `work` on the memory as it is now. `work` must take no lock.

    Raises OSError if there can be no child. Call `close` in any case.
    """

    def __init__(self, work: Callable[[], Iterable[bytes]]) -> None:
        source, sink = os.pipe()
        self._results = open(source, "rb")  # noqa: SIM115
        # The warning is of locks that other threads hold.
        with open(sink, "wb") as results, warnings.catch_warnings(action="ignore"):
            self._pid = os.fork()
            if not self._pid:
                _be_child(work, results)

    async def next(self) -> bytes:
        """The next of the results. Raises Unavailable if the child has ended instead."""
        return await asyncio.to_thread(self._read)

    def _read(self) -> bytes:
        size = int.from_bytes(length := self._results.read(_LENGTH_BYTES))
        if not length or len(result := self._results.read(size)) < size:
            raise Unavailable(f"its process {self._pid} ended early")
        return result

    def close(self) -> None:
        """End the child, if it still runs."""
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)
        self._results.close()


def _be_child(work: Callable[[], Iterable[bytes]], results: BinaryIO) -> NoReturn:
    try:
        # A collection would copy every page, and a kept socket would outlive a killed parent.
        gc.disable()
        signal.set_wakeup_fd(-1)
        os.closerange(3, results.fileno())
        os.closerange(results.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
        for result in work():
            results.write(len(result).to_bytes(_LENGTH_BYTES))
            results.write(result)
            results.flush()
    except BrokenPipeError:
        pass
    except Exception:
        traceback.print_exc()
    finally:
        os._exit(0)
