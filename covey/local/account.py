"""The system account that runs a multi-user home's broker and services, and root's acting as it.

The account owns `broker/` and can put anything there, so root touches that folder only `as_owner`.
"""

import os
import pwd
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path

from covey_schemas.errors import CoveyError

_USUAL_NAME = "covey"
_INHERITED = ("COVEY_", "PYTHON", "LANG", "LC_", "TZ", "LD_LIBRARY_PATH", "XDG_CACHE_HOME")


def marker_path(home: Path) -> Path:
    """It holds the account's name, or nothing until the switch to many users is complete."""
    return home / "multi-user"


def recorded_name(home: Path) -> str:
    """Empty also in a home that is not root's, where anyone may have written it."""
    with suppress(OSError):
        if home.stat().st_uid == marker_path(home).lstat().st_uid == 0:
            return marker_path(home).read_text(errors="replace").strip()
    return ""


def is_multi_user(home: Path) -> bool:
    return os.path.lexists(marker_path(home)) or _foreign_owner(home / "broker") is not None


def is_roots_node(home: Path) -> bool:
    """Whether a node here has joined a cluster of many users."""
    return os.geteuid() == 0 and any(home.glob("nodes/*/token"))


def as_owner(folder: Path) -> AbstractContextManager[None]:
    """Have only the rights of the account that root has given `folder` to, if it has."""
    owner = _foreign_owner(folder)
    return _acting(owner.st_uid, owner.st_gid) if owner else nullcontext()


def as_account(account: pwd.struct_passwd) -> AbstractContextManager[None]:
    return _acting(account.pw_uid, account.pw_gid)


def as_self() -> AbstractContextManager[None]:
    """Within `as_owner`, be root again, for a file at the top of the home."""
    return _acting(0, os.getresgid()[2]) if os.geteuid() else nullcontext()


def _foreign_owner(folder: Path) -> os.stat_result | None:
    with suppress(OSError):
        if (status := folder.stat()).st_uid != 0 and folder.parent.stat().st_uid == 0:
            return status
    return None


@contextmanager
def _acting(uid: int, gid: int) -> Iterator[None]:
    """Only the saved id stays root's, and a program that is started meanwhile loses that too."""

    def become(uid: int, gid: int, groups: list[int]) -> None:
        os.setresuid(0, 0, -1)
        os.setgroups(groups)
        os.setresgid(gid, gid, -1)
        os.setresuid(uid, uid, -1)

    if os.getresuid()[2] != 0:
        yield
        return
    before = os.geteuid(), os.getegid(), os.getgroups()
    try:
        become(uid, gid, [])
        yield
    finally:
        become(*before)


def find_or_make(home: Path) -> pwd.struct_passwd:
    name = os.environ.get("COVEY_ACCOUNT", "").strip() or recorded_name(home) or _USUAL_NAME
    other = "Set COVEY_ACCOUNT to the name of a system account that is only for covey."
    try:
        account = pwd.getpwnam(name)
    except (KeyError, ValueError):
        _make(name, other)
        account = pwd.getpwnam(name)
    if 0 in (account.pw_uid, account.pw_gid):
        raise CoveyError(f"the broker must not run as {name}, which has root's ids. {other}")
    if _is_person(name):
        raise CoveyError(f"{name} is a person's account, whose jobs could read the broker. {other}")
    return account


def _is_person(name: str) -> bool:
    """Whether a node would run its jobs."""
    from covey_node.accounts import Accounts

    with suppress(CoveyError):
        return bool(Accounts().look_up(name))
    return False


def _make(name: str, remedy: str) -> None:
    options = ["--system", "--user-group", "--no-create-home", "--home-dir", "/nonexistent"]
    try:
        done = subprocess.run(
            ["useradd", *options, "--shell", "/usr/sbin/nologin", "--", name],
            env={"PATH": "/usr/sbin:/sbin:/usr/bin:/bin"},
            capture_output=True,
            text=True,
        )
        problem = " ".join(done.stderr.split()) if done.returncode else None
    except (OSError, ValueError) as error:
        problem = str(error)
    if problem is not None:
        raise CoveyError(f"cannot make the account {name!r:.60} ({problem}). {remedy}")


def environment(roots: Mapping[str, str]) -> dict[str, str]:
    """What the account's processes get of root's environment, which may hold root's secrets."""
    kept = {name: value for name, value in roots.items() if name.startswith(_INHERITED)}
    return kept | {"PATH": os.defpath, "HOME": "/"}
