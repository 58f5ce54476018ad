"""Starts and stops the local cluster. One lock makes concurrent commands take turns."""

import fcntl
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from covey import access
from covey.local.files import locked
from covey.local.processes import Process
from covey.local.state import Plan, State, log_path, read_state, state_path
from covey_schemas.errors import CoveyError

Announce = Callable[[str], None]

READY_TIMEOUT = 120.0
OWN_FILES = {
    "authorities",
    "broker",
    "logs",
    "nodes",
    "cluster.json",
    "ready",
    "up.lock",
    "supervisor.lock",
    "drained",
}


def ensure_up(announce: Announce) -> None:
    """Start the local cluster, unless it is up or a remote one is selected."""
    if access.is_remote():
        return
    home = access.home()
    state = read_state(home)
    if state and state.supervisor.is_running() and (home / "ready").exists():
        return
    announce("starting a local cluster; `covey down` stops it")
    up(home, None, announce)


def up(home: Path, plan: Plan | None, announce: Announce) -> tuple[State, bool]:
    """Return the cluster's state once it is ready, and whether this call started it.

    With no `plan`, a cluster that crashed is resumed as it was, and a new one gets the defaults.
    """
    with _turn(home, announce):
        previous = read_state(home)
        if previous and previous.supervisor.is_running():
            try:
                return _await_ready(home, previous.supervisor, None), False
            except CoveyError:
                if previous.supervisor.is_running():
                    raise
            # It was on its way down.
            previous = read_state(home)
        _refuse_if_supervised_elsewhere(home, previous)
        plan = plan or (previous.plan if previous else _default_plan())
        prefix = _prepare_broker(plan, announce)
        resumed = previous is not None and _clear_orphans(home, previous, plan, announce)
        if plan.broker is None:
            _configure_broker(home, plan)
        (home / "ready").unlink(missing_ok=True)
        for part in (*plan.parts, "supervisor"):
            if (log := log_path(home, part)).exists():
                log.replace(log.with_suffix(".log.1"))
        started = time.time()
        supervisor = _spawn_supervisor(home, plan, prefix)
        try:
            return _await_ready(home, Process.of(supervisor.pid), started), True
        except BaseException:
            supervisor.terminate()
            supervisor.wait()
            # A resumed cluster keeps its record, so that `down` can still find its jobs.
            if not resumed:
                _stop(home)
            raise


def down(home: Path, announce: Announce, requeue: bool = False) -> bool:
    """Stop the cluster, and cancel or requeue its node's jobs. Returns whether it was running."""
    from covey.local.winding_down import settle_jobs

    if not home.exists():
        return False
    with _turn(home, announce):
        state = read_state(home)
        if not (state and state.supervisor.is_running()):
            _refuse_if_supervised_elsewhere(home, state)
        was_running = state is not None and state.has_processes()
        if state is not None and was_running:
            settle_jobs(home, state, requeue, announce)
        _stop(home)
        return was_running


@contextmanager
def _turn(home: Path, announce: Announce) -> Iterator[None]:
    waiting = "waiting for another command that is starting or stopping this cluster"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if os.geteuid() not in (0, home.stat().st_uid):
            raise CoveyError(f"{home} is another user's. Set COVEY_HOME to a folder of your own.")
        # A folder that also holds other things keeps its mode; covey's files in it are private.
        if {path.name for path in home.iterdir()} <= OWN_FILES:
            home.chmod(0o700)
        (home / "logs").mkdir(mode=0o700, exist_ok=True)
        with locked(home / "up.lock", lambda: announce(waiting)):
            yield
    except CoveyError:
        # An Unavailable is an OSError too, and no fault of the folder.
        raise
    except OSError as error:
        raise CoveyError(
            f"cannot keep a cluster in {home}: {error}. "
            "Set COVEY_HOME to a folder that you can write to."
        ) from error


def _refuse_if_supervised_elsewhere(home: Path, state: State | None) -> None:
    """Homes are often on a shared disk, where two brokers would ruin each other's data."""
    with (home / "supervisor.lock").open("ab") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CoveyError(
                f"{home} is in use by a cluster on {state.host if state else 'another machine'}. "
                "Run `covey down` there, or set COVEY_HOME to another folder."
            ) from None


def _default_plan() -> Plan:
    from covey.cli.node_options import NodeOptions

    return Plan(node=NodeOptions().node_name)


def _prepare_broker(plan: Plan, announce: Announce) -> Path:
    from covey.local.download import fetch_rabbitmq, rabbitmq_prefix
    from covey.local.probe import check_broker

    if plan.broker is None:
        return fetch_rabbitmq(announce)
    check_broker(plan.broker)
    return rabbitmq_prefix()


def _configure_broker(home: Path, plan: Plan) -> None:
    """Before the supervisor does, so that a port which is taken is this command's own error."""
    from covey.local.broker_config import certify, configure

    configure(home / "broker", plan.listen)
    if plan.listen:
        certify(home / "broker", plan.listen)


def _clear_orphans(home: Path, previous: State, plan: Plan, announce: Announce) -> bool:
    """Stop what a dead supervisor left. Returns whether its jobs were spared, to be adopted."""
    from covey.local.supervisor import stop_parts

    if previous.has_processes():
        announce("the cluster's supervisor has died; restarting what it left")
    if (previous.plan.node, previous.plan.broker) != (plan.node, plan.broker):
        _stop(home)
        return False
    # Killed outright, the node leaves its jobs running, and its successor adopts them.
    if "node" in previous.parts:
        previous.parts["node"].kill()
    stop_parts(previous)
    return True


def _spawn_supervisor(home: Path, plan: Plan, prefix: Path) -> subprocess.Popen[bytes]:
    hidden = ("COVEY_URL", "COVEY_TOKEN", "COVEY_BROKER")
    env = {name: value for name, value in os.environ.items() if name not in hidden}
    with log_path(home, "supervisor").open("ab") as log:
        supervisor = subprocess.Popen(
            [sys.executable, "-P", "-m", "covey.local.supervisor", home, prefix],
            env=env | {"COVEY_HOME": str(home)},
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    assert supervisor.stdin
    with supervisor.stdin as stdin:
        stdin.write(msgspec.json.encode(plan))
    return supervisor


def _await_ready(home: Path, supervisor: Process, started: float | None) -> State:
    """`started` is when this command started the supervisor, if it did."""
    from covey.local.probe import probe
    from covey.local.winding_down import reopen_node

    deadline = time.monotonic() + READY_TIMEOUT
    while True:
        state = read_state(home)
        if not supervisor.is_running():
            raise _failure(home, "supervisor", "the supervisor ended")
        if state is None or state.supervisor != supervisor:
            part, problem = "supervisor", "the supervisor has recorded nothing"
        elif started and state.exits:
            part = next(iter(state.exits))
            raise _failure(home, part, f"its {part} process ended")
        elif stopped := [part for part in state.plan.parts if state.pid(part) is None]:
            part = "broker" if stopped[0] == "services" and not state.plan.broker else stopped[0]
            problem = f"its {part} process is not ready"
        else:
            assert state.url
            answers = probe(state.url)
            # The log may still hold an earlier node of this name as ready.
            joined = [
                node.name
                for node in answers.nodes
                if node.state != "lost" and node.joined.timestamp() >= (started or 0)
            ]
            if answers.problem:
                part, problem = "services", answers.problem
            elif state.plan.node and state.plan.node not in joined:
                part, problem = "node", f"node {state.plan.node} has not joined"
            else:
                reopen_node(home, state)
                (home / "ready").touch(mode=0o600)
                return state
        if time.monotonic() > deadline:
            raise _failure(home, part, f"after {READY_TIMEOUT:.0f} s, {problem}")
        time.sleep(0.05)


def _failure(home: Path, part: str, reason: str) -> CoveyError:
    log = log_path(home, part)
    lines = log.read_text(errors="replace").strip().splitlines()[-15:] if log.exists() else []
    tail = "".join(f"\n  {line}" for line in lines)
    return CoveyError(f"the cluster did not start: {reason}. Its log is {log}{tail}")


def _stop(home: Path) -> None:
    from covey.local.supervisor import NODE_GRACE, stop_parts
    from covey_node.keeper_client import shut_down

    (home / "ready").unlink(missing_ok=True)
    if state := read_state(home):
        state.supervisor.stop(NODE_GRACE + 60)
    # Read again, since the supervisor may have restarted a part before it heard the signal.
    if state := read_state(home):
        stop_parts(state)
        if state.plan.node:
            shut_down(home / "nodes" / state.plan.node, NODE_GRACE)
        state_path(home).unlink()
