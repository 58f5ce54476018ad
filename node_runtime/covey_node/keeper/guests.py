"""What a tree that starts beside another, its guest, takes from that host."""

import os
from collections.abc import Iterable
from typing import NamedTuple

from msgspec.structs import replace

from covey_node import procfs
from covey_node.keeper.driver import StartFailed
from covey_node.keeper.plain_driver import excess
from covey_node.keeper.trees import Tree
from covey_node.keeper_protocol import Plan, Spawn, Tenancy
from covey_schemas.environment import DEFAULTS

_CUDA_VISIBLE = b"CUDA_VISIBLE_DEVICES"


def place(plan: Plan, request: Spawn, host: Tree | None, node: str) -> tuple[Plan, Spawn]:
    """The guest's whole plan, in its host's fence. Raises StartFailed."""
    if host is None or host.origin is None or host.end is not None or host.stopping:
        raise StartFailed(f"the process that it was to run beside on node {node} has ended.")
    hosts_plan, hosts_request = host.origin
    if request.owner != hosts_request.owner:
        raise StartFailed(f"process {plan.beside} on node {node} is not {request.owner}'s.")
    base = hosts = hosts_request.env | hosts_plan.env
    if plan.own_env:
        base = {name: hosts[name] for name in hosts if name.startswith(b"COVEY_")} | hosts_plan.env
    cwd = os.path.join(hosts_plan.cwd, plan.cwd) if plan.cwd else hosts_plan.cwd
    env = base | request.env | plan.env | {b"PWD": os.path.normpath(cwd)}
    if DEFAULTS in hosts and DEFAULTS in request.env:
        chosen = (hosts[DEFAULTS] + b"\t" + request.env[DEFAULTS]).split(b"\t")
        env[DEFAULTS] = b"\t".join(reversed(dict.fromkeys(reversed(chosen))))
    for name in plan.kept:
        if name in hosts:
            env[name] = hosts[name]
        else:
            env.pop(name, None)
    if plan.only_gpus is not None:
        gpus = list(filter(None, env.get(_CUDA_VISIBLE, b"").split(b",")))
        if max(plan.only_gpus, default=-1) >= len(gpus):
            raise StartFailed(f"only_gpus: its host on node {node} has only {len(gpus)}.")
        env[_CUDA_VISIBLE] = b",".join(gpus[place] for place in plan.only_gpus)
        env.pop(b"COVEY_GPU", None)
    whole = replace(
        plan,
        env=env,
        cwd=cwd,
        memory=min(filter(None, (plan.memory, hosts_plan.memory)), default=None),
        grace=min(plan.grace, hosts_plan.grace),
        image=hosts_plan.image,
    )
    return whole, replace(request, env={}, tenancy=hosts_request.tenancy)


class SharedLimit(NamedTuple):
    """So many MiB for these trees together, of which some are guests."""

    mebibytes: int
    trees: list[Tree]

    def enforce(self, now: float) -> Tree | None:
        """If they are over it, kill the largest guest, so that the job lives on."""
        pids = {tree: [process.pid for process in tree.members()] for tree in self.trees}
        if not (why := excess([pid for some in pids.values() for pid in some], self.mebibytes)):
            return None
        guests = [tree for tree in self.trees if tree.entry.beside is not None]
        largest = max(guests, key=lambda tree: sum(map(procfs.resident_bytes, pids[tree])))
        largest.blame("oom", f"with the job's own processes, {why}")
        largest.kill(now)
        return largest


def shared_limits(trees: Iterable[Tree]) -> list[SharedLimit]:
    """The limit of each host, and of each fence that has a host."""
    limits, fenced = [], dict[Tenancy, list[Tree]]()
    for tree in trees:
        if tree.origin is not None:
            plan, request = tree.origin
            if tree.guests and plan.memory:
                limits.append(SharedLimit(plan.memory, [tree, *tree.guests]))
            if request.tenancy is not None:
                fenced.setdefault(request.tenancy, []).append(tree)
    for tenancy, inside in fenced.items():
        if tenancy.bounds and tenancy.bounds.memory and any(tree.guests for tree in inside):
            limits.append(SharedLimit(tenancy.bounds.memory, inside))
    return limits
