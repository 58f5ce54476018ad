"""docs/lab.md, typed from top to bottom on two new machines.

The tests follow its sections in order, and each builds on those before it.
"""

import csv
import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from collections import defaultdict

import pytest

from tests.harness import wait_for
from tests.manual import pages
from tests.system import machines

pytestmark = [pytest.mark.system, pytest.mark.timeout(1800)]

BLOCKS = pages.blocks(pages=[pages.LAB])
PLACE = re.compile(r"# On (the head|each other machine|every machine), as (\w+)\n")
SYSTEMD = re.compile(r"systemctl enable --now ([\w-]+)\n")
PROJECT = tomllib.loads((pages.ROOT / "pyproject.toml").read_text())
NEXT_VERSION = "99.0"
# What the first `up` does, which has no way out of its network here.
FETCH = "from covey.local.broker.download import fetch_rabbitmq; fetch_rabbitmq(print, True)"


class Reader:
    """Types each block where its first line says, and pastes the last token that it saw."""

    def __init__(self, head, node):
        self.head, self.node = head, node
        self._left, self._token = list(BLOCKS), ""

    def follow(self, section):
        """Go on to the end of a section. Returns what that printed, by machine."""
        printed = defaultdict(str)
        while section in {block.section for block in self._left}:
            block = self._left.pop(0)
            where, user = (place := PLACE.match(block.text)).groups()
            chosen = {"the head": [self.head], "each other machine": [self.node]}
            for machine in chosen.get(where, [self.head, self.node]):
                if unit := SYSTEMD.fullmatch(block.text, place.end()):
                    self._start_unit(machine, unit[1])
                else:
                    printed[machine.name] += self._type(machine, user, block.text)
        return printed

    def json(self, command):
        return json.loads(self.head.run(f"covey {command} --json"))

    def ready_nodes(self):
        return sorted(node["name"] for node in self.json("nodes") if node["state"] == "ready")

    def _type(self, machine, user, text):
        printed = machine.run("cd clone\n" * (user == "root") + text, user, typed=self._token)
        if token := re.search(r"^covey\d_\S+\n", printed, re.MULTILINE):
            self._token = token[0]
        return printed

    def _start_unit(self, machine, name):
        """Run the command of the unit that the page installed, with that unit's variables."""
        text = machine.run(f"grep ^[A-Z] /etc/systemd/system/{name}.service")
        unit = dict(line.split("=", 1) for line in text.splitlines())
        if name == "covey":
            machine.run(f"/opt/covey/bin/python -c '{FETCH}'", online=True)
        if folder := unit.get("StateDirectory"):
            machine.run(f"mkdir -m {unit['StateDirectoryMode']} /var/lib/{folder}")
        settings = unit["EnvironmentFile"].removeprefix("-")
        variables = (
            f"set +u -a; {unit.get('Environment', ':')}; [ ! -e {settings} ] || . {settings}"
        )
        machine.start(f"{variables}; cd /; exec {unit['ExecStart']}")
        if name == "covey-node":
            wait_for(lambda: machine.name in self.ready_nodes(), 180, "the node")


def download_wheels(folder):
    """The machines cannot reach an index, so their pip finds covey's dependencies in a folder."""
    version = subprocess.check_output(["/usr/bin/python3", "-V"], text=True).split()[1]
    wanted = *PROJECT["project"]["dependencies"], *PROJECT["build-system"]["requires"]
    options = "--quiet", "--only-binary=:all:", f"--python-version={version}", f"--dest={folder}"
    locked = f"--constraint={pages.ROOT / 'requirements-dev.lock'}"
    subprocess.run([sys.executable, "-m", "pip", "download", *options, locked, *wanted], check=True)


@pytest.fixture(scope="module")
def reader(tmp_path_factory):
    assert os.geteuid() == 0, "the system tests need root"
    download_wheels(wheels := tmp_path_factory.mktemp("wheels"))
    with machines.pair(tmp_path_factory.mktemp("lab"), head="10.0.0.5", gpu1="10.0.0.6") as both:
        for machine in both:
            untracked = shutil.ignore_patterns(".*", "__pycache__", "node_modules")
            shutil.copytree(pages.ROOT, machine.root / "clone", ignore=untracked)
            shutil.copytree(wheels, machine.root / "wheels")
            (machine.root / ".profile").write_text(
                "export PIP_NO_INDEX=1 PIP_FIND_LINKS=/root/wheels\n"
            )
        yield Reader(*both)


def test_every_block_says_where_it_runs_and_systemd_has_blocks_of_its_own():
    for block in BLOCKS:
        assert (place := PLACE.match(block.text)), block
        assert "systemctl" not in block.text or SYSTEMD.fullmatch(block.text, place.end()), block
    assert BLOCKS[-1].section == "Upgrade", "a later section needs a test"


def test_the_head_comes_up_and_only_root_can_change_it(reader):
    assert "only root can change Python" in reader.follow("The head")["head"]
    assert reader.ready_nodes() == ["head"]


def test_the_second_machine_joins(reader):
    assert re.search(r"^gpu1 +ready", reader.follow("More nodes")["head"], re.MULTILINE)
    assert reader.ready_nodes() == ["gpu1", "head"]


def test_jobs_run_as_their_users_and_ada_is_an_admin_on_the_head_alone(reader):
    assert reader.follow("Users")["head"].splitlines() == ["ben (submit, verified)", "ben"]
    assert reader.head.run("covey whoami", "ada") == "ada (admin, verified)\n"
    assert reader.node.run("covey whoami", "ada") == "ada (submit, verified)\n"


def test_the_quotas_bind(reader):
    assert "vision" in reader.follow("Quotas")["head"]
    refusal = reader.node.run("! covey submit --time-limit 3d -- true 2>&1", "ben")
    assert "2d" in refusal


def test_a_slurm_script_runs_on_both_machines(reader):
    printed = reader.follow("Slurm's commands")["head"]
    assert {"ben on head", "ben on gpu1"} <= set(printed.splitlines())
    assert re.search(r"hello\.sh +ben +COMPLETED", printed)


def test_the_report_has_both_users_and_their_group(reader):
    printed = reader.follow("A usage report")["head"]
    assert {"ada", "ben"} <= {line.split()[0] for line in printed.splitlines() if line}
    (row,) = csv.DictReader(reader.head.run("cat usage.csv", "ada").splitlines())
    assert (row["name"], row["jobs"]) == ("vision", "3")
    assert float(row["cpu_hours"]) > 0


def test_the_nightly_backup_can_be_restored(reader):
    reader.follow("Backup")
    *_, user, command = reader.head.run("cat /etc/cron.d/covey").split(maxsplit=6)
    reader.head.run(f"env -i HOME=/root PATH=/usr/bin:/bin {command}", user)
    restore = f"COVEY_HOME=/var/lib/restored covey restore --json {command.split()[-1]}"
    assert json.loads(reader.head.run(restore))["jobs"] == []


def test_a_job_on_both_machines_outlives_the_upgrade(reader):
    hold = "sh -c 'touch began-$RANK; until [ -e upgraded ]; do sleep 0.2; done'"
    job = reader.head.run(f"covey submit -n 2 --per-node 1 -- {hold}", "ben").strip()
    reader.head.run("until [ -e began-0 -a -e began-1 ]; do sleep 0.2; done", "ben")
    for machine in (reader.head, reader.node):
        machine.run(
            f"""sed -i 's/^version = .*/version = "{NEXT_VERSION}"/' clone/pyproject.toml"""
        )

    reader.follow("Upgrade")

    for machine in (reader.head, reader.node):
        assert NEXT_VERSION in machine.run("covey --version", "ben")
        assert machine.run("stat -c %a /var/lib/covey") == "711\n"
    reader.node.run(f"touch upgraded; covey wait {job}; sbatch --wait hello.sh", "ben")
    assert reader.json(f"show {job}")["attempt"] == 1
