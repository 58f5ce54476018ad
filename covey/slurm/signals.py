"""Slurm signals a job's steps or its batch shell, and covey only the job's process.

That process passes each signal to the steps. Real-time signals ask it for the other cases.
"""

import signal

from covey_schemas.errors import UsageError

TERM_FOR_STEPS = int(signal.SIGRTMIN)
"""A plain SIGTERM ends the whole job."""

RELAYED = [n for n in range(1, signal.SIGSYS) if n not in (signal.SIGKILL, signal.SIGSTOP)]


def carrier(number: int, to_shell: bool) -> int:
    """The signal for a job's process that makes it send `number` to its shell, or its steps."""
    if number not in RELAYED or (number == signal.SIGCHLD and not to_shell):
        raise UsageError(f"signal {number} cannot be passed on. Use one such as USR1 or TERM.")
    if to_shell:
        return wrapped(number)
    return TERM_FOR_STEPS if number == signal.SIGTERM else number


def wrapped(number: int) -> int:
    """What stands for a signal that its first receiver is only to pass on."""
    return signal.SIGRTMIN + number


def meaning(received: int) -> tuple[int, bool]:
    """The opposite of `carrier`."""
    if received > signal.SIGRTMIN:
        return received - signal.SIGRTMIN, True
    return signal.SIGTERM if received == TERM_FOR_STEPS else received, False
