"""Devices from a file or a plugin, through real services and nodes."""

import getpass
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import covey
from tests.harness import wait_for

ROOT = Path(__file__).parents[2]
DEVICES = ROOT / "tests/node/devices/data/devices.toml"
SHOW = ("sh", "-c", 'echo "[${CUDA_VISIBLE_DEVICES-unset}] [$FPGA_VISIBLE_DEVICES]"')
JAMMING = """
from pathlib import Path
from covey_schemas.nodes import Device

class Tpus:
    def devices(self):
        return [Device("tpu", "t")]

    def assign(self, process, held, visible=None):
        if Path(__file__).with_name("jammed").exists():
            raise OSError("jammed")
        return {"TPU": held[0].id}

    release = assign
"""


def start(cluster):
    return cluster.start_node("box", "--cpus", "8", "--devices", DEVICES)


def running(cluster, *options):
    job = cluster.covey("submit", *options, "--", "sleep", "600").stdout.strip()
    wait_for(lambda: cluster.json("show", job)["state"] == "running")
    return job


def holders(cluster):
    return {
        device["id"]: [(holder["job"], holder["share"]) for holder in device["holders"]]
        for device in cluster.json("devices")["devices"]
        if device["holders"]
    }


def test_processes_see_their_own_devices_and_a_torch_gang_one_list(fresh):
    start(fresh)
    own = {"CUDA_VISIBLE_DEVICES": "7"}
    assert fresh.covey("run", "--", *SHOW, env=own).stdout == "[] []\n"
    options = ("--gpus", "1", "--gpu-model", "A100", "--device", "fpga=1")
    assert fresh.covey("run", *options, "--", *SHOW, env=own).stdout == "[2] [a]\n"
    with covey.connect(fresh.url) as client:
        job = client.submit(SHOW, replicas=2, gpus=1)
        ids = [process.devices[0].id for process in job.wait(60).processes]
        assert sorted(ids) == ["0", "2"], "these two share an NVLink"
        assert [output.data.decode() for output in job.logs()] == [f"[{','.join(ids)}] []\n"] * 2


def test_assignments_survive_restarts_and_a_wait_is_explained(fresh):
    node = start(fresh)
    pair = running(fresh, "--gpus", "2")
    half = running(fresh, "--gpus", "0.5")
    held = {"0": [(pair, 1)], "1": [(half, 0.5)], "2": [(pair, 1)]}
    assert holders(fresh) == held
    table = " ".join(fresh.covey("devices").stdout.split())
    assert "gpu 3 2.5 0.5 topology" in table
    assert f"V100 16 GiB shared job {half} ({getpass.getuser()}, 0.5)" in table
    assert "2.5 of 3 gpu (V100, A100)" in fresh.covey("nodes").stdout
    assert "gpu:1(0.5)" in fresh.covey("show", half).stdout

    for process in (fresh.services, node):
        process.kill()
        process.wait()
    fresh.start_service("all")
    fresh.wait_for_services()
    start(fresh)
    assert holders(fresh) == held

    first = fresh.covey("submit", "--gpus", "2", "--", "true")
    assert first.stderr.count("\n") == 1
    waiting = fresh.popen("run", "--gpus", "1", "--", *SHOW)
    said = [waiting.stderr.readline() for _ in range(9)]
    job = said[0].split()[2]
    assert "box: busy: needs 1 GPU, 0 free: 1 short" in said[2]
    assert said[3].split() == ["state", "waiting", "(busy)"]
    assert said[4].split()[:2] == ["place", "2."]
    assert said[5].split()[:4] == ["ahead", "1", "waiting:", first.stdout.strip()]
    asked = ("covey: " + fresh.covey("why", job).stdout).splitlines(keepends=True)
    # The bound counts down.
    assert asked.pop(7).split()[0] == said.pop(7).split()[0] == "bound"
    assert asked == said
    assert fresh.json("why", job)["ahead_count"] == 1
    blocked = fresh.covey("submit", "--after", pair, "--", "true").stdout.strip()
    assert f"once job {pair} has succeeded" in fresh.covey("why", blocked).stdout
    assert "it is running" in fresh.covey("why", pair).stdout

    fresh.covey("cancel", pair)
    assert waiting.wait(60) == 0 and "remedy" not in waiting.stderr.read()
    assert "it has succeeded" in fresh.covey("why", job).stdout


def test_a_drained_node_takes_work_once_it_is_resumed(fresh):
    start(fresh)
    fresh.covey("drain", "box", "--reason", "new fans")
    assert "new fans" in fresh.covey("nodes").stdout
    with covey.connect(fresh.url) as client:
        job = client.submit(["true"], gpus=1)
        assert "covey resume box" in job.why().remedy
        assert {view.state for view in client.devices().devices} == {"withheld"}
        fresh.covey("resume", "box")
        assert job.wait(60).state == "succeeded"
        with pytest.raises(covey.Rejected, match="box"):
            client.drain("bax")
        with pytest.raises(covey.UsageError):
            client.resume("no such")


def test_up_finds_a_device_file_by_a_relative_path_and_refuses_a_bad_one(blank, tmp_path):
    url = blank.env.pop("COVEY_URL")
    (tmp_path / "bad.toml").write_text("[gpu]\ndevice = []")
    refused = blank.covey("up", "--broker", url, "--devices", "bad.toml", cwd=tmp_path, check=False)
    assert refused.returncode == 2 and "Did you mean `devices`" in refused.stderr
    blank.covey("up", "--broker", url, "--devices", DEVICES.name, cwd=DEVICES.parent)
    assert [one["allowed"] for one in blank.json("devices")["types"]] == [1, 3]


def test_the_example_plugin_and_chooser_work_once_installed(blank, tmp_path):
    source, site, disks = tmp_path / "source", tmp_path / "site", tmp_path / "disks"
    shutil.copytree(ROOT / "examples/plugins", source)
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-index", "--no-deps"]
    subprocess.run([*pip, "--no-build-isolation", "--target", site, source], check=True)
    for name in "ab":
        (disks / name).mkdir(parents=True)
    blank.env |= {"PYTHONPATH": str(site), "SCRATCH_DISKS": str(disks)}
    blank.start_service("all")
    blank.wait_for_services()
    node = blank.start_node("box")
    choosers = {one["type"]: one["chooser"] for one in blank.json("devices")["types"]}
    assert choosers["scratch"] == "covey_scratch:largest_first"

    script = 'touch "$SCRATCH/data" && echo "$SCRATCH"'
    folder = Path(blank.covey("run", "--device", "scratch=1", "--", "sh", "-c", script).stdout[:-1])
    assert folder.parent == disks / "b"
    wait_for(lambda: not folder.exists())

    job = running(blank, "--device", "scratch=1")
    node.kill()
    node.wait()
    blank.start_node("box")
    blank.covey("run", "--", "true")
    (folder,) = disks.glob("b/*")
    blank.covey("cancel", job)
    wait_for(lambda: not folder.exists())


def test_a_failing_plugin_fails_only_its_own_jobs_until_it_is_resumed(fresh, tmp_path):
    (tmp_path / "jam.py").write_text(JAMMING)
    (tmp_path / "jam-1.dist-info").mkdir()
    (tmp_path / "jam-1.dist-info/METADATA").write_text("Name: jam\nVersion: 1\n")
    entries = "[covey.devices]\ntpu = jam:Tpus\nnpu = jam:Missing\n"
    (tmp_path / "jam-1.dist-info/entry_points.txt").write_text(entries)
    (tmp_path / "jammed").touch()
    fresh.env["PYTHONPATH"] = str(tmp_path)
    start(fresh)
    failed = fresh.covey("run", "--device", "tpu=1", "--", "true", check=False)
    assert failed.returncode == 126
    assert "the tpu plugin jam:Tpus failed with OSError: jammed" in failed.stderr
    wait_for(lambda: "releasing it, failed" in fresh.covey("devices").stdout)
    assert fresh.covey("run", "--device", "fpga=1", "--", *SHOW).stdout == "[] [a]\n"
    (tmp_path / "jammed").unlink()
    fresh.covey("resume", "box")
    assert fresh.covey("run", "--device", "tpu=1", "--", "printenv", "TPU").stdout == "t\n"
