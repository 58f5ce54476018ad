"""Runs one of the commands, and ends it as Slurm's would."""

import gc
import os
import signal
import sys
from collections.abc import Awaitable, Callable
from contextlib import suppress
from importlib import import_module
from typing import TYPE_CHECKING, NoReturn, TypeVar

from covey.cli.terminal.text import plain
from covey.slurm import COMMANDS, VERSION
from covey.slurm.options import BadOption
from covey_schemas.errors import CoveyError

if TYPE_CHECKING:
    from covey.client.cluster import AsyncCluster

T = TypeVar("T")

_command = "slurm"


def run(command: str, arguments: list[str]) -> NoReturn:
    """Exits with what the command's `main` returns."""
    global _command
    _command = command
    try:
        code = 0
        if arguments in (["-V"], ["--version"]):
            print(f"slurm {VERSION}")
        else:
            code = import_module(f"covey.slurm.{COMMANDS[command]}.{command}").main(arguments)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        code = 128 + signal.SIGPIPE
    except KeyboardInterrupt:
        code = 128 + signal.SIGINT
    except OSError as error:
        is_plain = error.strerror and error.filename
        say(f"error: {error.filename}: {error.strerror}" if is_plain else f"error: {error}")
        code = 1
    except CoveyError as error:
        for line in str(error).split("\n"):
            say(f"error: {line}")
        is_launcher = COMMANDS[command] == "launching"
        code = 255 if is_launcher and isinstance(error, BadOption) else 1
    with suppress(OSError):
        sys.stdout.flush()
    # Taking the interpreter apart would be a tenth of the command's time.
    os._exit(code)


def say(text: str) -> None:
    """One line on stderr, under the command's name."""
    with suppress(OSError):
        print(f"{_command}: {plain(text)}", file=sys.stderr, flush=True)


def connected(body: "Callable[[AsyncCluster], Awaitable[T]]") -> T:
    """Run the body of a command with a connection to the cluster."""
    # `scontrol show hostnames` needs neither, and they take most of a command's time.
    import asyncio

    from covey.client.cluster import AsyncCluster

    if COMMANDS[_command] == "launching":
        # These may last, while the others end before any garbage matters.
        gc.freeze()
        gc.enable()

    async def work() -> T:
        cluster = AsyncCluster()
        cluster.link.announce = say
        async with cluster:
            return await body(cluster)

    return asyncio.run(work())
