"""What must hold after a chaos run, judged from the log and from the processes' own records."""

from collections import Counter, defaultdict

from covey_schemas.jobs import JobEnded
from covey_schemas.ports import ListPorts
from tests.chaos.workload import DOOMED_CODE, TASKS


def records(folder, name):
    path = folder / name
    return path.read_text().splitlines() if path.exists() else []


def judge(works, events, folder):
    """Yield each broken promise. `events` are the data of the log's `job.*` events."""
    yield from records(folder, "clashes")
    for process, times in Counter(records(folder, "starts")).items():
        if times > 1:
            yield f"{process} (job, attempt, rank) started {times} times"
    accepted = Counter(event.job for event in events if event.TYPE == "job.accepted")
    outcomes, finished = defaultdict(list), defaultdict(set)
    for event in events:
        if isinstance(event, JobEnded):
            outcomes[event.job].append(event)
    for job, attempt, rank in map(str.split, records(folder, "ends")):
        finished[job].add((int(attempt), int(rank)))
    for work in works:
        job = work.spec.job
        if (accepted[job], len(outcomes[job])) != (1, 1):
            yield f"{job} was accepted {accepted[job]} times and has {len(outcomes[job])} outcomes"
            continue
        (end,) = outcomes[job]
        if f"job.{work.outcome}" != end.TYPE or (
            work.outcome == "failed" and end.exit_code != DOOMED_CODE
        ):
            yield f"{job} should have {work.outcome}, but: {end}"
        elif work.outcome == "succeeded":
            ranks = {n for attempt, n in finished[job] if work.spec.array or attempt == end.attempt}
            if ranks != set(range(TASKS if work.spec.array else work.spec.replicas or 1)):
                yield f"{job} succeeded, but only {sorted(ranks)} of its processes reached the end"


async def leaks(client, testbed):
    """All that is still held or running."""
    ledger, ports = await client.devices(), await client.ask(ListPorts())
    return [
        *(f"still allocated: {node}" for node in ledger.nodes if node.cpus_used),
        *(f"not free: {device}" for device in ledger.devices if device.state != "free"),
        *(f"still leased: {lease}" for lease in ports.leases),
        *(f"not idle: {n}" for n in await client.nodes() if n.processes or n.state != "ready"),
        *(f"still running: {process}" for process in testbed.job_processes()),
    ]
