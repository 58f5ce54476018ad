"""The real broker and services under load: python benchmarks/scale.py [nodes] [recovery] [array]"""

import asyncio
import contextlib
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import uvloop
from throwaway import COVEY, cluster, covey_command, mebibytes, services

import covey
from covey_schemas import sealing
from covey_schemas.cluster import GetCluster
from covey_schemas.jobs import GetJob, ListJobs, SubmitJob
from covey_schemas.resources import Resources

SHAPES = [Resources(gpus=1, cpus=cpus, memory=f"{gib}G") for cpus in (2, 4, 8) for gib in (16, 64)]
TURNOVER = 2000


@contextlib.contextmanager
def simulated(count: int) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, Path(__file__).with_name("simulated_nodes.py"), str(count)]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as nodes:
        assert nodes.stdout.readline() == "ready\n"
        yield nodes


async def submit(client: covey.AsyncCluster, count: int, program: str, at_once: int) -> str:
    """Submit jobs with this process's environment, `at_once` unanswered. Return the last id."""
    sealed = sealing.seal(os.environb, (await client.ask(GetCluster())).public_key)
    numbers, last = iter(range(count)), ""

    async def one_by_one() -> None:
        nonlocal last
        for number in numbers:
            spec = SubmitJob([program], resources=SHAPES[number % len(SHAPES)], sealed_env=sealed)
            last = (await client.send(spec, timeout=300)).job
            if program == "true":
                await client.job(last).wait()

    await asyncio.gather(*(one_by_one() for _ in range(at_once)))
    return last


def timed(*arguments: object) -> float:
    start = time.monotonic()
    covey_command(*arguments)
    return time.monotonic() - start


async def until(client: covey.AsyncCluster, job: str, phase: str) -> None:
    view = await client.job(job).view()
    while view.phase != phase:
        view = await client.ask(GetJob(job, wait=5, after=view.revision), timeout=120)


def flood(count: int) -> None:
    async def send() -> None:
        async with covey.aconnect() as client:
            await submit(client, count, "work", count)

    uvloop.run(send())


async def at_scale(count: int, waiting: int) -> float:
    """Fill every GPU, flood the queue, and return the services' CPU seconds for one job."""
    with cluster("--no-node"), simulated(count) as nodes:
        hosts = services()
        async with covey.aconnect() as client:
            await until(client, await submit(client, 8 * count, "work", 100), "running")
            delays, start = [], time.monotonic()
            with subprocess.Popen([sys.executable, __file__, "flood", str(waiting)]) as flooder:
                while flooder.poll() is None:
                    await asyncio.sleep(0.5)
                    job, began = client.job(len(delays) + 1), time.monotonic()
                    await job.cancel()
                    await job.wait()
                    delays.append(time.monotonic() - began)
            rate = waiting / (time.monotonic() - start)
            last = (await client.ask(ListJobs(limit=1)))[0].job
            await until(client, last, "queued")
            answers = {
                "jobs": timed("jobs"),
                "jobs --json": timed("jobs", "--json"),
                "why": timed("why", last),
            }
            before, start = sum(hosts.cpu_times()[:2]), time.monotonic()
            turnover = min(TURNOVER, waiting - len(delays))
            print(turnover, file=nodes.stdin)
            await until(client, str(8 * count + len(delays) + turnover), "running")
            cost, speed = (
                (sum(hosts.cpu_times()[:2]) - before) / turnover,
                turnover / (time.monotonic() - start),
            )
            lost = [event async for event in client.events(types=["node.lost"])]
        print(f"{count:,} nodes, {waiting:,} waiting jobs: {len(lost)} nodes falsely lost")
        print(f"  services {mebibytes(hosts):.0f} MiB, {cost * 1e3:.2f} ms of CPU a job")
        print(f"  {speed:.0f} jobs ended and replaced a second")
        print(
            "  " + ", ".join(f"covey {name} {seconds:.2f} s" for name, seconds in answers.items())
        )
        print(f"  {rate:.0f} submissions a second in a flood")
        print(f"  slowest of {len(delays)} cancels meanwhile: {max(delays):.2f} s")
        return cost


async def nodes() -> None:
    small, large = await at_scale(100, 2000), await at_scale(1000, 20_000)
    print(f"a job costs {large / small:.2f} times as much in the larger cluster")


async def time_a_job(client: covey.AsyncCluster) -> float:
    """It begins with a command. A query that the killed process took is only asked again in 3 s."""
    start = time.monotonic()
    accepted = await client.send(SubmitJob(["true"], resources=SHAPES[0]))
    assert (await client.job(accepted.job).wait()).state == "succeeded"
    return time.monotonic() - start


def start_services() -> subprocess.Popen[str]:
    return subprocess.Popen([COVEY, "service", "all"], stderr=subprocess.DEVNULL, text=True)


async def recovery() -> None:
    with cluster("--no-node"), simulated(10):
        async with covey.aconnect() as client:
            sizes = []
            for count in (10_000, 90_000):
                await submit(client, count, "true", 60)
                sizes.append(mebibytes(services()))
            print(f"services after 10,000 and 100,000 jobs: {sizes[0]:.0f} and {sizes[1]:.0f} MiB")
            supervised, acting = services(), start_services()
            supervisor = supervised.parent()
            supervisor.suspend()
            try:
                await asyncio.sleep(5)
                supervised.kill()
                took = await time_a_job(client)
                print(f"kill -9 to a job done by the standby: {took:.2f} s")
                acting.kill()
                acting = start_services()
                took = await time_a_job(client)
                print(f"kill -9 to a job done by a new process: {took:.2f} s")
            finally:
                acting.kill()
                supervisor.resume()


async def array() -> None:
    with cluster("--cpus", 2):
        parts = services().parent().children(recursive=True)
        own = [part for part in parts if any("covey" in word for word in part.cmdline()[1:4])]
        async with covey.aconnect() as client:
            for count in (2000, 2000, 100_000):
                start = time.monotonic()
                outcome = await (await client.submit(["/bin/true"], array=f"1-{count}")).wait()
                assert outcome.array.succeeded == count
                rate, size = count / (time.monotonic() - start), sum(map(mebibytes, own))
                print(f"array of {count:,}: {rate:.0f} a second; covey's processes {size:.0f} MiB")


if __name__ == "__main__":
    if sys.argv[1:2] == ["flood"]:
        flood(int(sys.argv[2]))
    else:
        for part in sys.argv[1:] or ("nodes", "recovery", "array"):
            uvloop.run({"nodes": nodes, "recovery": recovery, "array": array}[part]())
