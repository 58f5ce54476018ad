"""The command by which rank 0 starts an MPI world, with `covey exec` in place of ssh."""

import posixpath
import re
from collections import Counter

from covey_schemas import environment
from covey_schemas.resources import Slot

_LAUNCHER = r"(mpirun|mpiexec|prterun|orterun)(\.[\w.-]+)?"
_IN_A_SHELL_LINE = re.compile(rf"(^|[;&|(\n])\s*((exec|time|\w+=\S*)\s+)*(\S*/)?{_LAUNCHER}\s")

# It is a shell script, so that it also runs in an image. Open MPI 5, Open MPI 4 and MPICH's Hydra
# each read their own variables, so it need not know which launcher it has. The agent gives a
# daemon's command on stdin, which is not logged, and the harmless stop signal CONT: when the job
# is stopped, it is for the launcher to tell its ranks.
_SCRIPT = r"""
unset COVEY_MPI_SCRIPT
if [ -n "$1" ]; then
    mpirun=$(command -v mpirun || command -v mpiexec) || {
        echo "covey: neither mpirun nor mpiexec is on the job's PATH on node $COVEY_NODE." \
            "Install Open MPI or MPICH on every node, or make the command /PATH/TO/mpirun ..." >&2
        exit 127
    }
    set -- "$mpirun" -n "$@"
else
    shift
fi
folder=$(mktemp -d "${TMPDIR:-/tmp}/covey-mpi.XXXXXX") || exit 126
trap 'rm -rf "$folder"' EXIT
trap : HUP INT QUIT USR1 USR2 ALRM TERM
for host in $COVEY_MPI_HOSTS; do
    host=${host%,*}
    echo "${host%,*} slots=${host#*,}" >>"$folder/open-mpi"
    echo "${host%,*}:${host#*,}" >>"$folder/hydra"
done
cat >"$folder/agent" <<'AGENT'
#!/bin/sh
while [ "${1#-}" != "$1" ]; do shift; done
node=$1
for host in $COVEY_MPI_HOSTS; do [ "${host%%,*}" = "$1" ] && node=${host##*,}; done
shift
line=$*
set -- exec "$COVEY_JOB" ${COVEY_TASK:+--task "$COVEY_TASK"} --node "$node" --stop-signal CONT
if command -v covey >/dev/null || [ ! -x "$COVEY_PYTHON" ]
then set -- covey "$@"
else set -- "$COVEY_PYTHON" -P -m covey "$@"
fi
exec "$@" -- sh <<LINE
$line
LINE
AGENT
chmod +x "$folder/agent"
tab=$(printf '\t')
give() {
    export "$1" "COVEY_DEFAULTS=$COVEY_DEFAULTS$tab$1"
}
give "PRTE_MCA_prte_default_hostfile=$folder/open-mpi"
give "OMPI_MCA_orte_default_hostfile=$folder/open-mpi"
give "HYDRA_HOST_FILE=$folder/hydra"
give "PRTE_MCA_plm_ssh_agent=$folder/agent"
give "OMPI_MCA_plm_rsh_agent=$folder/agent"
give "HYDRA_LAUNCHER_EXEC=$folder/agent"
"$@"
"""

_SETTINGS = {
    "HYDRA_LAUNCHER": "ssh",
    # Hydra would send this node's GPUs, among all its other variables, to every rank.
    "HYDRA_ENV": "none",
    # Otherwise a daemon leaves its parent, and is stopped as what a finished command left behind.
    "PRTE_MCA_prte_leave_session_attached": "1",
    "OMPI_MCA_orte_leave_session_attached": "1",
    "PRTE_MCA_plm_ssh_no_tree_spawn": "1",
    "OMPI_MCA_plm_rsh_no_tree_spawn": "1",
    # Every job on a node would bind to its first cores, one for each rank.
    "PRTE_MCA_hwloc_default_binding_policy": "none",
    "OMPI_MCA_hwloc_base_binding_policy": "none",
    # Whom a job runs as is the node's choice.
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def calls_launcher(command: list[str]) -> bool:
    """Whether it is `mpirun ...`, or a shell line with such a command."""
    program = posixpath.basename(command[0])
    if program in ("sh", "bash", "dash", "zsh") and command[2:] and command[1].endswith("c"):
        return bool(_IN_A_SHELL_LINE.search(command[2]))
    return bool(re.fullmatch(_LAUNCHER, program))


def command(program: list[str], ranks: int | None) -> list[str]:
    """What runs `program` as so many `ranks`, or else once, to call a launcher itself."""
    # In a variable, the script stays out of `ps`.
    return ["sh", "-c", 'eval "$COVEY_MPI_SCRIPT"', "covey-mpi", str(ranks or ""), *program]


def variables(slots: list[Slot], addresses: dict[str, str]) -> dict[str, str]:
    """COVEY_MPI_HOSTS has `HOST,SLOTS,NODE` for each node, in the order of their ranks."""
    hosts: dict[str, str] = {}
    for node, count in Counter(slot.node for slot in slots).items():
        host = addresses[node]
        # A launcher starts the ranks of its own address by itself, and cannot read IPv6 here.
        if host in hosts or ":" in host or (hosts and host.startswith("127.")):
            host = f"covey-node-{len(hosts)}" if hosts else "localhost"
        hosts[host] = f"{host},{count},{node}"
    listed = " ".join(hosts.values())
    return {"COVEY_MPI_HOSTS": listed, "COVEY_MPI_SCRIPT": _SCRIPT, environment.PYTHON: ""}


def defaults(slots: list[Slot], addresses: dict[str, str]) -> dict[str, str]:
    """The launcher's settings, where the job has none of its own."""
    nodes = {slot.node for slot in slots}
    machines = {"127." if addresses[n].startswith("127.") else addresses[n] for n in nodes}
    # Each agent stays for the whole run, so all must be allowed at once.
    at_once = ("PRTE_MCA_plm_ssh_num_concurrent", "OMPI_MCA_plm_rsh_num_concurrent")
    settings = _SETTINGS | dict.fromkeys(at_once, str(len(nodes) + 1))
    if len(machines) < len(nodes):
        # Open MPI's shared memory goes by the host's name, so two nodes there would mix theirs up.
        settings |= {"OMPI_MCA_btl": "^sm,vader", "OMPI_MCA_coll": "^han"}
    if len(machines) == 1 < len(nodes):
        settings["OMPI_MCA_btl_tcp_if_include"] = "lo"
    return settings
