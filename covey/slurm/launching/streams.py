"""Carries a step's output to srun's own streams or to files, and srun's input to its tasks."""

import asyncio
import os
import sys
from contextlib import aclosing

from covey.cli.terminal import descriptors
from covey.cli.terminal.input_relay import has_input
from covey.client.beside import Group
from covey.slurm.launching.files import open_output, read_open_mode
from covey.slurm.notation import fill_path, path_values
from covey.slurm.options import Given

_LONGEST_LINE = 1 << 16
_READ_BYTES = 1 << 16


class Outputs:
    """Opens the files at once, so that a bad path starts nothing. Tasks' lines stay whole."""

    def __init__(self, given: Given, environments: list[dict[str, str]]) -> None:
        mode = given.read("open-mode", read_open_mode)
        append = environments[0].get("SLURM_OPEN_MODE") == "a" if mode is None else mode
        out = given.text("output", "all")
        patterns = {"stdout": (out, 1), "stderr": (given.text("error", out), 2)}
        opened: dict[str, int] = {}
        self._to: dict[tuple[int, str], int] = {}
        for task, env in enumerate(environments):
            for stream, (pattern, own) in patterns.items():
                # The terminal is the first task's alone.
                pattern = "none" if task and "pty" in given else pattern
                path = fill_path(pattern, path_values(env))
                if path not in opened and pattern.lower() != "all":
                    opened[path] = open_output(path, append)
                self._to[task, stream] = opened.get(path, own)
        self._width = len(str(len(environments) - 1)) if "label" in given else 0
        is_raw = "unbuffered" in given or "pty" in given or len(environments) == 1
        self._by_line = bool(self._width) or not is_raw
        self._rests: dict[tuple[int, str], bytes] = {}

    async def carry(self, group: Group) -> None:
        async with aclosing(group.output()) as pieces:
            async for piece in pieces:
                source: tuple[int, str] = piece.member, piece.stream
                data = piece.data
                if self._by_line:
                    data = self._rests.pop(source, b"") + data
                    cut = max(data.rfind(b"\n"), -1 if self._width else data.rfind(b"\r")) + 1
                    if len(data) - cut < _LONGEST_LINE:
                        data, self._rests[source] = data[:cut], data[cut:]
                await self._write(source, data)
        for source, rest in sorted(self._rests.items()):
            await self._write(source, rest)

    async def _write(self, source: tuple[int, str], data: bytes) -> None:
        if data and self._width:
            label = b"%*d: " % (self._width, source[0])
            data = b"".join(label + line + b"\n" for line in data.removesuffix(b"\n").split(b"\n"))
        if data:
            await descriptors.write([(self._to[source], data)])


def readers(given: Given, tasks: int) -> list[int]:
    """The tasks that get srun's input. A file that --input names becomes that input."""
    source = given.text("input", "all")
    if source.isdecimal():
        return [task for task in range(tasks) if str(task) == source]
    if source.lower() not in ("all", "none"):
        os.dup2(os.open(source, os.O_RDONLY), sys.stdin.fileno())
    return list(range(tasks)) if source.lower() != "none" and has_input() else []


async def feed(group: Group, tasks: list[int]) -> None:
    """Give each of these tasks all of the input, for as long as any takes it."""
    while tasks:
        data = await descriptors.read_input(_READ_BYTES, os.isatty(descriptors.STDIN))
        taken = await asyncio.gather(*(group.write(task, data, not data) for task in tasks))
        tasks = [task for task, takes in zip(tasks, taken, strict=True) if takes and data]
