"""The real broker and services under load: python benchmarks/scale.py [nodes] [recovery] [array]"""

import asyncio
import contextlib
import itertools
import os
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median

import uvloop
from throwaway import COVEY, cluster, covey_command, mebibytes, part, peak_memory

import covey
from covey_schemas import keys, sealing, wire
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


async def specs(client: covey.AsyncCluster, count: int, program: str) -> Iterator[SubmitJob]:
    """Jobs of mixed shapes, with this process's environment."""
    sealed = sealing.seal(os.environb, (await client.ask(GetCluster())).public_key)
    shapes = [SubmitJob([program], resources=shape, sealed_env=sealed) for shape in SHAPES]
    return itertools.islice(itertools.cycle(shapes), count)


async def submit(client: covey.AsyncCluster, count: int, program: str, at_once: int) -> str:
    """Submit jobs, `at_once` unanswered. Return the last id."""
    jobs, last = await specs(client, count, program), ""

    async def one_by_one() -> None:
        nonlocal last
        for spec in jobs:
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


async def flood(count: int) -> None:
    """Hand covey's client all the jobs at once."""
    async with covey.aconnect() as client:
        await submit(client, count, "work", count)


async def burst(count: int) -> None:
    """Publish jobs as fast as the broker takes them, and wait for no answer."""
    async with covey.aconnect() as client:
        connection = await client.link.connection()
        for number, spec in enumerate(await specs(client, count - 1, "work")):
            body = wire.encode_call(f"flood-{number}", spec)
            connection.publish(keys.command(spec.TYPE), body, persistent=True)
            if number % 100 == 0:
                await asyncio.sleep(0)
        await submit(client, 1, "work", 1)


async def cancel_during(client: covey.AsyncCluster, load: str, count: int) -> int:
    """Cancel a running job every half second while a load lasts. Return how many."""
    delays, start = [], time.monotonic()
    running = iter(await client.jobs(states="running", limit=500))
    with subprocess.Popen([sys.executable, __file__, load, str(count)]) as submitter:
        while submitter.poll() is None:
            await asyncio.sleep(0.5)
            job, began = client.job(next(running).job), time.monotonic()
            await job.cancel()
            await job.wait()
            delays.append(time.monotonic() - began)
    print(f"  {load}: {count / (time.monotonic() - start):.0f} submissions a second, and", end=" ")
    print(f"{len(delays)} cancels: median {median(delays):.2f} s, slowest {max(delays):.2f} s")
    return len(delays)


async def at_scale(count: int, waiting: int) -> float:
    """Fill every GPU, flood the queue, and return the services' CPU seconds for one job."""
    with (
        cluster("--no-node"),
        simulated(count) as nodes,
        peak_memory(hosts := part("services")) as sizes,
    ):
        async with covey.aconnect() as client:
            await until(client, await submit(client, 8 * count, "work", 100), "running")
            print(f"{count:,} nodes, {waiting:,} waiting jobs")
            cancels = await cancel_during(client, "flood", waiting)
            last = (await client.ask(ListJobs(limit=1)))[0].job
            await until(client, last, "queued")
            answers = {
                "jobs": timed("jobs"),
                "jobs --json": timed("jobs", "--json"),
                "why": timed("why", last),
            }
            before, start = sum(hosts.cpu_times()[:4]), time.monotonic()
            turnover = min(TURNOVER, waiting - cancels)
            print(turnover, file=nodes.stdin)
            await until(client, str(8 * count + cancels + turnover), "running")
            cost, speed = (
                (sum(hosts.cpu_times()[:4]) - before) / turnover,
                turnover / (time.monotonic() - start),
            )
            print(f"  services: {max(sizes):.0f} MiB at most, {cost * 1e3:.2f} ms of CPU a job")
            print(f"  {speed:.0f} jobs ended and replaced a second")
            print("  " + ", ".join(f"covey {name} {took:.2f} s" for name, took in answers.items()))
            await cancel_during(client, "burst", waiting)
            lost = [event async for event in client.events(types=["node.lost"])]
        print(f"  {len(lost)} nodes falsely lost")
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
                sizes.append(mebibytes(part("services")))
            print(f"services after 10,000 and 100,000 jobs: {sizes[0]:.0f} and {sizes[1]:.0f} MiB")
            supervised, acting = part("services"), start_services()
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
        own = {"services": part("services"), "runtime": part("node")}
        (own["keeper"],) = own["runtime"].children()
        async with covey.aconnect() as client:
            for count in (2000, 2000, 100_000, 2000, 100_000):
                start = time.monotonic()
                outcome = await (await client.submit(["/bin/true"], array=f"1-{count}")).wait()
                assert outcome.array.succeeded == count
                rate = count / (time.monotonic() - start)
                sizes = ", ".join(f"{name} {mebibytes(one):.0f}" for name, one in own.items())
                print(f"array of {count:,}: {rate:.0f} a second; MiB: {sizes}")


if __name__ == "__main__":
    if sys.argv[1:2] in (["flood"], ["burst"]):
        uvloop.run({"flood": flood, "burst": burst}[sys.argv[1]](int(sys.argv[2])))
    else:
        for name in sys.argv[1:] or ("nodes", "recovery", "array"):
            uvloop.run({"nodes": nodes, "recovery": recovery, "array": array}[name]())
