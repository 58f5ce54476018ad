"""What outlasts a provisioner: its name, and its nodes' names. A lock keeps it to one."""

import fcntl
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Literal

import msgspec

from covey import access
from covey_schemas.base import Name
from covey_schemas.errors import CoveyError

VERSION = 1


class Entry(msgspec.Struct, frozen=True):
    kind: Name
    provider: Literal["command", "slurm"]


class _Versioned(msgspec.Struct):
    version: int


class Stored(_Versioned):
    provisioner: Name
    nodes: dict[Name, Entry] = {}


def folder_of(file: Path) -> Path:
    """Any path to a file leads to the same folder."""
    digest = hashlib.sha256(os.fsencode(file.resolve())).hexdigest()
    return access.home() / "provision" / digest[:16]


@contextmanager
def held(folder: Path, file: Path) -> Iterator[Stored]:
    """Be the only provisioner of a file. The kernel frees the lock when its holder dies."""
    for one in (folder.parent.parent, folder.parent, folder):
        one.mkdir(mode=0o700, parents=True, exist_ok=True)
    with (folder / "lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CoveyError(f"`covey provision` already runs for {file}. Stop it first.") from None
        save(folder, stored := read(folder / "state.json"))
        yield stored


def read(path: Path) -> Stored:
    try:
        text = path.read_bytes()
        if (version := msgspec.json.decode(text, type=_Versioned).version) > VERSION:
            problem = f"{path} has version {version}, and this covey reads up to {VERSION}."
            raise CoveyError(f"{problem} Upgrade covey.")
        return msgspec.json.decode(text, type=Stored)
    except FileNotFoundError:
        return Stored(VERSION, secrets.token_hex(8))
    except msgspec.DecodeError as error:
        raise CoveyError(
            f"{path} is damaged ({error}). Delete it: nodes are found again once they have joined."
        ) from None


def save(folder: Path, stored: Stored) -> None:
    """Whole or not at all, and on the disk before anything is started."""
    with (draft := folder / "state.new").open("wb") as file:
        file.write(msgspec.json.encode(stored))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(folder / "state.json")
