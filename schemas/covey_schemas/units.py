"""Amounts as people type them: memory, durations and signals."""

import math
import re
import signal
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import lru_cache

from covey_schemas.errors import UsageError

Memory = int | float | str
"""A number of MiB, or a string with a unit."""

Duration = int | float | str
"""A number of seconds, or a string such as `90s`, `1h30m` or `01:30:00`."""

_NUMBER = r"[0-9]+\.?[0-9]*|\.[0-9]+"
_MEMORY = re.compile(rf"({_NUMBER})\s*(b|[kmgt](?:i?b?))?")
_MIB = {"b": 2**-20, "k": 2**-10, "m": 1, "g": 2**10, "t": 2**20}
_MOST_MIB = 2**40
_SECONDS = {
    word: seconds
    for seconds, words in {
        0.001: "ms",
        1: "s sec secs second seconds",
        60: "m min mins minute minutes",
        3600: "h hr hrs hour hours",
        86400: "d day days",
    }.items()
    for word in words.split()
}
_SPAN = re.compile(rf"({_NUMBER})\s*([a-z]+)\s*")
_CLOCK = re.compile(r"(?:([0-9]+)-)?([0-9]+):([0-5][0-9]):([0-5][0-9])")
MOST_SECONDS = 10 * 365 * 86400
_LONGEST_TEXT = 40
_LONGEST_PADDED = 1000
"""With its spaces. What is read is also cached."""


@lru_cache(maxsize=1024)
def mebibytes(amount: Memory) -> int:
    """Return `amount` in whole MiB, rounded up. `2G`, `2GiB` and `2 gb` are all 2048."""
    if isinstance(amount, str):
        match = len(amount) <= _LONGEST_TEXT and _MEMORY.fullmatch(amount.strip().lower())
        value = float(match[1]) * _MIB[(match[2] or "m")[0]] if match else math.nan
    else:
        value = amount
    if not 0 <= value <= _MOST_MIB:
        raise UsageError(
            f"{amount!r:.50} is not an amount of memory. Write 512MiB, 2G or a number of MiB."
        )
    return math.ceil(value)


@lru_cache(maxsize=1024)
def seconds(span: Duration) -> float:
    """Return `span` in seconds."""
    value = _read_seconds(span) if isinstance(span, str) else span
    if not 0 <= value <= MOST_SECONDS:
        raise UsageError(
            f"{span!r:.50} is not a duration of up to ten years. "
            "Write 90s, 1h30m, 2d, 01:30:00 or a number of seconds."
        )
    return float(value)


def _read_seconds(text: str) -> float:
    if len(text) > _LONGEST_PADDED or len(text := text.strip().lower()) > _LONGEST_TEXT:
        return math.nan
    if re.fullmatch(_NUMBER, text):
        return float(text)
    if clock := _CLOCK.fullmatch(text):
        days, hours, minutes, rest = (int(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + rest
    if not text or _SPAN.sub("", text):
        return math.nan
    return sum(float(count) * _SECONDS.get(unit, math.nan) for count, unit in _SPAN.findall(text))


def read_moment(text: str | datetime) -> datetime:
    """A span before now, or a date and time in ISO form, local unless it says otherwise."""
    if isinstance(text, datetime):
        return text.astimezone()
    with suppress(ValueError, OverflowError):
        return datetime.fromisoformat(text.strip()).astimezone()
    with suppress(UsageError):
        return datetime.now(UTC) - timedelta(seconds=seconds(text))
    raise UsageError(f"{text!r:.50} is not a time. Write 2h, 3d, 2025-06-30 or 2025-06-30T14:00.")


@lru_cache(maxsize=128)
def signal_number(name: str | int) -> int:
    """Return the number of a signal written as `TERM`, `sigusr1` or `15`."""
    text = str(name).strip().upper() if len(str(name)) <= _LONGEST_PADDED else ""
    try:
        if text.isdecimal():
            is_realtime = signal.SIGRTMIN <= int(text) <= signal.SIGRTMAX
            return int(text) if is_realtime else signal.Signals(int(text)).value
        return signal.Signals["SIG" + text.removeprefix("SIG")].value
    except (KeyError, ValueError):
        raise UsageError(f"{name!r:.50} is not a signal. Write TERM, INT, USR1 or 15.") from None


def format_memory(mib: float) -> str:
    """Write an amount of MiB for people."""
    for unit, size in (("TiB", 2**20), ("GiB", 2**10)):
        if mib >= size:
            return f"{round(mib / size, 2):g} {unit}"
    return f"{mib:.0f} MiB"


def format_duration(span: float) -> str:
    """Write a number of seconds for people, in at most two units."""
    if span < 1:
        return f"{span * 1000:.0f}ms"
    if span < 60:
        return f"{round(span, 1):g}s"
    minutes, rest = divmod(int(span), 60)
    hours, minutes = divmod(minutes, 60)
    days, hours = divmod(hours, 24)
    if days:
        return f"{days}d{hours:02}h"
    return f"{hours}h{minutes:02}m" if hours else f"{minutes}m{rest:02}s"


def plural(count: float, noun: str) -> str:
    """Write `1 GPU`, `2 GPUs` or `2 processes`."""
    ending = "" if count == 1 else "es" if noun.endswith("s") else "s"
    return f"{count:g} {noun}{ending}"
