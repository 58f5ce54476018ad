"""Images made of Debian's static busybox, and accounts that have them. Nothing is ever pulled."""

import shutil
import signal
import subprocess
from pathlib import Path

import psutil
import pytest

from covey_node import procfs
from tests.people.machine import CACHE

APPTAINER = Path(CACHE, "apptainer/bin/apptainer")
NAME = "localhost/covey-test"
BUSYBOX = Path("/bin/busybox")


class Images:
    """`folder` and `sif` are for Apptainer. `path` is a node's PATH with both engines."""

    def __init__(self, machine):
        if not (APPTAINER.exists() and BUSYBOX.exists() and shutil.which("podman")):
            pytest.skip("needs Apptainer, podman and busybox, which .ci/run installs")
        self._machine, self._people = machine, {}
        self.path = f"{machine.env['PATH']}:{APPTAINER.parent}"
        self.folder, self.sif = machine.folder / "rootfs", machine.folder / "image.sif"
        for name in ("bin", "dev", "etc", "proc", "sys", "tmp", "var"):
            (self.folder / name).mkdir(parents=True)
        (self.folder / "var").chmod(0o1777)
        shutil.copy(BUSYBOX, self.folder / "bin")
        programs = subprocess.check_output([BUSYBOX, "--list"], text=True).split()
        for name in set(programs) - {"busybox"}:
            (self.folder / "bin" / name).symlink_to("busybox")
        (self.folder / "etc/passwd").write_text("root:x:0:0::/root:/bin/sh\n")
        (self.folder / "etc/group").write_text("root:x:0:\n")
        (self.folder / "etc/os-release").write_text("NAME=covey-test\n")
        (self.folder / "etc/which").write_text("the image\n")
        self._archive = shutil.make_archive(self.folder, "tar", self.folder)
        env = {"PATH": self.path, "APPTAINER_CONFIGDIR": machine.folder / "apptainer"}
        env["APPTAINER_DISABLE_CACHE"] = "1"
        subprocess.run([APPTAINER, "-q", "build", self.sif, self.folder], env=env, check=True)

    def person(self, name, head=None, **env):
        """An account whose podman has `NAME`, and keeps all its files in the account's home."""
        person = self._machine.person(name, head, **env)
        person.env["XDG_RUNTIME_DIR"] = str(person.folder / "run")
        if name not in self._people:
            self._people[name] = person
            settings = """printf '[engine]\\npull_policy="never"\\nevents_logger="none"\\n'"""
            script = (
                f"mkdir -p run .config/containers; {settings} >.config/containers/containers.conf"
            )
            person.run("sh", "-c", script, check=True)
            podman(person, "import", "--change=ENV OWN=image BOTH=image", self._archive, NAME)
        return person

    def close(self):
        for person in self._people.values():
            Path(f"/dev/shm/libpod_rootless_lock_{person.uid}").unlink(missing_ok=True)


def podman(person, *words):
    """Its output. The pause process that this leaves is ended, lest a job should use it."""
    before = processes(person)
    done = person.run("podman", *words)
    assert done.returncode == 0, done.stderr
    for pause in filter(None, map(procfs.inspect, processes(person).keys() - before.keys())):
        procfs.send(pause, signal.SIGKILL)
    return done.stdout


def processes(person):
    """The name of each live process of an account, but for covey's starters and keepers."""
    found = {}
    for one in psutil.process_iter(["uids", "name", "status", "cmdline"]):
        is_theirs = one.info["uids"] and one.info["uids"].real == person.uid
        is_ours = {"covey-starter", "covey_node.keeper"} & {*(one.info["cmdline"] or ())}
        if is_theirs and not is_ours and one.info["status"] != psutil.STATUS_ZOMBIE:
            found[one.pid] = one.info["name"]
    return found
