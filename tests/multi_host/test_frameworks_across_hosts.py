import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

from tests.namespaces import INTERFACE, Network
from tests.slurm.tools import TORCHRUN, results

pytestmark = [pytest.mark.full, pytest.mark.skipif(os.geteuid(), reason="namespaces need root")]

EXAMPLES = Path(__file__).parents[2] / "examples"
SHARDS = {"host1": [], "host2": [0, 1, 2], "host3": [2, 3]}
SPREAD = "-n", 3, "--per-node", 1


def points(shard):
    """Each shard lies on another line, so only all of them, each once, give the right fit."""
    x = np.random.default_rng(shard).normal(size=50 + 10 * shard)
    return np.column_stack([x, (1 + shard) * x + shard])


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    with Network(tmp_path_factory.mktemp("hosts"), 3) as network:
        for host in network.hosts:
            (host.folder / "points").mkdir()
            for shard in SHARDS[host.name]:
                np.savetxt(host.folder / "points" / f"{shard}.csv", points(shard), delimiter=",")
        head, *others = network.hosts
        shutil.copytree(EXAMPLES, head.folder / "code")
        for host in others:
            host.hide(head.folder)
        network.form_cluster(lambda host: ("--dataset", f"points={host.folder}/points"))
        yield network


def run(network, job, *options):
    """The job's output, and the node of each rank."""
    head = network.hosts[0]
    token = head.covey("token", "--role", "submit", "--name", "user").stdout.strip()
    # The hosts share the same few cores, and each would start a thread for every one of them.
    options = "--env", "OMP_NUM_THREADS=1", *options
    options = "--job", job, "--sync", head.folder / "code", *options
    done = head.covey("run", *options, env={"COVEY_TOKEN": token})
    return done.stdout, [process["node"] for process in head.json("show", job)["processes"]]


def accuracy(output):
    return float(re.search(r"held-out accuracy: ([\d.]+\d)", output)[1])


def test_nodes_advertise_their_real_address_though_their_names_mean_loopback(network):
    addresses = {node["name"]: node["address"] for node in network.hosts[0].json("nodes")}
    assert addresses == {host.name: host.address for host in network.hosts}
    script = (
        'echo "$GLOO_SOCKET_IFNAME$NCCL_SOCKET_IFNAME $(getent ahostsv4 $(hostname) | head -c 9)"'
    )
    output, _ = run(network, "names", *SPREAD, "--", "sh", "-c", script)
    assert sorted(output.splitlines()) == [
        f"[{rank}] {INTERFACE}={INTERFACE} 127.0.1.1" for rank in range(3)
    ]


def test_pytorch_ddp(network):
    output, nodes = run(network, "ddp", *SPREAD, "--", "python", "train_ddp.py")
    assert sorted(nodes) == list(SHARDS)
    assert accuracy(output) > 0.9


def test_tensorflow_workers_are_placed_by_their_data(network):
    options = "--near", "points", "--framework", "tensorflow", "--node", "host1"
    output, nodes = run(network, "tf", *options, "--", "python", "train_tensorflow.py")
    assert nodes == ["host1", "host2", "host3"]
    x, y = np.concatenate([points(shard) for shard in range(4)]).T
    found = re.search(r"\[0\] y = (\S+) x \+ (\S+), from (\d+) rows", output).groups()
    assert list(map(float, found)) == pytest.approx([*np.polyfit(x, y, 1), len(x)], abs=1e-3)


def test_jax_distributed(network):
    options = *SPREAD, "--framework", "jax"
    output, nodes = run(network, "jax", *options, "--", "python", "train_jax.py")
    assert sorted(nodes) == list(SHARDS)
    assert accuracy(output) > 0.85 and "on 3 processes" in output


def batch(network, folder, body):
    """The lines that a script prints on the second and third host."""
    options = "--wait", "--nodelist=host[2-3]", "--output=out", "--export=ALL,PORT=29500"
    script = f"#!/bin/bash\n{body}"
    network.hosts[0].covey("slurm", "sbatch", *options, input=script, cwd=folder)
    return (folder / "out").read_text().splitlines()


def test_a_batch_jobs_hosts_go_by_address_where_names_do_not_resolve(network, tmp_path):
    lines = batch(network, tmp_path, "srun sh -c 'echo $SLURMD_NODENAME $(hostname)'")
    assert sorted(lines) == [f"{host.address} {host.name}" for host in network.hosts[1:]]


def test_srun_torchrun_where_hosts_know_the_others_names(network, tmp_path):
    files = {host: (host.folder / "hosts").read_text() for host in network.hosts}
    try:
        for host, text in files.items():
            others = (f"{one.address} {one.name}\n" for one in network.hosts if one is not host)
            (host.folder / "hosts").write_text(text + "".join(others))
        assert results(batch(network, tmp_path, TORCHRUN)) == ["3 on host2", "3 on host3"]
    finally:
        for host, text in files.items():
            (host.folder / "hosts").write_text(text)
