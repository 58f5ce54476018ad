import asyncio
import json
from contextlib import aclosing
from datetime import UTC, datetime, timedelta

import msgspec
import pika

import covey
from covey_bus import log
from covey_schemas import keys
from covey_schemas.allocations import ListDevices
from covey_schemas.jobs import CancelJob, SubmitJob
from covey_schemas.ports import ListPorts
from tests.proxy import Proxy
from tests.replay.mixed_run import mixed_run


def lines(done):
    return [json.loads(line) for line in done.stdout.splitlines()]


def test_replay_equals_the_live_services_and_publishes_nothing(fresh, tmp_path):
    with covey.connect(fresh.url) as client:
        with pika.BlockingConnection(pika.URLParameters(fresh.url)) as connection:
            for key, body in (("cmd.job.submit", b"\xff\n"), ("evt.node.left.x", b"forged")):
                connection.channel().basic_publish(keys.EXCHANGE, f"covey.{key}", body)
        mixed_run(fresh, client, tmp_path)
        live = {
            "jobs": client.jobs(),
            "nodes": [msgspec.structs.replace(node, usage=None) for node in client.nodes()],
            "devices": client.ask(ListDevices()),
            "ports": client.ask(ListPorts()),
        }
    fresh.covey("export", tmp_path / "before")
    from_log = fresh.json("replay")
    no_broker = {"COVEY_URL": "amqp://127.0.0.1:1/"}
    from_file = fresh.covey("replay", tmp_path / "before", "--json", env=no_broker)
    assert json.loads(from_file.stdout) == from_log and not from_file.stderr
    assert from_log["nodes"][0].pop("allocated") == {"cpus": 2, "memory": 0}
    assert {name: from_log[name] for name in live} == json.loads(msgspec.json.encode(live))
    fresh.covey("export", tmp_path / "after")
    assert (tmp_path / "before").read_bytes() == (tmp_path / "after").read_bytes()


def test_events_are_filtered_by_job_type_offset_and_time(fresh):
    with covey.connect(fresh.url) as client:
        for job in "xyz":
            client.send(SubmitJob(["true"], job=job))
            client.send(CancelJob(job))
            client.job(job).wait()
    ends = lines(fresh.covey("events", "--type", "job.cancelled"))
    assert [event["subject"] for event in ends] == ["x", "y", "z"]
    of_y = lines(fresh.covey("events", "--job", "y", "--type", "job.*"))
    assert [event["type"] for event in of_y] == ["job.accepted", "job.cancelling", "job.cancelled"]
    for bounds, expected in (
        (("--after", ends[0]["offset"]), ends[1:]),
        (("--since", ends[1]["time"]), ends[1:]),
        (("--until", ends[1]["time"]), ends[:2]),
        (("--from-start", "--follow", "--until", datetime.now(UTC) + timedelta(seconds=2)), ends),
    ):
        assert lines(fresh.covey("events", "--type", "job.cancelled", *bounds)) == expected
    refused = fresh.covey("events", "--type", "job.faild", check=False)
    assert (refused.returncode, "`job.failed`" in refused.stderr) == (2, True)


async def submit_many(url, count):
    async with covey.aconnect(url) as client:
        for first in range(0, count, 100):
            await asyncio.gather(
                *(client.send(SubmitJob(["true"])) for _ in range(first, first + 100))
            )


async def test_readers_resume_after_lost_connections_with_no_gap_or_repeat(fresh):
    await submit_many(fresh.url, 1500)
    with Proxy(fresh.url) as proxy:
        offsets, reader = [], log.LogReader(proxy.url)
        async for batch in reader.batches():
            offsets += [delivery.offset for delivery in batch]
            proxy.cut()
        assert offsets == list(range(reader.extent.last + 1))
        assert proxy.connections > 2

        jobs = []
        async with covey.aconnect(proxy.url) as client:
            more = asyncio.create_task(submit_many(fresh.url, 500))
            events = client.events(from_start=True, follow=True, types=["job.accepted"])
            async with aclosing(events):
                async for event in events:
                    jobs.append(int(event.data.job))
                    if len(jobs) % 300 == 0:
                        proxy.cut()
                    if len(jobs) == 2000:
                        break
            await more
        assert jobs == list(range(1, 2001))
    assert await log.bisect(fresh.url, lambda sample: sample[0].offset > 5000) in range(3000, 5001)
