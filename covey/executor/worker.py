"""The program of an executor's jobs: it makes its calls, and reports how they went.

Observers can read a job's output, so it prints nothing of arguments, results or exceptions.
"""

import bisect
import io
import os
import sys
import threading
import time
import traceback
from contextlib import suppress
from typing import Any, NoReturn

import msgspec

from covey.executor import parcels, values
from covey.executor.parcels import Key, Manifest, Missing, Outcome, Parcel, Raised, Report
from covey.pickling import python_version
from covey_node.locker_client import LockerClient
from covey_schemas.backoff import Backoff
from covey_schemas.errors import CoveyError

_NOTED_BYTES = 16 << 10
_RESTOCK_SECONDS = 120
_EXIT_SECONDS = 10
_TEXT_CHARACTERS = 100_000


class _Caller:
    """The way to and from the process that submitted the job."""

    def __init__(self, told: Manifest) -> None:
        self._told, self._key, self._locker = told, Key(told.key), LockerClient()
        self._task, self._rank, self._attempt = (
            int(os.environ.get(f"COVEY_{name}", 0)) for name in ("TASK", "RANK", "ATTEMPT")
        )

    def function(self) -> bytes:
        return self._key.open(self._fetch(self._told.function), bytes)

    def arguments(self) -> bytes:
        at = bisect.bisect(self._told.firsts, self._task) - 1
        pickles = self._key.open(self._fetch(self._told.arguments[at]), list[bytes])
        return pickles[self._task - self._told.firsts[at]]

    def report(self, outcome: Outcome) -> bool:
        """Whether it is one of failure."""
        sealed = self._key.seal(outcome)
        try:
            is_small = len(sealed) <= _NOTED_BYTES
            parcel = Parcel(sealed) if is_small else Parcel(blob=self._locker.put(sealed))
        except CoveyError as error:
            return self.report(Outcome(values.dump_result([], ()), unsent=str(error)))
        failed = bool(outcome.raised or outcome.unsent)
        self._note(Report(self._task, self._rank, self._attempt, failed, parcel))
        return failed

    def _fetch(self, parcel: Parcel) -> bytes:
        if parcel.blob is None:
            return parcel.data
        pauses, give_up = Backoff(0.1, 5), time.monotonic() + _RESTOCK_SECONDS
        while True:
            try:
                return self._locker.get(parcel.blob)
            except CoveyError as error:
                if "the broker" not in str(error) or time.monotonic() > give_up:
                    raise
            self._note(Missing(parcel.blob))
            time.sleep(pauses.next())

    def _note(self, word: Report | Missing) -> None:
        """Notes on one topic replace each other, and a node takes few topics at a time."""
        pauses = Backoff(0.01, 1)
        while True:
            try:
                topic = f"call-{self._task}-{self._rank}"
                return self._locker.note(topic, self._key.seal_note(word))
            except CoveyError as error:
                if "topics at once" not in str(error):
                    raise
            time.sleep(pauses.next())


def _run(caller: _Caller) -> Outcome:
    shared, own = caller.function(), caller.arguments()
    results: list[Any] = []
    classes: list[type] = []
    raised = None
    try:
        try:
            (function, args, kwargs), classes = values.load_call(shared)
            calls, more = values.load_call(own)
        except ImportError as error:
            error.add_note(f"Install it on node {os.environ['COVEY_NODE']}, or ship it with sync=.")
            raise
        del shared, own
        classes += more
        for call in calls:
            results.append(function(*args, *call, **kwargs))
    except BaseException as error:
        raised = _describe(error, classes)
    try:
        return Outcome(values.dump_result(results, classes), raised)
    except values.TooLarge as error:
        return Outcome(values.dump_result([], ()), unsent=str(error))
    except Exception as error:
        unsent = _summary(error)
    sendable = []
    with suppress(Exception):
        for result in results:
            values.dump_result(result, classes)
            sendable.append(result)
    return Outcome(values.dump_result(sendable, classes), unsent=unsent)


def _describe(error: BaseException, classes: list[type]) -> Raised:
    frames = error.__traceback__ and error.__traceback__.tb_next
    text = _text("".join(traceback.format_exception(type(error), error, frames)))
    try:
        return Raised(_summary(error), text, values.dump_result(error, classes))
    except Exception as problem:
        return Raised(_summary(error), text, None, _summary(problem))


def _summary(error: BaseException) -> str:
    return _text("".join(traceback.format_exception_only(error)))[:1000]


def _text(text: str) -> str:
    return text.strip().encode(errors="backslashreplace").decode()[-_TEXT_CHARACTERS:]


def _serve() -> bool:
    told = msgspec.json.decode(os.environ.pop(parcels.VARIABLE), type=Manifest)
    if told.python != python_version():
        raise CoveyError(
            f"the call comes from {told.python}, but {sys.executable} on node "
            f"{os.environ['COVEY_NODE']} is {python_version()}. Name a matching one with python=."
        )
    sys.path[:] = dict.fromkeys([*map(os.path.abspath, told.path), *sys.path])
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(line_buffering=True)
    caller = _Caller(told)
    return caller.report(_run(caller))


def main() -> NoReturn:
    try:
        if failed := _serve():
            print("covey: the call failed. Its future has the exception.", file=sys.__stderr__)
    except CoveyError as error:
        failed = True
        print(f"covey: {error}", file=sys.__stderr__)
    # Threads that the function has left behind must not hold up its result for ever.
    last_resort = threading.Timer(_EXIT_SECONDS, os._exit, [int(failed)])
    last_resort.daemon = True
    last_resort.start()
    sys.exit(int(failed))


if __name__ == "__main__":
    main()
