"""Calls code that may fail or never return, such as a driver or a plugin, off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

from covey_schemas.errors import CoveyError

T = TypeVar("T")

CALL_SECONDS = 10.0


class CallFailed(CoveyError):
    """The message completes a sentence whose subject is the code that was called."""


class Guard:
    """Calls run one at a time, in the order asked. While one hangs, the rest fail at once."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._last: Future[Any] | None = None

    async def call(self, function: Callable[[], T]) -> T:
        async with self._turn:
            hung = CallFailed(f"has not answered within {CALL_SECONDS:g} s")
            if self._last is not None and not self._last.done():
                raise hung
            call: Future[T | CallFailed] = Future()
            call.set_running_or_notify_cancel()
            self._last = call

            def work() -> None:
                try:
                    call.set_result(function())
                except CallFailed as failure:
                    call.set_result(failure)
                except BaseException as error:
                    problem = f"failed with {type(error).__name__}: {error!s:.300}"
                    call.set_result(CallFailed(problem))

            # An executor's threads are joined at exit, so a hung call would keep the node alive.
            threading.Thread(target=work, daemon=True).start()
            try:
                result = await asyncio.wait_for(asyncio.wrap_future(call), CALL_SECONDS)
            except TimeoutError:
                raise hung from None
            if isinstance(result, CallFailed):
                raise result
            return result
