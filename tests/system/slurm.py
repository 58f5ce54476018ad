"""A real Slurm with accounting, with the nodes of tests/slurm/lab.py.

It has its own network, mounts and processes, so it meets no other Slurm, and ends as a whole.
root is in the account `vision`. There is no partition `default`, since Slurm reserves the name.
"""

import os
import shutil
import subprocess
from contextlib import contextmanager

import psutil
import pytest

from tests.harness import wait_for

PROGRAMS = "slurmctld", "slurmd", "slurmdbd", "sbatch", "munged", "mariadbd", "nsenter", "ip"
FIRST_JOB = 70_001
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"


_FILES = {
    "slurm.conf": f"""\
SlurmUser=root
ClusterName=covey
SlurmctldHost=head(127.0.0.1)
StateSaveLocation=/run/state
SlurmdSpoolDir=/run/spool-%n
SlurmdPidFile=/run/slurmd-%n.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
EnforcePartLimits=ALL
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU_Memory
DefMemPerCPU=100
FirstJobId={FIRST_JOB}
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
AuthInfo=cred_expire=5
AccountingStorageType=accounting_storage/slurmdbd
AccountingStorageHost=127.0.0.1
AccountingStorageTRES=gres/gpu
AccountingStoreFlags=job_comment
GresTypes=gpu
NodeName=gpu[1-2] NodeHostname=head NodeAddr=127.0.0.1 Port=[7001-7002] CPUs=4 RealMemory=8192 \
Gres=gpu:a100:2 Features=gpu,a100
NodeName=small NodeHostname=head NodeAddr=127.0.0.1 Port=7003 CPUs=2 RealMemory=2048
PartitionName=all Nodes=ALL Default=YES
PartitionName=gpu Nodes=gpu[1-2]
""",
    "gres.conf": """\
NodeName=gpu1 Name=gpu Type=a100 File=/run/gpu1/nvidia[0-1]
NodeName=gpu2 Name=gpu Type=a100 File=/run/gpu2/nvidia[0-1]
""",
    "slurmdbd.conf": """\
SlurmUser=root
DbdHost=head
StorageType=accounting_storage/mysql
StorageHost=127.0.0.1
StorageUser=root
""",
    "hosts": "127.0.0.1 localhost head gpu1 gpu2 small\n",
}

# The second address satisfies getaddrinfo's AI_ADDRCONFIG, which Slurm uses.
_BOOT = """
ip link set lo up
ip address add 127.0.0.2/8 dev lo
hostname head
mount --bind hosts /etc/hosts
mount --bind . /etc/slurm
mount -t tmpfs -o mode=755 tmpfs /run
mkdir /run/{munge,mysqld,state,gpu1,gpu2}
for gpu in /run/gpu{1,2}/nvidia{0,1}; do mknod $gpu c 1 3; done
mungekey --create --keyfile=/run/munge/key
munged --force --{key-file=/run/munge/key,log-file=/run/munge/log,seed-file=/run/munge/seed}
mariadb-install-db --no-defaults --user=root --datadir=/run/data --skip-test-db
mariadbd --no-defaults --user=root --datadir=/run/data --skip-grant-tables &
until mariadb --no-defaults -e 'select 1'; do sleep 0.2; done
slurmdbd -D &
until sacctmgr list cluster; do sleep 0.2; done
sacctmgr -i add cluster covey
sacctmgr -i add account vision
sacctmgr -i add user root account=vision
slurmctld -D &
for node in gpu1 gpu2 small; do slurmd -D -N $node & done
until [ "$(sinfo -h -p all -o '%t %D')" = 'idle 3' ]; do sleep 0.2; done
touch ready
wait
"""


class Slurm:
    """Its commands work only after `prefix`, and in `env`."""

    def __init__(self, pid):
        self._enter = ["nsenter", f"--target={pid}", "--net", "--mount", "--pid", "--uts"]
        self.env = {"PATH": PATH, "HOME": os.path.expanduser("~"), "USER": "root"}

    def prefix(self, folder):
        """What runs a command among Slurm's daemons, in `folder`."""
        return [*self._enter, f"--wdns={folder}"]


@contextmanager
def started(folder):
    """Yields a `Slurm` whose nodes are idle. Its daemons write to `folder`/log."""
    missing = [program for program in PROGRAMS if not shutil.which(program, path=PATH)]
    if missing or os.geteuid() != 0:
        lack = ", ".join(missing) or "root"
        pytest.exit(f"the system tests need {lack}. See docs/deployment.md.", returncode=1)
    for name, text in _FILES.items():
        (folder / name).write_text(text)
    (folder / "slurmdbd.conf").chmod(0o600)
    own = "--net", "--mount", "--uts", "--pid", "--fork", "--mount-proc", "--kill-child"
    with (
        (folder / "log").open("w") as log,
        subprocess.Popen(
            ["unshare", *own, "bash", "-ec", _BOOT],
            cwd=folder,
            env={"PATH": PATH},
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
        ) as boot,
    ):
        try:
            wait_for(lambda: (folder / "ready").exists() or boot.poll() is not None, timeout=180)
            assert boot.poll() is None, (folder / "log").read_text()
            yield Slurm(psutil.Process(boot.pid).children()[0].pid)
        finally:
            boot.kill()
