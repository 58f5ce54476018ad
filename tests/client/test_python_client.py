import asyncio
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest

import covey
from covey.client.submission import describe_job
from covey_schemas.jobs import CancelJob, GetJob


@pytest.fixture(scope="module")
def url(cluster):
    return cluster.url


@pytest.fixture
def client(url):
    with covey.connect(url) as client:
        yield client


def stdout(job, **options):
    return b"".join(piece.data for piece in job.logs(**options) if piece.stream == "stdout")


def test_a_job_gets_the_directory_and_environment(client, tmp_path, monkeypatch):
    monkeypatch.setenv("OUTER", "caf\udce9")
    job = client.submit("echo $OUTER $INNER; pwd; exit 4", env={"INNER": 7}, cwd=tmp_path)
    assert stdout(job, follow=True) == b"caf\xe9 7\n%s\n" % bytes(tmp_path)
    outcome = client.job(job.id).wait(timeout=0)
    assert (outcome.state, outcome.exit_code) == ("failed", 4)
    assert job.cancel() is False


def test_a_timeout_leaves_the_job_to_be_cancelled(client):
    job = client.submit(["sleep", 600])
    with pytest.raises(TimeoutError, match=f"job {job.id}"):
        job.wait(timeout=0.1)
    assert job.cancel() is True
    assert job.wait().state == "cancelled"


async def test_the_sync_client_works_inside_a_running_loop(url):
    with covey.connect(url) as client:
        assert client.submit(["true"]).wait().state == "succeeded"


async def test_the_async_client(url):
    async with covey.aconnect(url) as client:
        jobs = await asyncio.gather(*(client.submit(f"echo {n}; exit {n}") for n in range(3)))
        assert [(await job.wait()).exit_code for job in jobs] == [0, 1, 2]
        assert [piece.data async for piece in jobs[2].logs()] == [b"2\n"]


def test_threads_share_a_connection_and_jobs_are_listed_in_pages(client, monkeypatch):
    with ThreadPoolExecutor(5) as pool:
        views = list(pool.map(lambda n: client.submit(f"exit {n}").wait(), range(5)))
    assert [view.exit_code for view in views] == [0, 1, 2, 3, 4]
    listed = [view.job for view in client.jobs()]
    assert set(listed[-5:]) == {view.job for view in views}
    monkeypatch.setattr("covey.client.cluster._PAGE", 2)
    assert [view.job for view in client.jobs()] == listed
    assert [view.job for view in client.jobs(limit=3)] == listed[-3:]


def test_closing_ends_the_calls_of_other_threads(url, client):
    job = client.submit("echo up; sleep 600")
    with ThreadPoolExecutor(1) as pool:
        with covey.connect(url) as other:
            output = other.job(job.id).logs(follow=True)
            assert next(output).data == b"up\n"
            waiting = pool.submit(next, output)
        with pytest.raises(covey.CoveyError, match="closed"):
            waiting.result(30)
    job.cancel()


def test_any_message_can_be_sent(client):
    job = client.submit(["true"], gpus=99)
    assert client.send(CancelJob(job.id)).job == job.id
    assert client.ask(GetJob(job.id, wait=10)).state == "cancelled"
    assert "main" in [node.name for node in client.nodes()]
    with pytest.raises(covey.Rejected) as refusal:
        client.job("never-was").view()
    assert refusal.value.code == "not_found"


def test_keywords_take_python_values():
    options = {"resources": covey.Resources(cpus=2), "gpus": 1, "time_limit": timedelta(hours=1)}
    spec = describe_job(("a",), options)
    assert (spec.resources, spec.time_limit) == (covey.Resources(cpus=2, gpus=1), 3600)
    with pytest.raises(covey.UsageError, match="Did you mean `gpus`"):
        describe_job(["a"], {"gpu": 1})


def test_importing_covey_loads_nothing_until_a_name_is_used():
    source = (
        "import sys, covey; assert not {'asyncio', 'msgspec'} & set(sys.modules)\n"
        "from covey import *; assert not {'rich', 'typer'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", source], check=True)
