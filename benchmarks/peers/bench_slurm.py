"""Slurm on one node, with a private munge key, configuration and state. Needs root."""

import contextlib
import os
import socket
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from workloads import (
    RANK_COMMAND,
    RANKS,
    SLOTS,
    TRUE,
    emit_launch,
    emit_times,
    sample,
)  # fmt: skip

PEER = "slurm"
CONFIG = """\
ClusterName=bench
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={root}/munge.socket
StateSaveLocation={root}/state
SlurmdSpoolDir={root}/spool
SlurmctldPidFile={root}/slurmctld.pid
SlurmdPidFile={root}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0
SlurmdParameters=config_overrides
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
ReturnToService=2
NodeName={host} NodeAddr=127.0.0.1 CPUs={slots}
PartitionName=main Nodes=ALL Default=YES State=UP
"""


def run(*command: str) -> str:
    return subprocess.check_output(command, text=True, stdin=subprocess.DEVNULL).strip()


def wait_until(condition: Callable[[], bool], interval: float) -> None:
    deadline = time.monotonic() + 300
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(interval)


@contextlib.contextmanager
def cluster() -> Iterator[None]:
    with tempfile.TemporaryDirectory() as root, contextlib.ExitStack() as stack:

        def start(*command: str) -> None:
            stack.callback(stack.enter_context(subprocess.Popen(command)).terminate)

        os.chmod(root, 0o755)
        for name in ("state", "spool"):
            Path(root, name).mkdir()
        host = socket.gethostname().partition(".")[0]
        Path(root, "slurm.conf").write_text(CONFIG.format(host=host, root=root, slots=SLOTS))
        os.environ["SLURM_CONF"] = f"{root}/slurm.conf"
        run("mungekey", "--create", f"--keyfile={root}/munge.key")
        files = [f"--{kind}-file={root}/munge.{kind}" for kind in ("key", "pid", "seed")]
        start("munged", "--foreground", f"--socket={root}/munge.socket", *files)
        wait_until(Path(root, "munge.socket").exists, 0.01)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_until(lambda: run("sinfo", "--noheader", "--format=%t") == "idle", 0.05)
        yield


def main() -> None:
    with cluster():
        run("srun", TRUE)
        emit_launch(PEER, lambda: run("srun", TRUE))
        gang = ["srun", "--overcommit", f"--ntasks={RANKS}", *RANK_COMMAND]
        emit_times(PEER, "C.gang", sample(lambda: run(*gang), 20))
        assert run("squeue", "--noheader", "--states=FAILED") == ""


if __name__ == "__main__":
    main()
