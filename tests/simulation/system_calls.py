"""Points the node's modules at the simulated kernel. All else is real, but for the task driver."""

import math
import os
import select
import signal
import socket
from contextlib import ExitStack, contextmanager, nullcontext
from types import SimpleNamespace as Module
from unittest.mock import patch

from covey_node import journal
from covey_node.accounts import Account
from covey_node.keeper import forest, progress, server, trees
from covey_node.keeper.images import machinery
from covey_node.procfs import Traits
from covey_node.runtime import ending, keeper_client, launches, lifecycle, node, plans, stalls
from tests.simulation.clock import Event
from tests.simulation.driver import nothing
from tests.simulation.kernel import CLIENT, LISTENER, SIGNALS, Kernel
from tests.simulation.stalls import take_samples


async def yes(*_):
    return True


def constants(module):
    return {name: value for name, value in vars(module).items() if name.isupper()}


def mark_of(pid):
    return Kernel.current.processes[pid].mark


def inspect_all(pids):
    return list(filter(None, map(Kernel.current.inspect, pids)))


async def to_thread(function, *arguments):
    await Kernel.current.sleep(Kernel.current.world.latency())
    return function(*arguments)


class Accounts:
    """Everyone has one. A launch must sometimes wait for the directory service."""

    def __init__(self, _allow_system):
        self._random = Kernel.current.world.random

    def is_fresh(self, _name):
        return self._random.random() < 0.7

    def look_up(self, name):
        return Account(name, 1000, 1000, (), b"/home")


class Poll:
    register = unregister = nothing

    def poll(self, _timeout):
        return [(descriptor, select.POLLIN) for descriptor in Kernel.current.ready()]


class Listener:
    bind = listen = nothing

    def __init__(self, _family):
        self._kernel = Kernel.current

    def fileno(self):
        return LISTENER

    def accept(self):
        return self._kernel.callers.pop(0), None


class Inventory:
    links, usage = {}, []
    recheck = release = nothing

    def __init__(self, *_):
        self.devices = Kernel.current.offer.devices

    def prepare(self, specs):
        return []

    def numa(self, devices):
        return ()

    def variables(self, spec, fenced=None):
        return {}


TIME = Module(time=lambda: Kernel.current.time(), monotonic=lambda: Kernel.current.world.clock.now)
OS = Module(
    **constants(os),
    path=Module(join=os.path.join, normpath=os.path.normpath),
    fsencode=os.fsencode,
    environb={},
    getcwdb=lambda: b"/",
    getpid=lambda: 1,
    urandom=lambda size: Kernel.current.world.random.randbytes(size),
    waitpid=lambda *_: Kernel.current.waitpid(),
    waitstatus_to_exitcode=lambda status: status,
    open=lambda path, *_: path.create(),
    write=lambda file, data: Kernel.current.write(file, data),
    close=nothing,
    chmod=nothing,
    pipe2=lambda _: (SIGNALS, CLIENT + 1),
    read=lambda *_: bytes([signal.SIGCHLD]),
)
PROCFS = Module(
    new_mark=lambda: 1 + Kernel.current.world.random.getrandbits(56),
    own_children=list,
    mark_of=mark_of,
    inspect=lambda pid: Kernel.current.inspect(pid),
    family=inspect_all,
    traits=lambda _: Traits(),
    read=lambda _: b"",
    everyone=lambda: inspect_all(Kernel.current.processes),
    send=lambda *arguments: Kernel.current.send(*arguments),
)
ASYNCIO = Module(
    Event=Event,
    sleep=lambda seconds: Kernel.current.sleep(seconds),
    ensure_future=lambda coroutine: Kernel.current.start_task(coroutine),
    open_unix_connection=lambda _, limit: Kernel.current.call_keeper(),
    to_thread=to_thread,
)
QUIET = Module(info=nothing, warning=nothing)

REPLACED = {
    forest: {
        "os": OS,
        "time": TIME,
        "procfs": PROCFS,
        "OutputGuard": lambda _: Module(due=math.inf, ended=nothing, refusal=nothing),
    },
    trees: {"time": TIME, "procfs": PROCFS},
    progress: {
        "ProgressFiles": lambda _: Module(
            make=lambda _: b"/progress", stamp=lambda id: Kernel.current.touches[id], remove=nothing
        )
    },
    stalls: {
        "asyncio": ASYNCIO,
        "sampling": Module(take=lambda pids, *_: take_samples(Kernel.current, pids)),
    },
    machinery: {"procfs": PROCFS},
    journal: {"os": OS, "time": TIME, "boot_id": lambda: str(Kernel.current.boots)},
    server: {
        "short_path": nullcontext,
        "os": OS,
        "time": TIME,
        "select": Module(**constants(select), poll=Poll),
        "signal": Module(**constants(signal), signal=nothing, set_wakeup_fd=nothing),
        "socket": Module(AF_UNIX=socket.AF_UNIX, socket=Listener),
    },
    keeper_client: {"asyncio": ASYNCIO, "time": TIME, "short_path": nullcontext},
    keeper_client.KeeperClient: {"_start_keeper": lambda *_: Kernel.current.start_keeper()},
    plans: {"os": OS},
    launches: {"asyncio": ASYNCIO},
    ending: {"asyncio": ASYNCIO, "time": TIME},
    lifecycle: {"_log": QUIET},
    node: {
        "os": OS,
        "time": TIME,
        "asyncio": ASYNCIO,
        "Inventory": Inventory,
        "Accounts": Accounts,
        "Logins": lambda *_: Module(path="/logins"),
        "owners": Module(mark=nothing, left_by=nothing),
        "Bundles": nothing,
        "Locker": lambda *_: Module(path=b"/locker", take=list, confirm=nothing),
        "Datasets": lambda held, _, guarded: Module(held=held),
        "PartitionLists": lambda _: Module(
            remember=nothing, variables=lambda _: {}, read_by=nullcontext
        ),
        "Streams": lambda *_: Module(wake=nothing),
        "topology": Module(is_declared=yes, private_key=yes),
        "machine": Module(
            address_towards=lambda _: Kernel.current.name,
            network_variables=lambda _: {},
            busy_ports=lambda ports: Kernel.current.busy_ports(ports),
        ),
    },
}


@contextmanager
def simulated():
    with ExitStack() as stack:
        for module, names in REPLACED.items():
            stack.enter_context(patch.multiple(module, **names))
        yield
