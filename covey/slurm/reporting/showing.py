"""What `scontrol show` says of jobs, nodes, partitions and the cluster."""

from datetime import datetime

from covey.client.cluster import AsyncCluster
from covey.slurm import VERSION
from covey.slurm.notation import expand_hosts
from covey.slurm.options import Given
from covey.slurm.record import EVERY_NODE
from covey.slurm.reporting import formats, job_fields, selecting
from covey.slurm.reporting.job_fields import CLUSTER, QUEUE
from covey.slurm.reporting.node_rows import Node, fetch_nodes, partitions
from covey.slurm.reporting.rows import Row
from covey.slurm.reporting.wording import NULL, clock, host_list, pairs, size, stamp
from covey_schemas import limits
from covey_schemas.errors import UsageError

Lines = list[dict[str, object]]

_CONFIG = {
    "AccountingStorageType": "accounting_storage/slurmdbd",
    "ClusterName": CLUSTER,
    "GresTypes": "gpu",
    "JobRequeue": 1,
    "MaxArraySize": limits.ARRAY_TASKS,
    "MaxJobCount": limits.OPEN_JOBS,
    "MinJobAge": f"{selecting.MIN_JOB_AGE} sec",
    "MpiDefault": "none",
    "SelectType": "select/cons_tres",
    "SLURM_VERSION": VERSION,
}


async def show(cluster: AsyncCluster, subject: str, names: list[str], on_one_line: bool) -> int:
    if subject == "ping":
        await cluster.jobs(limit=1)
        print(f"Slurmctld(primary) at {CLUSTER} is UP")
        return 0
    if subject == "configuration":
        print(f"Configuration data as of {stamp(datetime.now())}")
        formats.print_lines(f"{name:23} = {value}" for name, value in _CONFIG.items())
        return 0
    if subject.startswith("job"):
        if not (records := list(map(job_lines, await _rows(cluster, names)))):
            print("No jobs in the system")
    elif subject.startswith("node"):
        nodes = await fetch_nodes(cluster)
        known = {node.name: node_lines(node) for node in nodes}
        aliases = {node.view.address: known[node.name] for node in nodes}
        records = _named("Node", aliases | known, expand_hosts(",".join(names)) or list(known))
    else:
        found = partitions(await fetch_nodes(cluster))
        known = {name: partition_lines(name, nodes) for name, nodes in found.items()}
        records = _named("Partition", known, names or list(known))
    for lines in records:
        formats.print_record(lines, on_one_line)
    return 0


def _named(kind: str, known: dict[str, Lines], names: list[str]) -> list[Lines]:
    if strange := [name for name in names if name not in known]:
        raise UsageError(f"{kind} {strange[0]:.70} not found. `sinfo` lists them.")
    return [known[name] for name in names]


async def _rows(cluster: AsyncCluster, words: list[str]) -> list[Row]:
    if not (asked := selecting.read_ids(words)):
        chosen = await selecting.Filters(Given()).jobs(cluster, with_ended=False)
        return await selecting.rows_of(cluster, chosen, with_ended=False)
    found = await selecting.look_up(cluster, asked)
    if None in found:
        raise UsageError(f"Invalid job id specified: {asked[found.index(None)].text}.")
    return await selecting.rows_of(cluster, selecting.merged(found), with_ended=True)


def job_lines(row: Row) -> Lines:
    """In Slurm's lines and order, since scripts cut them with awk."""
    view, (uid, group, gid) = row.view, job_fields.login(row.view.user)

    def queue(**names: str) -> dict[str, object]:
        return {key: QUEUE.find(name).get(row) for key, name in names.items()}

    of_array = queue(ArrayJobId="F", ArrayTaskId="K") if view.array else {}
    of_array["ArrayTaskThrottle"] = view.spec.get("max_parallel")
    return [
        {"JobId": row.number, **of_array, "JobName": row.name},
        {"UserId": f"{view.user}({uid})", "GroupId": f"{group}({gid})"},
        queue(Priority="Q", Nice="y", Account="a", QOS="q"),
        queue(JobState="T", Reason="r", Dependency="E"),
        queue(Requeue="Requeue", Restarts="RestartCnt", BatchFlag="BatchFlag")
        | {"Reboot": 0, "ExitCode": row.exit_code},
        {"RunTime": clock(row.elapsed, "N/A"), "TimeLimit": clock(row.limit), "TimeMin": "N/A"},
        queue(SubmitTime="V", EligibleTime="V"),
        {"StartTime": stamp(row.start), "EndTime": stamp(row.expected_end), "Deadline": "N/A"},
        queue(Partition="P"),
        {"ReqNodeList": job_fields.asked_nodes(row) or NULL, "ExcNodeList": NULL},
        queue(NodeList="N"),
        {"BatchHost": row.nodes[0] if row.nodes else None},
        queue(NumNodes="D", NumCPUs="C", NumTasks="NumTasks", **{"CPUs/Task": "cpus-per-task"}),
        queue(TRES="Tres"),
        queue(MinCPUsNode="c", MinMemoryNode="m", MinTmpDiskNode="d"),
        queue(Features="f"),
        queue(OverSubscribe="h"),
        queue(Command="o"),
        queue(WorkDir="Z"),
        {"Comment": row.option("comment") or None},
        {"StdErr": job_fields.output(row, "error") or None},
        {"StdIn": job_fields.output(row, "input") or None},
        {"StdOut": job_fields.output(row, "output") or None},
        {"TresPerNode": job_fields.gres(row) or None},
    ]


def node_lines(node: Node) -> Lines:
    view, cpus, used = node.view, node.cpus, node.memory_used
    state = node.load.upper() + "+DRAIN" * (not node.is_open)
    state = "DOWN+NOT_RESPONDING" if view.state == "lost" else state
    offered = {"cpu": cpus, "mem": size(view.memory), "billing": cpus, "gres/gpu": node.gpus()}
    held = {"cpu": node.cpus_used, "mem": used and size(used), "gres/gpu": node.gpus(used=True)}
    load = f"{view.usage.cpus:.2f}" if view.usage else "N/A"
    free = "N/A" if node.free_memory is None else node.free_memory
    return [
        {"NodeName": node.name, "CoresPerSocket": 1},
        {"CPUAlloc": node.cpus_used, "CPUEfctv": cpus, "CPUTot": cpus, "CPULoad": load},
        {"AvailableFeatures": node.features},
        {"ActiveFeatures": node.features},
        {"Gres": node.gres},
        {"NodeAddr": view.address, "NodeHostName": node.name, "Version": VERSION},
        {"RealMemory": view.memory, "AllocMem": used, "FreeMem": free, "Sockets": cpus},
        {"State": state, "ThreadsPerCore": 1},
        {"Partitions": ",".join(dict.fromkeys((EVERY_NODE, node.partition)))},
        {"SlurmdStartTime": stamp(view.joined)},
        {"CfgTRES": pairs(offered)},
        {"AllocTRES": pairs(held)},
        {"Reason": None if node.is_open else node.reason},
    ]


def partition_lines(name: str, nodes: list[Node]) -> Lines:
    cpus, memory = sum(node.cpus for node in nodes), sum(node.view.memory for node in nodes)
    tres = {"cpu": cpus, "mem": size(memory), "node": len(nodes), "billing": cpus}
    return [
        {"PartitionName": name},
        dict.fromkeys(("AllowGroups", "AllowAccounts", "AllowQos"), "ALL"),
        {"AllocNodes": "ALL", "Default": "YES" if name == EVERY_NODE else "NO", "QoS": "N/A"},
        {"DefaultTime": "NONE"},
        {"MaxNodes": "UNLIMITED", "MaxTime": "UNLIMITED", "MinNodes": 0},
        {"Nodes": host_list(node.name for node in nodes) or NULL},
        {"State": "UP", "TotalCPUs": cpus, "TotalNodes": len(nodes)},
        dict.fromkeys(("DefMemPerNode", "MaxMemPerNode"), "UNLIMITED"),
        {"TRES": pairs(tres | {"gres/gpu": sum(node.gpus() for node in nodes)})},
    ]
