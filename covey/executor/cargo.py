"""The calls of one job, pickled and encrypted, and what their outcomes mean."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from covey.executor import values
from covey.executor.futures import CallFailed, RemoteTraceback
from covey.executor.parcels import MOST_BYTES, Key, Outcome
from covey_schemas.errors import UsageError

_GROUP_BYTES = 256 << 10
_MOST_GROUPS = 256
"""The names of all must fit in one variable."""

Function = tuple[Callable[..., Any], tuple[Any, ...], dict[str, Any]]
"""With the arguments that all of its calls share."""
Chunk = Sequence[tuple[Any, ...]]


class Results(NamedTuple):
    """Those of one process's calls, up to the first that failed."""

    values: list[Any]
    error: BaseException | None = None


def across(ranks: Sequence[Results]) -> Results:
    """A gang's: for each call, the list of its ranks' results."""
    if errors := [rank.error for rank in ranks if rank.error is not None]:
        return Results([], errors[0])
    return Results(list(map(list, zip(*(rank.values for rank in ranks), strict=True))))


class Cargo:
    """A function, and a chunk of calls for each task. Raises UsageError."""

    def __init__(self, function: Function, chunks: Sequence[Chunk]) -> None:
        self.key, self.tasks, self._size = Key(), len(chunks), 0
        shared, self._shared_classes = self._pickle(function)
        pickled = [self._pickle(chunk) for chunk in chunks]
        self._classes = [classes for _, classes in pickled]
        self.function = self.key.seal(shared)
        self.arguments: dict[int, bytes] = {}
        """By first task. Small chunks share a group, since each blob costs several round trips."""
        least, first, size = max(_GROUP_BYTES, self._size // _MOST_GROUPS), 0, 0
        for end, (data, _) in enumerate(pickled, 1):
            if (size := size + len(data)) >= least or end == self.tasks:
                self.arguments[first] = self.key.seal([one for one, _ in pickled[first:end]])
                first, size = end, 0

    def _pickle(self, value: object) -> tuple[bytes, list[type]]:
        try:
            data, classes = values.dump_call(value, MOST_BYTES - self._size)
        except values.TooLarge as error:
            raise UsageError(f"the function and its arguments are too large: {error}") from None
        except Exception as error:
            raise UsageError(
                f"the function or an argument cannot be sent to the cluster: {error}. "
                "Open files, locks and connections inside the function."
            ) from error
        self._size += len(data)
        return data, classes

    def read(self, sealed: bytes, job: str, task: int | None, rank: int | None) -> Results:
        """What one process has sent back."""
        where = describe(job, task, rank)
        outcome = self.key.open(sealed, Outcome)
        classes = self._shared_classes + self._classes[task or 0]

        def unsent(what: str, why: object) -> CallFailed:
            return CallFailed(f"{where} {what}: {why}", "unsendable", job, task)

        try:
            results = values.load_result(outcome.values, classes)
        except Exception as error:
            failure = unsent("returned a result that cannot be unpickled here", repr(error))
            failure.__cause__ = error
            return Results([], failure)
        if outcome.unsent is not None:
            return Results(results, unsent("returned what cannot be sent back", outcome.unsent))
        if (raised := outcome.raised) is None:
            return Results(results)
        exception, problem = None, raised.problem or "its pickle is no exception"
        try:
            exception = raised.pickle and values.load_result(raised.pickle, classes)
        except Exception as error:
            problem = repr(error)
        if not isinstance(exception, BaseException):
            exception = unsent(f"raised {raised.summary}\nIt cannot be sent back", problem)
        exception.__cause__ = RemoteTraceback(f"in {where}\n{raised.traceback}")
        return Results(results, exception)


def describe(job: str, task: int | None = None, rank: int | None = None) -> str:
    """A job, or one of its processes, in a sentence."""
    parts = {"rank": rank, "task": task, "job": job}
    return " of ".join(f"{word} {which}" for word, which in parts.items() if which is not None)
