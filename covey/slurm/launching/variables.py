"""The variables that Slurm gives a job."""

import os
import socket
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from covey_schemas import environment, ulimits, umask

PYTHON = "COVEY_SLURM_PYTHON"
FOLDER = "COVEY_SLURM_FOLDER"
"""Where the job's steps are booked."""
TASKS = "COVEY_SLURM_TASKS"

BIN = str(Path(__file__).parents[1] / "bin")
_DEFAULTS = environment.DEFAULTS.decode()
_ALWAYS = ("COVEY_", "SLURM")
_OF_A_LOGIN = ("HOME", "USER", "LOGNAME", "SHELL", "LANG", "TZ")


def with_commands(path: str | None) -> dict[str, str]:
    """What lets a job call these commands, whether or not they are installed."""
    folders = (path or "/usr/local/bin:/usr/bin:/bin").split(os.pathsep)
    others = (folder for folder in folders if folder != BIN)
    return {"PATH": os.pathsep.join([BIN, *others]), PYTHON: sys.executable}


def exported(choice: str, variables: Mapping[str, str]) -> dict[str, str]:
    """What --export leaves of `variables`, and what it adds."""
    items = [item for item in choice.split(",") if item]
    words = {item.upper() for item in items}
    kept = {
        name: value
        for name, value in variables.items()
        if "ALL" in words or name in items or name in _OF_A_LOGIN or name.startswith(_ALWAYS)
    }
    return kept | dict(item.split("=", 1) for item in items if "=" in item[1:])


def of_place(job: str, hosts: list[str]) -> dict[str, str]:
    """Those that are known only once a job has its nodes."""
    listed = ",".join(hosts)
    return prefixed(JOB_ID=job, JOBID=job, JOB_NODELIST=listed, NODELIST=listed)


def prefixed(**values: object) -> dict[str, str]:
    """SLURM_ before each name that has a value."""
    return {f"SLURM_{name}": str(one) for name, one in values.items() if one not in (None, "")}


def host_names(nodes: list[str], addresses: list[str]) -> list[str]:
    """What a job calls its nodes. Programs connect to these, and a node's name need not resolve."""
    hosts: dict[str, None] = {}
    places = dict(zip(nodes, addresses, strict=True))
    unknown = {node for node, address in places.items() if not _leads_to(node, address)}
    # Debian leads a machine's own name to loopback. If the others' names work, so will that one,
    # and torchrun knows its machine only by it.
    if len(unknown) == 1 and _leads_to(min(unknown), "127.0.1.1"):
        unknown.clear()
    for node, address in places.items():
        host = address if node in unknown else node
        if host in hosts:
            # Several nodes share a machine.
            free = (f"127.0.{n >> 8}.{n & 255}" for n in range(2, 1 << 16))
            host = next(one for one in free if one not in hosts) if _is_local(host) else node
        hosts[host] = None
    return list(hosts)


def _is_local(address: str) -> bool:
    return address.startswith("127.")


def _leads_to(name: str, address: str) -> bool:
    with suppress(OSError, UnicodeError):
        found = socket.gethostbyname(name)
        return found == address or (_is_local(found) and _is_local(address))
    return False


def for_mpi(env: Mapping[str, str], addresses: list[str]) -> dict[str, str]:
    """What `mpirun` needs on nodes at these addresses, less what the user has set."""
    # Where cores are not fenced, every job on a node would bind to its first ones.
    settings = {
        "PRTE_MCA_hwloc_default_binding_policy": "none",
        "OMPI_MCA_hwloc_base_binding_policy": "none",
    }
    if len(addresses) > 1:
        # Hydra would give every rank the first node's GPUs. srun carries the other variables.
        settings["HYDRA_ENV"] = "none"
    machines = {"" if _is_local(address) else address for address in addresses}
    if len(machines) < len(addresses):
        # Open MPI would mix up the shared memory of two nodes on one machine.
        settings |= {"OMPI_MCA_btl": "^sm,vader", "OMPI_MCA_coll": "^han"}
    if len(machines) == 1 < len(addresses):
        settings["OMPI_MCA_btl_tcp_if_include"] = "lo"
    own = {name: value for name, value in settings.items() if name not in env}
    chosen = [env.get(_DEFAULTS, ""), *map("=".join, own.items())]
    return own | {_DEFAULTS: "\t".join(filter(None, chosen))}


def for_tasks(env: dict[str, str], cpus: int) -> dict[str, str]:
    """Of what covey chose for this node, a task gets its own threads and its node's interface."""
    chosen = dict(item.partition("=")[::2] for item in env.get(_DEFAULTS, "").split("\t"))
    chosen.setdefault(environment.THREADS, "")
    chosen = {name: value for name, value in chosen.items() if env.get(name, value) == value}
    own = {name: str(cpus) for name in chosen if name.endswith("THREADS")}
    local = {name for name in chosen if name.endswith("_IFNAME")}
    items = (f"{n}={value}" for n, value in (chosen | own).items() if value and n not in local)
    kept = {name: value for name, value in env.items() if name not in local}
    return kept | own | {_DEFAULTS: "\t".join(items)}


def of_limits() -> dict[str, str]:
    """What gives a step this process's umask and ulimits."""
    own = {umask.VARIABLE: umask.own(), ulimits.VARIABLE: ulimits.own_as_text()}
    return {name.decode(): value.decode() for name, value in own.items()}
