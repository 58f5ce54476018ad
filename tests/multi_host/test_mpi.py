"""Open MPI and MPICH from conda-forge, on hosts that have no ssh and share no home."""

import os
import sys

import pytest

from tests.harness import wait_for
from tests.multi_host.mpi import KINDS, build_world
from tests.namespaces import Network

pytestmark = [
    pytest.mark.full,
    pytest.mark.skipif(os.geteuid(), reason="namespaces need root"),
    pytest.mark.timeout(900),
]

GPUS = {"host1": "a", "host2": "b", "host3": "c"}
FAR = "-n", 4, "--per-node", 2, "--gpus", 1, "--node", "host2", "--node", "host3", "--strict"


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    def offer(host):
        cards = ", ".join(f'{{ id = "{GPUS[host.name]}{n}" }}' for n in range(3))
        (host.folder / "devices.toml").write_text(f"version = 1\n[gpu]\ndevices = [{cards}]\n")
        return "--cpus", 4, "--devices", host.folder / "devices.toml"

    with Network(tmp_path_factory.mktemp("hosts"), 3) as network:
        head, *others = network.hosts
        for host in others:
            host.hide(head.folder)
        network.form_cluster(offer)
        yield network


@pytest.fixture(scope="module", params=KINDS)
def mpi(request, tmp_path_factory):
    """The options that give a job this MPI, and a program that is built with it."""
    program = tmp_path_factory.mktemp("mpi") / "world"
    home = build_world(request.param, program)
    # With no `covey` on it, the agent is the node's own.
    return ("--framework", "mpi", "--env", f"PATH={home}/bin:/usr/bin:/bin"), program


def places(output):
    return sorted(line for line in output.splitlines() if line.startswith("rank"))


def assert_nothing_is_left(network):
    head = network.hosts[0]
    wait_for(lambda: not any(node["processes"] for node in head.json("nodes")))
    names = {process.name() for host in network.hosts for process in host.processes()}
    assert not names & {"world", "prted", "hydra_pmi_proxy", "sleep"}


def test_one_world_whose_ranks_see_their_own_nodes_gpus(network, mpi, tmp_path):
    (options, program), head = mpi, network.hosts[0]
    done = head.covey("run", *FAR, *options, "--env", f"TMPDIR={tmp_path}", "--", program)
    slots = head.json("show", head.json("jobs")[-1]["job"])["processes"]
    held = {one["node"]: [] for one in slots}
    for slot in slots:
        held[slot["node"]] += [device["id"] for device in slot["devices"]]
    assert sorted(held) == ["host2", "host3"]
    assert places(done.stdout) == [
        f"rank {rank} of 4, sum 6, on {one['node']} with GPUs {','.join(held[one['node']])}"
        for rank, one in enumerate(slots)
    ]
    assert not list(tmp_path.glob("covey-mpi.*"))
    assert_nothing_is_left(network)


def test_a_command_that_is_the_launcher_runs_once_and_gives_its_code(network, mpi):
    (options, program), spread = mpi, ("-n", 3, "--per-node", 1)
    done = network.hosts[0].covey("run", *spread, *options, "mpiexec", program, 7, check=False)
    assert done.returncode == 7, done.stderr
    found = [line.split() for line in places(done.stdout)]
    assert [words[1:4] for words in found] == [[str(rank), "of", "3,"] for rank in range(3)]
    assert sorted(words[7] for words in found) == list(GPUS)


def test_the_stop_signal_reaches_every_rank_through_the_launcher(network, mpi):
    (options, program), head = mpi, network.hosts[0]
    stopping = "--stop-signal", "USR1", "--grace", "2m"
    job = head.covey("submit", *FAR, *options, *stopping, "--", program, "wait").stdout.strip()
    wait_for(lambda: len(places(head.covey("logs", job).stdout)) == 4)
    head.covey("cancel", job)
    assert head.covey("wait", job, check=False, timeout=60).returncode == 130
    saved = [line for line in places(head.covey("logs", job).stdout) if "saved" in line]
    assert saved == [f"rank {rank} has saved" for rank in range(4)]
    assert_nothing_is_left(network)


@pytest.mark.parametrize("words", [("signal", "USR1"), ("update", "--time-limit", "1h")])
def test_a_signal_and_a_warning_reach_every_rank(network, mpi, words):
    (options, program), head = mpi, network.hosts[0]
    warning = "--time-limit", "2h", "--warn", "USR1@1h"
    job = head.covey("submit", *FAR, *options, *warning, "--", program, "wait").stdout.strip()
    wait_for(lambda: len(places(head.covey("logs", job).stdout)) == 4)
    head.covey(words[0], job, *words[1:])
    head.covey("wait", job, timeout=60)
    saved = [line for line in places(head.covey("logs", job).stdout) if "saved" in line]
    assert saved == [f"rank {rank} has saved" for rank in range(4)]


def test_each_task_of_an_array_is_a_world(network, mpi):
    (options, program), sweep = mpi, ("--array", "1-3", "-n", 2, "--per-node", 1)
    done = network.hosts[0].covey("run", *sweep, *options, program)
    assert sorted(line.split(", on ")[0] for line in done.stdout.splitlines()) == [
        f"[{task}] rank {rank} of 2, sum 1" for task in (1, 2, 3) for rank in range(2)
    ]
    assert_nothing_is_left(network)


def test_the_job_fails_if_the_agent_cannot_reach_the_cluster(network, mpi):
    (options, program), nowhere = mpi, ("--env", "COVEY_HOME=/nonexistent")
    done = network.hosts[0].covey("run", *FAR, *options, *nowhere, program, check=False, timeout=60)
    assert done.returncode != 0 and not places(done.stdout)
    assert "no cluster is running" in done.stdout + done.stderr


def test_two_nodes_of_one_machine_make_one_world(network, mpi):
    (options, program), head = mpi, network.hosts[0]
    twin = head.start_node("twin", "--address", head.address, "--cpus", 2, wait=False)
    ready = {"name": "twin", "state": "ready"}.items()
    wait_for(lambda: any(ready <= node.items() for node in head.json("nodes")))
    here = "-n", 4, "--per-node", 2, "--node", "host1", "--node", "twin", "--strict"
    found = [line.split() for line in places(head.covey("run", *here, *options, program).stdout)]
    assert sorted((words[3], words[7]) for words in found) == sorted(
        [("4,", "host1"), ("4,", "twin")] * 2
    )
    twin.terminate()
    twin.wait()


HANG = """
import os, time
rank = int(os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ["PMI_RANK"])
def late():
    for _ in range(40):
        open(os.environ["COVEY_PROGRESS_FILE"], "w").close()
        time.sleep(0.2)
    print("done"), time.sleep(600)
late() if rank == 3 else time.sleep(600)
"""


def test_a_far_rank_shows_progress_and_is_named_when_it_stalls(network, mpi):
    (options, _), head = mpi, network.hosts[0]
    command = "--stall", 6, "--", sys.executable, "-c", HANG
    done = head.covey("run", *FAR, *options, *command, check=False)
    assert done.returncode == 124 and "done" in done.stdout.split(), done.stderr
    assert "rank 3 is in late (<string>:8), while ranks 0-2 are in <module>" in done.stderr
    assert_nothing_is_left(network)
