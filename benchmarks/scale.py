"""The real broker and services under load.

python benchmarks/scale.py [nodes] [cancels] [recovery] [array], or a number of nodes
"""

import asyncio
import contextlib
import itertools
import operator
import os
import random
import subprocess
import sys
import time
from collections.abc import AsyncIterator, Awaitable, Iterator
from functools import partial
from pathlib import Path
from statistics import median

import psutil
import uvloop
from throwaway import COVEY, cluster, covey_command, mebibytes, part, peak_memory

import covey
from covey_bus.connection import Connection
from covey_schemas import keys, sealing, wire
from covey_schemas.cluster import GetCluster
from covey_schemas.jobs import CancelJob, SubmitJob
from covey_schemas.resources import Resources
from covey_schemas.timing import MISSED_BEATS, heartbeat_seconds

SHAPES = [
    {"resources": Resources(gpus=n, cpus=n * cpus, memory=f"{n * 64}G"), "time_limit": limit}
    for n in (1, 1, 1, 1, 2, 2, 4, 8)
    for cpus in (4, 8)
    for limit in (None, "2h", "24h")
]
RUNNING_PER_NODE, WAITING_PER_NODE, NODES_PER_USER = 3.6, 10, 10
"""Fewer than that run, so more wait."""
TURNOVER, BURST = 4000, 20_000


@contextlib.contextmanager
def simulated(count: int) -> Iterator[subprocess.Popen[str]]:
    command = [sys.executable, Path(__file__).with_name("simulated_nodes.py")]
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, text=True, bufsize=1) as nodes:
        join(nodes, count)
        yield nodes


def join(nodes: subprocess.Popen[str], count: int) -> None:
    print("join", count, file=nodes.stdin)
    assert nodes.stdout.readline() == "joined\n"


async def specs(
    client: covey.AsyncCluster, count: int, users: int, program: str = "work"
) -> Iterator[SubmitJob]:
    """Jobs of mixed shapes and users, each with its own sealed copy of this environment."""
    key, chance = (await client.ask(GetCluster())).public_key, random.Random(count)
    size = len(sealing.seal(os.environb, key))
    # No node opens it, and sealing would take much of a core from the cluster.
    return (
        SubmitJob(
            [program],
            user=f"user-{chance.randrange(users)}",
            sealed_env=chance.randbytes(size),
            **chance.choice(SHAPES),
        )
        for _ in range(count)
    )


async def submit(client: covey.AsyncCluster, jobs: Iterator[SubmitJob], at_once: int = 200) -> str:
    """Submit jobs, `at_once` unanswered. Return the last id."""
    last = ""

    async def one_by_one() -> None:
        nonlocal last
        for spec in jobs:
            last = (await client.send(spec, timeout=300)).job
            if spec.command == ["true"]:
                await client.job(last).wait()

    await asyncio.gather(*(one_by_one() for _ in range(at_once)))
    return last


def timed(*arguments: object) -> float:
    start = time.monotonic()
    covey_command(*arguments)
    return time.monotonic() - start


async def time_a_job(client: covey.AsyncCluster) -> float:
    """It begins with a command. A query that a killed process took is only asked again in 3 s."""
    start = time.monotonic()
    accepted = await client.send(SubmitJob(["true"], priority=1), timeout=120)
    assert (await client.job(accepted.job).wait()).state == "succeeded"
    return time.monotonic() - start


async def flood(count: int, users: int) -> None:
    """Hand covey's client all the jobs at once."""
    async with covey.aconnect() as client:
        await submit(client, await specs(client, count, users))


async def publish(client: covey.AsyncCluster, count: int, users: int) -> None:
    """Publish jobs as fast as the broker takes them, until it has confirmed them all."""
    jobs = await specs(client, count, users)
    bodies = [wire.encode_call(client.link.new_id(), spec) for spec in jobs]
    async with await Connection.open(client.link.url, "burst", confirm=True) as connection:
        for number, body in enumerate(bodies):
            connection.publish(keys.command(SubmitJob.TYPE), body, persistent=True)
            if number % 100 == 0:
                await asyncio.sleep(0)
        await connection.confirmed()


async def burst(count: int, users: int) -> None:
    """Publish all the jobs, and wait only for the last one's answer."""
    async with covey.aconnect() as client:
        await publish(client, count - 1, users)
        await submit(client, await specs(client, 1, users))


async def cancel_behind(client: covey.AsyncCluster, count: int, users: int) -> None:
    """Cancel a running job as soon as a burst is in the log."""
    job = client.job((await client.jobs(states="running", limit=1))[0].job)
    await publish(client, count, users)
    began = time.monotonic()
    await client.send(CancelJob(job.id))
    answered = time.monotonic() - began
    await job.wait()
    print(f"  a cancel behind {count:,}: answered in {answered:.2f} s,", end=" ")
    print(f"and the job has ended in {time.monotonic() - began:.2f} s")


async def cancel_during(client: covey.AsyncCluster, load: str, count: int, users: int) -> None:
    """Cancel a running job every half second while a load lasts, and wait for its end."""
    delays, start = [], time.monotonic()
    running = iter(await client.jobs(states="running", limit=2000))
    with subprocess.Popen([sys.executable, __file__, load, str(count), str(users)]) as submitter:
        while submitter.poll() is None:
            await asyncio.sleep(0.5)
            job, began = client.job(next(running).job), time.monotonic()
            await job.cancel()
            await job.wait()
            delays.append(time.monotonic() - began)
    print(f"  {load}: {count / (time.monotonic() - start):.0f} submissions a second, and", end=" ")
    print(f"{len(delays)} cancels: median {median(delays):.2f} s, slowest {max(delays):.2f} s")


async def cpu_in(process: psutil.Process, work: Awaitable[object]) -> tuple[float, float]:
    """A process's own CPU seconds during some work, and how long that took."""
    before, start = sum(process.cpu_times()[:2]), time.monotonic()
    await work
    return sum(process.cpu_times()[:2]) - before, time.monotonic() - start


async def cost_of_a_job(
    client: covey.AsyncCluster, nodes: subprocess.Popen[str], users: int
) -> float:
    """End jobs, and submit as many. What heartbeats cost meanwhile is not counted."""
    hosts, jobs = part("services"), await specs(client, TURNOVER, users)

    async def turn_over() -> None:
        while batch := list(itertools.islice(jobs, 200)):
            print("end", len(batch), file=nodes.stdin)
            await submit(client, iter(batch))
            await time_a_job(client)

    async def at_rest() -> float:
        return operator.truediv(*await cpu_in(hosts, asyncio.sleep(3 * heartbeat_seconds())))

    before = await at_rest()
    cpu, seconds = await cpu_in(hosts, turn_over())
    idle = (before + await at_rest()) / 2
    cost = (cpu - idle * seconds) / TURNOVER
    print(
        f"  idle: {idle:.0%} of a core. {TURNOVER / seconds:.0f} jobs replaced a second:", end=" "
    )
    print(f"{cost * 1e3:.2f} ms of CPU each, or {cpu / TURNOVER * 1e3:.2f} with the heartbeats")
    return cost


@contextlib.asynccontextmanager
async def standby_alone(client: covey.AsyncCluster) -> AsyncIterator[subprocess.Popen[str]]:
    """Once a standby has caught up, kill the services, and time a job."""
    supervised, standby = part("services"), start_services()
    supervisor, start = supervised.parent(), time.monotonic()
    supervisor.suspend()
    try:
        while (await cpu_in(psutil.Process(standby.pid), asyncio.sleep(2)))[0] > 0.1:
            pass
        print(f"  a standby has caught up within {time.monotonic() - start:.0f} s")
        supervised.kill()
        print(f"  kill -9 to a job done by the standby: {await time_a_job(client):.2f} s")
        yield standby
    finally:
        standby.kill()
        supervisor.resume()


def start_services() -> subprocess.Popen[str]:
    return subprocess.Popen([COVEY, "service", "all"], stderr=subprocess.DEVNULL, text=True)


async def at_scale(count: int) -> float:
    """Flood a tenth of the nodes, add the rest, and return a job's CPU seconds in the services."""
    users, total = count // NODES_PER_USER, int(count * (RUNNING_PER_NODE + WAITING_PER_NODE))
    with cluster("--no-node"), simulated(count // 10) as nodes:
        async with covey.aconnect() as client:
            print(f"{count:,} nodes, {users:,} users")
            lost, connection = [], await client.link.connection()
            await connection.declare_private("losses")
            await connection.bind("losses", keys.event("node.lost", "*"))
            await connection.consume("losses", lost.append)
            with peak_memory(hosts := part("services")) as sizes:
                await submit(client, await specs(client, count, users))
                await cancel_during(client, "flood", total - count, users)
                start = time.monotonic()
                await asyncio.to_thread(join, nodes, count - count // 10)
                while await time_a_job(client) > 0.5:
                    pass
                print(
                    f"  the other nodes joined and were filled in {time.monotonic() - start:.0f} s"
                )
                cost = await cost_of_a_job(client, nodes, users)
                last = await submit(client, await specs(client, 1, users))
                why = median(timed("why", last) for _ in range(3))
                start = time.monotonic()
                place, answer = (await client.job(last).why()).place, time.monotonic() - start
                print(f"  covey why, at place {place:,}: {why:.2f} s; its answer: {answer:.2f} s")
                print(f"  covey jobs: {timed('jobs'):.2f} s")
                waiting = total - sum(node.processes for node in await client.nodes())
                print(f"  about {waiting:,} wait; services: {mebibytes(hosts):.0f} MiB,", end=" ")
                print(f"and {max(sizes):.0f} at most with the fork", end="; ")
                print(f"snapshots: {sum(hosts.cpu_times()[2:4]) / total * 1e3:.2f} ms of CPU a job")
            async with standby_alone(client):
                await asyncio.sleep((MISSED_BEATS + 2) * heartbeat_seconds())
            assert not connection.lost.done()
        print(f"  {len(lost)} nodes falsely lost")
        return cost


async def nodes() -> None:
    small, large = await at_scale(1000), await at_scale(10_000)
    print(f"a job costs {large / small:.2f} times as much in the larger cluster")


async def cancels() -> None:
    for measure in (cancel_behind, partial(cancel_during, load="burst")):
        with cluster("--no-node"), simulated(count := 1000):
            async with covey.aconnect() as client:
                users = count // NODES_PER_USER
                await submit(client, await specs(client, int(count * RUNNING_PER_NODE), users))
                await measure(client, count=BURST, users=users)


async def recovery() -> None:
    with cluster("--no-node"), simulated(100):
        async with covey.aconnect() as client:
            for count in (10_000, 90_000):
                await submit(client, await specs(client, count, 1, "true"), 60)
                print(f"services after {count:,} more jobs: {mebibytes(part('services')):.0f} MiB")
            async with standby_alone(client) as standby:
                standby.kill()
                with start_services() as fresh:
                    took = await time_a_job(client)
                    fresh.kill()
                print(f"  kill -9 to a job done by a new process: {took:.2f} s")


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
        uvloop.run({"flood": flood, "burst": burst}[sys.argv[1]](*map(int, sys.argv[2:])))
    else:
        parts = {one.__name__: one for one in (nodes, cancels, recovery, array)}
        for name in sys.argv[1:] or parts:
            uvloop.run(at_scale(int(name)) if name.isdecimal() else parts[name]())
