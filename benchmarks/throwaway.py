"""A cluster that lasts as long as one benchmark."""

import compileall
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path

import psutil

COVEY = str(Path(sys.executable).with_name("covey"))


def covey_command(*arguments: object) -> str:
    """Run the command line, and return what it printed."""
    command = [COVEY, *map(str, arguments)]
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL)


@contextlib.contextmanager
def cluster(*options: object) -> Iterator[None]:
    """An embedded cluster as shipped, which COVEY_HOME selects meanwhile."""
    # An installed covey has its bytecode, but a checkout under PYTHONDONTWRITEBYTECODE has none.
    for package in ("covey", "covey_schemas", "covey_bus", "covey_services", "covey_node"):
        compileall.compile_dir(import_module(package).__path__[0], quiet=1)
    with tempfile.TemporaryDirectory() as home:
        for name in ("COVEY_URL", "COVEY_TOKEN"):
            os.environ.pop(name, None)
        os.environ["COVEY_HOME"] = home
        try:
            covey_command("up", *options)
            yield
        finally:
            covey_command("down")


def part(name: str) -> psutil.Process:
    """One of the cluster's processes, such as `services` or `node`."""
    return psutil.Process(json.loads(covey_command("status", "--json"))["pids"][name])


def mebibytes(process: psutil.Process) -> float:
    """A process's resident memory."""
    return process.memory_info().rss / 2**20


@contextlib.contextmanager
def peak_memory(process: psutil.Process) -> Iterator[list[float]]:
    """Samples in MiB of a process with its children, in which a shared page counts once."""
    samples: list[float] = []
    done = threading.Event()

    def watch() -> None:
        while not done.wait(0.5):
            with contextlib.suppress(psutil.NoSuchProcess):
                own = sum(child.memory_full_info().uss for child in process.children())
                samples.append(mebibytes(process) + own / 2**20)

    watcher = threading.Thread(target=watch)
    watcher.start()
    try:
        yield samples
    finally:
        done.set()
        watcher.join()
