"""The promises hold under any faults, and the simulator notices when a safeguard is taken away."""

import math
import os
import re
import subprocess
import sys
from collections import Counter
from contextlib import closing
from pathlib import Path

import pytest

from covey_node.accounts import Account
from covey_node.journal import Journal
from covey_node.keeper.progress import Progress
from covey_node.keeper.trees import Tree
from covey_schemas import calls, rights
from covey_schemas.catalog import COMMANDS
from covey_schemas.envelopes import Request
from covey_schemas.fencing import Fence
from covey_schemas.gate import Gate
from covey_schemas.processes import Owner
from covey_schemas.senders import Role
from covey_services.device_scheduler.core import DeviceScheduler
from covey_services.device_scheduler.placement.fleet import Fleet, Machine
from covey_services.device_scheduler.queue.grants import Grants
from covey_services.device_scheduler.queue.resizing import Resizing
from covey_services.device_scheduler.queue.standing import Standing
from covey_services.device_scheduler.queue.walk import Walk
from covey_services.job_driver.arrays import ArrayJob
from covey_services.job_driver.avoidance import Avoidance
from covey_services.job_driver.core import JobDriver
from covey_services.job_driver.pace import Pace
from covey_services.job_driver.suspects import Suspects
from covey_services.kernel.inbox import Inbox
from covey_services.kernel.steady_clock import SteadyClock
from covey_services.port_allocator.core import PortAllocator
from covey_services.process_manager import history
from covey_services.process_manager.accounts import books
from covey_services.process_manager.core import ProcessManager
from tests.simulation.changes import CHANGES
from tests.simulation.nemesis import FAULTS
from tests.simulation.system_calls import Accounts
from tests.simulation.world import Failure, simulate

SEEDS = range(300)
ROOT = Account("root", 0, 0, (), b"/")


def suspect_any(suspects):
    failed, suspects._failed = suspects._failed, {}
    return list(failed)


def add_as_preemptible(grants, grant, add=Grants.add):
    grant.preemptible = grant.job is not None
    add(grants, grant)


def admits_any_length(machine, group, admits=Machine.admits):
    return admits(machine, group._replace(lasts=-1e9))


def only_grants(hold, sign, tallies=books._tallies):
    return tallies(hold, max(sign, 0))


def never_look(progress, _now):
    progress.due = math.inf


PLANTED = {
    "no fencing": (Fence, "admits", lambda *_: True, "twice|differs from the fold"),
    "no launch journal": (Journal, "write", lambda *_: None, "started twice|live holders"),
    "no memory of commands": (Inbox, "remember", lambda *_: None, "answered twice"),
    "no record of what is granted": (Fleet, "hold", lambda *_: None, "granted twice"),
    "reports ignored": (ProcessManager, "_sync", lambda *_: (), "long after the last fault"),
    "no gate": (Gate, "check_message", lambda *_: None, "too large|cannot be decoded"),
    "no pause after a refusal": (Pace, "refused", lambda *_: None, "while nothing happens"),
    "no wait for another node": (Avoidance, "has_choice", lambda *_: False, "went back to"),
    "failures count by themselves": (Suspects, "guilty", suspect_any, "nothing was wrong"),
    "limits on the wall clock": (SteadyClock, "now", lambda _, clocks: clocks.wall, "has stepped"),
    "ends are ignored": (Machine, "admits", admits_any_length, "ends in"),
    "no quotas": (Standing, "excess", lambda *_: None, "past a quota"),
    "nothing is kept": (Walk, "pass_over", lambda *_: None, "starves"),
    "all is pre-emptible": (Grants, "add", add_as_preemptible, "not pre-emptible"),
    "releases are not booked": (books, "_tallies", only_grants, "usage of"),
    "signals are not counted": (
        Tree,
        "signals",
        property(lambda _: 0, lambda *_: None),
        "were asked for",
    ),
    "no pause between sizes": (Resizing, "ripe", lambda *_: 0, "without a pause"),
    "holds are ignored": (ArrayJob, "_most", 9, "though it is held"),
    "output is no progress": (Progress, "listen", lambda *_: None, "though it progressed"),
    "silence goes unnoticed": (Progress, "look_at_all", never_look, "long after the last fault"),
    "no roles": (rights, "ROLES", dict.fromkeys(rights.ROLES, frozenset(Role)), "for the role"),
    "jobs are anyone's": (JobDriver, "_owned", None, "acted on .* job"),
    "allocations are anyone's": (DeviceScheduler, "_owned", None, "acted on .* allocation"),
    "processes are anyone's": (
        ProcessManager,
        "_owned",
        lambda *_: (),
        "acted on .* (process|fence|host)",
    ),
    "ports are anyone's": (PortAllocator, "_owned", lambda *_: (), "acted on .* (pool|lease)"),
    "no sender in the log": (Request, "user", None, "as the sender"),
    "launches as root": (history, "_on_node", lambda *_: Owner("root", "n"), "launched as root"),
    "one account for all": (Accounts, "look_up", lambda *_: ROOT, "runs as root"),
    "ids shared by all": (
        calls,
        "_ticket",
        lambda body, _: calls.digest(body),
        "sender|answered twice",
    ),
}


def run(seeds):
    tally = Counter()
    with closing(simulate(seeds)) as outcomes:
        for outcome in outcomes:
            if isinstance(outcome, Failure):
                raise outcome
            tally += outcome.tally
    return tally


@pytest.mark.timeout(600)
def test_every_promise_holds_in_every_seed():
    tally = run(SEEDS)
    outcomes = "job.succeeded", "job.failed", "job.cancelled"
    for happening in (*FAULTS, *outcomes, "comparisons", "starts from a snapshot"):
        assert tally[happening] >= 30, f"the seeds hardly cover {happening}"
    for happening in ("pre-emptions", "waits on a quota", "overdue waiters passed"):
        assert tally[happening] >= 10, f"the seeds hardly cover {happening}"
    for happening in ("nodes that end", "grants on nodes that end", "waits for a lasting node"):
        assert tally[happening] >= 10, f"the seeds hardly cover {happening}"
    restarts = (f"restarts after {why}" for why in ("requeued", "time_limit", "finished"))
    for happening in (*CHANGES, *restarts, "signal 10", "signal 12", "processes beside"):
        assert tally[happening] >= 10, f"the seeds hardly cover {happening}"
    resizes = (f"resizes for {why}" for why in ("a claim", "room", "drained"))
    for happening in (*resizes, "restarts after resized", "gangs above their least size"):
        assert tally[happening] >= 10, f"the seeds hardly cover {happening}"
    for happening in ("stalled gangs", "stalled tasks", "watched processes that succeed"):
        assert tally[happening] >= 10, f"the seeds hardly cover {happening}"
    assert tally["waits for another node"] >= 30 and tally["suspensions"] >= 5
    extremes = (f"extreme {kind}" for kind in COMMANDS)
    refusals = (f"forbidden {kind}" for kind in COMMANDS)
    rights_used = "reused ids", "acts of an admin on another's", "starts within an allocation"
    for happening in (*refusals, *rights_used):
        assert tally[happening] >= 3, f"the seeds hardly cover {happening}"
    for happening in (*extremes, "node.removed", "jobs past a limit", "replies to queries"):
        assert tally[happening] >= 5, f"the seeds hardly cover {happening}"


@pytest.mark.parametrize("bug", PLANTED)
def test_a_planted_bug_is_caught(bug, monkeypatch):
    owner, method, broken, symptom = PLANTED[bug]
    monkeypatch.setattr(owner, method, broken, raising=not isinstance(broken, property))
    with pytest.raises(Failure) as caught:
        run(SEEDS)
    assert re.search(symptom, caught.value.problem)
    assert f"python -m tests.simulation {caught.value.seed}" in str(caught.value)


def test_a_seed_tells_the_same_story_alone_and_after_others():
    *_, world = simulate(range(4))
    alone = subprocess.run(
        [sys.executable, "-m", "tests.simulation", "3"],
        cwd=Path(__file__).parents[2],
        env=os.environ | {"PYTHONHASHSEED": "random"},
        capture_output=True,
        text=True,
        check=True,
    )
    assert "FAULT" in alone.stdout
    assert alone.stdout.startswith(f"{world.story}\n")
