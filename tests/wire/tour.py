"""An example of every command and query, as short stories that leave the cluster as it was.

`say(type, **data)` sends one and returns the data of its answer. The cluster has a node `main`.
`say(type, code, **data)` expects that rejection.
"""

import sys
from base64 import b64decode, b64encode

from tests.forwarding import echo
from tests.harness import wait_for
from tests.wire.callers import unique


def a_job(say, caller):
    job, about = unique(), {"name": "a.b/c #1", "user": "vision", "labels": {"team": "vision"}}
    assert say("job.submit", job=job, command=["sleep", "600"], **about)["job"] == job
    caller.event(type="job.started", subject=job)
    assert say("job.get", job=job)["state"] == "running"
    assert job in [one["job"] for one in say("job.list", states=["running"])]
    say("job.cancel", job=job)
    array = say("job.submit", command=["sh", "-c", "exit $COVEY_TASK"], array="0-1")["job"]
    assert say("job.get", job=array, wait=10)["state"] == "failed"
    assert [one["exit_code"] for one in say("job.tasks", job=array)] == [0, 1]
    assert say("job.get", job=say("job.rerun", job=array)["job"], wait=10)["array"]["total"] == 1
    assert caller.event(type="job.cancelled", subject=job)["data"]["exit_code"] == 130
    for event in caller.heard(subject=job):
        assert not event["type"].startswith("job.") or about.items() <= event["data"].items()


def a_changed_job(say, caller):
    job = say("job.submit", command=["sleep", "600"], hold=True, time_limit=600)["job"]
    say("job.signal", "not_running", job=job, signal="USR1")
    say("job.release", job=job)
    caller.event(type="job.started", subject=job)
    assert say("job.update", job=job, time_limit="+1m")["time_limit"] == 660
    say("allocation.update", "forbidden", priority=1)
    [process] = say("job.signal", job=job, signal="WINCH")["processes"]["main"]
    say("process.adjust", "forbidden", processes={"main": [process]}, signal="WINCH")
    say("job.hold", job=job)
    assert say("job.requeue", job=job)["attempt"] == 1
    assert caller.event(type="job.retrying", subject=job)["data"]["reason"]["code"] == "requeued"
    say("job.cancel", job=job)
    caller.event(type="job.cancelled", subject=job)


def a_stalled_job(say, caller):
    job = say("job.submit", command=["sleep", "600"], stall="1s")["job"]
    assert caller.event(type="process.quiet", subject=job)["data"]["processes"][0]["quiet"]
    assert caller.event(type="process.inspected", subject=job)["data"]["samples"][0]["problem"]
    assert caller.event(type="job.failed", subject=job)["data"]["reason"]["code"] == "stalled"
    assert say("job.get", job=job)["stalls"][0]["stacks"][0]["ranks"] == "0"


def a_process(say, caller):
    cat = {"node": "main", "command": ["cat"], "attach": "pipe"}
    processes = say("process.start", processes=[cat])["processes"]
    [process] = processes["main"]
    wait_for(lambda: say("process.ping", processes=processes)["processes"]["main"][0]["pid"])
    text = b64encode(b"\xffhello\n").decode()
    assert say("input.write", node="main", process=process, data=text)["offset"] == 7
    [chunk] = say("output.read", node="main", cursors=[{"process": process}], wait=10)
    assert b64decode(chunk["data"]) == b"\xffhello\n"
    assert say("process.stop", processes=processes)["processes"]["main"][0]["exit_code"] == 143
    assert say("process.clear", processes=processes)["processes"]["main"][0]["id"] == process


def a_connection(say, caller):
    job = say("job.submit", command=[sys.executable, "-S", echo.__file__], ports=1)["job"]
    caller.event(type="job.started", subject=job)
    [process] = say("job.get", job=job)["processes"]
    place = {"process": process["id"], "port": process["ports"][0]}
    named = {"node": "main", "connection": unique() + unique()}
    assert say("connection.open", **named, **place, wait=10)["listening"]
    text = b64encode(b"\xffhello\n").decode()
    for _ in range(2):
        assert say("connection.write", **named, data=text, eof=True)["offset"] == 7
        assert say("connection.read", **named, wait=10)["data"] == text
    assert say("connection.read", **named, offset=7, wait=10)["ended"]
    say("connection.read", "invalid", **named, offset=8)
    say("connection.close", **named)
    say("connection.read", "not_found", **named)
    say("job.cancel", job=job)
    caller.event(type="job.cancelled", subject=job)


def an_allocation(say, caller):
    name = unique()
    assert len(say("allocation.request", allocation=name, count=2)["slots"]) == 2
    assert say("device.list")["nodes"][0]["cpus_used"] >= 2
    say("allocation.release", allocation=name)
    assert {one["name"]: one for one in say("usage.get", by="node")["rows"]}["main"]["cpu_hours"]
    assert say("usage.idle") == []
    name = unique()
    say("allocation.request", allocation=name, resources={"cpus": 9999})
    assert say("allocation.why", allocation=name)["reason"]["code"] == "no_fit"
    say("allocation.release", allocation=name)


def a_lease(say, caller):
    lease = unique()
    ports = say("ports.acquire", lease=lease, nodes={"main": 2})["ports"]
    assert len(ports["main"]) == 2
    assert ports in [one["ports"] for one in say("ports.list")["leases"]]
    say("ports.release", lease=lease)


def a_pool(say, caller):
    pool = unique()
    say("pool.create", pool=pool, first=30_100, count=50)
    [port] = say("ports.acquire", lease=pool, pool=pool, nodes={"main": 1})["ports"]["main"]
    assert 30_100 <= port < 30_150
    say("pool.destroy", "in_use", pool=pool)
    say("ports.release", lease=pool)
    say("cluster.resolve", "not_found", lease=pool, pool=pool, dataset="absent")
    say("pool.destroy", pool=pool)


def a_node(say, caller):
    assert len(b64decode(say("cluster.get")["public_key"])) == 32
    assert say("driver.status")["offset"] > 0
    assert say("scheduler.status")["offset"] > 0
    assert say("allocator.status")["offset"] > 0
    assert say("manager.status")["offset"] > 0
    say("node.drain", node="main", reason="a new fan")
    try:
        assert {one["name"]: one["state"] for one in say("node.list")}["main"] == "draining"
    finally:
        say("node.resume", node="main")
    say("node.remove", "in_use", node="main")
    say("node.stop", "in_use", node="main")


def a_supply(say, caller):
    name = unique()
    offer = {"kind": name, "cpus": 9999, "max": 1, "room": 1}
    say("allocation.request", allocation=name, resources={"cpus": 9999})
    assert say("supply.demand", offers=[offer])["start"] == {name: 1}
    say("supply.report", provisioner=name, offers=[offer])
    say("supply.report", "in_use", provisioner="another", offers=[offer])
    assert "will be started" in say("allocation.why", allocation=name)["supply"]
    say("supply.report", provisioner=name)
    say("allocation.release", allocation=name)


def a_quota(say, caller):
    user = unique()
    assert say("quota.set", user=user, gpus=2, max_time="1h")["quota"]["max_time"] == 3600
    assert {one["name"]: one["gpus"] for one in say("quota.list")}[user] == 2
    say("quota.clear", user=user)
    say("quota.clear", "not_found", user=user)
    assert say("config.set", key="queue", value="fair")["config"] == say("config.list")


def tokens_with_no_registrar(say, caller):
    say("token.issue", "invalid", role="submit", user="ada")
    say("token.list", "invalid")
    say("token.revoke", "invalid", name="laptop")


STORIES = (
    a_job,
    a_changed_job,
    a_stalled_job,
    a_process,
    a_connection,
    an_allocation,
    a_lease,
    a_pool,
    a_node,
    a_supply,
    a_quota,
    tokens_with_no_registrar,
)
