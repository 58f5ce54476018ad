import asyncio

import pytest

from covey.dashboard.archive import Archive
from covey.dashboard.history import History
from covey.replay import export, sources
from covey.replay.past import Past
from covey_schemas.allocations import ExplainWait
from covey_schemas.errors import UsageError


@pytest.mark.parametrize("at", [400, "2027-01-15T08:50:00Z"])
def test_the_api_equals_replay(lab, at):
    replayed = lab.nowhere.json("replay", lab.file, "--at", at)
    cluster, listed = lab.api("cluster", at=at), lab.api("jobs", at=at)["jobs"]
    assert cluster["offset"] == replayed["offset"] < lab.api("cluster")["offset"]
    devices = [device for node in cluster["nodes"]["items"] for device in node["devices"]]
    assert devices == replayed["devices"]["devices"]
    assert listed["total"] == len(replayed["jobs"]) > 10
    for row, job in zip(listed["items"], replayed["jobs"][::-1], strict=False):
        assert all(row[field] == job[field] for field in job.keys() - {"processes"})


def archived(path, archive):
    history, lines = History(archive=archive), path.read_bytes().splitlines()
    messages = export.read(lines, "lab", print, print)
    history.feed((offset, message, lines[offset + 1]) for offset, message in messages)
    return history


def replayed(path, until):
    sources.from_file(past := Past(until), path, lambda *_: None, print)
    return past.moment()


def test_checkpoints_give_what_a_fold_from_the_start_gives(lab):
    archive, offsets = archived(lab.file, Archive(size=90)).archive, [500, 510, 700, 20, 95, 10**6]
    for until in offsets + [replayed(lab.file, offset).time for offset in offsets]:
        assert archive.visit(until).moment() == replayed(lab.file, until)


def test_past_its_budget_the_archive_keeps_only_the_latest(lab):
    archive = archived(lab.file, Archive(size=90, budget=60_000)).archive
    assert archive.visit(10**6).moment() == replayed(lab.file, None)
    with pytest.raises(UsageError, match="covey replay --at"):
        archive.visit(100)


def test_until_an_export_is_indexed_it_gives_its_end_and_refuses_the_rest(lab):
    def look(until, **options):
        return asyncio.run(history.look(until, Past.moment, **options))

    (history := History()).preview(lab.file, lambda *_: None, print)
    assert look(None, alone=True) == replayed(lab.file, None)
    for until, alone in ((None, False), (400, True)):
        with pytest.raises(UsageError, match="still being indexed: 0% is done"):
            look(until, alone=alone)
    history.index(lab.file)
    assert (look(None), look(400)) == (replayed(lab.file, None), replayed(lab.file, 400))


def test_the_queue_gives_the_reasons_that_why_gives(lab):
    sources.from_file(past := Past(), lab.file, lambda *_: None, print)
    queue = past.queue(now := past.time.timestamp())
    told = [past.explain(ExplainWait(entry.name), now).reason for entry in queue]
    assert [past.reason(entry, now) for entry in queue] == told
    assert {reason.code for reason in told} >= {"busy", "no_fit"}
