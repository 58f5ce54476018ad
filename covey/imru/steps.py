"""What an updater returns: another round, or the end."""

from dataclasses import dataclass
from enum import Enum
from typing import Any

from covey_schemas.errors import UsageError


class _Absent(Enum):
    NO_RESULT = "no result"


NO_RESULT = _Absent.NO_RESULT


@dataclass(frozen=True, slots=True)
class Again:
    """Broadcast `input` for another round, and report `result` if there is one."""

    input: Any
    result: Any = NO_RESULT


@dataclass(frozen=True, slots=True)
class Done:
    """End the job, and report `result` if there is one."""

    result: Any = NO_RESULT


def checked(step: object) -> Again | Done:
    """`step`, if an updater may return it."""
    if isinstance(step, Again | Done):
        return step
    raise UsageError(
        f"the updater returned {type(step).__name__}. "
        "Return imru.Again(input) for another round, or imru.Done(result)."
    )
