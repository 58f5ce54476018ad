"""The sampler: a brief process that takes the Python stacks of some trees with py-spy.

With many users it first enters the job's fence and becomes its user, since that user can trace
py-spy. It reads no local variable, and pauses no process.
"""

import os
import re
import subprocess
import sys
import time
from concurrent.futures.thread import ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import msgspec

from covey_node import procfs
from covey_node.keeper.fenced import groups, privileges
from covey_node.keeper.images import machinery
from covey_node.keeper_protocol import Sampling
from covey_schemas import ulimits
from covey_schemas.stalls import MOST_STACKS, NO_PYTHON, NOT_KEPT, Program, Sample

_AT_ONCE = 8
_INNER_FRAMES, _OUTER_FRAMES = 24, 8
_LONGEST_TEXT = 200
_RANKS = (b"OMPI_COMM_WORLD_RANK", b"PMI_RANK", b"SLURM_PROCID", b"RANK")
_LAUNCHING = re.compile(
    r"(^|/)(subprocess\.py|multiprocessing/process\.py:join|torch/multiprocessing/spawn\.py:join"
    r"|torch/distributed/launcher/|covey/cli/main\.py|covey/slurm/|resource_tracker\.py)"
)
"""A main thread in one of these files, or functions, only waits for those that do the work."""


class _Frame(msgspec.Struct):
    name: str
    filename: str
    short_filename: str | None
    line: int


class _Thread(msgspec.Struct):
    thread_name: str | None
    frames: list[_Frame]


class _Python(NamedTuple):
    pid: int
    parent: int | None
    """The nearest Python above it."""
    rank: int | None


class _Seen(NamedTuple):
    frames: tuple[str, ...] = ()
    problem: str | None = None
    is_launcher: bool = False


def sample(pids: dict[str, list[int]], seconds: float) -> list[Sample]:
    """Equal stacks share a sample."""
    deadline = time.monotonic() + seconds
    pythons = {process: _pythons(members) for process, members in pids.items()}
    seen: dict[int, _Seen] = {}
    due = [one for some in pythons.values() for one in some if one.parent is None]
    with ThreadPoolExecutor(_AT_ONCE) as pool:
        while due:
            above = {one.pid: one for one in due}
            seen.update(zip(above, pool.map(lambda pid: _dump(pid, deadline), above), strict=True))
            # A rank's own workers, such as a data loader's, are not ranks.
            due = [
                one
                for some in pythons.values()
                for one in some
                if (parent := above.get(one.parent or 0))
                if seen[parent.pid].is_launcher or one.rank != parent.rank
            ]
    places: dict[_Seen, list[Program]] = {}
    for process, some in pythons.items():
        taken = [one for one in some if one.pid in seen]
        for one in [one for one in taken if not seen[one.pid].is_launcher] or taken:
            places.setdefault(seen[one.pid], []).append(Program(process, one.rank))
        if not taken:
            places.setdefault(_Seen(problem=NO_PYTHON), []).append(Program(process))
    commonest = sorted(places.items(), key=lambda item: -len(item[1]))
    samples = [Sample(who, list(one.frames), one.problem) for one, who in commonest[:MOST_STACKS]]
    if others := [program for _, who in commonest[MOST_STACKS:] for program in who]:
        samples.append(Sample(others, problem=NOT_KEPT))
    return samples


def _pythons(members: list[int]) -> list[_Python]:
    found = []
    nearest: dict[int, int | None] = {}
    for process in filter(None, map(procfs.inspect, members)):
        pid = process.pid
        nearest[pid] = nearest.get(process.parent)
        if _is_python(pid):
            found.append(_Python(pid, nearest[pid], _rank(pid)))
            nearest[pid] = pid
    return found


def _is_python(pid: int) -> bool:
    if machinery.name_of(pid) == machinery.RUNNER:
        return False
    is_named = procfs.traits(pid).program.startswith("python")
    return is_named or b"/libpython" in procfs.read(f"/proc/{pid}/maps")


def _rank(pid: int) -> int | None:
    variables = b"\0" + procfs.read(f"/proc/{pid}/environ")
    found = (re.search(rb"\0%b=(\d{1,9})\0" % name, variables) for name in _RANKS)
    return next((int(one[1]) for one in found if one), None)


def _dump(pid: int, deadline: float) -> _Seen:
    program = Path(sys.executable).with_name("py-spy")
    command = program, "dump", "--json", "--nonblocking", f"--pid={pid}"
    try:
        patience = max(0, deadline - time.monotonic())
        done = subprocess.run(command, capture_output=True, timeout=patience, env={})
        if done.returncode:
            return _Seen(problem=why_not(done.stderr.decode(errors="replace")))
        threads = msgspec.json.decode(done.stdout, type=list[_Thread])
    except subprocess.TimeoutExpired:
        return _Seen(problem="py-spy took too long")
    except OSError as error:
        return _Seen(problem=_short(f"cannot run {program}: {error.strerror}"))
    except msgspec.DecodeError as error:
        return _Seen(problem=_short(f"py-spy's answer cannot be read: {error}"))
    # Only the threading module names threads, and the oldest comes last.
    main = [one for one in threads if one.thread_name == "MainThread"] or threads[-1:]
    if not main or not (frames := main[0].frames):
        return _Seen(problem="it was in no Python code")
    lines = [_short(f"{f.name} ({f.short_filename or f.filename}:{f.line})") for f in frames]
    if (skipped := len(lines) - _INNER_FRAMES - _OUTER_FRAMES) > 1:
        lines[_INNER_FRAMES:-_OUTER_FRAMES] = [f"({skipped:,} more frames)"]
    is_launcher = any(_LAUNCHING.search(f"{one.filename}:{one.name}") for one in frames)
    return _Seen(tuple(lines), None, is_launcher)


def why_not(said: str) -> str:
    """py-spy's complaint, with the remedy if the kernel is what forbids it."""
    if not re.search("permission denied|not permitted", said, re.IGNORECASE):
        return _short("py-spy: " + said.strip().partition("\n")[0].removeprefix("Error: "))
    if (scope := procfs.read("/proc/sys/kernel/yama/ptrace_scope").strip()) in (b"", b"0"):
        return "py-spy may not read the process: it is protected, or a sandbox forbids ptrace"
    return (
        f"kernel.yama.ptrace_scope is {scope.decode()} on its node, which keeps py-spy out. "
        "An admin can set it to 0"
    )


def _short(text: str) -> str:
    return text[:_LONGEST_TEXT].encode(errors="backslashreplace").decode()


def main() -> None:
    order = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Sampling)
    os.chdir("/")
    if order.account is not None:
        groups.join(pid for members in order.pids.values() for pid in members)
        privileges.become(order.account, ulimits.own())
    sys.stdout.buffer.write(msgspec.msgpack.encode(sample(order.pids, order.seconds)))


if __name__ == "__main__":
    main()
