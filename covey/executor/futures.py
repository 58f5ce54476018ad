"""The future of a call, and how it can fail."""

import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Generic, TypeVar

from covey_schemas.errors import CoveyError

T = TypeVar("T")
Handle = TypeVar("Handle")


class CallFailed(CoveyError):
    """A call has neither a result nor an exception of its own to give. `code` says why."""

    def __init__(self, message: str, code: str, job: str, task: int | None = None) -> None:
        super().__init__(message, code, job, task)
        self.message, self.code, self.job, self.task = message, code, job, task

    def __str__(self) -> str:
        return self.message


class RemoteTraceback(Exception):
    """The cause of an exception that was raised in a job: its traceback there, as text."""


class Standing:
    """How far a job has come, for its futures to read from any thread."""

    def __init__(self, job: str) -> None:
        self.job = job
        self.accepted = self.running = False
        self.answered = threading.Event()
        """Set once `accepted` is final."""


class CallFuture(Future[T], Generic[T, Handle]):
    """Unlike other futures, it can be cancelled while it runs, which stops its job."""

    def __init__(self, standing: Standing, find: Callable[[str], Handle]) -> None:
        super().__init__()
        self._standing, self._find = standing, find
        # To its base it is pending until it is done, since a running future refuses `cancel`.
        self.add_done_callback(_wake_waiters)

    def __repr__(self) -> str:
        return f"{super().__repr__()[:-1]} job={self._standing.job}>"

    def running(self) -> bool:
        return self._standing.running and not self.done()

    @property
    def job(self) -> Handle | None:
        """Its job, once the cluster has accepted that. None if it never will."""
        self._standing.answered.wait()
        return self._find(self._standing.job) if self._standing.accepted else None


def _wake_waiters(future: Future[T]) -> None:
    if future.cancelled():
        future.set_running_or_notify_cancel()
