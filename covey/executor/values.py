"""Pickles for the way out and the way back.

A class of `__main__` goes out by value, and comes back by its number in a list that both ends hold.
By value, its return would replace the methods of the caller's class with copies.
"""

import io
import pickle
from collections.abc import Sequence
from types import FunctionType
from typing import Any

from covey.executor.parcels import MOST_BYTES
from covey.pickling import Pickler


class TooLarge(Exception):
    """A pickle has outgrown its room."""


class _Sink(io.BytesIO):
    """It refuses a large value before that has been copied."""

    def __init__(self, room: int) -> None:
        self._room = room

    def write(self, data: Any) -> int:
        if self.tell() + memoryview(data).nbytes > self._room:
            raise TooLarge(f"the limit is {MOST_BYTES >> 20:,} MiB. Keep large values in files.")
        return super().write(data)


class _Outbound(Pickler):
    def __init__(self, sink: io.BytesIO) -> None:
        super().__init__(sink, protocol=5)
        self.classes: list[type] = []

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and reduced is not NotImplemented:
            self.classes.append(value)
        return reduced


def dump_call(value: object, room: int) -> tuple[bytes, list[type]]:
    """A pickle, and the classes that it holds by value."""
    pickler = _Outbound(sink := _Sink(room))
    pickler.dump(value)
    pickler.dump(pickler.classes)
    return sink.getvalue(), pickler.classes


def load_call(data: bytes) -> tuple[Any, list[type]]:
    unpickler = pickle.Unpickler(io.BytesIO(data))
    return unpickler.load(), unpickler.load()


def _callers_class(number: int) -> type:
    raise pickle.UnpicklingError(f"only `load_result` knows class {number}")


def _without_init(kind: type[BaseException], args: tuple[object, ...]) -> BaseException:
    error = kind.__new__(kind, *args)
    error.args = args
    return error


class _Homebound(Pickler):
    def __init__(self, sink: io.BytesIO, classes: Sequence[type]) -> None:
        super().__init__(sink, protocol=5)
        self._numbers = {id(one): number for number, one in enumerate(classes)}

    def reducer_override(self, value: Any) -> Any:
        if id(value) in self._numbers:
            return _callers_class, (self._numbers[id(value)],)
        if isinstance(value, BaseException) and _would_be_called_wrongly(type(value)):
            return _without_init, (type(value), value.args), vars(value)
        return super().reducer_override(value)


def _would_be_called_wrongly(kind: type[BaseException]) -> bool:
    """Pickle gives an exception's `args` to its `__init__`, which often takes something else."""
    is_plain = kind.__reduce__ is BaseException.__reduce__
    is_plain = is_plain and kind.__reduce_ex__ is BaseException.__reduce_ex__
    return is_plain and isinstance(kind.__init__, FunctionType)


def dump_result(value: object, classes: Sequence[type]) -> bytes:
    _Homebound(sink := _Sink(MOST_BYTES), classes).dump(value)
    return sink.getvalue()


def load_result(data: bytes, classes: Sequence[type]) -> Any:
    class Unpickler(pickle.Unpickler):
        def find_class(self, module: str, name: str) -> Any:
            found = super().find_class(module, name)
            return classes.__getitem__ if found is _callers_class else found

    return Unpickler(io.BytesIO(data)).load()
