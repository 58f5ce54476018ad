"""Checks of this machine and the selected cluster, each with the remedy for what it finds."""

import asyncio
import os
import shutil
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Literal

import msgspec
import psutil

from covey import access
from covey.local import disk
from covey.local.account import as_owner, is_multi_user, is_roots_node
from covey.local.broker import config
from covey.local.broker.download import rabbitmq_prefix
from covey.local.damage.checks import Survey
from covey.local.damage.home_files import lasting_damage, misplaced, remade_damage
from covey.local.findings import RESTART, Damaged
from covey.local.options import read_options
from covey.local.people import places
from covey.local.probe import check_broker, probe
from covey.local.state import log_path, read_state
from covey.local.status import Status, prefix_of, read_status
from covey.replay.checking import find_damage
from covey_bus.urls import redact
from covey_node import journal
from covey_schemas import fences, senders
from covey_schemas.errors import CoveyError
from covey_schemas.nodes import NodeView

GIB = 2**30
FEW_OPEN_FILES = 4096
_MOST_NAMED = 5
NETWORK_FILE_SYSTEMS = {"nfs", "nfs4", "cifs", "lustre", "gpfs", "beegfs", "ceph", "fuse.sshfs"}


class Check(msgspec.Struct, frozen=True):
    name: str
    status: Literal["ok", "warn", "fail"]
    detail: str
    remedy: str | None = None


def examine() -> Iterator[Check]:
    home = access.home()
    nearest = next(path for path in (home, *home.parents) if os.path.exists(path))
    if is_multi_user(home) and os.geteuid() != 0 and not access.is_remote():
        remedy = "Run `sudo covey doctor`, or unset COVEY_HOME to check the cluster as its user."
        yield Check("home", "warn", f"only root can check {home}", remedy)
        yield from _install(rabbitmq_prefix(multi_user=True))
        return
    yield (home_check := _home(home, nearest))
    if home_check.status == "fail":
        return
    yield _disk(nearest)
    yield _open_files(home)
    if access.is_remote():
        yield from (earlier := list(_guarded("broker", _cluster())))
    else:
        yield _rabbitmq(_prefix(home))
        yield from (earlier := list(_guarded("cluster", _local(home))))
        yield from _guarded("config", _config(home))
        yield from _guarded("options", _options(home))
        yield from _guarded("data", _data(home))
    yield from _guarded("journal", _journals(home))
    if any(check.name == "broker" and check.status == "ok" for check in earlier):
        yield from _guarded("log", _log())
    if is_multi_user(home) or is_roots_node(home):
        yield from _install(_prefix(home))
    elif access.login_socket():
        yield from _install(rabbitmq_prefix(multi_user=True))


def _prefix(home: Path) -> Path:
    with suppress(CoveyError):
        if state := read_state(home):
            return prefix_of(state)
    return rabbitmq_prefix(is_multi_user(home))


def _install(prefix: Path) -> Iterator[Check]:
    """Root runs this code, so whoever can change it can become root."""
    if os.geteuid() != 0 and Path(__file__).stat().st_uid == os.geteuid():
        remedy = "Root must not run it. `sudo covey doctor` checks the one that the node runs."
        yield Check("install", "warn", "this covey is your own", remedy)
        return
    found = list(islice(places.loopholes(places.installation(prefix)), _MOST_NAMED))
    remedy = "Give it to root, with `chown -R root:root` and `chmod -R go-w`, or install elsewhere."
    yield from (Check("install", "fail", loophole, remedy) for loophole in found)
    if not found:
        yield Check("install", "ok", "only root can change Python, its packages and RabbitMQ")


def _guarded(name: str, checks: Iterator[Check]) -> Iterator[Check]:
    """A check that cannot be made is a finding, and the others go on."""
    try:
        yield from checks
    except Damaged as finding:
        yield Check(name, "fail", finding.detail, finding.remedy)
    except (CoveyError, OSError) as error:
        yield Check(name, "fail", str(error))


def _local(home: Path) -> Iterator[Check]:
    status = read_status(home)
    yield _local_cluster(home, status)
    if status.state != "down":
        yield from _guarded("broker", _cluster())


def _config(home: Path) -> Iterator[Check]:
    found = [Check("config", "fail", one.detail, one.remedy) for one in lasting_damage(home)]
    yield from found
    if not any(misplaced(home)):
        with as_owner(home / "broker"):
            remade = list(remade_damage(home))
        for path in remade:
            found.append(Check("config", "warn", f"{path} is damaged or gone", RESTART))
            yield found[-1]
    if not found and (home / "broker").exists():
        yield Check("config", "ok", "the settings, tokens and certificates are whole")


def _options(home: Path) -> Iterator[Check]:
    if read_options(home):
        yield Check("options", "ok", "the next `covey up` has those of the last")


def _journals(home: Path) -> Iterator[Check]:
    for path in sorted(home.glob("nodes/*/journal")):
        problem = journal.damage(path)
        yield Check("journal", "fail", problem) if problem else Check("journal", "ok", str(path))


def _log() -> Iterator[Check]:
    if problem := asyncio.run(find_damage(access.broker_url())):
        yield Check("log", "fail", problem)
    else:
        yield Check("log", "ok", "the services can read it")


def _data(home: Path) -> Iterator[Check]:
    found = _survey(home)
    if found:
        # A running broker may have deleted or begun a file meanwhile, but damage stays.
        first = {one.path for one in found}
        found = [one for one in _survey(home) if one.path in first]
    yield from (Check("data", "fail", one.detail, one.remedy) for one in found)
    if not found and (home / "broker").exists():
        yield Check("data", "ok", "the broker's files are whole")


def _survey(home: Path) -> list[Damaged]:
    running = False
    with suppress(CoveyError):
        running = read_status(home).pids["broker"] is not None
    with as_owner(home / "broker"):
        return Survey(home, everything=True, running=running).findings()


def _home(home: Path, nearest: Path) -> Check:
    if not (nearest.is_dir() and os.access(nearest, os.R_OK | os.W_OK | os.X_OK)):
        remedy = "Set COVEY_HOME to a folder that you can write to."
        return Check("home", "fail", f"cannot write to {home}", remedy)
    real = nearest.resolve()
    mounts = [m for m in psutil.disk_partitions(all=True) if real.is_relative_to(m.mountpoint)]
    mount = max(mounts, key=lambda mount: len(mount.mountpoint), default=None)
    if mount and mount.fstype in NETWORK_FILE_SYSTEMS:
        remedy = "Set COVEY_HOME to a local disk: it is faster, and each machine needs its own."
        return Check("home", "warn", f"{home} is on {mount.fstype}", remedy)
    is_shared = is_multi_user(home) or is_roots_node(home)
    mode = 0o711 if is_shared else 0o700
    if nearest == home and home.stat().st_mode & 0o077 & ~mode:
        return Check("home", "warn", f"other users can open {home}", f"Give it mode {mode:o}.")
    if is_shared and (loophole := next(places.loopholes([home], deep=False), None)):
        return Check("home", "fail", loophole, "Give it to root, and run `chmod go-w` on it.")
    return Check("home", "ok", str(home))


def _disk(folder: Path) -> Check:
    free = shutil.disk_usage(folder).free
    detail = f"{free / GIB:.2f} GiB free in {folder}"
    if free >= GIB:
        return Check("disk", "ok", detail)
    remedy = "Free some space. With less than 50 MB, the broker accepts no messages."
    return Check("disk", "fail" if free < disk.ALARM else "warn", detail, remedy)


def _open_files(home: Path) -> Check:
    possible = config.open_files()
    limit, subject = possible, "a broker started from here"
    with suppress(CoveyError, psutil.Error):
        if not access.is_remote() and (pid := read_status(home).pids["broker"]):
            with as_owner(home / "broker"):
                limit, subject = psutil.Process(pid).rlimit(psutil.RLIMIT_NOFILE)[0], "the broker"
    detail = f"{subject} may open {limit} files"
    if limit >= FEW_OPEN_FILES:
        return Check("files", "ok", detail)
    if possible >= FEW_OPEN_FILES:
        remedy = f"`covey down` and `covey up` from here give it {possible}."
    else:
        remedy = f"Raise the hard limit (`ulimit -Hn`) to {FEW_OPEN_FILES} before `covey up`."
    return Check("files", "warn", detail, f"Each connection takes one. {remedy}")


def _rabbitmq(prefix: Path) -> Check:
    if not prefix.exists():
        return Check("rabbitmq", "ok", f"not fetched yet; the first `covey up` puts it in {prefix}")
    if not all(os.access(prefix / "bin" / name, os.X_OK) for name in ("erl", "epmd")):
        remedy = (
            "Delete that folder, and `covey up` fetches it again. Its disk must allow programs."
        )
        return Check("rabbitmq", "fail", f"the programs in {prefix} cannot be run", remedy)
    return Check("rabbitmq", "ok", str(prefix))


def _local_cluster(home: Path, status: Status) -> Check:
    if status.state == "down" and is_roots_node(home):
        remedy = "Without COVEY_HOME, `covey doctor` checks that cluster, and the fences."
        return Check("cluster", "warn", "this home is of a node that has joined another", remedy)
    if status.state == "down":
        return Check(
            "cluster", "warn", "not running", status.problem or "Start it with `covey up`."
        )
    if status.state == "unsupervised":
        remedy = "`covey up` restarts it and keeps its jobs."
        return Check("cluster", "fail", "the supervisor has died", remedy)
    for part in status.parts:
        if status.pids[part] is None:
            return Check("cluster", "fail", f"{part} is not running", f"See {log_path(home, part)}")
    for part, count in status.restarts.items():
        detail = f"up; restarts of {part}: {count}"
        return Check("cluster", "warn", detail, f"See {log_path(home, part)}")
    return Check("cluster", "ok", status.state)


def _cluster() -> Iterator[Check]:
    url = access.broker_url()
    check_broker(url)
    yield Check("broker", "ok", redact(url))

    answers = probe(url, timeout=5, registrar=senders.of_url(url) is not None)
    if answers.problem:
        remedy = "Start the services with `covey up` or `covey service all`."
        with suppress(CoveyError):
            if asyncio.run(find_damage(url)):
                remedy = "They cannot start on this log. See the check `log`."
        yield Check("services", "fail", answers.problem, remedy)
        return
    yield Check("services", "ok", "all four answer")

    ready = [node.name for node in answers.nodes if node.state == "ready"]
    lost = [node.name for node in answers.nodes if node.state == "lost"]
    if not ready:
        yield Check("nodes", "warn", "none is ready, so jobs wait", "Start one with `covey node`.")
    elif lost:
        remedy = "Run `covey node` on each of them again, with a new token if one was revoked."
        yield Check("nodes", "warn", f"{len(ready)} ready; lost: {', '.join(lost)}", remedy)
    else:
        yield Check("nodes", "ok", f"{len(ready)} ready")
    yield from fence_checks(answers.nodes)


def fence_checks(nodes: list[NodeView]) -> Iterator[Check]:
    """One for each set of nodes whose fences hold alike."""
    alike: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for node in nodes:
        if node.fences and node.state != "lost":
            alike.setdefault(tuple(node.fences.items()), []).append(node.name)
    for ways, names in alike.items():
        detail = f"{', '.join(names)}: {', '.join(map('='.join, ways))}"
        if gaps := [fences.WEAKNESSES[way] for _, way in ways if way in fences.WEAKNESSES]:
            remedy = "Run the node under systemd with cgroup v2."
            if (fences.DEVICES, fences.NO_PATH) in ways:
                remedy = "Give declared GPUs a `path`." + f" {remedy}" * (len(gaps) > 1)
            yield Check("fences", "warn", f"{detail}. So {'; '.join(gaps)}", remedy)
        else:
            yield Check("fences", "ok", detail)
