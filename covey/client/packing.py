"""Packs a folder for `sync`. The same names, bytes and execute bits give the same archive."""

import gzip
import os
import stat
import tarfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO, NamedTuple

from pathspec import GitIgnoreSpec

from covey_schemas import limits
from covey_schemas.errors import UsageError

_LARGEST_SHOWN = 5

_Rules = list[tuple[str, GitIgnoreSpec]]
"""Each .gitignore with its folder, innermost first."""


class Member(NamedTuple):
    """A file, folder or link, by its name below the packed folder."""

    name: str
    mode: int
    size: int


def pack(folder: Path, sink: IO[bytes], progress: Callable[[int, int], None]) -> None:
    """Write a .tar.gz of what git would not ignore. Limits are checked before a file is read."""
    try:
        folder = folder.resolve()
        members = select(folder)
        done, total = 0, sum(member.size for member in members)
        with (
            gzip.GzipFile("", "wb", compresslevel=1, fileobj=sink, mtime=0) as zipped,
            tarfile.open(fileobj=zipped, mode="w") as archive,
        ):
            for member in members:
                _add(archive, folder, member)
                if done := done + member.size:
                    progress(done, total)
    except OSError as error:
        raise UsageError(
            f"sync: cannot pack {os.fspath(error.filename or folder)!r}: {error.strerror or error}."
        ) from None


def select(folder: Path) -> list[Member]:
    """What the archive of a folder holds, in order."""
    members: list[Member] = []
    for member in _walk(str(folder), "", _outer_rules(folder)):
        members.append(member)
        if len(members) > limits.SYNC_FILES:
            raise UsageError(
                f"sync: {folder} has over {limits.SYNC_FILES:,} files, which is the limit; "
                f"counting stopped in {member.name.partition('/')[0]!r}. Add some to .gitignore."
            )
    if (total := sum(member.size for member in members)) > limits.SYNC_BYTES:
        largest = sorted(members, key=lambda member: -member.size)[:_LARGEST_SHOWN]
        named = ", ".join(f"{one.name!r} ({_mebibytes(one.size)})" for one in largest if one.size)
        raise UsageError(
            f"sync: {folder} holds {_mebibytes(total)}, and the limit is "
            f"{_mebibytes(limits.SYNC_BYTES)}. The largest files are {named}. "
            "Add some to .gitignore; nodes can hold data with --dataset."
        )
    return members


def _mebibytes(size: int) -> str:
    return f"{size / 2**20:,.1f} MiB"


def _rules_of(folder: str) -> _Rules:
    path = Path(folder, ".gitignore")
    if not path.is_file():
        return []
    lines = path.read_text("utf-8-sig", "surrogateescape").splitlines()
    try:
        return [(os.path.join(folder, ""), GitIgnoreSpec.from_lines(lines))]
    except ValueError as error:
        raise UsageError(f"sync: {path}: {error}. Mend or remove that line.") from None


def _outer_rules(folder: Path) -> _Rules:
    """Those of the repository around the folder, less any that ignores the folder itself."""
    rules: _Rules = []
    for inner in (folder, *folder.parents):
        if (inner / ".git").exists():
            return [rule for rule in rules if not _ignored(f"{folder}/", [rule])]
        rules += _rules_of(str(inner.parent))
    return []


def _ignored(path: str, rules: _Rules) -> bool:
    verdicts = (spec.check_file(path.removeprefix(base)).include for base, spec in rules)
    return next((verdict for verdict in verdicts if verdict is not None), False)


def _walk(folder: str, prefix: str, rules: _Rules) -> Iterator[Member]:
    rules = _rules_of(folder) + rules
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        is_folder = entry.is_dir(follow_symlinks=False)
        if entry.name == ".git" or _ignored(entry.path + "/" * is_folder, rules):
            continue
        name, status = prefix + entry.name, entry.stat(follow_symlinks=False)
        if is_folder or entry.is_symlink():
            yield Member(name, status.st_mode, 0)
        elif entry.is_file():
            yield Member(name, status.st_mode, status.st_size)
        if is_folder:
            yield from _walk(entry.path, name + "/", rules)


def _add(archive: tarfile.TarFile, folder: Path, member: Member) -> None:
    path, header = folder / member.name, tarfile.TarInfo(member.name)
    header.mode = 0o755 if member.mode & stat.S_IXUSR else 0o644
    if stat.S_ISREG(member.mode):
        header.size = member.size
        with path.open("rb") as file:
            archive.addfile(header, file)
        return
    header.type = tarfile.DIRTYPE
    if stat.S_ISLNK(member.mode):
        target = Path(os.path.realpath(path))
        if not target.is_relative_to(folder):
            raise UsageError(
                f"sync: {member.name!r} is a link to {str(target)!r}, outside {folder}. "
                "Add it to .gitignore, or copy what it points to."
            )
        header.type, header.linkname = tarfile.SYMTYPE, os.path.relpath(target, path.parent)
    archive.addfile(header)
