"""The commands that show the ledger of devices, and that close, open and remove a node."""

from contextlib import suppress
from typing import Annotated

import msgspec

from covey.cli.connecting import connected
from covey.cli.parameters import AsJson, argument, complete_node, option
from covey.cli.terminal.summaries import name_jobs
from covey.cli.terminal.tables import describe_holder, short_id
from covey.cli.terminal.text import format_table, print_json, remark
from covey.client.cluster import AsyncCluster
from covey.client.finding import LIVE
from covey_schemas.allocations import DeviceView, Ledger
from covey_schemas.errors import CoveyError, Unavailable
from covey_schemas.jobs import ListJobs
from covey_schemas.nodes import DeviceUsage, ListNodes
from covey_schemas.units import format_memory

NodeName = Annotated[str, argument(metavar="NODE", autocompletion=complete_node)]
_Measured = dict[tuple[str, str, str], DeviceUsage]


def devices(as_json: AsJson = False) -> None:
    """List devices: how many are free, who holds each, and why any is withheld."""

    async def fetch(cluster: AsyncCluster) -> tuple[Ledger, _Measured]:
        ledger, measured = await cluster.devices(), {}
        with suppress(Unavailable):
            for node in await cluster.ask(ListNodes(), timeout=2):
                for usage in node.usage.devices if node.usage else ():
                    measured[node.name, usage.type, usage.id] = usage
        return ledger, measured

    ledger, measured = connected(fetch)
    usages = [measured.get((view.node, view.type, view.id)) for view in ledger.devices]
    if as_json:
        fields = msgspec.to_builtins(ledger)
        for device, usage in zip(fields["devices"], usages, strict=True):
            device["usage"] = usage and {"load": usage.load, "memory": usage.memory}
        print_json(fields)
    elif ledger.devices:
        totals = [
            [one.type, one.allowed, f"{one.used:g}", f"{one.free:g}", one.chooser]
            for one in ledger.types
        ]
        print(format_table([["TYPE", "ALLOWED", "USED", "FREE", "CHOOSER"], *totals]), end="\n\n")
        heading = "NODE TYPE ID MODEL MEMORY STATE HOLDERS MEASURED NOTE"
        print(format_table([heading.split(), *map(_row, ledger.devices, usages)]))
    else:
        remark("no node offers a device. `covey node --devices FILE` declares some.")


def drain(
    node: NodeName,
    reason: Annotated[str | None, option("TEXT", "Why, for `covey nodes` to show.")] = None,
) -> None:
    """Give a node no new work. What runs there carries on."""

    async def body(cluster: AsyncCluster) -> None:
        await cluster.drain(node, reason)
        remark(f"node {node} gets no new work until `covey resume {node}`")
        with suppress(CoveyError):
            if there := await cluster.ask(ListJobs(LIVE, node=node), timeout=2):
                remark(f"still there: {name_jobs(there)}")

    connected(body)


def resume(node: NodeName) -> None:
    """Give a node work again, and lift the quarantine of its devices."""
    connected(lambda cluster: cluster.resume(node))
    remark(f"node {node} takes work, and checks its devices again")


def remove(node: NodeName) -> None:
    """Forget a node that is gone."""
    connected(lambda cluster: cluster.remove(node))
    remark(f"node {node} is forgotten. If it comes back, it joins as a new one.")


def _use(usage: DeviceUsage) -> str:
    load = [] if usage.load is None else [f"{usage.load:.0%}"]
    return ", ".join(load + ([] if usage.memory is None else [format_memory(usage.memory)]))


def _row(view: DeviceView, usage: DeviceUsage | None) -> list[object]:
    return [
        view.node,
        view.type,
        short_id(view.id),
        view.model,
        view.memory and format_memory(view.memory),
        view.state,
        ", ".join(map(describe_holder, view.holders)),
        usage and _use(usage),
        view.reason,
    ]
