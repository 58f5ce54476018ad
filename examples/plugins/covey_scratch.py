"""Scratch disks as devices. Each folder in $SCRATCH_DISKS is one disk.

    pip install ./examples/plugins
    SCRATCH_DISKS=/mnt/scratch covey up
    covey run --device scratch=1 -- sh -c 'echo $SCRATCH'

A process gets an empty folder on each of its disks, which is removed when it ends.
"""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from covey_schemas.nodes import Device
from covey_schemas.resources import Assigned


class ScratchDisks:
    """The device plugin, which runs on each node."""

    unassigned = {"SCRATCH": ""}

    def __init__(self) -> None:
        self._root = Path(os.environ.get("SCRATCH_DISKS", "/mnt/scratch"))

    def devices(self) -> list[Device]:
        return [
            Device(
                "scratch",
                disk.name,
                memory=shutil.disk_usage(disk).total >> 20,
                withheld=None if os.access(disk, os.W_OK) else f"{disk} is read-only",
            )
            for disk in sorted(self._root.glob("*/"))
        ]

    def assign(
        self, process: str, held: Sequence[Assigned], visible: Sequence[Assigned]
    ) -> dict[str, str]:
        folders = [self._root / disk.id / process for disk in held]
        for folder in folders:
            folder.mkdir(exist_ok=True)
        return {"SCRATCH": ":".join(map(str, folders))}

    def release(self, process: str, held: Sequence[Assigned]) -> None:
        for disk in held:
            if (folder := self._root / disk.id / process).exists():
                shutil.rmtree(folder)


def largest_first(free: Sequence[Device], count: int, topology: str) -> list[str]:
    """The chooser, which runs in the services: the largest disks, and of equals the last."""
    ranked = sorted(free, key=lambda disk: (disk.memory or 0, disk.id), reverse=True)
    return [disk.id for disk in ranked[:count]]
