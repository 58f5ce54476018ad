"""The options of sbatch, srun and salloc, and what covey does with each."""

import os
from collections.abc import Mapping

from covey.slurm.options import Given, Table, Value
from covey_schemas.errors import UsageError

_COMMON = """
    A,account= b,begin= c,cpus-per-task= C,constraint= d,dependency= D,chdir= G,gpus= H,hold
    J,job-name= m,distribution= n,ntasks= N,nodes= O,overcommit p,partition= q,qos= Q,quiet
    t,time= w,nodelist= F,nodefile= x,exclude= h,usage,help comment= cpus-per-gpu= exclusive?
    gpu-bind= gpus-per-node= gpus-per-task= gres= mem= mem-per-cpu= mem-per-gpu= mincpus= nice?
    ntasks-per-gpu= tasks-per-node,ntasks-per-node= priority= signal= wckey= M,cluster,clusters=

    acctg-freq= B,extra-node-info= contiguous cores-per-socket= cpu-freq= delay-boot= extra=
    gpu-freq= gres-flags= hint= k,no-kill? mail-type= mail-user= mcs-label= mem-bind= network=
    ntasks-per-core= ntasks-per-socket= s,oversubscribe power= prefer= profile= S,core-spec=
    sockets-per-node= spread-job switches= thread-spec= threads-per-core= time-min= tmp=
    use-min-nodes v,verbose

    bb= bbf= cluster-constraint= container= container-image= container-mounts= container-name=
    container-workdir= container-env= container-writable container-mount-home
    no-container-mount-home deadline= gid= gpus-per-socket= L,licenses= reboot reservation=
    tres-per-task= tres-bind= uid=
"""
_FILES = "e,error= export= i,input= o,output= open-mode= propagate? "
SBATCH = Table(
    _COMMON
    + _FILES
    + """a,array= no-requeue parsable requeue test-only W,wait workdir,chdir= wrap=
    get-user-env? ignore-pbs kill-on-invalid-dep= wait-all-nodes= batch= export-file="""
)
SRUN = Table(
    _COMMON
    + _FILES
    + """exact external-launcher I,immediate? jobid= K,kill-on-bad-exit? l,label mpi= overlap
    pty r,relative= u,unbuffered W,wait= E,preserve-env
    accel-bind= cpu_bind,cpu-bind= X,disable-status quit-on-interrupt slurmd-debug= T,threads= whole
    bcast? epilog= het-group= multi-prog prolog= resv-ports? task-epilog= task-prolog="""
)
SALLOC = Table(_COMMON + "I,immediate? no-shell bell no-bell get-user-env? wait-all-nodes=")

_HARMLESS = {
    "covey sends no mail": "mail-type mail-user",
    "covey has no qualities of service, and limits come from quotas": "qos",
    "covey counts cores, and knows no sockets or threads": """hint extra-node-info cores-per-socket
        ntasks-per-core ntasks-per-socket sockets-per-node threads-per-core core-spec thread-spec
        mem-bind accel-bind gres-flags""",
    "covey chooses the nodes": "contiguous prefer spread-job switches network",
    "covey does not count disk space": "tmp",
    "covey has no such setting": """acctg-freq cpu-freq delay-boot extra gpu-freq mcs-label power
        profile oversubscribe""",
    "the job gets all of --time": "time-min",
    "a job that loses a node starts again": "no-kill",
    "the job gets the environment that --export gives it": "get-user-env",
    "the job gets the higher of your limits and the node's": "propagate",
}
_REFUSED = {
    "covey has no burst buffers. Copy the files in the script": "bb bbf",
    "covey starts no containers for Slurm's commands. Call apptainer or podman in the script, or "
    "use `covey submit --image`": """container container-image container-mounts container-name
        container-workdir container-env container-writable container-mount-home
        no-container-mount-home""",
    "covey keeps no deadlines. Use --time": "deadline",
    "a job runs as its submitter": "uid gid",
    "covey knows no sockets. Use --gpus-per-node": "gpus-per-socket",
    "covey counts no licences. Declare them as devices, and use --gres": "licenses",
    "covey has no reservations. Use --nodelist, or a quota's guarantee": "reservation",
    "write it with --cpus-per-task, --gpus-per-task or --gpu-bind": "tres-per-task tres-bind",
    "write it with --export": "export-file",
    "do it in the script": "bcast epilog prolog task-epilog task-prolog multi-prog",
    "covey has nothing like it. Remove it": "batch cluster-constraint het-group reboot resv-ports",
}
HARMLESS = {name: why for why, names in _HARMLESS.items() for name in names.split()}
REFUSED = {name: why for why, names in _REFUSED.items() for name in names.split()}

_VARIABLES = """account constraint distribution error exclusive export gpus gpus-per-node
    gpus-per-task gres job-name mem-per-cpu mem-per-gpu no-requeue open-mode output partition qos
    reservation signal"""
_SUFFIXES = {name.upper().replace("-", "_"): name for name in _VARIABLES.split()} | {
    "TIMELIMIT": "time",
    "MEM_PER_NODE": "mem",
    "ARRAY_INX": "array",
}
_OF_STEPS = {
    "SRUN_CPUS_PER_TASK": "cpus-per-task",
    "SRUN_EXPORT_ENV": "export",
    "SLURM_KILL_BAD_EXIT": "kill-on-bad-exit",
    "SLURM_LABELIO": "label",
    "SLURM_MPI_TYPE": "mpi",
    "SLURM_OVERLAP": "overlap",
    "SLURM_UNBUFFEREDIO": "unbuffered",
    "SLURM_WAIT": "wait",
}


def of_steps(variables: Mapping[str, str] = os.environ) -> list[Value]:
    """The options that variables set for every srun, in a job or alone."""
    found = ((one, name, variables.get(one, "")) for one, name in _OF_STEPS.items())
    return [Value(name, text, one) for one, name, text in found if text not in ("", "0")]


def from_variables(prefix: str, table: Table, variables: Mapping[str, str] = os.environ) -> Given:
    """The options that variables such as SBATCH_PARTITION set."""
    named = ((prefix + suffix, name) for suffix, name in _SUFFIXES.items() if name in table.names)
    return Given(Value(name, variables[one], one) for one, name in named if variables.get(one))


def judge(given: Given) -> list[str]:
    """Remarks on what is ignored. Raises UsageError, with a line for each that is refused."""
    reasons = {value: _why_refused(value) for value in given}
    if refused := [f"{value}: {why}." for value, why in reasons.items() if why]:
        raise UsageError("\n".join(refused))
    return [f"{one} is ignored: {HARMLESS[one.name]}." for one in given if one.name in HARMLESS]


def _why_refused(value: Value) -> str | None:
    text = value.text.lower()
    match value.name:
        case "begin" if text not in ("now", "now+0"):
            return "covey keeps no start times. Use --hold, and `scontrol release` it then"
        case "mpi" if text != "none":
            return "srun has no PMI, so each rank would run alone. Use mpirun in the job"
        case "clusters" if text not in ("all", "covey"):
            return "this cluster is named covey, and COVEY_TOKEN selects another"
        case "distribution" if text.partition(":")[0].split(",")[0] not in ("block", "cyclic", "*"):
            return "tasks go to nodes by block or cyclic"
        case "gpu-bind" if "map_gpu" in text or "mask_gpu" in text:
            return "covey chooses the GPUs. Use --gpus-per-task, or single:N"
    return REFUSED.get(value.name)


def usage(synopsis: str, table: Table) -> str:
    """The text of --help."""
    kinds = {
        "Options": [name for name in table.names if name not in HARMLESS | REFUSED],
        "Ignored, with a remark": [name for name in table.names if name in HARMLESS],
        "Refused": [name for name in table.names if name in REFUSED],
    }
    lines = [f"Usage: {synopsis}", "", "This is covey's stand-in. See docs/slurm.md."]
    for title, names in kinds.items():
        lines += ["", f"{title}:", *(f"  {table.describe(name)}" for name in names)]
    return "\n".join(lines)
