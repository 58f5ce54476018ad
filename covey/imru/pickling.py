"""Pickles of an iterative job's parts."""

from covey.pickling import dumps

__all__ = ["dump_updater", "dumps"]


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
