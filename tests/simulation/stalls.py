"""Programs that progress or hang, and the audit that only a silent run is ever stalled.

`hang` never ends, so a world in which one is not found out never comes to rest.
"""

from itertools import pairwise

from covey_schemas.processes import StopProcesses
from covey_schemas.stalls import STALLED, Program, Sample
from tests.simulation.clock import require

PROGRAMS = ("hang", "print", "touch", "relay")
_BEAT_SECONDS = 0.7
_TURN_SECONDS = 3


def draw_stall(random):
    """Options of a job. Of `print` and `touch` only rank 0 shows progress."""
    program = random.choice(PROGRAMS)
    seconds = "1e9" if program == "hang" else random.choice(("8", "15"))
    return {"command": [program, seconds, "0"], "stall": random.choice((1, 2))}


def beat(machine, process, program, rank):
    """The first two ranks of `relay` take turns, so each is often quiet, but never both."""
    if machine.processes.get(process.pid) is not process or program == "hang":
        return
    turn = int(machine.world.clock.now // _TURN_SECONDS) % 2 if program == "relay" else 0
    if rank == turn:
        machine.world.auditor.stalls.progressed(process)
        if program == "touch":
            machine.touches[process.id] += 1
        elif listener := machine.listeners.get(process.id):
            listener()
    machine.after(_BEAT_SECONDS, beat, machine, process, program, rank)


async def take_samples(machine, pids):
    await machine.sleep(machine.world.random.choice((0.01, 2)))
    return [Sample([Program(process) for process in pids], ["work (work.py:1)"])]


class StallAudit:
    """It knows when each run really showed progress. A rank's start or end counts."""

    def __init__(self, world):
        self._world = world
        self._stall, self._times = {}, {}

    def watch(self, process, seconds):
        self._stall[_run(process.id)] = seconds
        self.progressed(process)

    def progressed(self, process):
        if _run(process.id) in self._stall:
            self._times.setdefault(_run(process.id), []).append(self._world.clock.now)

    def ended(self, process, code):
        self.progressed(process)
        self._world.tally["watched processes that succeed"] += (
            code == 0 and _run(process.id) in self._stall
        )

    def command(self, request):
        stop = request.data
        if request.job and isinstance(stop, StopProcesses) and stop.reason.code == STALLED:
            self._world.tally["stalled tasks" if stop.alone else "stalled gangs"] += 1
            for run in {_run(process) for ids in stop.processes.values() for process in ids}:
                times = [*self._times[run], self._world.clock.now]
                silence = max(after - before for before, after in pairwise(times))
                require(silence >= self._stall[run], f"{run} was stalled, though it progressed")


def _run(process):
    return "-".join(process.split("-")[:3])
