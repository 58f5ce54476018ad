import pytest

from covey_schemas.allocations import ExplainWait
from covey_schemas.envelopes import Fact, moment
from covey_schemas.nodes import ListNodes, NodeJoined, Report
from covey_schemas.wire import encode


def nodes_of(story):
    return [spec.node for spec in story.start_all()]


def test_only_work_whose_limit_and_grace_fit_is_placed(story):
    story.join("brief", ends_in=600)
    story.submit(time_limit=500, grace=90)
    assert nodes_of(story) == ["brief"]
    job = story.submit(time_limit=500, grace=100)
    assert nodes_of(story) == []
    story.wait(60)
    why = story.ask(ExplainWait(job))
    assert why.reason.message == "it needs nodes for 10m05s, and brief ends sooner."
    assert why.groups[0].problem.startswith("ends in 9m00s")
    assert story.ask(ListNodes())[0].ends_in == 540
    story.send("job.update", job=job, time_limit=60)
    assert nodes_of(story) == ["brief"]


def test_work_with_no_limit_prefers_a_lasting_node_and_needs_a_minute(story):
    story.join("brief", cpus=2, ends_in=600)
    story.join("lasting", cpus=8)
    story.submit(resources={"cpus": 2})
    story.submit(resources={"cpus": 6})
    story.submit()
    assert nodes_of(story) == ["lasting", "lasting", "brief"]
    story.wait(530)
    story.submit()
    assert nodes_of(story) == []


def test_a_waiter_is_told_when_its_node_has_too_little_left(story):
    story.join("brief", cpus=1, ends_in=600)
    first, second = story.submit(), story.submit(time_limit=300)
    story.start_all()
    story.wait(284)
    assert story.job(second).reason.code == "busy"
    story.wait(2)
    assert story.job(second).reason.code == "no_fit"
    story.finish(first)
    assert nodes_of(story) == []


def test_a_lane_takes_no_task_that_would_not_fit(story):
    story.join("brief", cpus=1, ends_in=300)
    job = story.submit(array="0-9", time_limit=100)
    for _ in range(2):
        assert nodes_of(story) == ["brief"]
        story.wait(95)
        story.finish(job)
    assert nodes_of(story) == []
    assert story.job(job).array.succeeded == 2
    story.join("lasting", cpus=1)
    assert nodes_of(story) == ["lasting"]


@pytest.mark.parametrize("ahead", [-5000, 5000])
def test_clocks_do_not_matter(story, ahead):
    report = NodeJoined("brief", 4, 1024, ends_in=600)
    story.append(*encode(Fact("j", "node/brief", "brief", moment(story.now + ahead), report)))
    story.settle()
    story.wall_ahead = ahead
    story.wait(100)
    story.restart()
    assert story.ask(ListNodes())[0].ends_in == pytest.approx(500, abs=1)
    story.submit(time_limit=500)
    fitting = story.submit(time_limit=400)
    assert len(nodes_of(story)) == 1 and story.job(fitting).state == "running"


def test_a_report_that_waited_for_the_services_is_not_trusted(story):
    report = NodeJoined("brief", 4, 1024, ends_in=600)
    story.append(*encode(Fact("j", "node/brief", "brief", moment(story.now), report)))
    story.now += 400
    story.restart()
    story.submit(time_limit=300)
    assert nodes_of(story) == [] and "brief" in [tell.node for tell in story.told(Report)]
    story.join("brief", ends_in=200)
    story.submit(time_limit=100)
    assert nodes_of(story) == ["brief"]
