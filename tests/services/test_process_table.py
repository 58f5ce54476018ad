import pytest

from covey_schemas.nodes import ListNodes, NodeLeft, Report
from covey_schemas.processes import Halt, Launch, PingProcesses
from covey_schemas.timing import MISSED_BEATS


def start(story, *nodes):
    specs = [{"node": node, "command": ["work"]} for node in nodes]
    return story.send("process.start", processes=specs).processes


def brief(answer):
    return {
        node: [(status.state, status.exit_code) for status in statuses]
        for node, statuses in answer.processes.items()
    }


@pytest.fixture
def ids(story):
    story.join("a")
    ids = start(story, "a")
    story.start_all()
    return ids


def test_an_unknown_id_is_not_found_by_every_verb(story):
    ids = {"a": ["nope"]}
    answers = [story.send(verb, processes=ids) for verb in ("process.stop", "process.clear")]
    for answer in (story.ask(PingProcesses(ids)), *answers):
        assert brief(answer) == {"a": [("not_found", None)]}


def test_ids_come_back_by_node_in_the_order_asked(story):
    story.join("a")
    story.join("b")
    ids = start(story, "b", "a", "b")
    assert {node: len(names) for node, names in ids.items()} == {"b": 2, "a": 1}
    assert brief(story.ask(PingProcesses(ids)))["b"] == [("starting", None)] * 2
    assert [spec.id for spec in story.start_all()] == ids["b"] + ids["a"]


def test_one_missing_node_starts_nothing(story):
    story.join("a")
    specs = [{"node": node, "command": ["work"]} for node in "az"]
    assert story.refusal("process.start", processes=specs).code == "node_unavailable"
    assert not story.told(Launch)


def test_stop_answers_only_when_the_process_has_ended_even_across_a_restart(story, ids):
    assert story.send("process.stop", id="s", processes=ids, clear=True) is None
    assert story.told(Halt)
    story.restart()
    story.exit("a", ids["a"][0], 137, cause="stopped")
    assert (story.replies[-1].cause, brief(story.replies[-1].data)) == (
        "s",
        {"a": [("exited", 137)]},
    )
    assert brief(story.ask(PingProcesses(ids))) == {"a": [("not_found", None)]}


def test_a_finished_process_keeps_its_code_until_cleared(story, ids):
    story.exit("a", ids["a"][0], 3)
    for verb in ("process.stop", "process.clear"):
        assert brief(story.ask(PingProcesses(ids))) == {"a": [("exited", 3)]}
        assert brief(story.send(verb, processes=ids)) == {"a": [("exited", 3)]}
    assert brief(story.ask(PingProcesses(ids))) == {"a": [("not_found", None)]}


def test_clearing_a_running_process_clears_nothing(story, ids):
    done = start(story, "a")["a"]
    story.exit("a", done[0])
    assert story.refusal("process.clear", processes={"a": done + ids["a"]}).code == "in_use"
    assert brief(story.ask(PingProcesses({"a": done}))) == {"a": [("exited", 0)]}


def test_the_processes_of_a_node_that_left_are_lost(story, ids):
    story.node_says("a", NodeLeft("a"))
    for verb in ("process.stop", "process.clear"):
        assert brief(story.ask(PingProcesses(ids))) == {"a": [("lost", None)]}
        assert brief(story.send(verb, processes=ids)) == {"a": [("lost", None)]}


def test_silence_counts_only_in_the_managers_own_heartbeats(story, ids):
    story.wait(3600)
    story.beats(MISSED_BEATS)
    assert story.ask(ListNodes())[0].state == "ready"
    story.beats(1)
    assert story.ask(ListNodes())[0].state == "lost"


def test_a_returning_node_stops_what_was_given_up_before_it_gets_work(story, ids):
    story.silence_all_but()
    story.beats(1, "a")
    assert story.told(Report)
    story.join("a", processes=ids["a"])
    assert [tell.order.processes for tell in story.told(Halt)] == [ids["a"]]
    job = story.submit()
    assert story.job(job).phase == "queued"
    story.exit("a", ids["a"][0], 143, cause="stopped")
    assert story.job(job).phase == "starting"


def test_a_report_brings_back_a_launch_that_never_arrived(story, ids):
    missed = start(story, "a")["a"]
    story.told(Launch)
    story.join("a", processes=ids["a"])
    assert [spec.id for spec in story.start_all()] == missed
    assert not story.told(Halt)


def test_a_jobs_processes_are_not_for_outsiders_to_stop(story):
    story.join("a")
    job = story.submit()
    ids = {"a": [story.job(job).processes[0].id]}
    assert story.refusal("process.stop", processes=ids).code == "forbidden"
    forged = [{"node": "a", "command": ["work"], "id": "mine"}]
    assert story.refusal("process.start", processes=forged).code == "forbidden"
