"""Machines made of namespaces, on which root may install and add users. Needs root.

Each has its own processes, network and name, and writes to a layer over this machine's system
folders. They have one cable between them, a shared /home, and no cgroups.
"""

import os
import shutil
import subprocess
import tempfile
from contextlib import ExitStack, closing, contextmanager

INTERFACE = "lan0"
ENV = {"PATH": "/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin", "HOME": "/root", "LANG": "C.UTF-8"}
# The machine's first process. It reaps orphans, and the rest end with it when its input closes.
BOOT = r"""
hostname "$1"
ip link set lo up
for top in etc opt usr var; do
    mkdir -p layers/$top work/$top
    mount -t overlay -o "lowerdir=/$top,upperdir=layers/$top,workdir=work/$top" overlay /$top
done
mkdir -p root tmp ../home
chmod 1777 tmp
mount --no-canonicalize --bind ../home /home
for top in root tmp; do mount --no-canonicalize --bind $top /$top; done
mount -t tmpfs -o mode=755 tmpfs /run
mount -t tmpfs tmpfs /dev/shm
umount --recursive /sys/fs/cgroup
printf '127.0.0.1 localhost\n127.0.1.1 %s\n' "$1" > /etc/hosts
echo ready
cat
exit
"""


class Machine:
    """`root` is its root's home, as this machine sees it."""

    def __init__(self, name, folder):
        self.name, self.root, self._started = name, folder / "root", []
        folder.mkdir()
        kinds = "--mount", "--uts", "--ipc", "--net", "--pid", "--mount-proc"
        self._holder = subprocess.Popen(
            ["unshare", *kinds, "--fork", "--kill-child", "bash", "-ec", BOOT, "boot", name],
            cwd=folder,
            env=ENV,
            umask=0o022,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        assert self._holder.stdout.readline() == b"ready\n", f"cannot make {name}"
        self.pid = self._holder.pid

    def run(self, script, user="root", typed="", online=False):
        """Run it in a login shell, and return its stdout. `online` lends this machine's network."""
        # A file, since what the script leaves running may keep its output open.
        with tempfile.TemporaryFile("w+") as out, tempfile.TemporaryFile("w+") as err:
            done = subprocess.run(
                self._command(script, user, online),
                env=os.environ | ENV if online else ENV,
                input=typed,
                text=True,
                stdout=out,
                stderr=err,
                timeout=600,
            )
            out.seek(0), err.seek(0)
            printed, remarks = out.read(), err.read()
        print(f"--- {user}@{self.name}\n{script}\n{printed}{remarks}")
        assert done.returncode == 0, f"{script}\nexited {done.returncode}\n{printed}{remarks}"
        assert "Traceback" not in remarks
        return printed

    def start(self, script):
        """Run it as root until the machine ends."""
        command = self._command(script, "root", online=False)
        self._started.append(subprocess.Popen(command, env=ENV, stdin=subprocess.DEVNULL))

    def close(self):
        self._holder.communicate()
        for process in self._started:
            process.wait()

    def _command(self, script, user, online):
        kinds = "--mount", "--uts", "--ipc", f"--pid=/proc/{self.pid}/ns/pid_for_children"
        enter = "nsenter", f"--target={self.pid}", *kinds, *["--net"] * (not online)
        login = ["bash", "--login"] if user == "root" else ["runuser", "--login", user]
        return [*enter, *login, "-c", f"set -euo pipefail; cd\n{script}"]


@contextmanager
def pair(folder, **addresses):
    """Two machines, by name. What they wrote is removed, since it is over a gigabyte."""
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, folder)
        first, second = machines = [
            stack.enter_context(closing(Machine(name, folder / name))) for name in addresses
        ]
        cable = f"ip link add {INTERFACE} type veth peer name {INTERFACE} netns {second.pid}"
        subprocess.run(["nsenter", f"--target={first.pid}", "--net", *cable.split()], check=True)
        for machine in machines:
            machine.run(f"ip address add {addresses[machine.name]}/24 dev {INTERFACE}")
            machine.run(f"ip link set {INTERFACE} up")
        yield machines
