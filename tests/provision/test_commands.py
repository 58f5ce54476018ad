"""`covey provision` with real nodes on this machine."""

import signal

import pytest

import covey
from tests import ports
from tests.harness import wait_for

pytestmark = pytest.mark.full

START = """
echo "$COVEY_NODE_NAME" >> started
until [ -e go ]; do sleep 0.05; done
covey node --name "$COVEY_NODE_NAME" --cpus 1 --ports {ports}
echo "$COVEY_NODE_NAME" >> tidied
"""
UNTIL_DONE = ["sh", "-c", "until [ -e done ]; do sleep 0.05; done"]


@pytest.fixture
def lab(fresh, tmp_path):
    (tmp_path / "start-node.sh").write_text(START.format(ports=ports.for_jobs()))

    def provision(idle=0, after="", **keys):
        more = "".join(f"{key} = {value!r}\n" for key, value in keys.items())
        start = 'start = ["sh", "start-node.sh"]' * ("start" not in keys)
        (tmp_path / "k.toml").write_text(
            f"[small]\ncpus = 1\nmax = 2\nidle = {idle}\n{more}{start}\n{after}"
        )
        return fresh._start_logged("provision", "provision", tmp_path / "k.toml")

    def lines(name):
        return (tmp_path / name).read_text().split() if (tmp_path / name).exists() else []

    with covey.connect(fresh.url) as fresh.client:
        fresh.provision, fresh.lines = provision, lines
        yield fresh


def supply(job):
    return job.why().supply or ""


def test_killed_at_each_stage_it_neither_leaks_nor_doubles_a_node(lab, tmp_path):
    def kill_and_start_again(**file):
        provisioner.kill()
        provisioner.wait()
        return lab.provision(**file)

    provisioner = lab.provision()
    too_large = lab.client.submit(["true"], replicas=3)
    gang = lab.client.submit(UNTIL_DONE, replicas=2, cwd=tmp_path)
    wait_for(lambda: len(lab.lines("started")) == 2 and "2 nodes are on their way" in supply(gang))
    assert "It needs 3 nodes of small, whose max is 2." in lab.covey("why", too_large.id).stdout
    too_large.cancel()
    odd = lab.client.submit(["true"], cpus=9)

    second = lab.covey("provision", tmp_path / "k.toml", check=False)
    assert second.returncode and "already runs" in second.stderr
    elsewhere = {"COVEY_HOME": str(tmp_path / "other")}
    second = lab.covey("provision", tmp_path / "k.toml", check=False, env=elsewhere)
    assert second.returncode and "another provisioner" in second.stderr

    provisioner = kill_and_start_again(after='[later]\ncpus = 1\nmax = 0\nstart = ["false"]')
    wait_for(lambda: "no kind fits it. Kinds: later (1 CPU, 0 GPUs), small (" in supply(odd))
    (tmp_path / "go").touch()
    wait_for(lambda: gang.view().state == "running")
    extra = lab.client.submit(["true"])
    assert "small is at its max of 2" in supply(extra)

    provisioner = kill_and_start_again()
    (tmp_path / "done").touch()
    for job in (gang, extra):
        assert (job.wait(60).state, job.view().attempt) == ("succeeded", 1)
    wait_for(lambda: any(node.state != "ready" for node in lab.client.nodes()))

    provisioner = kill_and_start_again()
    wait_for(lambda: not lab.client.nodes() and not list(lab.home.glob("provision/*/nodes/*")))
    assert sorted(lab.lines("tidied")) == sorted(lab.lines("started"))
    assert len(lab.lines("started")) == 2


def test_why_has_the_error_of_a_failed_start(lab):
    provisioner = lab.provision(start=["sh", "-c", "echo out of machines; exit 3"])
    job = lab.client.submit(["true"])
    wait_for(lambda: "failing" in supply(job))
    assert "exited with 3: out of machines" in supply(job)
    provisioner.send_signal(signal.SIGINT)
    assert provisioner.wait(60) == 0 and supply(job) == ""


def test_a_command_that_never_joins_is_ended(lab):
    lab.provision(join_within=1)
    job = lab.client.submit(["true"])
    wait_for(lambda: "did not join in 1s" in supply(job))
    wait_for(lambda: list(lab.home.glob(f"provision/*/ended/{lab.lines('started')[0]}.log")))


def test_sigterm_ends_idle_nodes_and_leaves_busy_ones(lab, tmp_path):
    (tmp_path / "go").touch()
    busy = lab.client.submit(UNTIL_DONE, cwd=tmp_path)
    brief = lab.client.submit(["true"], array="1-3")
    provisioner = lab.provision(idle=600)
    assert brief.wait(60).state == "succeeded"
    provisioner.terminate()
    assert provisioner.wait(60) == 0
    assert [node.name for node in lab.client.nodes()] == busy.view().nodes
    assert len(lab.lines("tidied")) == 1 and busy.view().state == "running"


def test_a_node_that_ends_stops_each_process_in_time_for_its_grace(lab, tmp_path):
    node = lab.start_node("brief", "--ends", "16s")
    script = "trap 'echo saved > saved; exit 0' TERM; sleep 600 & wait"
    job = lab.client.submit(["sh", "-c", script], time_limit=2, grace=3, cwd=tmp_path, hold=True)
    long = lab.client.submit(["true"], time_limit="1h")
    job.release()
    wait_for(lambda: job.view().state == "running")
    job.update(time_limit="1h")
    assert "brief ends sooner" in long.why().reason.message
    assert "ends in" in lab.covey("nodes").stdout
    assert node.wait(60) == 0
    wait_for(lambda: lab.client.nodes()[0].reason == "it shut down")
    assert lab.lines("saved") == ["saved"]
    assert "node brief reached its end" in job.view().earlier[0].reason.message
    assert (job.view().state, long.view().state) == ("waiting", "waiting")


@pytest.mark.parametrize(
    ("when", "said"), [("soon", "is not a time"), ("2020-01-01", "has passed")]
)
def test_a_wrong_end_is_refused(blank, when, said):
    assert said in blank.covey("node", "--ends", when, check=False).stderr
