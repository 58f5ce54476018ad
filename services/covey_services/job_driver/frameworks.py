"""The variables by which each framework's processes find one another."""

from collections.abc import Callable
from typing import NamedTuple

import msgspec

from covey_schemas.ports import endpoint
from covey_schemas.resources import GPU, Assigned

Variables = dict[str, str]


class Rank(NamedTuple):
    """One process, as a framework needs to know it."""

    rank: int
    role: str
    role_rank: int
    """Its number within its role."""
    group: int
    """The number of its node within the job."""
    local_rank: int
    local_size: int
    address: str
    ports: list[int]
    cpus: float
    devices: list[Assigned]


class World(NamedTuple):
    """One attempt. `rendezvous` is the job's own port, on the node of rank 0."""

    job: str
    attempt: int
    ranks: list[Rank]
    rendezvous: int


class Framework(NamedTuple):
    """What a framework needs. `own` gives a process's variables, and its overridable defaults."""

    shared: Callable[[World], Variables] = lambda gang: {}
    own: Callable[[Rank, Variables], tuple[Variables, Variables]] = lambda rank, shared: ({}, {})
    rendezvous_port: bool = False
    port_each: bool = False
    sees_local_devices: bool = False


def endpoints(ranks: list[Rank], which: int) -> dict[str, list[str]]:
    """Each role's processes, at the port with the index `which`."""
    cluster: dict[str, list[str]] = {}
    for rank in ranks:
        cluster.setdefault(rank.role, []).append(endpoint(rank.address, rank.ports[which]))
    return cluster


def _torch_shared(gang: World) -> Variables:
    return {
        "WORLD_SIZE": str(len(gang.ranks)),
        "GROUP_WORLD_SIZE": str(len({rank.group for rank in gang.ranks})),
        "MASTER_ADDR": gang.ranks[0].address,
        "MASTER_PORT": str(gang.rendezvous),
        "TORCHELASTIC_RUN_ID": gang.job,
        "TORCHELASTIC_RESTART_COUNT": str(gang.attempt - 1),
    }


def _torch_own(rank: Rank, shared: Variables) -> tuple[Variables, Variables]:
    own = {
        "RANK": str(rank.rank),
        "LOCAL_RANK": str(rank.local_rank),
        "LOCAL_WORLD_SIZE": str(rank.local_size),
        "GROUP_RANK": str(rank.group),
    }
    # Otherwise Accelerate, finding no accelerator, runs each rank as a world of its own.
    on_cpus = not rank.devices and shared["WORLD_SIZE"] != "1"
    return own, {"ACCELERATE_USE_CPU": "true"} if on_cpus else {}


def _tensorflow_shared(gang: World) -> Variables:
    cluster = endpoints(gang.ranks, -1)
    cluster.pop("evaluator", None)
    return {"TF_CLUSTER": msgspec.json.encode(cluster).decode()}


def _tensorflow_own(rank: Rank, shared: Variables) -> tuple[Variables, Variables]:
    task = {"type": rank.role, "index": rank.role_rank}
    config = {"cluster": msgspec.Raw(shared["TF_CLUSTER"]), "task": task}
    return {"TF_CONFIG": msgspec.json.encode(config).decode()}, {}


def _jax_shared(gang: World) -> Variables:
    return {
        "JAX_COORDINATOR_ADDRESS": endpoint(gang.ranks[0].address, gang.rendezvous),
        "JAX_NUM_PROCESSES": str(len(gang.ranks)),
    }


def _jax_own(rank: Rank, shared: Variables) -> tuple[Variables, Variables]:
    own = {"JAX_PROCESS_ID": str(rank.rank)}
    if gpus := sum(device.type == GPU for device in rank.devices):
        own["JAX_LOCAL_DEVICE_IDS"] = ",".join(map(str, range(gpus)))
    return own, {}


FRAMEWORKS = {
    "none": Framework(),
    "mpi": Framework(),
    "torch": Framework(_torch_shared, _torch_own, rendezvous_port=True, sees_local_devices=True),
    "tensorflow": Framework(_tensorflow_shared, _tensorflow_own, port_each=True),
    "jax": Framework(_jax_shared, _jax_own, rendezvous_port=True),
}
