"""What a job inherits of the environment that it is submitted from."""

import re
from collections.abc import Mapping

THREADS = "OMP_NUM_THREADS"
"""MKL, OpenBLAS, numexpr and PyTorch read it too, unless they have a variable of their own."""

DEFAULTS = b"COVEY_DEFAULTS"
"""The variables that covey chose for this process, as `NAME=VALUE` with a tab between them."""

PYTHON = "COVEY_PYTHON"
"""Where a process is given this variable, its node fills in the interpreter that has covey."""

PROGRESS_FILE = b"COVEY_PROGRESS_FILE"
"""Names the file that a process with a `stall` can touch, to show progress without output."""

LONGEST = 120_000
"""Of a variable's value. Linux refuses to start a program with one over 128 KiB."""

OWN = tuple(
    b"COVEY_" + name
    for name in b"JOB ATTEMPT NODE RANK WORLD_SIZE ROLE ROLE_RANK PORTS CLUSTER GPU TASK LINE "
    b"TASK_ID PARTITIONS PARTITIONS_FILE DATASET_DIR PROGRESS_FILE".split()
)
"""The variables by which covey tells a process its place in its job."""

_FOREIGN = re.compile(
    rb"""
    # torchrun, and the frameworks that covey starts
      (LOCAL_|GROUP_|ROLE_|NODE_|CROSS_)?RANK | (LOCAL_|GROUP_|ROLE_)?WORLD_SIZE | ROLE_NAME
    | MASTER_(ADDR|PORT) | TORCHELASTIC_.* | HOROVOD_(LOCAL_|CROSS_)?(RANK|SIZE)
    | TF_(CONFIG|CLUSTER) | JAX_(COORDINATOR_ADDRESS|NUM_PROCESSES|PROCESS_ID|LOCAL_DEVICE_IDS)
    # covey
    | %b | COVEY_(DEFAULTS|PYTHON|MPI_HOSTS|IMAGE|NODES|ADDRESSES|SLURM_.*)
    # Batch systems, less the settings of their commands
    | SLURM_(?!CONF$|CONF_SERVER$|JWT$|TIME_FORMAT$).* | SLURMD_.* | SUBMITIT_(EXECUTOR|FOLDER)
    | PBS_(?!CONF_FILE$|DEFAULT$|EXEC$|HOME$|SERVER$).* | LSB_(JOB.*|.*HOST.*|DJOB_.*)
    | JSM_NAMESPACE_.* | SGE_TASK_.* | NSLOTS | PE_HOSTFILE | FLUX_(JOB|TASK)_.*
    # MPI's launchers, less a user's own tuning
    | PMI_.* | PMIX_(?!MCA_).* | (OMPI|MV2)_COMM_WORLD_.* | MPI_LOCAL(RANKID|NRANKS)
    | OMPI_(UNIVERSE_SIZE|APP_CTX_NUM_PROCS|NUM_APP_CTX|FIRST_RANKS|MCA_(ess|orte|pmix).*)
    # The machine and the login
    | (CUDA|ROCR|HIP|NVIDIA)_VISIBLE_DEVICES | GPU_DEVICE_ORDINAL | ZE_AFFINITY_MASK
    | SSH_(CLIENT|CONNECTION|TTY) | NOTIFY_SOCKET | INVOCATION_ID | JOURNAL_STREAM
    """
    % b"|".join(OWN),
    re.VERBOSE,
)


def inheritable(variables: Mapping[bytes, bytes]) -> dict[bytes, bytes]:
    """Those that describe neither a process's own launcher nor its machine."""
    chosen = variables.get(DEFAULTS, b"").split(b"\t")
    return {
        name: value
        for name, value in variables.items()
        if not _FOREIGN.fullmatch(name) and name + b"=" + value not in chosen
    }
