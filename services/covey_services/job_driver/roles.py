"""A job's processes as parts: runs of ranks that share a role and a place."""

from typing import NamedTuple

from covey_schemas.jobs import CHIEF, WORKER, JobResolved, Role, SubmitJob
from covey_schemas.resources import Resources

_SERVING = ("ps", "evaluator")


class Part(NamedTuple):
    """`copies` consecutive ranks. A part of a role with `near` is one rank, on `node`."""

    role: str
    command: list[str]
    resources: Resources
    copies: int = 1
    per_node: int | None = None
    node: str | None = None


def roles(spec: SubmitJob) -> dict[str, Role]:
    """The job's roles in the order of their ranks, also where it names none."""
    if spec.roles:
        return spec.roles
    if spec.near:
        return {CHIEF: Role(), WORKER: Role()}
    return {WORKER: Role(replicas=spec.replicas or 1, per_node=spec.per_node)}


def parts(spec: SubmitJob, resolved: JobResolved | None) -> list[Part]:
    """The parts of one attempt."""
    if not (spec.roles or spec.near):
        return [Part(WORKER, spec.command, spec.resources, spec.replicas or 1, spec.per_node)]
    found = []
    for name, role in roles(spec).items():
        shared = name, role.command or spec.command, role.resources or spec.resources
        if spec.near and name == spec.near_role:
            found += [Part(*shared, node=node) for node in resolved.partitions] if resolved else []
        else:
            found.append(Part(*shared, role.replicas or 1, role.per_node))
    return found


def by_rank(spec: SubmitJob, resolved: JobResolved | None) -> list[Part]:
    """The part of each rank. An elastic gang may have only the first few."""
    return [part for part in parts(spec, resolved) for _ in range(part.copies)]


def framework(spec: SubmitJob) -> str:
    """The framework whose variables the processes get."""
    return spec.framework or ("none" if spec.replicas is None or spec.solo else "torch")


def deciders(spec: SubmitJob, resolved: JobResolved | None) -> list[int] | None:
    """The ranks whose success is the job's, if that is not all of them."""
    if spec.is_solo:
        return [0]
    if (names := deciding(spec)) is None:
        return None
    return [rank for rank, part in enumerate(by_rank(spec, resolved)) if part.role in names]


def deciding(spec: SubmitJob) -> list[str] | None:
    """The roles whose success is the job's, if that is not all of them."""
    if spec.success:
        return spec.success
    if spec.framework == "tensorflow" and any(name in spec.roles for name in _SERVING):
        if "ps" in spec.roles and CHIEF in spec.roles:
            return [CHIEF]
        return [name for name in spec.roles if name not in _SERVING] or None
    return None
