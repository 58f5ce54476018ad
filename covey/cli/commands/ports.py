"""The command that lists port pools and leases."""

from itertools import groupby

from covey.cli.connecting import connected
from covey.cli.parameters import AsJson
from covey.cli.terminal.text import format_table, print_json, remark
from covey_schemas.ports import ListPorts


def ports(as_json: AsJson = False) -> None:
    """List port pools, and who holds which ports."""
    view = connected(lambda cluster: cluster.ask(ListPorts()))
    if as_json:
        print_json(view)
        return
    pools = [
        [pool.pool, f"{pool.first}-{pool.first + pool.count - 1}", pool.leased]
        for pool in view.pools
    ]
    leases = [
        [lease.lease, lease.state, lease.job, lease.user, lease.pool, node, _ranges(held)]
        for lease in view.leases
        for node, held in lease.ports.items()
    ]
    tables = ("POOL RANGE LEASED", pools), ("LEASE STATE JOB USER POOL NODE PORTS", leases)
    if shown := [format_table([heading.split(), *rows]) for heading, rows in tables if rows]:
        print(*shown, sep="\n\n")
    if not leases:
        remark("no port is leased")


def _ranges(numbers: list[int]) -> str:
    """As in `20000-20003,20007`."""
    groups = groupby(enumerate(sorted(numbers)), lambda pair: pair[1] - pair[0])
    runs = ([number for _, number in group] for _, group in groups)
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else str(run[0]) for run in runs)
