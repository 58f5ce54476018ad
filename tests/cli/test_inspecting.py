import base64
import json

import pika

from tests.harness import wait_for


def finished(cluster, *arguments, **options):
    job = cluster.covey("submit", *arguments, **options).stdout.strip()
    cluster.covey("wait", job, check=False)
    return job


def test_logs_select_by_rank_attempt_and_tail(cluster):
    script = "seq 3; echo r$RANK a$COVEY_ATTEMPT; echo e >&2; [ $RANK$COVEY_ATTEMPT != 11 ]"
    job = finished(cluster, "-n", "2", "--retries", "1", "sh", "-c", script)
    last = cluster.covey("logs", job, "--tail", "1")
    assert sorted(last.stdout.splitlines()) == ["[0] r0 a2", "[1] r1 a2"]
    assert sorted(last.stderr.splitlines()) == ["[0] e", "[1] e"]
    assert cluster.covey("logs", job, "--rank", 1, "--attempt", 1).stdout == "1\n2\n3\nr1 a1\n"
    lines = cluster.covey("logs", job, "--rank", "0", "--json").stdout.splitlines()
    assert {"attempt": 2, "rank": 0, "stream": "stderr", "text": "e\n"} in map(json.loads, lines)
    assert "no rank 2" in cluster.covey("logs", job, "--rank", "2", check=False).stderr


def test_names_stay_text(cluster):
    name = "[bold]a\x1b[2J\nb"
    job = finished(cluster, "--name", name, "--label", f"k={name}", "echo", name)
    assert cluster.json("show", job)["name"] == name
    for text in (cluster.covey("jobs").stdout, cluster.covey("show", job).stdout):
        assert r"[bold]a\x1b[2J\nb" in text
        assert "\x1b" not in text


def test_jobs_filter_by_state_and_time(cluster):
    good, bad = finished(cluster, "true"), finished(cluster, "false")
    failed = [view["job"] for view in cluster.json("jobs", "--state", "failed", "--since", "1h")]
    assert bad in failed and good not in failed
    assert cluster.json("jobs", "--since", "2999-01-01") == []


def test_show_and_nodes_tell_what_is_allocated_and_used(cluster):
    job = cluster.covey(
        "submit", "--cpus", "2.5", "--memory", "1 gb", "sleep", "600"
    ).stdout.strip()
    wait_for(
        lambda: any(
            process.get("usage", {}).get("memory")
            for process in cluster.json("show", job)["processes"]
        )
    )
    (node,) = (node for node in cluster.json("nodes") if node["name"] == "main")
    assert node["allocated"] == {"cpus": 2.5, "memory": 1024}
    assert "2.5 of 8" in cluster.covey("nodes").stdout
    cluster.covey("cancel", job)


def test_the_shell_completes_job_ids(cluster):
    finished(cluster, "--job", "completable", "true")
    words = {
        "_COVEY_COMPLETE": "complete_bash",
        "COMP_WORDS": "covey show compl",
        "COMP_CWORD": "2",
    }
    assert cluster.covey(env=words).stdout.split() == ["completable"]


def test_the_environment_reaches_the_job_and_nothing_else(cluster):
    inherited, given = "inherited-4f9c1b7e", "given-8a2d6c03"
    script = "echo $ONE $TWO"
    job = finished(cluster, "--env", f"TWO={given}", "sh", "-c", script, env={"ONE": inherited})
    assert cluster.covey("logs", job).stdout == f"{inherited} {given}\n"

    logged = b""
    with pika.BlockingConnection(pika.URLParameters(cluster.url)) as connection:
        channel = connection.channel()
        channel.basic_qos(prefetch_count=500)
        for method, _, body in channel.consume("covey.log", arguments={"x-stream-offset": "first"}):
            channel.basic_ack(method.delivery_tag)
            logged += body
            if method.routing_key == "covey.cmd.job.submit" and script.encode() in body:
                logged += base64.b64decode(json.loads(body)["data"]["sealed_env"])
            if method.routing_key == f"covey.evt.job.succeeded.{job}":
                break
    assert script.encode() in logged
    shown = cluster.covey("show", job, "--json").stdout + cluster.logs()
    for value in (inherited, given):
        assert value not in shown and value.encode() not in logged
