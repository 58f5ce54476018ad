"""Who holds what, as callers see it."""

from covey_schemas.allocations import CapacityView, DeviceTypeView, DeviceView, Holder, Ledger
from covey_schemas.resources import GPU
from covey_schemas.units import mebibytes
from covey_services.device_scheduler.placement.choosers import Choosers
from covey_services.device_scheduler.placement.fleet import Fleet, Machine
from covey_services.device_scheduler.placement.shapes import WHOLE
from covey_services.device_scheduler.state import SchedulerState

_DIGITS = 6


def ledger(state: SchedulerState, fleet: Fleet, choosers: Choosers) -> Ledger:
    """Every node and device, by name."""
    holders: dict[tuple[str, str, str], list[Holder]] = {}
    for name, allocation in state.allocations.items():
        user = allocation.account or None
        for slot in allocation.slots or ():
            for device in slot.devices:
                holder = Holder(name, allocation.job, device.share, allocation.since, user)
                holders.setdefault((slot.node, device.type, device.id), []).append(holder)
    machines = [fleet.machines[name] for name in sorted(fleet.machines)]
    devices = [view for machine in machines for view in _devices(machine, holders)]
    by_type: dict[str, list[DeviceView]] = {}
    for view in devices:
        by_type.setdefault(view.type, []).append(view)
    chooser_names = {GPU: "topology"} | {kind: name for kind, (name, _) in choosers.items()}
    types = [
        DeviceTypeView(
            kind,
            allowed=sum(view.state != "withheld" for view in views),
            used=round(sum(holder.share for view in views for holder in view.holders), _DIGITS),
            free=round(sum(view.free for view in views), _DIGITS),
            chooser=chooser_names.get(kind, "first"),
        )
        for kind, views in sorted(by_type.items())
    ]
    return Ledger(types, devices, [_capacity(machine) for machine in machines])


def _devices(
    machine: Machine, holders: dict[tuple[str, str, str], list[Holder]]
) -> list[DeviceView]:
    views = []
    for device in machine.report.devices:
        key = device.type, device.id
        used = machine.used.get(key, 0)
        reason = machine.withheld.get(key)
        if machine.closed == "lost" or (machine.closed and not reason and not used):
            reason = f"its node is {machine.closed}" + (f": {machine.note}" if machine.note else "")
        free = 0 if reason or machine.closed else round(1 - used / WHOLE, _DIGITS)
        in_use = "free" if not used else "shared" if free else "used"
        views.append(
            DeviceView(
                machine.name,
                *key,
                state="withheld" if reason else in_use,
                free=free,
                model=device.model,
                memory=None if device.memory is None else mebibytes(device.memory),
                reason=reason,
                holders=holders.get((machine.name, *key), []),
            )
        )
    return views


def _capacity(machine: Machine) -> CapacityView:
    return CapacityView(
        machine.name,
        machine.closed or "ready",
        machine.report.cpus,
        round(machine.cpus_used / WHOLE, _DIGITS),
        mebibytes(machine.report.memory),
        machine.memory_used,
    )
