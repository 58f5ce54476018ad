"""A cluster of three nodes on this machine, with Slurm's commands on its PATH."""

import subprocess
from contextlib import contextmanager

import covey
from tests import ports
from tests.harness import Cluster

GPUS = '[gpu]\ndevices = [{ id = "0", model = "A100" }, { id = "1", model = "A100" }]\n'


class Lab:
    """`gpu1` and `gpu2` have the runtime `gpu`, four cores and two GPUs. `small` has two cores."""

    def __init__(self, cluster, client, folder):
        self.cluster, self.client, self.folder = cluster, client, folder
        self.bin = cluster.home.parent / "bin"
        self.env = cluster.env | {"PATH": f"{self.bin}:{cluster.env['PATH']}"}

    def run(self, *command, check=True, input=None, env=None):
        """Run a command in `folder`, to its end."""
        done = subprocess.run(
            list(map(str, command)),
            **({"stdin": subprocess.DEVNULL} if input is None else {"input": input}),
            capture_output=True,
            text=True,
            timeout=150,
            cwd=self.folder,
            env=self.env | (env or {}),
        )
        assert not check or not done.returncode, f"{command}\n{done.stdout}\n{done.stderr}"
        return done

    def popen(self, *command, **options):
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        options = pipes | {"text": True, "cwd": self.folder, "env": self.env} | options
        return subprocess.Popen(list(map(str, command)), **options)

    def sbatch(self, body, *options, env=None):
        """Submit a bash script, and return the job."""
        script = f"#!/bin/bash\n{body}\n"
        done = self.run("sbatch", "--parsable", *options, input=script, env=env)
        return self.client.job(done.stdout.strip())

    def output(self, body, *options, env=None):
        """The lines that a script prints. It must succeed."""
        view = self.sbatch(body, *options, env=env).wait(120)
        text = self.read(f"slurm-{view.job}.out")
        assert view.state == "succeeded", f"{view.reason}\n{text}"
        return text.splitlines()

    def read(self, name):
        return path.read_text() if (path := self.folder / name).exists() else ""


@contextmanager
def started(folder):
    """Yields the cluster, and a client of it."""
    (devices := folder / "gpus.toml").write_text(GPUS)
    with Cluster(folder / "home") as cluster:
        offer = "--cpus", 2, "--memory", "2G", "--ports", ports.for_jobs()
        cluster.covey("up", "--name", "small", *offer)
        for name in ("gpu1", "gpu2"):
            offer = "--cpus", 4, "--memory", "8G", "--devices", devices, "--runtime", "gpu"
            cluster.start_node(name, *offer)
        cluster.covey("slurm", "install", folder / "bin")
        with covey.connect(cluster.url) as client:
            yield cluster, client
