"""Who owns what, worked out from the log with none of the cores' state, and who acted on it."""

from typing import NamedTuple

from covey_schemas import (
    adjusting,
    allocations,
    jobs,
    nodes,
    ports,
    processes,
    quotas,
    supply,
    wire,
)
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Request
from covey_schemas.errors import Code
from covey_schemas.senders import Role, Sender
from tests.simulation.clock import require
from tests.simulation.people import BY_LOGIN

_FOR_ADMINS = (
    *(nodes.DrainNode, nodes.ResumeNode, nodes.RemoveNode, nodes.StopNode),
    supply.ReportSupply,
    *(quotas.SetQuota, quotas.ClearQuota, quotas.SetConfig),
)


class Sent(NamedTuple):
    """A command, from a person or else for a job."""

    request: Request
    sender: Sender | None

    @property
    def party(self):
        return self.sender.user if self.sender else f"job {self.request.job}"


class RightsAudit:
    """Judges each effect by the command that caused it. `runs_as` outlives a loss of the log."""

    def __init__(self, tally, runs_as):
        self._tally, self._runs_as = tally, runs_as
        self._sent = {}
        self._owners = {}

    def command(self, key, request):
        self._sent[request.ticket] = Sent(request, BY_LOGIN.get(key.rpartition(".")[2]))
        # A job's processes may be launched before their acceptance is in the log.
        if request.job and isinstance(request.data, processes.StartProcesses):
            for spec in request.data.processes:
                self._runs_as[spec.id] = self._owners["job", request.job]

    def fact(self, fact):
        data = fact.data
        sent = self._sent.get(getattr(data, "request", None) or fact.ticket or fact.cause)
        if fact.ticket is not None:
            user = sent.sender and sent.sender.user
            require(fact.authid == user, f"the log has {fact.authid} as the sender, not {user}")
        if isinstance(data, CommandRejected):
            self._tally[f"forbidden {sent.request.type}"] += data.code == Code.FORBIDDEN
            self._forget_lease(sent)
            return
        if sent and sent.sender and fact.epoch and not isinstance(data, ports.PartitionsAssigned):
            self._check_role(sent)
        self._follow(data, fact, sent)

    def launched(self, launch):
        for spec in launch.processes:
            self.runs(spec.id, launch.owner and launch.owner.user, "is launched")

    def runs(self, process, user, how):
        owner = self._runs_as.get(process)
        require(owner and user == owner, f"{process} of {owner} {how} as {user}")

    def _check_role(self, sent):
        role, command = sent.sender.role, sent.request.data
        unfenced = isinstance(command, processes.StartProcesses) and not (
            command.allocation or all(spec.beside for spec in command.processes)
        )
        for_admins = unfenced or isinstance(command, _FOR_ADMINS)
        allowed = role == Role.ADMIN or (role == Role.SUBMIT and not for_admins)
        require(allowed, f"{sent.request.type} took effect for the role {role}")

    def _follow(self, data, fact, sent):
        owners = self._owners
        match data:
            case jobs.JobAccepted():
                owner = sent.party
                if isinstance(old := sent.request.data, jobs.RerunJob):
                    owner = self._acts(sent, "job", old.job)
                require(data.user == owner, f"job {data.job} of {owner} is logged as {data.user}'s")
                owners["job", data.job] = owner
            case jobs.JobEvent() if fact.ticket is not None:
                self._acts(sent, "job", data.job)
            case allocations.AllocationWaiting() | allocations.AllocationGranted():
                if fact.ticket is not None:
                    self._claims(sent, "allocation", data.allocation)
                owners["fence", wire.digest(fact.id.encode())] = owners[
                    "allocation", data.allocation
                ]
            case allocations.AllocationReleased():
                self._ends(None if data.reason else sent, "allocation", data.allocation)
            case ports.PoolCreated():
                self._claims(sent, "pool", data.pool)
            case ports.PoolDestroyed():
                self._ends(sent, "pool", data.pool)
            case ports.PortsReserved():
                self._acts(sent, "pool", data.pool)
                self._claims(sent, "lease", data.lease)
                owners["unsettled", data.lease] = data.request
            case ports.PortsAcquired() | ports.ClusterResolved():
                owners.pop(("unsettled", data.lease), None)
            case ports.PortsReleased():
                self._ends(None if data.reason else sent, "lease", data.lease)
            case processes.ProcessesAccepted():
                self._started(data, sent)
            case adjusting.ProcessesAdjusted() | processes.ProcessesStopping():
                for node, names in data.processes.items():
                    for name in names:
                        self._acts(sent, "process", (node, name))
            case processes.ProcessesStopped() | processes.ProcessesCleared():
                for node, statuses in data.processes.items():
                    for name in (one.id for one in statuses if one.state != "not_found"):
                        self._acts(sent, "process", (node, name))

    def _started(self, data, sent):
        if sent.sender and sent.request.data.allocation:
            for node in data.processes:
                self._tally["starts within an allocation"] += 1
                fence = data.fences.get(node)
                require(fence and ("fence", fence.id) in self._owners, f"no fence on {node}")
                self._acts(sent, "fence", fence.id)
        user = sent.party if sent.sender else self._owners["job", sent.request.job]
        party = sent.party
        for host in filter(None, (spec.beside for spec in sent.request.data.processes)):
            self._owners["host", host] = self._runs_as[host]
            party = user = self._acts(sent, "host", host)
        for node, names in data.processes.items():
            for name in names:
                self._owners["process", (node, name)], self._runs_as[name] = party, user

    def _forget_lease(self, sent):
        """A lease goes with the refusal of the command that it was reserved for."""
        name = getattr(sent.request.data, "lease", None)
        if self._owners.get(("unsettled", name)) == sent.request.ticket:
            self._owners.pop(("lease", name), None)

    def _acts(self, sent, kind, name):
        """Return the owner. What a job holds is not even an admin's to touch, except by the job."""
        owner = self._owners.get((kind, name), sent.party)
        if owner != sent.party:
            is_admin = sent.sender and sent.sender.role == Role.ADMIN
            complaint = f"{sent.request.type} of {sent.party} acted on {owner}'s {kind} {name}"
            require(is_admin and not owner.startswith("job "), complaint)
            self._tally["acts of an admin on another's"] += 1
        return owner

    def _claims(self, sent, kind, name):
        self._owners[kind, name] = self._acts(sent, kind, name)

    def _ends(self, sent, kind, name):
        if sent is not None:
            self._acts(sent, kind, name)
        self._owners.pop((kind, name), None)
