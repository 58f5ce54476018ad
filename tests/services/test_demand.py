"""Which nodes the scheduler says that waiting work would use, and what `why` tells of them."""

import pytest

from covey.provision.planning import lanes
from covey_schemas.allocations import ExplainWait
from covey_schemas.jobs import ListJobs
from covey_schemas.nodes import Leave
from covey_schemas.senders import Role, Sender
from covey_schemas.supply import GetDemand
from covey_schemas.validation import convert
from tests.services.story import Story

SMALL = {"kind": "small", "cpus": 4, "memory": 8192, "max": 3, "room": 3}
A100 = SMALL | {"kind": "a100", "gpus": 2, "gpu_model": "NVIDIA A100", "gpu_memory": 40960}
ODD = SMALL | {"kind": "odd", "devices": {"fpga": 1}, "rack": "r1", "runtime": "cuda", "life": 600}


def demand(story, *offers):
    query = {"offers": offers or [SMALL], "lanes": lanes(story.ask(ListJobs()))}
    return story.ask(convert(query, GetDemand))


@pytest.mark.parametrize(
    ("spec", "start"),
    [
        ({}, {"small": 1}),
        ({"resources": {"cpus": 5}}, {}),
        ({"resources": {"memory": "9G"}}, {}),
        ({"replicas": 2, "resources": {"memory": "5G"}}, {"small": 2}),
        ({"resources": {"gpus": 0.5}}, {"a100": 1}),
        ({"resources": {"gpus": 3}}, {}),
        ({"resources": {"gpus": 1, "gpu_models": ["a100"]}}, {"a100": 1}),
        ({"resources": {"gpus": 1, "gpu_models": ["h100"]}}, {}),
        ({"resources": {"gpu_memory": "80G"}}, {}),
        ({"resources": {"devices": {"fpga": 1}}}, {"odd": 1}),
        ({"runtime": "cuda"}, {"odd": 1}),
        ({"runtime": "rocm"}, {}),
        ({"runtime": "cuda", "time_limit": 580}, {"odd": 1}),
        ({"runtime": "cuda", "time_limit": 590}, {}),
        ({"runtime": "cuda", "time_limit": 590, "array": "1-3"}, {}),
        ({"racks": ["r1"], "strict": True}, {"odd": 1}),
        ({"racks": ["r2"], "strict": True}, {}),
        ({"nodes": ["elsewhere"], "strict": True}, {}),
        ({"replicas": 6, "resources": {"gpus": 1}}, {"a100": 3}),
        ({"replicas": 7, "resources": {"gpus": 1}}, {}),
        ({"replicas": 2, "per_node": 1}, {"small": 2}),
        (
            {"roles": {"a": {"resources": {"gpus": 2}}, "b": {"resources": {"cpus": 4}}}},
            {"a100": 1, "small": 1},
        ),
        ({"array": "1-5"}, {"small": 2}),
        ({"array": "1-500", "max_parallel": 8}, {"small": 2}),
        ({"array": "1-500", "resources": {"gpus": 1}}, {"a100": 3}),
        ({"hold": True}, {}),
        ({"hold": True, "array": "1-5"}, {}),
    ],
)
def test_only_nodes_that_the_job_could_use_are_wanted(story, spec, start):
    story.submit(**spec)
    assert demand(story, A100, SMALL, ODD).start == start


def test_jobs_share_nodes_and_keep_to_the_room(story):
    for count, nodes in ((4, 1), (1, 2), (20, 3)):
        for _ in range(count):
            story.submit()
        assert demand(story).start == {"small": nodes}


def test_a_gang_counts_what_is_free_and_what_is_on_its_way(story):
    story.join("own", cpus=4)
    story.join("first", cpus=4)
    story.submit(resources={"cpus": 2}, nodes=["own"])
    story.submit(replicas=14)
    found = demand(story, SMALL | {"nodes": ["first", "second"], "room": 1})
    assert (found.start, found.needed) == ({"small": 1}, ["first", "second"])
    found = demand(story, SMALL | {"nodes": ["first", "second"], "room": 0})
    assert (found.start, found.needed) == ({}, [])


def test_a_dependency_and_a_pause_start_nothing(story):
    story.join("own", cpus=1)
    job = story.submit(retries=3)
    story.submit(after=[job], resources={"cpus": 4})
    for _ in range(2):
        story.start_all()
        story.finish(job, 1)
    story.send("node.drain", node="own")
    assert story.job(job).phase == "backoff" and demand(story).start == {}
    story.wait(2)
    assert demand(story).start == {"small": 1}


def test_quotas_count_what_would_start(story):
    story.send("quota.set", user="ada", cpus=6)
    story.submit(user="ada", replicas=7)
    assert demand(story).start == {}
    for _ in range(3):
        story.submit(user="ada", resources={"cpus": 3})
    assert demand(story).start == {"small": 2}
    story.join("own", cpus=6)
    assert demand(story).start == {}


def test_room_that_is_held_for_a_gang_is_kept_and_does_not_count_for_others(story):
    for node in "ab":
        story.join(node, cpus=8)
    story.submit(resources={"cpus": 8}, nodes=["a"])
    story.submit(replicas=2, resources={"cpus": 8})
    assert story.job(story.submit()).state == "waiting"
    found = demand(story, SMALL | {"nodes": ["b"]})
    assert (found.start, found.needed) == ({"small": 1}, ["b"])


def test_it_tells_how_long_a_node_has_been_unused(story):
    story.join("a")
    offer = SMALL | {"nodes": ["a", "coming"]}
    assert demand(story, offer).unused == {"a": None}
    job = story.submit()
    assert demand(story, offer).unused == {}
    story.start_all()
    story.finish(job)
    story.wait(7)
    assert demand(story, offer).unused == {"a": 7}


@pytest.mark.parametrize(
    ("spec", "offer", "said"),
    [
        ({}, {}, "1 node of the kind small will be started."),
        ({}, {"nodes": ["s-1"], "note": "Queued"}, "1 node is on its way: s-1. Queued."),
        ({}, {"room": 0}, "no node is on its way. The kind small is at its max of 3."),
        ({"replicas": 13}, {}, "It needs 4 nodes of small, whose max is 3."),
        ({"resources": {"gpus": 1}}, {}, "since no kind fits it. Kinds: small (4 CPUs, 0 GPUs)."),
        ({"time_limit": "2h"}, {"life": 3600}, "no kind fits it that lasts 2h00m."),
        (
            {},
            {"room": 0, "problem": "no ssh"},
            "Starts of small are failing. The last error: no ssh",
        ),
    ],
)
def test_why_tells_of_nodes_until_the_report_is_old(story, spec, offer, said):
    job = story.submit(**spec)
    story.send("supply.report", provisioner="p", offers=[SMALL | offer])
    story.restart()
    story.wait(19)
    assert said in story.ask(ExplainWait(job)).supply
    story.wait(2)
    assert story.ask(ExplainWait(job)).supply is None


def test_a_kind_has_one_provisioner_and_others_count_its_nodes(story):
    story.submit()
    story.send("supply.report", provisioner="p", offers=[SMALL | {"nodes": ["s-1"]}])
    assert story.refusal("supply.report", provisioner="q", offers=[SMALL]).code == "in_use"
    assert demand(story, A100).start == {}
    story.wait(21)
    assert story.send("supply.report", provisioner="q", offers=[SMALL]).TYPE == "supply.reported"


def test_only_admins_report_and_stop():
    story = Story(multi_user=True)
    story.sender = Sender("ada", Role.SUBMIT, "laptop")
    assert story.refusal("supply.report", provisioner="p", offers=[SMALL]).code == "forbidden"
    assert story.refusal("node.stop", node="a").code == "forbidden"


def test_only_a_drained_and_empty_node_is_told_to_leave(story):
    story.join("a")
    assert story.refusal("node.stop", node="a").code == "in_use"
    job = story.submit()
    story.start_all()
    story.send("node.drain", node="a")
    assert story.refusal("node.stop", node="a").code == "in_use"
    story.finish(job)
    assert story.told(Leave) == []
    story.send("node.stop", node="a")
    assert [tell.node for tell in story.told(Leave)] == ["a"]
