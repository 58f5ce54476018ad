"""Each recipe of docs/recipes.md, typed as printed, on one cluster of two nodes."""

import json
import os
import re
import shutil
import signal
import subprocess
import urllib.error
import urllib.request
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

import covey
from tests.conftest import on_bare_broker
from tests.forwarding.test_notebooks import SCALARS, SERVERS
from tests.harness import wait_for
from tests.manual import pages
from tests.multi_host.mpi import build_world
from tests.people.images import APPTAINER, Images
from tests.slurm.tools import TOOLS

full = pytest.mark.full
BLOCKS = pages.blocks(pages=[pages.RECIPES])
DIRECT = urllib.request.build_opener(urllib.request.ProxyHandler({}))


class Cook:
    """Types a recipe's blocks in a folder that has the examples. `tools` go first on the PATH."""

    def __init__(self, cluster, client, folder):
        self.client, self.folder = client, folder
        self.env = {k: v for k, v in cluster.env.items() if not k.lower().endswith("_proxy")}
        self.env["HOME"] = str(folder)
        shutil.copytree(pages.ROOT / "examples/recipes", folder / "examples/recipes")

    def use(self, tools):
        assert tools.is_dir(), f"{tools} is missing. `make test-all` makes it."
        self.env["PATH"] = f"{tools}:{self.env['PATH']}"

    def follow(self, section, number=0):
        return self.type_in(block(section, number))

    def type_in(self, text, code=0):
        with self._shell(text) as shell:
            printed = shell.communicate()[0]
        assert shell.returncode == code, printed
        return printed

    @contextmanager
    def serving(self, section):
        """For a block that ends in `covey forward`. Gives the words printed, up to the URL."""
        with self._shell(block(section)) as shell:
            words = []
            while not (words and words[-1].startswith("http://")):
                line = shell.stdout.readline()
                assert line, words
                words += line.split()
            yield words

    @contextmanager
    def _shell(self, text):
        with subprocess.Popen(
            ["bash", "-euo", "pipefail", "-c", text],
            cwd=self.folder,
            env=self.env,
            text=True,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            start_new_session=True,
        ) as shell:
            try:
                yield shell
            finally:
                if shell.poll() is None:
                    os.killpg(shell.pid, signal.SIGTERM)


def block(section, number=0):
    return [one.text for one in BLOCKS if one.section == section][number]


def fetch(url, body=None, **headers):
    data = None if body is None else json.dumps(body).encode()
    with DIRECT.open(urllib.request.Request(url, data, headers), timeout=120) as answer:
        return json.load(answer)


def learned(printed):
    return sorted(re.findall(r"rank \d of \d learned .*", printed))


@pytest.fixture(scope="module")
def two_nodes(broker, tmp_path_factory):
    with on_bare_broker(broker, tmp_path_factory.mktemp("recipes")) as cluster:
        cluster.start_service("all")
        cluster.wait_for_services()
        engines = {"PATH": f"{cluster.env['PATH']}:{APPTAINER.parent}"}
        for name in ("one", "two"):
            cluster.start_node(name, "--cpus", 4, "--memory", "16GiB", env=engines)
        yield cluster


@pytest.fixture
def cook(two_nodes, tmp_path):
    with covey.connect(two_nodes.url) as client:
        yield Cook(two_nodes, client, tmp_path)
        for view in client.jobs():
            if view.state in ("waiting", "running"):
                client.job(view.job).cancel()
                client.job(view.job).wait(60)


def test_every_block_has_a_test():
    source = Path(__file__).read_text()
    typed = re.findall(r'\b(?:follow|serving)\("([^"]+)"(?:, (\d))?\)', source)
    assert {block(name, int(number or 0)) for name, number in typed} == {b.text for b in BLOCKS}


@full
def test_lightning_learns_the_mean_of_both_ranks_numbers(cook):
    cook.use(TOOLS)
    assert learned(cook.follow("Lightning")) == [f"rank {n} of 2 learned 3.50" for n in range(2)]


@full
def test_accelerate_learns_from_both_ranks_points(cook):
    cook.use(TOOLS)
    assert learned(cook.follow("Accelerate")) == [f"rank {n} of 2 learned 3.50" for n in range(2)]


@full
def test_jupyter_lets_in_only_the_printed_token(cook):
    cook.use(SERVERS)
    (cook.folder / ".jupyter").mkdir()
    (cook.folder / ".jupyter/jupyter_server_config.py").write_text("c.ServerApp.allow_root = True")
    with cook.serving("Jupyter") as (*_, token, _job, url):
        files = fetch(f"{url}api/contents", Authorization=f"token {token}")["content"]
        assert "examples" in [one["name"] for one in files]
        with pytest.raises(urllib.error.HTTPError, match="403"):
            fetch(f"{url}api/contents")
    assert token not in cook.type_in("covey show notebook --json")


@full
def test_tensorboard_shows_a_run(cook):
    cook.use(SERVERS)
    subprocess.run([SERVERS / "python", "-c", SCALARS], cwd=cook.folder, check=True)
    with cook.serving("TensorBoard") as (*_, url):
        assert list(wait_for(lambda: fetch(f"{url}data/plugin/scalars/tags"))["one"]) == ["loss"]


@full
def test_hydra_sweeps_as_one_array(cook):
    cook.use(TOOLS)
    assert cook.follow("A Hydra sweep").splitlines()[-3:] == [
        "rate 0.01: loss 0.0081",
        "rate 0.1: loss 0.0000",
        "rate 1: loss 0.8100",
    ]
    assert cook.client.find("sweep_hydra").wait(60).array.succeeded == 3


@full
def test_optunas_tasks_share_one_study(cook):
    cook.use(TOOLS)
    assert cook.follow("Optuna").splitlines()[-1].startswith("the best of 30 trials has {'rate': ")


def test_a_requeued_job_goes_on_from_the_step_that_it_saved(cook):
    job = cook.client.job(cook.follow("Checkpoint and resume").strip())

    def steps(attempt):
        printed = cook.type_in(f"covey logs long --attempt {attempt} || true")
        return [int(step) for step in re.findall(r"at step (\d+)", printed)]

    wait_for(lambda: steps(1))
    cook.follow("Checkpoint and resume", 1)
    wait_for(lambda: steps(2))
    job.signal("USR1")
    assert job.wait(60).exit_code == 99
    (first, saved), (resumed, last) = steps(1), steps(2)
    assert 0 == first < saved == resumed < last


def test_the_pipeline_adds_up_every_part(cook):
    catcher, total = cook.follow("A pipeline").splitlines()
    assert total == f"total {sum(number**2 for number in range(101))}"
    assert cook.client.job(catcher).wait(60).state == "cancelled"


def test_a_failure_of_the_pipelines_first_stage_is_caught(cook):
    (cook.folder / "numbers").mkdir()
    catcher = cook.type_in(block("A pipeline"), code=130).strip()
    assert cook.client.job(catcher).wait(60).state == "succeeded"
    assert (cook.folder / "failed").exists()


def test_the_model_answers_at_the_same_url_after_a_crash(cook):
    with cook.serving("A model server") as (job, url):
        assert fetch(url, [2, 1, 3]) == {"score": 6}
        with pytest.raises(urllib.error.HTTPError, match="list of 3 numbers"):
            fetch(url, [1])
        cook.client.job(job).signal("KILL")
        wait_for(lambda: cook.client.job(job).view().attempt == 2)
        assert fetch(url, [0, 0, 1]) == {"score": 2}


@full
def test_the_container_has_its_own_system_and_the_jobs_folder(cook):
    (place := cook.folder / "build").mkdir()
    Images(SimpleNamespace(folder=place, env=cook.env)).sif.rename(cook.folder / "train.sif")
    assert cook.follow("A container") == "NAME=covey-test\n"


@full
def test_mpi_makes_one_world(cook):
    home = build_world("mpich", cook.folder / "world")
    cook.use(home / "bin")
    # conda-forge's `mpicc` expects conda's compiler, which would record where the library is.
    cook.env |= {"MPICH_CC": "cc", "LD_RUN_PATH": str(home / "lib")}
    assert "4 ranks add up to 6" in cook.follow("MPI")


def test_the_webhook_hears_how_the_job_ended(cook):
    posted = []

    class Chat(BaseHTTPRequestHandler):
        def do_POST(self):
            posted.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Chat) as chat:
        chat.timeout = 60
        cook.env["WEBHOOK"] = f"http://127.0.0.1:{chat.server_port}/"
        notifier = cook.follow("A notification when a job ends").strip()
        chat.handle_request()
    job = cook.client.find("training").id
    assert posted == [{"text": f"job {job} (training): failed, exit code 3"}]
    assert cook.client.job(notifier).wait(60).state == "succeeded"
