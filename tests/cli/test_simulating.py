import json
import subprocess
import sys

import pytest

from covey.replay import export
from covey.simulation import Simulation
from covey_schemas import wire
from covey_schemas.errors import UsageError
from tests.services.story import Story

GPU = [{"type": "gpu", "id": "0"}]
COMMAND = [sys.executable, "-m", "covey", "simulate"]


def line(kind, id, time=None, **data):
    return json.dumps({"type": kind, "id": id, "data": data} | ({"time": time} if time else {}))


def join(node="a", **fields):
    return line("node.joined", f"j-{node}", node=node, cpus=4, memory="8GiB", devices=GPU, **fields)


def request(name, time=None, **fields):
    return line("allocation.request", name, time, allocation=name, resources={"gpus": 1}, **fields)


FILE = [join(), request("x"), request("y"), line("allocation.release", "r", allocation="x")]


def told(*lines):
    return [(event.data.TYPE, event.subject) for event in Simulation().run(lines)]


def simulate(*arguments, stdin=b""):
    return subprocess.run([*COMMAND, *arguments], input=stdin, capture_output=True, timeout=60)


def test_events_go_to_stdout_and_a_summary_to_stderr_however_the_file_was_saved(tmp_path):
    done = simulate("-", stdin="\n".join(FILE).encode())
    events = [json.loads(text) for text in done.stdout.splitlines()]
    assert [(event["type"], event["subject"]) for event in events] == [
        ("allocation.granted", "x"),
        ("allocation.waiting", "y"),
        ("allocation.released", "x"),
        ("allocation.granted", "y"),
    ]
    assert events[0]["causationid"] == "x"
    assert done.stderr.decode() == (
        "covey: least-fragmentation on 1 node: 2 granted, 0 still waiting, 0 rejected; "
        "1 of 1 GPU allocated (100.0%).\n"
    )
    (saved := tmp_path / "saved.jsonl").write_text("\r\n \r\n".join(FILE), encoding="utf-8-sig")
    assert simulate(str(saved)).stdout == done.stdout


def test_events_come_before_the_input_ends():
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([*COMMAND, "-"], text=True, **pipes) as process:
        print(join(), request("x"), sep="\n", file=process.stdin, flush=True)
        assert json.loads(process.stdout.readline())["type"] == "allocation.granted"
    assert process.returncode == 0


@pytest.mark.parametrize(
    ("arguments", "stdin", "complaint"),
    [
        (["-", "--policy", "x"], b"", "Choose from: least-fragmentation, best-fit, first-fit."),
        (["absent.jsonl"], b"", "absent.jsonl: No such file"),
        (["-"], b'\n{"type": "\xe9"}', "stdin, line 2: it is not a JSON object"),
    ],
)
def test_bad_input_is_one_line_and_a_usage_error(arguments, stdin, complaint):
    done = simulate(*arguments, stdin=stdin)
    (message,) = done.stderr.decode().splitlines()
    assert (done.returncode, done.stdout) == (2, b"")
    assert complaint in message


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("[1]", "not a JSON object"),
        ('{"type": "node.left", "data": {}}', "missing the field `id`"),
        (request("x", cuont=2), "Did you mean `count`"),
        (request("x", time="noon"), "time: "),
        (line("node.joined", "j", node="b", cpus=1, memory="lots"), "not an amount of memory"),
        (line("node.lost", "l", node="b"), "no node 'b' has joined"),
    ],
)
def test_a_bad_line_is_named(text, complaint):
    with pytest.raises(UsageError, match=f"^line 3: .*{complaint}"):
        told(join(), "", text)


def test_a_misspelt_type_is_named_in_the_summary():
    simulation = Simulation()
    assert not list(simulation.run([line("allocation.requests", "a"), line("job.submit", "b")]))
    assert "2 other messages, among them the unknown type 'allocation.requests'" in (
        simulation.summary()
    )


@pytest.mark.parametrize("kind", ["node.left", "node.lost"])
def test_a_grant_ends_with_its_node(kind):
    assert told(join(), request("x"), line(kind, "gone", node="a"), request("y"))[1:] == [
        ("allocation.released", "x"),
        ("allocation.waiting", "y"),
    ]


def test_a_drained_node_gets_work_once_it_is_resumed():
    drain, resume = line("node.drain", "d", node="a"), line("node.resume", "r", node="a")
    assert [kind for kind, _ in told(join(), drain, request("x"), resume)] == [
        "node.drained",
        "allocation.waiting",
        "node.resumed",
        "allocation.granted",
    ]


def test_a_node_that_lists_processes_takes_work():
    assert told(join(processes=["old"]), request("x")) == [("allocation.granted", "x")]


def test_the_clock_follows_the_lines_and_never_goes_back():
    lines = [request("w"), request("x", "2030-01-01T00:00:00Z")]
    lines += [request("y"), request("z", "2020-01-01T00:00:00")]
    assert [event.time.year for event in Simulation().run(lines)] == [1970, 2030, 2030, 2030]


def test_a_clusters_log_gives_the_decisions_that_the_cluster_made():
    story = Story()
    story.join("a", devices=GPU)
    first = story.submit(resources={"gpus": 1}, retries=1)
    story.submit(resources={"gpus": 1})
    story.refusal("allocation.request", allocation="bad", count=0)
    for code in (1, 0):
        story.start_all()
        story.finish(first, code)
        story.wait(60)
    lines = [export.header().decode()]
    for offset, ((key, body, _), message) in enumerate(zip(story.raw, story.log, strict=True)):
        lines.append(export.line(offset, key, body, message).decode())
    assert any(json.loads(text)["data"].get("replaces") for text in lines)

    def decisions(messages):
        made = (wire.to_json(message) for message in messages)
        return [
            (one["type"], one["subject"], getattr(one["data"], "slots", None))
            for one in made
            if one.get("source") == "/covey/device-scheduler" and one["type"] != "service.started"
        ]

    simulation = Simulation()
    assert decisions(simulation.run(lines)) == decisions(story.log)
    assert "unknown" not in simulation.summary()
