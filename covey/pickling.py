"""Pickles for other processes, in which shipped code keeps its file name for tracebacks."""

import io
import platform
import sys
from types import CodeType
from typing import Any

import cloudpickle

_CO_FILENAME = "<dynamic-code>"


class Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """As cloudpickle's."""

    def reducer_override(self, value: Any) -> Any:
        if type(value) is not CodeType:
            return super().reducer_override(value)
        build, parts = self.dispatch_table[CodeType](value)
        return build, tuple(value.co_filename if one == _CO_FILENAME else one for one in parts)


def dumps(value: object) -> bytes:
    """As `cloudpickle.dumps`."""
    Pickler(sink := io.BytesIO(), protocol=5).dump(value)
    return sink.getvalue()


def python_version() -> str:
    """Code that was pickled by value loads only where this is the same."""
    return f"{platform.python_implementation()} {sys.version_info.major}.{sys.version_info.minor}"
