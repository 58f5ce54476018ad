"""Simulated time, and just enough of asyncio to run the node's coroutines on it."""

import heapq
import itertools
import types

EPOCH = 1_800_000_000.0


class Violation(BaseException):
    """A broken promise. It is no Exception, so that the code under test cannot swallow it."""


def require(holds, complaint):
    if not holds:
        raise Violation(complaint)


class Clock:
    """Runs callbacks in the order of their times. Nothing else makes anything happen."""

    def __init__(self):
        self.now = 0.0
        self._due = []
        self._order = itertools.count()

    def after(self, seconds, callback, *arguments):
        heapq.heappush(self._due, (self.now + seconds, next(self._order), callback, arguments))

    def step(self):
        self.now, _, callback, arguments = heapq.heappop(self._due)
        callback(*arguments)


class Event:
    """As asyncio's."""

    def __init__(self):
        self.waiters = []
        self._set = False

    def is_set(self):
        return self._set

    def clear(self):
        self._set = False

    def set(self):
        self._set = True
        waiters, self.waiters = self.waiters, []
        for task in waiters:
            task.wake()

    @types.coroutine
    def wait(self):
        if not self._set:
            yield self


class Task:
    """A coroutine on a machine. If it raises, so does the clock."""

    def __init__(self, kernel, coroutine):
        self._kernel, self._coroutine = kernel, coroutine
        self._over = False
        self.wake()

    def wake(self):
        self._kernel.after(0, self._advance)

    def cancel(self):
        self._over = True
        self._coroutine.close()

    def _advance(self):
        if not self._over:
            try:
                self._coroutine.send(None).waiters.append(self)
            except StopIteration:
                self._over = True
