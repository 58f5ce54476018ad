"""What the kernel tells about processes, and the mark that says whose tree one is in.

The mark is the soft RLIMIT_LOCKS. Linux stopped enforcing that limit in 2.4.25, yet it is still
inherited through fork, exec and setsid, whatever becomes of the environment.
"""

import os
import random
import re
import resource
import signal
import time
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

_RLIMIT_LOCKS = 10
_TICKS = os.sysconf("SC_CLK_TCK")
_PAGE = os.sysconf("SC_PAGE_SIZE")
_LISTS_CHILDREN = os.path.exists("/proc/thread-self/children")
_UNMARKED = resource.getrlimit(_RLIMIT_LOCKS)


class Process(NamedTuple):
    """One process. With `born`, in clock ticks since boot, its pid is unambiguous."""

    pid: int
    born: int
    parent: int
    session: int
    zombie: bool


class Traits(NamedTuple):
    """What a process's part in a job is told by."""

    program: str = ""
    stdin: str = ""
    """What its standard input is, such as `pipe:[7]`."""
    caught: int = 0
    """Bit N - 1 is set if it has a handler for signal N."""
    ignored: int = 0
    outputs: tuple[str, ...] = ()


class Descriptor(NamedTuple):
    """An open file of one process."""

    pid: int
    born: int
    number: str


def read(path: str) -> bytes:
    """A kernel file's content, or nothing if it or its process is gone."""
    try:
        with open(path, "rb", buffering=0) as file:
            return file.readall()
    except OSError:
        return b""


def counter(text: bytes, name: bytes) -> int | None:
    """The number after `name` in a kernel file of names and numbers."""
    rest = (b"\n" + text).partition(b"\n" + name)[2].split(maxsplit=1)
    return int(rest[0]) if rest else None


def boot_id() -> str:
    return read("/proc/sys/kernel/random/boot_id").decode().strip()


def own_cgroup() -> str:
    """This process's place below the root of cgroup v2."""
    return os.fsdecode(read("/proc/self/cgroup").rpartition(b"0::/")[2].strip())


def ticks() -> int:
    """Now, on the clock of `Process.born`."""
    return int(time.clock_gettime(time.CLOCK_BOOTTIME) * _TICKS)


def inspect(pid: int) -> Process | None:
    fields = read(f"/proc/{pid}/stat").rpartition(b")")[2].split()
    if not fields:
        return None
    # A leader whose other threads still run also shows as a zombie.
    zombie = fields[0] == b"Z" and fields[17] == b"1"
    return Process(pid, int(fields[19]), int(fields[1]), int(fields[3]), zombie)


def traits(pid: int) -> Traits:
    """Those that cannot be read are empty."""
    status = read(f"/proc/{pid}/status")
    masks = {name: int(mask, 16) for name, mask in re.findall(rb"\nSig(...):\s(\w+)", status)}
    program, stdin = os.path.basename(_link(f"/proc/{pid}/exe")), _link(f"/proc/{pid}/fd/0")
    outputs = _link(f"/proc/{pid}/fd/1"), _link(f"/proc/{pid}/fd/2")
    return Traits(program, stdin, masks.get(b"Cgt", 0), masks.get(b"Ign", 0), outputs)


def _link(path: str) -> str:
    try:
        return os.readlink(path)
    except OSError:
        return ""


def sockets(pid: int) -> dict[int, Descriptor]:
    """Those that a process holds, by inode."""
    try:
        process, numbers = inspect(pid), os.listdir(f"/proc/{pid}/fd")
    except OSError:
        return {}
    held = [Descriptor(pid, process.born, number) for number in numbers] if process else []
    return {inode: one for one in held if (inode := _socket_inode(one))}


def socket_at(descriptor: Descriptor) -> int | None:
    """The inode of the socket that this very process has there now."""
    inode, process = _socket_inode(descriptor), inspect(descriptor.pid)
    return inode if process and process.born == descriptor.born else None


def _socket_inode(descriptor: Descriptor) -> int | None:
    target = _link(f"/proc/{descriptor.pid}/fd/{descriptor.number}")
    return int(target[8:-1]) if target.startswith("socket:[") else None


def everyone() -> list[Process]:
    """Every process of the machine. This is slow, so it is only for recovery and old kernels."""
    found = (inspect(int(name)) for name in os.listdir("/proc") if name.isdigit())
    return [process for process in found if process]


@cache
def _own_listing() -> int:
    return os.open("/proc/thread-self/children", os.O_RDONLY)


def own_children() -> list[int]:
    """The children of this single-threaded process, zombies included."""
    if _LISTS_CHILDREN:
        listing = b""
        while more := os.pread(_own_listing(), _PAGE, len(listing)):
            listing += more
        return list(map(int, listing.split()))
    return [process.pid for process in everyone() if process.parent == os.getpid()]


def family(roots: Iterable[int]) -> list[Process]:
    """These processes and all their descendants, parents first."""
    table = None if _LISTS_CHILDREN else everyone()
    found: dict[int, Process] = {}
    queue: list[tuple[int, int | None]] = [(pid, None) for pid in roots]
    for pid, parent in queue:
        process = None if pid in found else inspect(pid)
        if process is not None and parent in (None, process.parent):
            found[pid] = process
            below = _children(pid) if table is None else [p.pid for p in table if p.parent == pid]
            queue += [(child, pid) for child in below]
    return list(found.values())


def _children(pid: int) -> list[int]:
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return []
    return [int(c) for tid in threads for c in read(f"/proc/{pid}/task/{tid}/children").split()]


def send(process: Process, *numbers: int) -> None:
    """Signal that very process, and never one that has its pid since."""
    handle = None
    # Before Linux 5.3 there is no pidfd, and the check below is all that can be done.
    with suppress(AttributeError, OSError):
        handle = os.pidfd_open(process.pid)
    with suppress(ProcessLookupError, PermissionError):
        now = inspect(process.pid)
        for number in numbers if now is not None and now.born == process.born else ():
            if handle is None:
                os.kill(process.pid, number)
            else:
                signal.pidfd_send_signal(handle, number)
    if handle is not None:
        os.close(handle)


def new_mark() -> int:
    """A mark that no other tree has, or 0 where a hard limit leaves no room for one."""
    return 1 << 61 | random.getrandbits(56) if _UNMARKED[1] == resource.RLIM_INFINITY else 0


def wear_mark(mark: int) -> None:
    """Set the mark that this process's next children inherit. 0 takes it off."""
    resource.setrlimit(_RLIMIT_LOCKS, (mark, _UNMARKED[1]) if mark else _UNMARKED)


def mark_of(pid: int) -> int | None:
    words = read(f"/proc/{pid}/limits").partition(b"Max file locks")[2].split(maxsplit=1)
    return int(words[0]) if words and words[0].isdigit() else None


def uid_of(pid: int) -> int | None:
    """Its real user, which a setuid program keeps too."""
    return counter(read(f"/proc/{pid}/status"), b"Uid:")


def resident_bytes(pid: int) -> int:
    """A cheap upper bound on `charged_bytes`."""
    fields = read(f"/proc/{pid}/statm").split()
    return int(fields[1]) * _PAGE if fields else 0


def written_bytes(pid: int) -> int | None:
    """How much it has written, to files of any kind."""
    return counter(read(f"/proc/{pid}/io"), b"wchar:")


def charged_bytes(pid: int) -> int:
    """A process's fair share of memory, less mapped files, which the kernel can drop."""
    rollup = read(f"/proc/{pid}/smaps_rollup")
    share = counter(rollup, b"Pss:")
    if share is None:
        return resident_bytes(pid)
    return (share - (counter(rollup, b"Pss_File:") or 0)) * 1024
