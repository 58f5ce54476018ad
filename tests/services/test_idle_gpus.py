"""Measured use, and GPUs that are held and idle."""

import pytest

from covey_schemas.nodes import DeviceUsage, Heartbeat, Usage
from covey_schemas.processes import Halt
from covey_schemas.usage import GetUsage, ListIdleGpus
from tests.services.test_arrays import Nodes
from tests.services.test_queue import big_node, submit


@pytest.fixture(autouse=True)
def node(story):
    big_node(story, count=2)


def loads(story, seconds, *loads):
    devices = [DeviceUsage("gpu", str(index), load) for index, load in enumerate(loads)]
    for step in range(seconds // 10 + 1):
        story.wait(10 * bool(step))
        story.core("process-manager").hear(Heartbeat("a", Usage(devices=devices)))
        story.settle()


def running(story, gpus, **spec):
    job = submit(story, gpus, user="ana", **spec)
    story.start_all()
    return job


def test_measured_use_stands_beside_what_was_held_and_outlives_a_restart(story):
    running(story, 2)
    loads(story, 450, 1, 0.5)
    loads(story, 450, 0.5, None)
    (row,) = story.ask(GetUsage()).rows
    assert (row.gpu_hours, row.gpu_measured_hours) == pytest.approx((0.5, 0.375))
    assert row.gpu_busy_hours == pytest.approx(450 * 2 / 3600)
    story.restart()
    assert story.ask(GetUsage()).rows == [row]


def test_both_are_off_by_default(story):
    job = running(story, 2)
    loads(story, 7200, 0, 0)
    assert not story.events("gpu.idle") and story.job(job).phase == "running"


def test_a_warning_comes_once_and_goes_when_the_gpu_works(story):
    story.send("config.set", key="idle-gpu-warn", value="5m")
    story.send("config.set", key="idle-gpu-stop", value="10m")
    job = running(story, 2)
    loads(story, 290, 1, 0)
    assert story.job(job).warning is None
    loads(story, 900, 1, 0)
    story.restart()
    assert story.job(job).warning.message == "it held 1 GPU on a with no load for 5m00s"
    assert len(story.events("gpu.idle")) == 1 and story.job(job).phase == "running"
    loads(story, 10, 1, 0.1)
    assert story.job(job).warning is None


@pytest.mark.parametrize("break_", [0.01, None])
def test_a_job_is_stopped_for_good_after_an_unbroken_idle_time(story, break_):
    story.send("config.set", key="idle-gpu-stop", value="10m")
    job = running(story, 1, replicas=2, retries=3)
    loads(story, 590, 0, 0)
    loads(story, 0, 0, break_)
    loads(story, 590, 0, 0)
    assert story.job(job).phase == "running"
    loads(story, 10, 0, 0)
    story.finish(job, 0, cause="stopped")
    view = story.job(job)
    assert (view.state, view.reason.code, view.exit_code) == ("failed", "idle_gpu", 125)


def test_of_an_array_only_the_idle_task_fails(story):
    story.send("config.set", key="idle-gpu-stop", value="10m")
    nodes, job = Nodes(story), submit(story, 1, array="0-5", retries=2)
    for _ in range(2):
        nodes.step(seconds=1)
        loads(story, 400, 0, 0)
    assert not story.told(Halt) and story.job(job).array.succeeded == 4
    idle, busy = sorted(story.start_all(), key=lambda spec: spec.devices[0].id)
    loads(story, 600, 0, 1)
    assert [tell.order.processes for tell in story.told(Halt)] == [[idle.id]]
    story.exit("a", idle.id, 143, job, cause="stopped")
    story.exit("a", busy.id, 0, job)
    view = story.job(job)
    assert (view.state, view.array.failed) == ("failed", 1) and "no load" in view.reason.message


def test_idle_gpus_are_listed_with_their_time_and_never_without_a_recent_reading(story):
    def idle():
        return {one.gpu: one.seconds for one in story.ask(ListIdleGpus())}

    running(story, 2)
    assert idle() == {}
    loads(story, 100, 0, 0.5)
    loads(story, 20, 0, 0)
    assert idle() == {"0": 120, "1": 20}
    loads(story, 10, 0, None)
    assert idle() == {"0": 130}
    story.wait(61)
    assert idle() == {}
