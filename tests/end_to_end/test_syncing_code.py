import asyncio
import hashlib
import io
import os

import covey
from covey.client.packing import pack
from covey_bus import log, publishing
from covey_bus.connection import Connection
from covey_schemas import keys
from covey_schemas.jobs import SubmitJob
from covey_schemas.nodes import Report
from covey_schemas.processes import Bundle
from tests.harness import wait_for


def stored(cluster):
    """The offset of the last message about files."""

    async def look():
        async with await Connection.open(cluster.url, "tests") as connection:
            return (await log.last_chunk(connection, keys.FILE_STORE))[-1].offset

    return asyncio.run(look())


def test_a_job_runs_in_its_own_copy_which_is_uploaded_once(cluster, tmp_path):
    (tmp_path / "src").mkdir()
    (tmp_path / ".gitignore").write_text("*.log\n")
    (tmp_path / "old.log").touch()
    (tmp_path / "weights").write_bytes(os.urandom(3 << 20))
    script = tmp_path / "src" / "go"
    script.write_text(
        "test -e tried || { touch tried; exit 1; }\npwd; ls ..; sha256sum <../weights"
    )
    script.chmod(0o755)
    digest = hashlib.sha256((tmp_path / "weights").read_bytes()).hexdigest()
    offsets = []
    for job, place in (("copy-1", ()), ("copy-2", ("--cwd", "src"))):
        options = "--job", job, "--retries", 1, "--sync", tmp_path, *place
        done = cluster.covey("run", *options, "--", "./go", cwd="/" if place else script.parent)
        folder, *rest = done.stdout.split()
        assert folder.startswith(f"{cluster.home}/nodes/main/work/{job}-")
        assert rest == ["src", "weights", digest, "-"]
        assert cluster.json("show", job)["attempt"] == 2
        offsets.append(stored(cluster))
    assert offsets[0] == offsets[1] and not (script.parent / "tried").exists()


def test_code_that_the_broker_lacks_fails_the_start(cluster):
    with covey.connect(cluster.url) as client:
        accepted = client.send(SubmitJob(["true"], bundle=Bundle("0" * 64, 1)))
        reason = client.job(accepted.job).wait(60).reason
    assert reason.code == "start_failed"
    assert "does not have the file 000000000000" in reason.message


async def test_a_stuck_fetch_is_live_delays_nothing_and_yields_to_a_halt(cluster, tmp_path):
    (tmp_path / "code").mkdir()
    (tmp_path / "code" / "stuck").touch()
    archive = io.BytesIO()
    pack(tmp_path / "code", archive, lambda *_: None)
    node = cluster.home / "nodes" / "main"
    cached = node / "bundles" / hashlib.sha256(archive.getvalue()).hexdigest()
    cached.parent.mkdir(exist_ok=True)
    os.mkfifo(cached)
    async with covey.aconnect(cluster.url) as client:
        job = await client.submit(["touch", tmp_path / "ran"], sync=tmp_path / "code")
        wait_for(lambda: list(node.glob("work/.*")), what="the unpacking")
        try:
            assert cluster.covey("run", "--", "echo", "meanwhile").stdout == "meanwhile\n"
            (process,) = (await job.view()).processes
            publishing.order(await client.link.connection(), "main", Report())
            async with asyncio.timeout(60):
                async for event in client.events(from_start=True, follow=True):
                    if event.type == "node.joined" and process.id in event.data.processes:
                        break
            await job.cancel()
            outcome = await job.wait(60)
        finally:
            cached.write_bytes(archive.getvalue())
            cached.unlink()
    assert (outcome.state, outcome.processes[0].state) == ("cancelled", "exited")
    wait_for(lambda: list(node.glob(f"work/{job.id}-*")), what="the end of the unpacking")
    cluster.covey("run", "--", "true")
    assert not (tmp_path / "ran").exists()
