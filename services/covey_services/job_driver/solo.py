"""A gang whose rank 0 alone runs the command. The other slots are held for processes beside."""

from msgspec.structs import replace

from covey_schemas import environment
from covey_schemas.jobs import SubmitJob
from covey_schemas.processes import ProcessSpec
from covey_schemas.units import mebibytes
from covey_services.job_driver import endings, mpi
from covey_services.job_driver.state import Holding, Run

_HOLD = ["sleep", "2147483647"]


def arrange(spec: SubmitJob, holding: Holding, ranks: list[ProcessSpec]) -> list[ProcessSpec]:
    """What to start in place of a process for each rank."""
    by_node: dict[str, list[ProcessSpec]] = {}
    for process in ranks:
        by_node.setdefault(process.node, []).append(process)
    wide = (_for_all(by_node[one.node]) if one is by_node[one.node][0] else one for one in ranks)
    first, *others = wide
    first = replace(first, env=first.env | _places(holding))
    held = [
        replace(one, command=_HOLD, stop_signal="KILL", warn=None, output=None) for one in others
    ]
    if spec.framework != "mpi":
        return [first, *held]
    size = None if spec.solo or mpi.calls_launcher(first.command) else len(ranks)
    first = replace(
        first,
        command=mpi.command(first.command, size),
        env=first.env | mpi.variables(holding.slots, holding.addresses),
        defaults=first.defaults | mpi.defaults(holding.slots, holding.addresses),
    )
    # A node's MPI ranks share one environment, which cannot name a GPU for each.
    return [
        replace(one, env={name: one.env[name] for name in one.env if name != "COVEY_GPU"})
        for one in (first, *held)
    ]


def _places(holding: Holding) -> dict[str, str]:
    """The job's nodes, in the order of their ranks. Both are empty if one would be too long."""
    nodes = dict.fromkeys(slot.node for slot in holding.slots)
    places = {
        "COVEY_NODES": ",".join(nodes),
        "COVEY_ADDRESSES": ",".join(holding.addresses[node] for node in nodes),
    }
    fits = max(map(len, places.values())) <= environment.LONGEST
    return places if fits else dict.fromkeys(places, "")


def has_succeeded(spec: SubmitJob, run: Run) -> bool:
    """Whether rank 0 has ended well, so that it does not matter how the held slots end."""
    return spec.is_solo and endings.succeeded(run.exits.get(0))


def _for_all(local: list[ProcessSpec]) -> ProcessSpec:
    """A node's first process has the use of all the job's devices and memory there."""
    first = local[0]
    if len(local) == 1:
        return first
    devices = {(one.type, one.id): one for process in local for one in process.devices}
    memory = first.memory and f"{mebibytes(first.memory) * len(local)}MiB"
    return replace(first, visible=list(devices.values()) or None, memory=memory)
