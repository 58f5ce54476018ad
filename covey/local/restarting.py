"""`covey restart`: moves a home's running parts to the installed release, under their jobs."""

import os
import subprocess
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

import psutil

from covey.local import account, issuing, options, starting
from covey.local.cluster import take_turn
from covey.local.nodes import Runtime, find_runtimes
from covey.local.people import places
from covey.local.processes import wait_until
from covey.local.release import RESTART, STAND_IN, Release, request_path, spawn, write_request
from covey.local.state import Announce, State, log_path, read_state, ready_path
from covey.local.status import prefix_of
from covey.local.supervisor import CLIENTS, end_clients
from covey_schemas.errors import CoveyError

_JOIN_SECONDS = 60.0


def restart(home: Path, announce: Announce) -> Iterator[str]:
    """Yields a line about each thing that is back. Nothing is stopped unless all can start."""
    nothing = CoveyError(
        f"nothing is running in {home}. Start a cluster with `covey up`, or a node with "
        "`covey node`, or set COVEY_HOME to the folder of the one that you mean."
    )
    if not home.exists():
        raise nothing
    with take_turn(home, announce) as state:
        if home.stat().st_uid != os.geteuid():
            raise CoveyError(f"{home} is another user's. Run `covey restart` as that user.")
        head = state if state and state.has_processes() else None
        own_node = head.parts.get("node") if head else None
        nodes = [node for node in find_runtimes(home) if node.process != own_node]
        if not (head or nodes):
            raise nothing

        for node in nodes:
            _preflight(node.environment, node.cwd, "covey", "node", "--check", *node.options)
        if head:
            starting.refuse_if_full(home, head.plan)
            plan = options.plan_of(head)
            environment = head.supervisor.environment() or os.environ | plan.settings
            _preflight(environment, "/", "covey.local.preflight")
            if plan.multi_user:
                places.check_installation(account.find_or_make(home), prefix_of(head))
            if plan.node:
                _preflight(environment, "/", "covey", "node", "--check", *plan.node_argv)
            options.write_options(home, plan)
            if head.pid("broker"):
                try:
                    issuing.renew_rights(home)
                except CoveyError as error:
                    announce(f"tokens keep the rights of the earlier release: {error}")
            yield _restart_head(home, head, environment, announce)
        stand_ins = [_restart_node(home, node) for node in nodes]
        for node, stand_in in zip(nodes, stand_ins, strict=True):
            _await_node(home, node)
            yield f"restarted node {node.folder.name}"
            if stand_in and stand_in.poll() is None:
                announce(
                    f"node {node.folder.name} was of a release that cannot restart in place, so "
                    f"its process has ended. It goes on in the background as pid {stand_in.pid}, "
                    f"with its log in {_log_of(home, node)}. When its `covey node` command is run "
                    "again, by you or by systemd, that takes over, with the jobs."
                )


def _preflight(environment: Mapping[str, str], cwd: str, module: str, *arguments: str) -> None:
    release = Release.own()
    done = subprocess.run(
        release.command(module, *arguments),
        env=release.environment(environment),
        cwd=cwd,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if done.returncode:
        why = done.stderr.strip().rpartition("\n")[2].removeprefix("covey: ")
        raise CoveyError(
            "nothing was restarted, because the installed release would not start: "
            f"{why or f'it exited with code {done.returncode}'}"
        )


def _restart_head(
    home: Path, state: State, environment: Mapping[str, str], announce: Announce
) -> str:
    parts = [part for part in state.plan.parts if part in CLIENTS]
    started, attached = time.time(), _attached_up(state)
    if state.supervisor.catches(RESTART):
        write_request(home)
        state.supervisor.send(RESTART)
        parts.insert(0, "supervisor")
    elif attached and _would_spawn_this_release(state):
        end_clients(state.parts)
        announce(
            "the supervisor keeps its release until the next `covey up`, because the "
            f"`covey up --foreground` of that release (pid {attached}) would end with it"
        )
    else:
        if attached:
            # Or it would report a crash.
            ready_path(home).unlink(missing_ok=True)
            announce(
                f"`covey up --foreground` (pid {attached}) is of an earlier installation, and "
                "ends with its supervisor. The cluster goes on in the background."
            )
        plan, prefix = options.plan_of(state), str(prefix_of(state))
        starting.start_supervisor(home, plan, environment, prefix, predecessor=state.supervisor)
        parts.insert(0, "supervisor")
    now = starting.await_ready(home, _await_successors(home, state), started)
    if now.parts.get("broker") != state.parts.get("broker"):
        parts.insert(0, "broker")
    names = [f"node {state.plan.node}" if part == "node" else f"the {part}" for part in parts]
    return f"restarted {', '.join(names)}"


def _attached_up(state: State) -> int | None:
    """The pid of the `covey up --foreground` that started the supervisor."""
    with suppress(psutil.Error):
        parent = state.supervisor.is_running() and psutil.Process(state.supervisor.pid).parent()
        if parent and {"up", "--foreground"} <= set(parent.cmdline()):
            return parent.pid
    return None


def _would_spawn_this_release(state: State) -> bool:
    own, python = Release.own(), psutil.Process(state.supervisor.pid).cmdline()[0]
    path = state.supervisor.environment().get("PYTHONPATH", "")
    return (Path(python).parent, path) == (Path(own.python).parent, own.python_path)


def _await_successors(home: Path, before: State) -> State:
    """The state once the supervisor has let go of the former services and node."""
    former = {before.parts[part] for part in CLIENTS if part in before.parts}
    deadline = time.monotonic() + starting.READY_TIMEOUT
    while (state := read_state(home)) and state.supervisor.is_running():
        if former.isdisjoint(state.parts.values()) and not request_path(home).exists():
            return state
        if time.monotonic() > deadline:
            break
        time.sleep(0.05)
    reason = "the supervisor has not come back; `covey up` starts one"
    raise starting.failure(home, "supervisor", reason)


def _restart_node(home: Path, node: Runtime) -> subprocess.Popen[bytes] | None:
    """Returns the stand-in, if the node needs one."""
    write_request(node.folder)
    if node.process.catches(RESTART):
        node.process.send(RESTART)
        return None
    # A log that cannot be opened must not cost the node.
    _log_of(home, node).open("ab").close()
    # Killed outright, a node leaves its jobs running, and its successor adopts them.
    node.process.kill()
    command = ["covey", "node", *node.options, "--name", node.folder.name]
    return spawn(command, _log_of(home, node), node.environment | {STAND_IN: "1"}, node.cwd)


def _await_node(home: Path, node: Runtime) -> None:
    if not wait_until(lambda: not request_path(node.folder).exists(), _JOIN_SECONDS):
        log = _log_of(home, node)
        raise CoveyError(
            f"node {node.folder.name} has not reached its cluster {_JOIN_SECONDS:g} s after "
            "its restart. Its jobs keep running. The reason is in "
            f"{'its own output' if node.process.is_running() or not log.exists() else log}."
        )


def _log_of(home: Path, node: Runtime) -> Path:
    return log_path(home, f"node-{node.folder.name}")
