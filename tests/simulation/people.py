"""The people of a cluster that verifies its senders, and how they try to act on each other's."""

from covey_schemas.base import DEVICE_SCHEDULER, JOB_DRIVER, PORT_ALLOCATOR, PROCESS_MANAGER
from covey_schemas.senders import Role, Sender
from tests.simulation.extremist import PREFIX

ADMIN = Sender("ada", Role.ADMIN, "local")
USERS = (
    Sender("ann", Role.SUBMIT, "local"),
    Sender("ann", Role.SUBMIT, "laptop"),
    Sender("b.ob", Role.SUBMIT, "local"),
    Sender("cy", Role.SUBMIT, "local"),
)
OBSERVER = Sender("ann", Role.OBSERVE, "wall")
"""It has a user's name, so only its role keeps it from that user's things."""
EVERYONE = (ADMIN, *USERS, OBSERVER)
BY_LOGIN = {sender.login: sender for sender in EVERYONE}
_CHANGES = {
    **{kind: {} for kind in ("job.hold", "job.release", "job.requeue")},
    "job.signal": {"signal": "USR1"},
    "job.update": {"name": "mine"},
}


def trespasses(cores, node):
    """Commands that act on what exists now, whoever owns it, in a list for each kind of thing."""
    allocator, work = cores[PORT_ALLOCATOR].state, {"node": node, "command": ["work", "2", "0"]}
    kinds = (
        [
            (kind, {"job": name, **_CHANGES.get(kind, {})})
            for name, job in cores[JOB_DRIVER].state.jobs.items()
            for kind in (["job.rerun"] if job.outcome else ["job.cancel", *_CHANGES])
            if not name.startswith(PREFIX)
        ],
        [
            command
            for name, held in cores[DEVICE_SCHEDULER].state.allocations.items()
            for where in [held.slots[0].node if held.slots else node]
            for command in (
                ("allocation.release", {"allocation": name}),
                ("allocation.request", {"allocation": name, "resources": {"gpus": 1}}),
                ("allocation.request", {"allocation": "z", "replaces": name}),
                ("process.start", {"allocation": name, "processes": [work | {"node": where}]}),
            )
        ],
        [
            ("process.start", {"processes": [work | {"node": process.node, "beside": name}]})
            for name, process in cores[PROCESS_MANAGER].state.processes.items()
        ],
        [
            (kind, {"processes": {process.node: [name]}})
            for name, process in cores[PROCESS_MANAGER].state.processes.items()
            for kind in ("process.stop", "process.clear", "process.adjust")
        ],
        [
            command
            for name in allocator.leases
            for command in (
                ("ports.release", {"lease": name}),
                ("ports.acquire", {"lease": name, "nodes": {node: 1}}),
            )
        ],
        [
            command
            for name, pool in allocator.pools.items()
            for command in (
                ("pool.destroy", {"pool": name}),
                ("pool.create", {"pool": name, "first": pool.first, "count": pool.count}),
                ("ports.acquire", {"lease": "z", "nodes": {node: 1}, "pool": name}),
                ("cluster.resolve", {"lease": "z", "dataset": "shards", "pool": name}),
            )
        ],
    )
    return list(filter(None, kinds))
