"""Who may do what on a cluster of many users. Every call is checked here before it is handled."""

import re
from collections.abc import Iterable
from typing import Any, NamedTuple

from covey_schemas import (
    adjusting,
    allocations,
    cluster,
    forwarding,
    job_changes,
    jobs,
    nodes,
    output,
    ports,
    processes,
    quotas,
    supply,
    tokens,
    usage,
)
from covey_schemas.base import Command, Query
from covey_schemas.errors import Code, Rejected
from covey_schemas.senders import LOCAL, Role, Sender

_ADMINS = frozenset({Role.ADMIN})
_USERS = _ADMINS | {Role.SUBMIT}
_EVERYONE = _USERS | {Role.OBSERVE, Role.NODE}
_HOLDING = re.compile(r"[0-9a-f]{12}-h[0-9]+")

ROLES: dict[type, frozenset[Role]] = {
    **dict.fromkeys((nodes.DrainNode, nodes.ResumeNode, nodes.RemoveNode), _ADMINS),
    **dict.fromkeys((nodes.StopNode, supply.ReportSupply, supply.GetDemand), _ADMINS),
    **dict.fromkeys((quotas.SetQuota, quotas.ClearQuota, quotas.SetConfig), _ADMINS),
    **dict.fromkeys((quotas.ListQuotas, quotas.ListConfig), _EVERYONE),
    **dict.fromkeys((jobs.SubmitJob, jobs.CancelJob, jobs.RerunJob), _USERS),
    **dict.fromkeys((job_changes.UpdateJob, job_changes.HoldJob, job_changes.ReleaseJob), _USERS),
    **dict.fromkeys((job_changes.RequeueJob, job_changes.SignalJob), _USERS),
    adjusting.AdjustProcesses: _USERS,
    **dict.fromkeys((output.ReadOutput, output.WriteInput), _USERS),
    **dict.fromkeys(forwarding.QUERIES, _USERS),
    **dict.fromkeys((processes.StartProcesses, processes.StopProcesses), _USERS),
    **dict.fromkeys((processes.ClearProcesses, ports.ResolveCluster), _USERS),
    **dict.fromkeys((allocations.RequestAllocation, allocations.ReleaseAllocation), _USERS),
    **dict.fromkeys((ports.CreatePool, ports.DestroyPool), _USERS),
    **dict.fromkeys((ports.AcquirePorts, ports.ReleasePorts), _USERS),
    **dict.fromkeys((tokens.RevokeToken, tokens.ListTokens), _USERS),
    tokens.IssueToken: _USERS | {Role.NODE, Role.JOIN},
    **dict.fromkeys((jobs.GetJob, jobs.ListJobs, jobs.ListTasks, nodes.ListNodes), _EVERYONE),
    **dict.fromkeys((allocations.ListDevices, allocations.ExplainWait, ports.ListPorts), _EVERYONE),
    **dict.fromkeys((processes.PingProcesses, cluster.GetCluster), _EVERYONE),
    **dict.fromkeys((usage.GetUsage, usage.ListIdleGpus), _EVERYONE),
    **dict.fromkeys(cluster.STATUS_QUERIES.values(), _EVERYONE),
}
"""The roles that may send each call. One that is not listed is for admins."""


class Owned(NamedTuple):
    """Something that a call acts on. With no `user`, it is from before users were verified."""

    title: str
    user: str | None


def check(sender: Sender | None, call: Command | Query[Any], owned: Iterable[Owned] = ()) -> None:
    """Raise Rejected, unless the sender may send this call, and owns all that it acts on."""
    if sender is None:
        raise Rejected(
            Code.FORBIDDEN,
            "this cluster has many users, and the call does not prove its sender. Upgrade covey, "
            "or end the routing key with your login, which `covey url --json` prints.",
        )
    if sender.role not in (roles := ROLES.get(type(call), _ADMINS)):
        remedy = "Ask an admin." if roles == _ADMINS else "Use a token with the role submit."
        raise _forbidden(f"the role {sender.role} may not send {call.TYPE}. {remedy}")
    if _HOLDING.fullmatch(_claimed_name(call)):
        raise _forbidden("names of that form are the job driver's. Choose another.")
    if sender.role == Role.ADMIN:
        return
    if isinstance(call, tokens.IssueToken):
        _check_issue(sender, call)
    if isinstance(call, processes.StartProcesses) and not _is_fenced(call):
        raise _forbidden("process.start needs an `allocation` of your own. Or submit a job.")
    check_owner(sender, owned)


def check_owner(sender: Sender, owned: Iterable[Owned]) -> None:
    """Raise Rejected, unless the sender is an admin or owns all of these."""
    for title, user in owned if sender.role != Role.ADMIN else ():
        if user != sender.user:
            whose = f"belongs to {user}" if user else "has no verified owner"
            raise _forbidden(f"{title} {whose}, and you are {sender.user}. Ask an admin.")


def _is_fenced(start: processes.StartProcesses) -> bool:
    return start.allocation is not None or all(spec.beside for spec in start.processes)


def _claimed_name(call: Command | Query[Any]) -> str:
    if isinstance(call, allocations.RequestAllocation):
        return call.allocation
    return call.lease if isinstance(call, ports.AcquirePorts | ports.ResolveCluster) else ""


def _check_issue(sender: Sender, call: tokens.IssueToken) -> None:
    if sender.role == Role.JOIN:
        if call.role != Role.NODE:
            raise _forbidden("this token only joins a node: `covey node --join TOKEN`, as root.")
    elif sender.role == Role.NODE:
        if (call.role, call.name, call.expires) != (Role.SUBMIT, LOCAL, None):
            raise _forbidden("a node vouches only for its own users, and never as admins.")
    elif call.user != sender.user or call.role not in (Role.SUBMIT, Role.OBSERVE):
        raise _forbidden("only an admin issues tokens for others, for admins or for nodes.")
    elif call.name == LOCAL:
        raise _forbidden(f"only a node issues the token named {LOCAL}. Choose another name.")
    elif sender.name != LOCAL:
        # Otherwise a token could outlive its own expiry, or its revocation.
        raise _forbidden("a token cannot issue tokens. Log in to a node, or ask an admin.")


def _forbidden(message: str) -> Rejected:
    return Rejected(Code.FORBIDDEN, message)
