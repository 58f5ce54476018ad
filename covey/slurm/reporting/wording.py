"""How Slurm's reports write times, sizes and lists of hosts, and how they are asked for a time."""

import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from datetime import datetime, time, timedelta

from covey_schemas.errors import UsageError

NULL = "(null)"

_NUMBERED = re.compile(r"(.*?)([0-9]{1,9})")
_FROM_NOW = re.compile(r"now(?:([+-][0-9]{1,9})([a-z]*))?")
_UNITS = {"seconds": 1, "minutes": 60, "hours": 3600, "days": 86400, "weeks": 604800}
_HOURS_INTO_TODAY = {"today": 0, "midnight": 0, "noon": 12, "yesterday": -24, "tomorrow": 24}
_DAYS = ("%m/%d/%y", "%m/%d/%Y", "%m.%d.%y", "%m%d%y")


def clock(span: float | None, missing: str = "UNLIMITED") -> str:
    """As in `00:05:00` or `2-00:00:00`."""
    if span is None:
        return missing
    days, rest = divmod(max(0, int(span)), 86400)
    return f"{days}-" * bool(days) + f"{rest // 3600:02}:{rest // 60 % 60:02}:{rest % 60:02}"


def short_clock(span: float | None, missing: str = "UNLIMITED") -> str:
    """As in `5:00`, `1:30:00` or `2-00:00:00`."""
    text = clock(span, missing)
    return text if span is None or "-" in text else text.removeprefix("00:").removeprefix("0")


def stamp(moment: datetime | None, missing: str = "Unknown") -> str:
    """In local time."""
    return moment.astimezone().strftime("%Y-%m-%dT%H:%M:%S") if moment else missing


def date_line() -> str:
    """What a long report begins with."""
    return datetime.now().strftime("%a %b %d %H:%M:%S %Y")


def size(mebibytes: int, unit: str = "") -> str:
    """In `unit`, or else in the largest that divides it."""
    if unit:
        return f"{mebibytes * 1024.0 ** (1 - 'KMGT'.index(unit)):.2f}".removesuffix(".00") + unit
    power = next((n for n in (2, 1) if mebibytes and not mebibytes % 1024**n), 0)
    return f"{mebibytes // 1024**power}{'MGT'[power]}"


def pairs(amounts: Mapping[str, object]) -> str:
    """As in `cpu=4,mem=2G`, without those that are nothing."""
    return ",".join(f"{name}={amount}" for name, amount in amounts.items() if amount)


def natural(text: str) -> list[str | int]:
    """A key by which `gpu9` comes before `gpu10`."""
    parts = re.split("([0-9]{1,30})", text)
    return [int(part) if at % 2 else part for at, part in enumerate(parts)]


def host_list(hosts: Iterable[str]) -> str:
    """The opposite of `expand_hosts`. It keeps their order, and a lone host has no brackets."""
    groups: list[tuple[str, list[list[str]]]] = []
    for host in hosts:
        match = _NUMBERED.fullmatch(host)
        if not match:
            groups.append((host, []))
        elif not (groups and groups[-1][1] and groups[-1][0] == match[1]):
            groups.append((match[1], [[match[2]]]))
        elif match[2] == str(int((run := groups[-1][1][-1])[-1]) + 1).zfill(len(run[0])):
            run[1:] = [match[2]]
        else:
            groups[-1][1].append([match[2]])
    written = ((prefix, ",".join(map("-".join, runs))) for prefix, runs in groups)
    return ",".join(f"{a}[{b}]" if b and not b.isdecimal() else a + b for a, b in written)


def read_moment(text: str) -> datetime:
    """The value of sacct's -S or -E."""
    now, text = datetime.now(), text.strip().lower()
    with suppress(ValueError, OverflowError, StopIteration):
        return _moment(text, now).astimezone()
    raise UsageError("this is no time. Write 2025-06-30, 2025-06-30T14:00, 14:00 or now-2days.")


def _moment(text: str, now: datetime) -> datetime:
    if match := _FROM_NOW.fullmatch(text):
        unit = next(length for name, length in _UNITS.items() if name.startswith(match[2] or ""))
        return now + timedelta(seconds=int(match[1] or 0) * unit)
    if text in _HOURS_INTO_TODAY:
        return datetime.combine(now, time()) + timedelta(hours=_HOURS_INTO_TODAY[text])
    if re.match("[0-9]{4}-[0-9]{2}-", text):
        return datetime.fromisoformat(text.upper())
    day, _, hour = text.rpartition("-") if ":" in text else (text, "", "0:0")
    day = day or now.strftime(_DAYS[0])
    if len(numbers := re.findall("[0-9]{1,2}", day)) == 2:
        day = "/".join([*numbers, str(now.year)])
    for form in _DAYS:
        with suppress(ValueError):
            full = f"{day} {hour}" + ":0" * (hour.count(":") == 1)
            return datetime.strptime(full, f"{form} %H:%M:%S")
    raise ValueError(text)
