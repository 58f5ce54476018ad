import pytest

from covey_schemas.allocations import ListDevices
from covey_schemas.envelopes import moment
from covey_schemas.errors import UsageError
from covey_schemas.indices import read_indices, write_indices
from covey_schemas.jobs import GetJob, ListTasks
from covey_schemas.nodes import NodeLeft
from covey_schemas.ports import ListPorts
from covey_schemas.processes import Exit, Halt, Launch, ProcessesExited, ProcessesStarted, Start


class Nodes:
    """Plays nodes that run each lane's tasks in turn."""

    def __init__(self, story):
        self.story, self.lanes, self.ran = story, {}, []

    def collect(self):
        for tell in self.story.told(Launch):
            for spec in tell.order.processes:
                self.lanes.setdefault(spec.lane or spec.id, []).append((tell.order.job, spec))
        return [queue for queue in self.lanes.values() if queue]

    def step(self, code=lambda spec: 0, seconds=0.001, **fields):
        """End the first task of each lane. False if there was none."""
        queues = self.collect()
        self.story.wait(seconds)
        for queue in queues:
            job, spec = queue.pop(0)
            self.ran.append(spec)
            self.story.node_says(spec.node, ProcessesStarted(spec.node, [Start(spec.id, 7)]), job)
            end = Exit(spec.id, code(spec), moment(self.story.now), **fields)
            self.story.node_says(spec.node, ProcessesExited(spec.node, [end]), job)
        return bool(queues)

    def run(self, *arguments, **options):
        while self.step(*arguments, **options):
            pass

    def tasks(self):
        return sorted(task(spec) for spec in self.ran)


def task(spec):
    return int(spec.env["COVEY_TASK"])


@pytest.fixture
def nodes(story):
    return Nodes(story)


def holds_nothing(story):
    return not any(node.cpus_used for node in story.ask(ListDevices()).nodes)


def test_task_numbers_stay_ranges():
    numbers = read_indices(" 9999999, 0-9999998 : 1000000 ,")
    assert (len(numbers), numbers[10], numbers.position(3_000_000), numbers.position(5)) == (
        11,
        9999999,
        3,
        None,
    )
    assert numbers.text_from(8) == "8000000-9000000:1000000,9999999"
    assert write_indices([1, 2, 3, 7, 9, 10]) == "1-3,7,9-10"
    for text, words in (
        ("5-1", "rising"),
        ("0-9,5", "overlap"),
        ("0-9%2", "--max-parallel"),
        ("0-10000000", "limit"),
    ):
        with pytest.raises(UsageError, match=words):
            read_indices(text)


def test_short_tasks_stream_through_held_slots_in_growing_chunks(story, nodes):
    story.join("a", cpus=2)
    job = story.submit(array="0-999,5000")
    nodes.run()
    assert nodes.tasks() == [*range(1000), 5000]
    view = story.job(job)
    assert (view.state, view.array.succeeded, len(story.events("job.started"))) == (
        "succeeded",
        1001,
        1,
    )
    assert (
        len(story.events("allocation.granted")) <= 3 and len(story.events("process.accepted")) < 60
    )
    assert holds_nothing(story) and not story.core("process-manager").state.processes


def test_a_million_tasks_cost_nothing_until_they_run(story, nodes):
    story.join("a", cpus=2)
    job = story.submit(array="1-1000000")
    assert sum(map(len, nodes.collect())) == 2
    assert len(story.core("job-driver").state.jobs[job].array.codes) == 2
    assert story.job(job).array.waiting == 1_000_000


def test_each_line_is_a_task_with_its_own_devices_ports_and_output(story, nodes):
    story.join("a", devices=[{"type": "gpu", "id": one} for one in "01"])
    job = story.submit(lines=["x y", "$z", ""], resources={"gpus": 1}, ports=1, output="o")
    nodes.run(seconds=5)
    by_task = sorted(nodes.ran, key=task)
    assert [(spec.env["COVEY_LINE"], spec.output) for spec in by_task] == [
        ("x y", "o.0"),
        ("$z", "o.1"),
        ("", "o.2"),
    ]
    assert by_task[0].devices != by_task[1].devices and by_task[0].ports != by_task[1].ports
    assert [one.devices for one in story.ask(ListTasks(job))] == [spec.devices for spec in by_task]
    assert not story.ask(ListPorts()).leases


def test_max_parallel_bounds_the_lanes(story, nodes):
    story.join("a", cpus=64)
    story.submit(array="0-99", max_parallel=5)
    assert len(nodes.collect()) == 5
    story.submit(array="0-99")
    assert len(nodes.collect()) == 64


def test_tasks_retry_alone_the_job_fails_at_the_end_and_a_rerun_takes_only_the_rest(story, nodes):
    story.join("a", cpus=2)
    job = story.submit(array="0-9", retries=2, name="sweep")

    def code(spec):
        return 7 if task(spec) == 3 else int(task(spec) == 5 and spec.env["COVEY_ATTEMPT"] == "1")

    nodes.run(code)
    assert story.job(job).state == "running" and holds_nothing(story)
    story.wait(1)
    nodes.run(code)
    assert nodes.tasks() == [0, 1, 2, 3, 3, 3, 4, 5, 5, 6, 7, 8, 9]
    view = story.job(job)
    assert (view.state, view.exit_code, view.failure.task, view.array.failed_tasks) == (
        "failed",
        7,
        3,
        "3",
    )
    assert view.reason.message == "1 of 10 tasks failed. The first: task 3 on a exited with code 7"
    (fifth,) = story.ask(GetJob(job, task=5)).processes
    assert (fifth.exit_code, fifth.attempt) == (0, 2)
    story.restart()
    nodes.ran.clear()
    again = story.send("job.rerun", job=job)
    nodes.run()
    assert (nodes.tasks(), again.name, story.job(again.job).state) == ([3], "sweep", "succeeded")
    assert story.refusal("job.rerun", job=again.job).code == "ended"


def test_it_stops_after_so_many_failures(story, nodes):
    story.join("a", cpus=1)
    job = story.submit(array="0-99", max_failures=2)
    nodes.run(lambda spec: task(spec) % 2)
    assert story.job(job).reason.message.startswith(
        "2 of 100 tasks failed, and 96 were left undone"
    )
    again = story.send("job.rerun", job=job).job
    assert story.job(again).array.total == 98


def test_cancelling_stops_what_is_out_and_frees_every_lane(story, nodes):
    story.join("a", cpus=2)
    job = story.submit(array="0-999")
    for _ in range(20):
        nodes.step()
    out = sorted(spec.id for queue in nodes.collect() for _, spec in queue)
    story.send("job.cancel", job=job)
    assert sorted(story.told(Halt)[0].order.processes) == out
    nodes.run(lambda spec: 143, cause="stopped")
    assert (story.job(job).state, story.job(job).array.succeeded) == ("cancelled", 40)
    assert holds_nothing(story)


def test_it_gives_its_slots_to_a_waiting_gang_between_tasks_and_then_carries_on(story, nodes):
    story.join("a", cpus=2)
    job = story.submit(array="0-9")
    gang = story.submit(replicas=2)
    nodes.step(seconds=5)
    assert (story.job(gang).phase, story.job(job).array.succeeded) == ("starting", 2)
    nodes.run(seconds=5)
    assert [story.job(one).state for one in (gang, job)] == ["succeeded"] * 2


def test_two_arrays_share_the_cluster(story, nodes):
    story.join("a", cpus=8)
    jobs = [story.submit(array="0-999") for _ in "xy"]
    for _ in range(20):
        nodes.step(seconds=5)
    assert all(story.job(job).array.succeeded >= 60 for job in jobs)


def test_a_waiter_that_cannot_use_its_slots_does_not_stall_it(story, nodes):
    story.join("a", cpus=1)
    story.join("g", cpus=1, devices=[{"type": "gpu", "id": "0"}])
    story.send("allocation.request", allocation="held", resources={"gpus": 1})
    story.submit(resources={"gpus": 1})
    job = story.submit(array="0-5")
    nodes.run(seconds=5)
    assert story.job(job).state == "succeeded"


def test_the_tasks_of_a_lost_node_run_elsewhere_and_a_drained_node_gets_no_more(story, nodes):
    for name in "abc":
        story.join(name, cpus=1)
    job = story.submit(array="0-9")
    nodes.collect()
    story.node_says("a", NodeLeft("a"))
    nodes.lanes = {lane: queue for lane, queue in nodes.lanes.items() if queue[0][1].node != "a"}
    story.send("node.drain", node="b")
    nodes.run(seconds=5)
    assert (story.job(job).state, nodes.tasks()) == ("succeeded", list(range(10)))
    assert [spec.node for spec in nodes.ran].count("b") == 1


def test_an_array_that_fits_no_node_says_so(story):
    story.join("a", cpus=1)
    assert story.job(story.submit(array="0-9", resources={"cpus": 2})).reason.code == "no_fit"
    with_roles = {"command": ["x"], "array": "0-9", "roles": {"chief": {}}}
    assert "one role" in story.refusal("job.submit", **with_roles).message


def test_news_counts_though_it_begins_with_a_task_of_a_lost_job_of_the_same_name(story, nodes):
    story.join("a", cpus=1)
    job = story.submit(array="0")
    ((_, spec),) = nodes.collect()[0]
    ids = "0123456789ab-t0-1", spec.id
    story.node_says("a", ProcessesStarted("a", [Start(one, 7) for one in ids]), job)
    assert story.job(job).state == "running"
    ends = [Exit(one, 0, moment(story.now)) for one in ids]
    story.node_says("a", ProcessesExited("a", ends), job)
    assert story.job(job).state == "succeeded"
