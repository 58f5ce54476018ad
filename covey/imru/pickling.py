"""Pickles for other processes, in which shipped code keeps its file name for tracebacks."""

import io
from types import CodeType
from typing import Any

import cloudpickle

_CO_FILENAME = "<dynamic-code>"


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    def reducer_override(self, value: Any) -> Any:
        if type(value) is not CodeType:
            return super().reducer_override(value)
        build, parts = self.dispatch_table[CodeType](value)
        return build, tuple(value.co_filename if one == _CO_FILENAME else one for one in parts)


def dumps(value: object) -> bytes:
    """As `cloudpickle.dumps`."""
    _Pickler(sink := io.BytesIO(), protocol=5).dump(value)
    return sink.getvalue()


def dump_updater(value: object) -> bytes:
    """Pickle an updater or a state that holds one, saying what to do if that fails."""
    try:
        return dumps(value)
    except Exception as error:
        error.add_note(
            "while saving the updater. Its attributes are the checkpoint, so they must be "
            "picklable. Leave others out with __getstate__."
        )
        raise
