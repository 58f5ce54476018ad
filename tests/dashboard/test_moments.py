import pytest

from covey.dashboard.archive import Archive
from covey.dashboard.history import History
from covey.replay import export, sources
from covey.replay.past import Past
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
