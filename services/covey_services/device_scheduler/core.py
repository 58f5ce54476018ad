"""The device scheduler: grants cores and memory, all of a request or none of it."""

from msgspec import Struct

from covey_schemas.allocations import (
    AllocationGranted,
    AllocationReleased,
    AllocationWaiting,
    CapacityView,
    Ledger,
    ListDevices,
    ReleaseAllocation,
    RequestAllocation,
)
from covey_schemas.base import DEVICE_SCHEDULER, Reason
from covey_schemas.envelopes import Fact, Request
from covey_schemas.errors import Code, Rejected
from covey_schemas.nodes import NodeJoined, NodeLeft, NodeLost, NodeReady
from covey_schemas.resources import Slot
from covey_schemas.units import format_memory, mebibytes, plural
from covey_services import roster
from covey_services.core import Answer, Core, Decisions, Emit, answers, folds, handles, subject_of


class Allocation(Struct):
    request: RequestAllocation
    job: str | None
    slots: list[Slot] | None = None


class SchedulerState(Struct):
    nodes: dict[str, roster.Member] = {}
    allocations: dict[str, Allocation] = {}


class DeviceScheduler(Core):
    """First come, first fit."""

    NAME = DEVICE_SCHEDULER
    STATE = SchedulerState
    state: SchedulerState

    def __init__(self, state: SchedulerState | None = None) -> None:
        self.state = state or SchedulerState()

    @folds(NodeJoined)
    def _joined(self, data: NodeJoined, fact: Fact) -> None:
        roster.enrol(self.state.nodes, data, fact.id)

    @folds(NodeLeft, NodeLost, NodeReady)
    def _node_changed(self, data: NodeLeft | NodeLost | NodeReady, fact: Fact) -> None:
        roster.update(self.state.nodes, data)

    @folds(AllocationWaiting, AllocationGranted)
    def _decided(self, data: AllocationWaiting | AllocationGranted, fact: Fact) -> None:
        if fact.request and isinstance(request := fact.request.data, RequestAllocation):
            self.state.allocations[data.allocation] = Allocation(request, fact.request.job)
        if isinstance(data, AllocationGranted):
            self.state.allocations[data.allocation].slots = data.slots

    @folds(AllocationReleased)
    def _released(self, data: AllocationReleased, fact: Fact) -> None:
        self.state.allocations.pop(data.allocation, None)

    def _used(self, node: str) -> tuple[float, int]:
        held = [
            allocation.request.resources
            for allocation in self.state.allocations.values()
            for slot in allocation.slots or ()
            if slot.node == node
        ]
        return sum(r.cpus for r in held), sum(mebibytes(r.memory or 0) for r in held)

    def _place(self, request: RequestAllocation, empty: bool = False) -> list[Slot] | None:
        need, slots = request.resources, []
        for name, member in self.state.nodes.items():
            if not member.gone and (member.ready or empty):
                cpus, memory = (0, 0) if empty else self._used(name)
                room = int((member.report.cpus - cpus) / need.cpus + 1e-9)
                if need.memory:
                    free = mebibytes(member.report.memory) - memory
                    room = min(room, free // mebibytes(need.memory))
                slots += [Slot(name)] * min(room, request.count)
        return slots[: request.count] if len(slots) >= request.count else None

    @handles(RequestAllocation)
    def _request(self, data: RequestAllocation, request: Request, now: float) -> Decisions:
        name, subject = data.allocation, subject_of(request, data.allocation)
        if data.replaces:
            yield Emit(subject, AllocationReleased(data.replaces))
        if slots := self._place(data):
            yield Answer(request.ticket, subject, AllocationGranted(name, slots))
            return
        need = plural(data.resources.cpus, "CPU")
        if data.resources.memory:
            need += f" and {format_memory(mebibytes(data.resources.memory))}"
        reason = Reason(Code.BUSY, f"each process needs {need}, and the nodes are busy.")
        if not self._place(data, empty=True):
            reason = Reason(Code.NO_FIT, f"each process needs {need}, and no node fits.")
        if not data.wait:
            raise Rejected(reason.code, reason.message)
        yield Answer(request.ticket, subject, AllocationWaiting(name, reason))

    @handles(ReleaseAllocation)
    def _release(self, data: ReleaseAllocation, request: Request, now: float) -> Decisions:
        released = AllocationReleased(data.allocation)
        yield Answer(request.ticket, subject_of(request, data.allocation), released)

    def reconcile(self, now: float) -> Decisions:
        for name, allocation in self.state.allocations.items():
            if allocation.slots is None and (slots := self._place(allocation.request)):
                yield Emit(allocation.job or name, AllocationGranted(name, slots))

    @answers(ListDevices)
    def ledger(self, query: ListDevices, now: float = 0) -> Ledger:
        """How much of each node is allocated."""
        nodes = [
            CapacityView(name, "ready", m.report.cpus, cpus, mebibytes(m.report.memory), memory)
            for name, m in self.state.nodes.items()
            for cpus, memory in [self._used(name)]
        ]
        return Ledger([], [], nodes)
