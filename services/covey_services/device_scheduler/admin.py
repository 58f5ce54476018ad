"""The device scheduler's answers to admins: nodes, quotas and the cluster's settings."""

from msgspec import structs

from covey_schemas import nodes, quotas
from covey_schemas.envelopes import Request
from covey_schemas.errors import Code, Rejected
from covey_schemas.quotas import Quota, QuotaView
from covey_schemas.units import seconds
from covey_schemas.validation import nearest
from covey_services.device_scheduler.history import AllocationHistory
from covey_services.device_scheduler.placement.shapes import WHOLE
from covey_services.device_scheduler.queue.amounts import NOTHING
from covey_services.kernel.budget import weight
from covey_services.kernel.core import answers, handles
from covey_services.kernel.decisions import Answer, Decisions, Tell
from covey_services.kernel.roster import Member

MOST_QUOTAS = 10_000
MOST_MEMBERS_BYTES = 4 << 20
_FIELDS = Quota.__struct_fields__[2:]


class Administration(AllocationHistory):
    """The part of the device scheduler that does what admins ask."""

    def _member(self, node: str) -> Member:
        if node not in self.state.nodes:
            hint = nearest(node, list(self.state.nodes)[:50])
            raise Rejected(Code.NOT_FOUND, f"there is no node {node}. {hint}")
        return self.state.nodes[node]

    @handles(nodes.RemoveNode)
    def _remove(self, data: nodes.RemoveNode, request: Request, now: float) -> Decisions:
        if not (member := self._member(data.node)).gone:
            message = (
                f"node {data.node} is still there. Stop it first, or use `covey drain`. "
                "A node that has died counts as lost only after COVEY_NODE_TIMEOUT."
            )
            raise Rejected(Code.IN_USE, message)
        for name in self.fleet.machines[data.node].holders:
            holder = self.state.allocations[name]
            job = holder.subject + f" ({holder.account})" * bool(holder.account)
            message = f"job {job} still holds part of node {data.node}. Wait until it has stopped."
            raise Rejected(Code.IN_USE, message)
        yield Answer(request.ticket, data.node, nodes.NodeRemoved(data.node, member.join))

    @handles(nodes.DrainNode, nodes.ResumeNode)
    def _drain(
        self, data: nodes.DrainNode | nodes.ResumeNode, request: Request, now: float
    ) -> Decisions:
        self._member(data.node)
        if isinstance(data, nodes.DrainNode):
            before = self.state.drains.get(data.node)
            reason = data.reason or (before.reason if before and before.until is None else None)
            yield Answer(request.ticket, data.node, nodes.NodeDrained(data.node, reason))
        else:
            yield Answer(request.ticket, data.node, nodes.NodeResumed(data.node))
            yield Tell(data.node, nodes.Recheck())
            for name, allocation in self.avoiders.items():
                if data.node in allocation.request.avoid:
                    self.waits.set(name, now)

    @handles(quotas.SetQuota)
    def _set_quota(self, data: quotas.SetQuota, request: Request, now: float) -> Decisions:
        known, name = self.state.quotas, data.user or data.group
        before = known.get(data.scope, name)
        if before is None and len(known.users) + len(known.groups) >= MOST_QUOTAS:
            message = f"{MOST_QUOTAS:,} quotas exist, which is the limit. Clear some."
            raise Rejected(Code.LIMIT, message)
        given = {key: value for key in _FIELDS if (value := getattr(data, key)) is not None}
        if data.max_time is not None:
            given["max_time"] = seconds(data.max_time)
        if data.members is not None:
            given["members"] = list(dict.fromkeys(data.members))
            others = sum(weight(one) for one in known.groups.values() if one is not before)
            if others + weight(data) > MOST_MEMBERS_BYTES:
                message = "the members of all groups would pass the limit of 4 MiB. Clear some."
                raise Rejected(Code.LIMIT, message)
        quota = structs.replace(
            before or Quota(data.scope, name), **dict.fromkeys(data.unset) | given
        )
        yield Answer(request.ticket, "quotas", quotas.QuotaChanged(quota))

    @handles(quotas.ClearQuota)
    def _clear_quota(self, data: quotas.ClearQuota, request: Request, now: float) -> Decisions:
        known, name = self.state.quotas, data.user or data.group
        if name and known.get(data.scope, name) is None:
            hint = nearest(name, list(known.users if data.user else known.groups)[:50])
            raise Rejected(Code.NOT_FOUND, f"the {data.scope} {name} has no quota. {hint}")
        yield Answer(request.ticket, "quotas", quotas.QuotaCleared(data.scope, name))

    @answers(quotas.ListQuotas)
    def list_quotas(self, query: quotas.ListQuotas, now: float = 0) -> list[QuotaView]:
        """The default, the groups' and the users'."""
        known, views = self.state.quotas, []
        named = (sorted(some.items()) for some in (known.groups, known.users))
        for quota in filter(None, [known.default, *(one for some in named for _, one in some)]):
            held = self.standing.held_under(quota) if quota.name else NOTHING
            used = round(held.gpus / WHOLE, 6), round(held.cpus / WHOLE, 6), held.jobs // WHOLE
            views.append(QuotaView(*(structs.astuple(quota) + used)))
        return views

    @handles(quotas.SetConfig)
    def _set_config(self, data: quotas.SetConfig, request: Request, now: float) -> Decisions:
        config = structs.replace(self.state.config, **data.change())
        yield Answer(request.ticket, "config", quotas.ConfigChanged(config))

    @answers(quotas.ListConfig)
    def list_config(self, query: quotas.ListConfig, now: float = 0) -> quotas.Config:
        """The settings."""
        return self.state.config
