"""Which node owns each partition of a data set. A replicated partition gets exactly one owner."""

from covey_schemas.nodes import Dataset
from covey_schemas.units import plural
from covey_services.roster import Member

Owners = dict[str, list[str]]
"""Partitions by the node that owns them, both in order."""


def holders(members: dict[str, Member], dataset: str) -> dict[str, Dataset]:
    """The present nodes that hold any of a data set."""
    return {
        name: held
        for name, member in sorted(members.items())
        if not member.gone and (held := member.report.datasets.get(dataset)) and held.partitions
    }


def assign(held: dict[str, Dataset]) -> Owners:
    """Give each partition to its least loaded holder, those with the fewest holders first."""
    copies: dict[str, list[str]] = {}
    for node, dataset in held.items():
        for partition in dataset.partitions:
            copies.setdefault(partition, []).append(node)
    owners: Owners = {node: [] for node in held}
    for partition in sorted(copies, key=lambda partition: (len(copies[partition]), partition)):
        owners[min(copies[partition], key=lambda node: len(owners[node]))].append(partition)
    return {node: sorted(partitions) for node, partitions in owners.items() if partitions}


def change(owners: Owners, held: dict[str, Dataset]) -> str | None:
    """How `owners` has ceased to be right, if it has. A further replica changes nothing."""
    before = {partition for partitions in owners.values() for partition in partitions}
    now = {partition for dataset in held.values() for partition in dataset.partitions}
    moved = 0
    for node, partitions in owners.items():
        kept = set(held[node].partitions if node in held else ())
        moved += sum(partition in now and partition not in kept for partition in partitions)
    counts = {"appeared": len(now - before), "disappeared": len(before - now), "moved": moved}
    return ", ".join(f"{plural(n, 'partition')} {verb}" for verb, n in counts.items() if n) or None


def nobody_holds(dataset: str) -> str:
    """The complaint about a data set with no partitions."""
    return f"no node holds the data set {dataset}. Start one with --dataset {dataset}=DIR."
