import json
import re

import pytest

import covey
from covey.client.identity import claimed_user
from covey_schemas.ports import ListPorts
from tests.harness import wait_for

NEVER = {"cpus": 999}
SLEEP = ["sleep", "600"]


@pytest.fixture
def client(cluster):
    """What a test leaves waiting or running is cancelled."""
    with covey.connect(cluster.url) as client:
        before = {view.job for view in client.jobs(states=["waiting", "running"])}
        yield client
        left = [v.job for v in client.jobs(states=["waiting", "running"]) if v.job not in before]
        for job in left:
            client.job(job).cancel()
        for job in left:
            client.job(job).wait(60)


def ended(client, command="true", **options):
    job = client.submit(command, **options)
    job.wait(60)
    return job


def running(client, **options):
    job = client.submit(SLEEP, **options)
    wait_for(lambda: job.view().state == "running")
    return job


def facts(text):
    return dict(re.findall(r"(?m)^(\S+(?: \S+)?)  +(.*)$", text.split("\n\n")[0]))


def test_a_name_serves_as_an_id(cluster, client):
    job = ended(client, "echo found", name="my run")
    assert cluster.json("show", "my run")["job"] == job.id
    assert cluster.json("why", "my run")["job"] == job.id
    assert cluster.covey("logs", "my run").stdout == "found\n"
    events = cluster.covey("events", "--job", "my run").stdout.splitlines()
    assert {json.loads(line)["subject"] for line in events} == {job.id}
    assert cluster.json("replay", "--job", "my run")["story"]["job"] == job.id
    assert ended(client, after="my run").view().spec["after"] == [job.id]


def test_of_jobs_with_one_name_ones_own_live_one_is_meant(client):
    client.submit(SLEEP, name="twin", user="other", **NEVER)
    first = ended(client, name="twin")
    assert client.find("twin").id == first.id
    live = client.submit(SLEEP, name="twin", **NEVER)
    *_, last = [ended(client, name="twin") for _ in range(12)]
    assert client.find("twin").id == live.id
    live.cancel()
    live.wait(60)
    with pytest.raises(covey.UsageError, match=rf"several jobs .* first: {last.id} \(.* and more"):
        client.find("twin")


def test_an_id_wins_and_a_number_is_never_a_name(client):
    ended(client, name="shadowed")
    ended(client, job="shadowed", name="987654321")
    assert client.find("shadowed").id == "shadowed"
    with pytest.raises(covey.Rejected, match="there is no job 987654321"):
        client.find(987654321)


def test_another_users_job_is_changed_only_by_its_id(cluster, client):
    theirs = client.submit(SLEEP, name="theirs", user="other", **NEVER)
    assert client.find("theirs").id == theirs.id
    done = cluster.covey("cancel", "theirs", check=False)
    assert done.returncode == 2 and f"{theirs.id} (other, waiting)" in done.stderr
    with pytest.raises(covey.UsageError, match="no job of yours"):
        client.submit("true", after="theirs")
    assert theirs.view().state == "waiting"


def test_cancel_takes_what_jobs_lists(cluster, client):
    batch = {"labels": {"batch": "a"}, **NEVER}
    mine = [client.submit(SLEEP, **batch) for _ in range(150)]
    spared = [client.submit(SLEEP, user="other", **batch), client.submit(SLEEP, **NEVER)]
    filters = "--mine", "--label", "batch=a"
    assert [view["job"] for view in cluster.json("jobs", *filters)] == [job.id for job in mine]
    assert "and 130 more" in cluster.covey("cancel", *filters).stderr
    assert {job.wait(60).state for job in mine} == {"cancelled"}
    assert [job.view().state for job in spared] == ["waiting"] * 2

    listed = cluster.covey("jobs", "--label", "batch=a")
    states = [row.split()[3] for row in listed.stdout.splitlines()[1:]]
    assert states == ["cancelled"] * 20 + ["waiting"]
    assert "--all" in listed.stderr


def test_a_running_job_shows_its_place_time_and_user(cluster, client, tmp_path):
    before = ended(client)
    options = {"time_limit": "2h", "retries": 3, "after": before, "output": "{job}.log"}
    job = running(client, name="shown", user="erin", ports=1, cwd=tmp_path, **options)
    shown = facts(cluster.covey("show", job.id).stdout)
    assert (shown["time limit"], shown["retries"], shown["after"]) == ("2h00m", "3", before.id)
    assert (shown["nodes"], shown["output"]) == ("main", f"{tmp_path}/{job.id}.log")
    assert re.fullmatch("1h5.m|2h00m", shown["time left"])
    table = cluster.covey("jobs", "--node", "main", "--user", "erin").stdout.splitlines()
    row = dict(zip(*(re.split("  +", line) for line in table), strict=True))
    assert (row["JOB"], row["NODES"]) == (job.id, "main")
    assert re.fullmatch("1h5.m|2h00m", row["LEFT"])
    assert [one.user for one in client.ask(ListPorts()).leases if one.job == job.id] == ["erin"]
    assert re.search(rf" {job.id} +erin ", cluster.covey("ports").stdout)
    try:
        assert f"{job.id} (erin)" in cluster.covey("drain", "main").stderr
    finally:
        client.resume("main")


def test_commands_use_one_word_for_a_state(cluster, client):
    first = client.submit(SLEEP, **NEVER)
    job = client.submit("true", after=first)
    for command in (["jobs"], ["show", job.id], ["why", job.id], ["replay", "--job", job.id]):
        assert "waiting (dependency)" in cluster.covey(*command).stdout, command


def test_a_cancelled_arrays_tasks_count_as_cancelled(cluster, client):
    job = running(client, name="cut-short", array=range(5), max_parallel=1)
    assert f"cancelling job {job.id}" in cluster.covey("cancel", "cut-short").stderr
    assert "5 were cancelled" in cluster.covey("wait", job.id, check=False).stderr
    assert facts(cluster.covey("show", job.id).stdout)["tasks"] == "5: 5 cancelled"
    assert "5/5 (5 cancelled)" in cluster.covey("jobs", "--name", "cut-short").stdout


def test_wait_gives_the_code_of_the_first_job_named_that_failed(cluster, client):
    jobs = [client.submit(f"exit {code}").id for code in (4, 3, 0)][::-1]
    done = cluster.covey("wait", *jobs, "--json", check=False)
    assert done.returncode == 3
    assert [(view["job"], view["exit_code"]) for view in json.loads(done.stdout)] == list(
        zip(jobs, (0, 3, 4), strict=True)
    )
    assert cluster.json("wait", jobs[0], "--timeout", "0")["state"] == "succeeded"


def test_wait_gives_up_and_leaves_the_job_alone(cluster, client):
    over, job = ended(client), client.submit(SLEEP, **NEVER)
    done = cluster.covey("wait", over.id, job.id, "--timeout", "0.1s", "--json", check=False)
    assert done.returncode == 124
    assert f"job {job.id} ({claimed_user()}) has not ended" in done.stderr
    assert [view["state"] for view in json.loads(done.stdout)] == ["succeeded", "waiting"]
    assert job.view().state == "waiting"
