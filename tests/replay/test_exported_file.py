"""`fixtures/export-1.jsonl` is a real run of `mixed_run`. Every release must replay it."""

import json
from itertools import pairwise
from pathlib import Path

import pytest

from tests.harness import Cluster

FIXTURE = Path(__file__).parent / "fixtures" / "export-1.jsonl"
MESSAGES = [json.loads(line) for line in FIXTURE.read_bytes().splitlines()]


@pytest.fixture
def cli(tmp_path):
    """The command line, with no cluster anywhere."""
    return Cluster(tmp_path / "home")


def find(kind, subject):
    return next(m for m in MESSAGES if (m["type"], m.get("subject")) == (kind, subject))


def states(moment):
    return {job["job"]: (job["state"], job["exit_code"]) for job in moment["jobs"]}


def holders(moment):
    devices = moment["devices"]["devices"]
    return sorted((h["job"] or h["allocation"], h["share"]) for d in devices for h in d["holders"])


def test_format_1_replays_whole(cli):
    moment = cli.json("replay", FIXTURE)
    assert states(moment) == {
        "first": ("cancelled", 130),
        "flaky": ("succeeded", 0),
        "broken": ("failed", 3),
        "orphan": ("cancelled", 130),
        "holder": ("running", None),
        "huge": ("waiting", None),
    }
    assert [(node["name"], node["state"]) for node in moment["nodes"]] == [("gpu-a", "ready")]
    assert holders(moment) == [("holder", 0.5), ("outside", 1)]
    assert [lease["job"] for lease in moment["ports"]["leases"]] == ["holder", None]
    assert moment["offset"] == MESSAGES[-1]["offset"]


def test_format_2_has_the_last_lines_of_a_failed_job_as_text(cli):
    path = FIXTURE.with_name("export-2.jsonl")
    assert states(cli.json("replay", path))["loud"] == ("failed", 1)
    done = cli.covey("replay", path, "--job", "loud")
    assert "  | 99%\n  | ValueError: <b>\\x1b]0;x\\x07\n" in done.stdout and not done.stderr
    failed = cli.json("replay", path, "--job", "loud")["story"]["steps"]
    offset = next(step["offset"] for step in failed if step["type"] == "job.failed")
    for at, count in ((offset - 1, 0), (offset, 2)):
        story = cli.json("replay", path, "--job", "loud", "--at", at)["story"]
        assert len(story["last_lines"]) == count


def test_a_log_of_format_2_replays_whole(cli):
    done = cli.covey("replay", FIXTURE.with_name("log-2.jsonl"), "--json")
    moment = json.loads(done.stdout)
    assert (states(moment), done.stderr) == ({"near": ("running", None)}, "")
    assert [node["name"] for node in moment["nodes"]] == ["kept"]


@pytest.mark.parametrize("by", ["offset", "time"])
def test_at_shows_an_earlier_state(cli, by):
    moment = cli.json("replay", FIXTURE, "--at", find("allocation.waiting", "flaky")[by])
    assert states(moment) == {"first": ("running", None), "flaky": ("waiting", None)}
    assert holders(moment) == [("first", 1), ("first", 1)]


def test_a_story_has_causes_waits_and_the_first_failure(cli):
    story = cli.json("replay", FIXTURE, "--job", "flaky")["story"]
    granted = next(step for step in story["steps"] if step["type"] == "allocation.granted")
    assert (granted["cause"]["type"], granted["cause"]["subject"]) == (
        "allocation.released",
        "first",
    )
    assert all(step["cause"] for step in story["steps"][1:])
    (wait,) = story["waits"]
    assert wait["reason"]["code"] == "busy" and wait["seconds"] > 0
    assert (story["failure"]["attempt"], story["failure"]["failure"]["rank"]) == (1, 1)
    text = cli.covey("replay", FIXTURE, "--job", "flaky").stdout
    assert "First failure, in attempt 1: rank 1 on gpu-a exited with code 1" in text
    assert cli.covey("replay", FIXTURE, "--job", "nope", check=False).returncode == 2


def test_a_trace_has_a_track_for_each_node_and_device_with_no_overlap(cli, tmp_path):
    cli.covey("replay", FIXTURE, "--trace", tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    tracks = {e["tid"]: e["args"]["name"] for e in events if e["name"] == "thread_name"}
    assert {"gpu-a", "gpu 0", "gpu 1"} <= set(tracks.values())
    slices = {tid: [e for e in events if e["ph"] == "X" and e["tid"] == tid] for tid in tracks}
    on_gpu = next(found for tid, found in slices.items() if tracks[tid] == "gpu 0")
    assert [one["args"]["outcome"] for one in on_gpu[:3]] == ["cancelled", "failed", "succeeded"]
    for found in slices.values():
        assert all(a["ts"] + a["dur"] <= b["ts"] for a, b in pairwise(found))


def test_a_cut_last_line_is_reported_and_the_rest_is_used(cli, tmp_path):
    (cut := tmp_path / "cut").write_bytes(FIXTURE.read_bytes()[:-20])
    done = cli.covey("replay", cut, "--json")
    assert f"line {len(MESSAGES)} is cut short" in done.stderr
    assert json.loads(done.stdout)["offset"] == MESSAGES[-2]["offset"]


def test_a_copy_saved_on_windows_reads_the_same(cli, tmp_path):
    saved = b"\xef\xbb\xbf" + FIXTURE.read_bytes().replace(b"\n", b"\r\n\r\n")
    (tmp_path / "saved").write_bytes(saved)
    assert cli.json("replay", tmp_path / "saved") == cli.json("replay", FIXTURE)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda text: text.replace('"format":1', '"format":3'), "format 3"),
        (lambda text: text.replace('{"offset":7,', "oops"), "line 9 is not a message"),
        (lambda text: "job,state\n1,ok\n", "line 1 is not a message"),
    ],
)
def test_a_file_that_cannot_be_trusted_is_refused(cli, tmp_path, change, words):
    (tmp_path / "bad").write_text(change(FIXTURE.read_text()))
    done = cli.covey("replay", tmp_path / "bad", check=False)
    assert (done.returncode, words in done.stderr, done.stdout) == (2, True, "")


def test_missing_or_repeated_lines_are_named(cli, tmp_path):
    lines, path = FIXTURE.read_bytes().splitlines(keepends=True), tmp_path / "damaged"
    for kept, code, words in (
        (lines[:1] + lines[20:], 0, "begins at offset 19"),
        (lines[:20] + lines[40:], 0, "offsets 19 to 38 are missing before line 21"),
        (lines + lines, 2, "goes back from offset"),
    ):
        path.write_bytes(b"".join(kept))
        done = cli.covey("replay", path, check=False)
        assert (done.returncode, words in done.stderr) == (code, True), done.stderr


def test_a_trace_never_overwrites_its_export(cli, tmp_path):
    (path := tmp_path / "log").write_bytes(FIXTURE.read_bytes())
    assert cli.covey("replay", path, "--trace", path, check=False).returncode == 2
    assert path.read_bytes() == FIXTURE.read_bytes()
