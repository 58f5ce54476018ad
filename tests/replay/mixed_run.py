"""A run with successes, failures, retries, cancels and held resources, on a real cluster."""

from covey_schemas.allocations import RequestAllocation
from covey_schemas.jobs import SubmitJob
from covey_schemas.ports import AcquirePorts
from covey_schemas.resources import Resources
from tests.harness import wait_for

DEVICES = '[gpu]\ndevices = [{ id = "0", model = "V100" }, { id = "1", model = "V100" }]\n'
SECOND_TIME_LUCKY = 'test "$COVEY_ATTEMPT$RANK" != 11'


def mixed_run(cluster, client, tmp_path):
    """Leaves `holder` running, `huge` waiting, and an outside allocation and lease held."""
    (tmp_path / "devices.toml").write_text(DEVICES)
    options = "--cpus", 4, "--memory", "4G", "--rack", "r1", "--devices", tmp_path / "devices.toml"
    cluster.start_node("gpu-a", *options)

    def submit(job, script, **fields):
        client.send(SubmitJob(["sh", "-c", script], job=job, user="lab", **fields))
        return client.job(job)

    first = submit("first", "sleep 600", resources=Resources(gpus=2))
    wait_for(lambda: first.view().state == "running")
    flaky = submit("flaky", SECOND_TIME_LUCKY, replicas=2, retries=1, resources=Resources(gpus=1))
    wait_for(lambda: flaky.view().phase == "queued")
    first.cancel()
    jobs = first, flaky, submit("broken", "exit 3"), submit("orphan", "true", after=["broken"])
    assert [job.wait().state for job in jobs] == ["cancelled", "succeeded", "failed", "cancelled"]
    holder = submit("holder", "sleep 600", ports=1, resources=Resources(gpus=0.5), name="<b>")
    wait_for(lambda: holder.view().state == "running")
    huge = submit("huge", "true", resources=Resources(gpus=8))
    wait_for(lambda: huge.view().phase == "queued")
    client.send(RequestAllocation("outside", resources=Resources(gpus=1)))
    client.send(AcquirePorts("lease", {"gpu-a": 2}))
