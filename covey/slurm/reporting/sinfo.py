"""sinfo: lists partitions and nodes. Nodes that its columns do not tell apart share a row."""

import os
from collections.abc import Callable
from typing import NamedTuple

from covey.slurm import VERSION
from covey.slurm.main import connected
from covey.slurm.notation import expand_hosts
from covey.slurm.options import BadOption, Given, Table
from covey.slurm.record import EVERY_NODE
from covey.slurm.reporting import formats
from covey.slurm.reporting.formats import Column, Field, Fields
from covey.slurm.reporting.node_rows import STATES, Node, fetch_nodes, partitions
from covey.slurm.reporting.wording import date_line, host_list, natural
from covey_schemas.errors import UsageError

OPTIONS = Table(
    "a,all M,cluster,clusters= d,dead e,exact federation o,format= O,Format= help hide"
    " R,list-reasons local l,long N,Node n,nodes= noconvert h,noheader p,partition= r,responding"
    " S,sort= t,state,states= s,summarize"
)
_FORMATS = {
    ("", False): "%{P}P %.5a %.10l %.6D %.6t %N",
    ("", True): "%{P}P %.5a %.10l %.10s %.4r %.8h %.10g %.6D %.11T %N",
    ("Node", False): "%{N}N %.6D %.{P}P %6t",
    ("Node", True): "%{N}N %.6D %.{P}P %.11T %4c %.8z %.6m %.8d %.6w %.8f %20E",
    ("summarize", False): "%{P}P %.5a %.10l %.16F %N",
    ("summarize", True): "%{P}P %.5a %.10l %.10s %.4r %.8h %.10g %.16F %N",
    ("list-reasons", False): "%20E %9u %19H %N",
    ("list-reasons", True): "%20E %12U %19H %6t %N",
}
"""By the style, and whether it is long."""
_ASKED_STATES = {
    **{word: name for name, short in STATES.items() for word in (name, short)},
    **dict.fromkeys(("down", "no_respond"), "down*"),
    **dict.fromkeys(("alloc", "allocated"), "allocated mixed"),
    **dict.fromkeys(("comp", "completing", "fail", "future", "maint", "resv", "unk"), ""),
    "drain": "draining drained",
    "idle": "idle drained",
    "all": " ".join(STATES),
}


class Group(NamedTuple):
    """The nodes of one row."""

    partition: str
    nodes: list[Node]


def _counts(group: Group, size: Callable[[Node], int], used: Callable[[Node], int]) -> str:
    """Allocated, idle, other and total."""
    total, busy = sum(map(size, group.nodes)), sum(map(used, group.nodes))
    idle = sum(size(node) - used(node) for node in group.nodes if node.is_open)
    return f"{busy}/{idle}/{total - busy - idle}/{total}"


def _node_counts(group: Group) -> str:
    return _counts(group, lambda _: 1, lambda node: bool(node.cpus_used))


def _field(names: str, get: Callable[[Group], object]) -> Field:
    """`names` begins with the heading."""
    heading, _, names = names.partition(" ")
    return Field(names, heading, get)


def _alike(names: str, get: Callable[[Node], object]) -> Field:
    return _field(names, lambda group: get(group.nodes[0]) if group.nodes else "n/a")


def _least(names: str, get: Callable[[Node], int], then: str = "") -> Field:
    def text(group: Group) -> str:
        values = set(map(get, group.nodes))
        return f"{min(values, default=0)}{'+' * (len(values) > 1)}{then}"

    return _field(names, text)


def _span(names: str, get: Callable[[Node], float | None], form: str) -> Field:
    def text(group: Group) -> str:
        values = [value for node in group.nodes if (value := get(node)) is not None]
        ends = (min(values), max(values)) if values else ()
        return "-".join(dict.fromkeys(format(value, form) for value in ends)) or "N/A"

    return _field(names, text)


def _always(names: str, text: str) -> Field:
    return _field(names, lambda _: text)


def _state_order(group: Group) -> int:
    return -list(STATES).index(group.nodes[0].state) if group.nodes else 0


_SUMS = (
    _field("NODELIST N NodeList", lambda group: host_list(node.name for node in group.nodes)),
    _field("NODES D Nodes", lambda group: len(group.nodes)),
    _field("NODES(A/I) A NodeAI", lambda group: _node_counts(group).rsplit("/", 2)[0]),
    _field("NODES(A/I/O/T) F NodeAIOT", _node_counts),
    _field(
        "CPUS(A/I/O/T) C CPUsState", lambda g: _counts(g, lambda n: n.cpus, lambda n: n.cpus_used)
    ),
    _span("FREE_MEM e FreeMem", lambda node: node.free_memory, "d"),
    _span("CPU_LOAD O CPUsLoad", lambda node: node.cpu_load, ".2f"),
)
_SIZES = (
    _least("CPUS c CPUs", lambda node: node.cpus),
    _least("MEMORY m Memory", lambda node: node.view.memory),
    _least("SOCKETS X Sockets", lambda node: node.cpus),
    _least("S:C:T z SocketCoreThread", lambda node: node.cpus, ":1:1"),
)
"""These tell nodes apart only with --exact."""
FIELDS = Fields(
    _field("PARTITION P Partition", lambda g: g.partition + "*" * (g.partition == EVERY_NODE)),
    _field("PARTITION R PartitionName", lambda group: group.partition),
    *_SUMS,
    *_SIZES,
    _alike("STATE t StateCompact", lambda node: STATES[node.state])._replace(key=_state_order),
    _alike("STATE T StateLong", lambda node: node.state)._replace(key=_state_order),
    _alike("HOSTNAMES n NodeHost", lambda node: node.name),
    _alike("NODE_ADDR o NodeAddr", lambda node: node.view.address),
    _alike("GRES G Gres", lambda node: node.gres),
    _alike("GRES_USED GresUsed", lambda node: node.gres_used),
    _alike("ALLOCMEM AllocMem", lambda node: node.memory_used),
    _alike("AVAIL_FEATURES f Features", lambda node: node.features),
    _alike("ACTIVE_FEATURES b features_act", lambda node: node.features),
    _alike("REASON E Reason", lambda node: node.reason),
    _always("AVAIL a Available", "up"),
    _always("TIMELIMIT l Time", "infinite"),
    _always("DEFAULTTIME L DefaultTime", "n/a"),
    _always("JOB_SIZE s Size", "1-infinite"),
    _always("ROOT r Root", "no"),
    _always("OVERSUBSCRIBE h OverSubscribe", "NO"),
    _always("GROUPS g Groups", "all"),
    _always("TMP_DISK d Disk", "0"),
    _always("WEIGHT w Weight", "1"),
    _always("CORES Y Cores", "1"),
    _always("THREADS Z Threads", "1"),
    _always("PRIO_TIER p PriorityTier", "1"),
    _always("USER u User", "Unknown"),
    _always("USER U UserLong", "Unknown"),
    _always("TIMESTAMP H TimeStamp", "Unknown"),
    _always("CLUSTER V Cluster", "covey"),
    _always("VERSION v Version", VERSION),
)


def main(arguments: list[str]) -> int:
    values, words = OPTIONS.parse(arguments, mixed=True)
    if "help" in (given := Given(values)):
        return formats.print_help("sinfo [OPTIONS]", OPTIONS, FIELDS)
    if words:
        raise BadOption(f"{words[0]!r:.60} is no option. Give a partition after -p.")
    report(given, connected(fetch_nodes))
    return 0


def report(given: Given, nodes: list[Node]) -> None:
    wanted = given.listed("partition")
    by_partition = {
        name: _filtered(given, members)
        for name, members in partitions(nodes).items()
        if not wanted or name in wanted
    }
    style = given.latest("Node", "summarize", "list-reasons") or ""
    usual = _FORMATS[style, "long" in given].format(
        P=max([9, *map(len, by_partition)]), N=max([8, *(len(node.name) for node in nodes)]) + 1
    )
    if not style and "long" not in given:
        usual = os.environ.get("SINFO_FORMAT") or usual
    columns = FIELDS.chosen(given, usual)
    groups = _groups(given, columns, by_partition)
    if order := given.text("sort") or "N" * ("Node" in given):
        FIELDS.sort(groups, order)
    if "long" in given and "noheader" not in given:
        print(date_line())
    formats.print_columns(columns, groups, given)


def _filtered(given: Given, nodes: list[Node]) -> list[Node]:
    states, hosts = given.read("states", _read_states), given.read("nodes", expand_hosts)
    return [
        node
        for node in nodes
        if (states is None or node.state in states)
        and (hosts is None or node.name in hosts or node.view.address in hosts)
        and not ("list-reasons" in given and node.is_open)
        and ("responding" if node.state == "down*" else "dead") not in given
    ]


def _read_states(text: str) -> set[str]:
    words = [word.strip().lower() for word in text.split(",") if word.strip()]
    if not set(words) <= _ASKED_STATES.keys():
        raise UsageError("write some of idle, mix, alloc, drain, drained, draining and down.")
    return {state for word in words for state in _ASKED_STATES[word].split()}


def _groups(
    given: Given, columns: list[Column], by_partition: dict[str, list[Node]]
) -> list[Group]:
    merging = _SUMS if "exact" in given else _SUMS + _SIZES
    telling = [column for column in columns if column.field not in merging]
    has_partitions = any(column.field.heading == "PARTITION" for column in columns)
    groups: dict[object, Group] = {}
    for name, nodes in by_partition.items():
        for node in sorted(nodes, key=lambda node: list(STATES).index(node.state)):
            texts = tuple(column.text(Group(name, [node])) for column in telling)
            key = (name, node.name) if "Node" in given else texts
            groups.setdefault(key, Group(name, [])).nodes.append(node)
        if not nodes and has_partitions and "Node" not in given:
            groups[name] = Group(name, [])
    for group in groups.values():
        once = {node.name: node for node in group.nodes}
        group.nodes[:] = (once[name] for name in sorted(once, key=natural))
    return list(groups.values())
