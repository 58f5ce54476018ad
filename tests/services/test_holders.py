from covey.cli.terminal.tables import describe_holder
from covey_schemas.allocations import ListDevices
from covey_schemas.ports import ListPorts


def test_devices_and_leases_name_their_jobs_user_also_after_a_restart(story):
    story.join("a", devices=[{"type": "gpu", "id": "0"}])
    job = story.submit(user="alice", ports=1, resources={"gpus": 0.5})
    story.restart()
    (device,) = story.ask(ListDevices()).devices
    assert list(map(describe_holder, device.holders)) == [f"job {job} (alice, 0.5)"]
    assert [lease.user for lease in story.ask(ListPorts()).leases] == ["alice"]
