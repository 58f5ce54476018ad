"""What owners do to their jobs after submitting them, and the audit of what that promises."""

import signal

from covey_schemas import job_changes, jobs, processes
from tests.simulation.clock import require

WARNING = "USR2@0.5"
CHANGES = ("job.updated", "job.held", "job.requeuing", "job.signalled", "job.task_cancelled")


def draw_change(random, job, is_array):
    """Commands about a job, each with its delay. Whatever is held is released."""
    pick, named = random.choice, {"job": job}
    task = pick(({}, {}, {"task": pick((0, 1, 3))})) if is_array else {}
    updates = [{"time_limit": pick((2, 30, "+5"))}, {"priority": pick((-1, 0))}, {"name": "new"}]
    updates += [{"max_parallel": pick((1, 3))}] * is_array
    return pick(
        (
            [(0, "job.update", named | pick(updates))],
            [(0, "job.hold", named), (pick((0.01, 1, 4)), "job.release", named)],
            [(0, "job.requeue", named | task)],
            [(0, "job.signal", named | task | {"signal": "USR1"})],
            [(0, "job.cancel", named | {"task": pick((0, 1, 3))})] * is_array,
        )
    )


class ChangeAudit:
    """`asked` has the events that signal each process, and outlives a loss of the log."""

    def __init__(self, tally, asked):
        self._tally = tally
        self._held, self._requeued = set(), set()
        self._asked = asked

    def command(self, request):
        if request.job and isinstance(request.data, processes.StartProcesses):
            require(request.job not in self._held, f"job {request.job} starts, though it is held")

    def fact(self, fact):
        data = fact.data
        if data.TYPE in CHANGES:
            self._tally[data.TYPE] += 1
        match data:
            case job_changes.JobHeld():
                self._held.add(data.job)
            case job_changes.JobReleased():
                self._held.discard(data.job)
            case job_changes.JobSignalled() if data.signal == signal.SIGUSR1:
                for process in (one for ids in data.processes.values() for one in ids):
                    self._asked.setdefault(process, set()).add(fact.id)
            case job_changes.JobRequeuing() if not data.tasks:
                self._requeued.add(data.job)
            case jobs.JobRetrying():
                self._requeued.discard(data.job)
                self._tally[f"restarts after {data.reason.code}"] += 1
            case jobs.JobSucceeded() | jobs.JobFailed():
                require(data.job not in self._requeued, f"job {data.job} ended, though requeued")

    def signalled(self, process, number):
        process.signals[number] += 1
        self._tally[f"signal {number}"] += 1
        if number == signal.SIGUSR1:
            had, asked = process.signals[number], len(self._asked.get(process.id, ()))
            require(had <= asked, f"{process.id} had {had} signals, and {asked} were asked for")
