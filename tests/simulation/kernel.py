"""A model of one machine's kernel: processes, signals, a disk and local sockets."""

import errno
import io
import signal
from collections import Counter
from dataclasses import dataclass, field

from covey_node import procfs
from tests.simulation import stalls
from tests.simulation.clock import EPOCH, Event, Task, require

SIGNALS, LISTENER, CLIENT = 3, 4, 5


class Killed(BaseException):
    """The keeper died inside a system call."""


@dataclass
class Process:
    id: str
    pid: int
    born: int
    mark: int
    devices: list
    ports: list
    user: str | None
    stubborn: bool
    orphaned: bool = False
    signals: Counter = field(default_factory=Counter)


class Kernel:
    """`Kernel.current` is the machine whose code runs now."""

    current = None

    def __init__(self, world, name):
        self.world, self.name = world, name
        self.skew = world.skew()
        self.disk = {}
        self.full_until = 0
        self.fuse = None
        """How many more writes and spawns the keeper survives."""
        self.tasks = []
        self.listeners, self.touches = {}, Counter()
        self.boots = 0
        self.boot()

    def boot(self):
        self.boots += 1
        self.booted = self.world.clock.now
        self.processes = {}
        self.zombies = []
        self.callers = []

    def after(self, seconds, callback, *arguments):
        self.world.clock.after(seconds, self.run, callback, *arguments)

    def run(self, callback, *arguments):
        Kernel.current = self
        callback(*arguments)

    def start_task(self, coroutine):
        self.tasks.append(Task(self, coroutine))
        return self.tasks[-1]

    async def sleep(self, seconds):
        alarm = Event()
        self.world.clock.after(seconds, alarm.set)
        await alarm.wait()

    def time(self):
        return EPOCH + self.world.clock.now + self.skew

    def wake_keeper(self):
        raise NotImplementedError

    def spawn(self, plan, entry, user):
        """The command is `work SECONDS CODE [stubborn]`. A shell holds a slot, for ever."""
        self._burn_fuse()
        command = ["work", "1e9", "0", "stubborn"] if plan.command[0] == "sh" else plan.command
        if command[0] not in ("work", *stalls.PROGRAMS):
            raise FileNotFoundError
        # The lowest free pid, so that pids are reused at once.
        used = {*self.processes, *(pid for pid, _ in self.zombies)}
        entry.pid = next(pid for pid in range(100, 10_000) if pid not in used)
        entry.born = int((self.world.clock.now - self.booted) * 1e6)
        holds = plan.devices, plan.ports, user
        process = Process(plan.id, entry.pid, entry.born, entry.mark, *holds, len(command) > 3)
        self.processes[process.pid] = process
        self.world.auditor.started(self, process)
        self.world.tally["processes beside"] += plan.beside is not None
        if plan.stall is not None:
            self.world.auditor.stalls.watch(process, plan.stall)
        if command[0] != "work":
            stalls.beat(self, process, command[0], int(plan.env.get(b"COVEY_RANK", 0)))
        seconds = float(command[1]) * self.world.random.uniform(0.5, 1)
        self.after(seconds, self._exit, process, int(command[2]))
        self._burn_fuse()

    def send(self, target, *numbers):
        process = self.processes.get(target.pid)
        if process is not None and process.born == target.born:
            for number in numbers:
                self.world.auditor.changes.signalled(process, number)
                if number == signal.SIGKILL or (number == signal.SIGTERM and not process.stubborn):
                    self.after(self.world.latency(), self._exit, process, -number)

    def inspect(self, pid):
        process = self.processes.get(pid)
        return process and procfs.Process(pid, process.born, 1, pid, False)

    def waitpid(self):
        return self.zombies.pop(0) if self.zombies else (0, 0)

    def busy_ports(self, ports):
        bound = {port for process in self.processes.values() for port in process.ports}
        return [port for port in ports if port in bound or port == self.world.foreign_port]

    def write(self, file, data):
        self._burn_fuse()
        if self.world.clock.now < self.full_until:
            file += data[: self.world.random.randrange(len(data))]
            raise OSError(errno.ENOSPC, "No space left on device")
        file += data
        return len(data)

    def _exit(self, process, code):
        if self.processes.get(process.pid) is process:
            del self.processes[process.pid]
            self.world.auditor.ended(self, process, code)
            if not process.orphaned:
                self.zombies.append((process.pid, code))
                self.wake_keeper()

    def _burn_fuse(self):
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                self.fuse = None
                raise Killed


class File:
    """A path on a kernel's disk, with the few methods of Path that the node uses."""

    def __init__(self, disk, name):
        self._disk, self.name = disk, name

    def __truediv__(self, name):
        return File(self._disk, name)

    def with_suffix(self, suffix):
        return File(self._disk, self.name + suffix)

    def create(self):
        self._disk[self.name] = bytearray()
        return self._disk[self.name]

    def open(self, mode):
        require(mode == "rb", f"the simulated disk has no mode {mode}")
        if self.name not in self._disk:
            raise FileNotFoundError(self.name)
        return io.BytesIO(self._disk[self.name])

    def replace(self, other):
        self._disk[other.name] = self._disk.pop(self.name)

    def unlink(self, missing_ok):
        self._disk.pop(self.name, None)


class Socket:
    """Between runtime and keeper: a socket for the keeper, a reader and writer for the runtime."""

    def __init__(self, kernel):
        self._kernel = kernel
        self.requests, self._replies = bytearray(), bytearray()
        self.closed = False
        self._readable = Event()

    def fileno(self):
        return CLIENT

    def setblocking(self, flag):
        """It never blocks."""

    def recv(self, most):
        data, self.requests = self.requests[:most], self.requests[most:]
        return data

    def send(self, data):
        self._replies += data
        self._kernel.after(self._kernel.world.hop(), self._readable.set)
        return len(data)

    def write(self, data):
        self.requests += data
        self._kernel.wake_keeper()

    async def readexactly(self, size):
        while len(self._replies) < size:
            if self.closed:
                raise EOFError
            self._readable.clear()
            await self._readable.wait()
        data, self._replies = self._replies[:size], self._replies[size:]
        return data

    def is_closing(self):
        return self.closed

    def close(self):
        self.closed = True
        self._readable.set()
        self._kernel.wake_keeper()
