"""How Slurm writes numbers, times, sizes, lists of hosts and the names of output files."""

import itertools
import math
import re
from collections.abc import Iterable, Mapping

from covey_schemas.errors import UsageError

_MOST_HOSTS = 100_000
_SIZE = re.compile(r"([0-9]{1,15}(?:\.[0-9]{1,6})?)(?:([kmgt])i?b?)?", re.IGNORECASE)
_TIME = re.compile(r"(?:([0-9]{1,6})-)?([0-9]{1,9}(?::[0-9]{1,9}){0,2})")
_HOST = re.compile(r"(?:[^,\s\[\]]|\[[^\[\]]*\])+")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_PLACEHOLDER = re.compile(r"%([0-9]{0,2})(.)")


def read_count(text: str) -> int:
    """A whole number from 0."""
    if not re.fullmatch(r"[0-9]{1,9}", text):
        raise UsageError(f"{text!a:.40} is not a whole number.")
    return int(text)


def read_positive(text: str) -> int:
    if not (count := read_count(text)):
        raise UsageError("it must be at least 1.")
    return count


def read_time(text: str) -> int | None:
    """Seconds, or None for no limit."""
    if text.lower() in ("unlimited", "infinite", "-1"):
        return None
    if not (match := _TIME.fullmatch(text)):
        raise UsageError(
            "this is no time. Write MINUTES, MM:SS, HH:MM:SS, DAYS-HH or DAYS-HH:MM:SS."
        )
    parts = list(map(int, match[2].split(":")))
    units = (3600, 60, 1) if match[1] or len(parts) == 3 else (60, 1)
    return int(match[1] or 0) * 86400 + sum(map(int.__mul__, parts, units)) or None


def read_size(text: str) -> int:
    """MiB, which is also the unit of a bare number."""
    if not (match := _SIZE.fullmatch(text)):
        raise UsageError("this is no size. Write megabytes, or a number with K, M, G or T.")
    return math.ceil(float(match[1]) * 1024.0 ** ("kmgt".index((match[2] or "m").lower()) - 1))


def expand_hosts(text: str) -> list[str]:
    """The names in a list such as `gpu[01-03,07],login`."""
    if _HOST.sub("", text).replace(",", "").strip():
        raise UsageError(f"{text!r:.60} has a stray bracket. Write hosts as in gpu[01-03],login.")
    hosts: list[str] = []
    for entry in _HOST.findall(text):
        parts = re.split(r"\[(.*?)\]", entry)
        choices = [_numbers(part) if at % 2 else [part] for at, part in enumerate(parts)]
        if len(hosts) + math.prod(map(len, choices)) > _MOST_HOSTS:
            raise UsageError(f"{text!r:.60} names over {_MOST_HOSTS:,} hosts. Name fewer.")
        hosts += map("".join, itertools.product(*choices))
    return hosts


def _numbers(ranges: str) -> list[str]:
    numbers: list[str] = []
    for part in ranges.split(","):
        match = _RANGE.fullmatch(part)
        span = range(int(match[1]), int(match[2] or match[1]) + 1) if match else range(0)
        if not (match and 0 < len(span) <= _MOST_HOSTS - len(numbers)):
            raise UsageError(f"[{ranges:.40}] is no rising range of up to {_MOST_HOSTS:,} hosts.")
        numbers += (str(number).zfill(len(match[1])) for number in span)
    return numbers


def write_counts(counts: Iterable[int]) -> str:
    """One number for each node, as in `2(x3),1`."""
    runs = ((count, len(list(run))) for count, run in itertools.groupby(counts))
    return ",".join(f"{count}(x{times})" if times > 1 else str(count) for count, times in runs)


def fill_path(pattern: str, values: Mapping[str, str]) -> str:
    """A file's name, with `values` for the letters after `%`. A backslash turns that off."""

    def fill(match: re.Match[str]) -> str:
        value = "%" if match[2] == "%" else values.get(match[2], match[0])
        return value.zfill(min(int(match[1] or 0), 10)) if value.isdecimal() else value

    return pattern.replace("\\", "") if "\\" in pattern else _PLACEHOLDER.sub(fill, pattern)


def path_values(variables: Mapping[str, str]) -> dict[str, str]:
    """What `fill_path` needs for the process that has these variables."""
    job, step = variables["SLURM_JOB_ID"], variables.get("SLURM_STEP_ID")
    return {
        "j": job,
        "J": f"{job}.{step}" if step else job,
        "s": step or "batch",
        "A": variables.get("SLURM_ARRAY_JOB_ID", job),
        "a": variables.get("SLURM_ARRAY_TASK_ID", "4294967294"),
        "x": variables.get("SLURM_JOB_NAME", ""),
        "u": variables.get("SLURM_JOB_USER", ""),
        "N": variables.get("SLURMD_NODENAME", ""),
        "n": variables.get("SLURM_NODEID", "0"),
        "t": variables.get("SLURM_PROCID", "0"),
    }
