from pathlib import Path

import pytest

from covey.replay import export
from covey_schemas.allocations import ListDevices
from covey_schemas.base import SERVICES
from covey_schemas.errors import CoveyError
from covey_schemas.jobs import ListJobs
from covey_schemas.ports import ListPorts
from covey_schemas.quotas import ListConfig, ListQuotas
from covey_schemas.usage import GetUsage
from covey_services import snapshot
from covey_services.cores import build
from covey_services.kernel.fold import Fold
from covey_services.kernel.host import Host
from tests.services.story import Story

FIXTURES = Path(__file__).parent / "fixtures"


def from_snapshots(path):
    stored, fold = list(map(snapshot.read, path.read_bytes().splitlines())), Fold([])
    snapshot.Restorer(fold, stored).reach(max(one.offset for one in stored))
    return Host(fold)


def from_log(path):
    host = Host(Fold([build(name) for name in SERVICES]))
    for _, message in export.read(path.read_bytes().splitlines(), "log", pytest.fail, pytest.fail):
        host.receive(message)
    return host


def carry_on(host, multi_user=False, later=0):
    story = Story(multi_user)
    story.drain()
    story.host, host.multi_user = host, multi_user
    story.now += later
    for service in SERVICES:
        host.lead(service, f"new-{service}", story.clocks)
    story.settle()
    return story


@pytest.mark.parametrize("version", range(1, snapshot.FORMAT + 1))
def test_services_carry_on_from_the_snapshots_of_every_format(version):
    story = carry_on(from_snapshots(FIXTURES / f"snapshots-{version}.jsonl"))

    assert {view.job: view.state for view in story.ask(ListJobs())} == {
        "first": "cancelled",
        "flaky": "succeeded",
        "broken": "failed",
        "orphan": "cancelled",
        "holder": "running",
        "huge": "waiting",
        "sweep": "running",
    }
    tasks = story.job("sweep").array
    assert (tasks.total, tasks.succeeded, tasks.failed_tasks) == (6, 2, "2")
    assert (story.job("flaky").attempt, story.job("broken").exit_code) == (2, 3)
    assert story.ask(ListDevices()).types[0].used == 1.5
    assert len(story.ask(ListPorts()).leases) == 2

    story.finish("holder")
    assert story.job("holder").state == "succeeded"
    assert story.ask(ListDevices()).types[0].used == 1
    assert [lease.lease for lease in story.ask(ListPorts()).leases] == ["lease"]


@pytest.mark.parametrize(
    ("load", "name"), [(from_log, "log-3.jsonl"), (from_snapshots, "log-3-snapshots.jsonl")]
)
def test_owners_quotas_settings_and_accounts_carry_on(load, name):
    story = carry_on(load(FIXTURES.parents[1] / "replay/fixtures" / name), True, later=2 * 3600)

    jobs = {view.job: (view.user, view.verified, view.state) for view in story.ask(ListJobs())}
    assert jobs == {"yielding": ("ada", True, "waiting"), "urgent": ("bob", True, "running")}
    assert story.ask(ListConfig()).preempt_after == 3600
    assert [(one.name, one.gpus) for one in story.ask(ListQuotas())] == [("bob", 2)]
    hours = {row.name: row.gpu_hours for row in story.ask(GetUsage()).rows}
    assert hours == pytest.approx({"ada": 2, "bob": 2})

    story.finish("urgent")
    story.start_all()
    assert (story.job("yielding").state, story.job("yielding").attempt) == ("running", 2)


@pytest.mark.parametrize(
    ("load", "name"), [(from_log, "log-4.jsonl"), (from_snapshots, "log-4-snapshots.jsonl")]
)
def test_changed_jobs_carry_on(load, name):
    story = carry_on(load(FIXTURES.parents[1] / "replay/fixtures" / name), True)

    train = story.job("train")
    assert (train.name, train.spec["time_limit"], train.state) == ("baseline", 3660, "running")
    assert (story.job("later").phase, story.job("sweep").array.cancelled) == ("held", 1)

    story.finish("server", 143, cause="stopped")
    assert [one.reason.code for one in story.job("server").earlier] == ["requeued"]


def test_a_snapshot_of_a_later_format_is_refused():
    with pytest.raises(CoveyError, match="Upgrade"):
        snapshot.read(b'{"format": %d}' % (snapshot.FORMAT + 1))
