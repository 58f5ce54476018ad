"""Starts and stops the local cluster. One lock makes concurrent commands take turns."""

import asyncio
import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from msgspec.structs import replace

from covey.local import account, options, switching
from covey.local.broker import config, listening
from covey.local.broker.download import fetch_rabbitmq, rabbitmq_prefix
from covey.local.damage import checks, home_files
from covey.local.damage.repair import repair
from covey.local.draining import cancel_unverified, reopen_node, settle_jobs
from covey.local.files import locked
from covey.local.findings import raise_first
from covey.local.logs import losses
from covey.local.people import places
from covey.local.probe import check_broker
from covey.local.starting import await_ready, refuse_if_full, start_supervisor
from covey.local.state import Announce, Plan, State, log_path, read_state, ready_path
from covey.local.stopping import find_strays, stop
from covey.local.supervisor import SKIP_DAMAGE
from covey_schemas.errors import CoveyError


def up(
    home: Path,
    given: Plan | None,
    default_name: str,
    announce: Announce,
    reset: bool = False,
    skip_damage: bool = False,
    multi_user: bool = False,
) -> tuple[State, bool]:
    """Return the cluster's state once it is ready, and whether this call started it.

    What is not `given` comes from the last start, unless `reset`. A home that has been
    `multi_user` stays so.
    """
    if multi_user or account.is_multi_user(home):
        places.make_way(home)
    with take_turn(home, announce) as state:
        multi_user |= account.is_multi_user(home)
        if multi_user and state and state.has_processes() and not state.plan.multi_user:
            raise CoveyError(
                f"the cluster in {home} is up for one user. Run `covey down` first, "
                "and then `covey up --multi-user`."
            )
        if state and state.supervisor.is_running() and not (skip_damage and _is_damaged(state)):
            try:
                return await_ready(home, state, None), False
            except CoveyError:
                # Otherwise it was on its way down.
                if state.supervisor.is_running() and not skip_damage:
                    raise
        _keep_options(home, read_state(home))
        last = None if reset else options.read_options(home)
        plan = _choose_plan(given, last, default_name, announce)
        plan = replace(
            switching.vet(home, plan, given, announce) if multi_user else plan,
            multi_user=multi_user,
        )
        return _start(home, plan, skip_damage, announce), True


def _is_damaged(state: State) -> bool:
    from covey.replay.checking import find_damage

    with suppress(CoveyError):
        return bool(state.url and asyncio.run(find_damage(state.url)))
    return False


def _start(home: Path, plan: Plan, skip_damage: bool, announce: Announce) -> State:
    refuse_if_full(home, plan)
    if plan.broker:
        check_broker(plan.broker)
    if plan.multi_user:
        owner, prefix = places.prepare(home, announce)
    else:
        owner, prefix = None, rabbitmq_prefix() if plan.broker else fetch_rabbitmq(announce)
    arguments = [str(prefix), *([SKIP_DAMAGE] if skip_damage else [])]
    if owner and not account.recorded_name(home):
        switching.take_from_one_user(home, plan)
    previous = read_state(home)
    if previous and previous.has_processes() and not previous.supervisor.is_running():
        announce("the cluster's supervisor has died; restarting what it left")
    # The same node adopts the jobs that a crashed cluster left.
    before = previous.plan if previous else plan
    resumed = (before.node, before.broker, before.multi_user) == (
        plan.node,
        plan.broker,
        plan.multi_user,
    )
    stop(home, spare_jobs=resumed)
    if owner:
        switching.hand_over(home, owner)
    if plan.broker is None:
        with account.as_owner(home / "broker"):
            if skip_damage:
                repair(home, announce)
            checks.check(home)
        if owner and not account.recorded_name(home):
            switching.switch(home, owner, prefix, plan, announce)
        _configure_broker(home / "broker", plan)
    for part in (*plan.parts, "supervisor"):
        if (log := log_path(home, part)).exists():
            log.replace(log.with_suffix(".log.1"))
    started = time.time()
    try:
        state = start_supervisor(home, plan, os.environ | plan.settings, *arguments)
        state = await_ready(home, state, started)
        options.write_options(home, plan)
    except BaseException:
        stop(home, spare_jobs=resumed and previous is not None)
        raise
    if plan.multi_user:
        cancel_unverified(state, announce)
    for loss in losses(home):
        announce(f"going on, though {loss}")
    return state


def down(home: Path, announce: Announce, requeue: bool = False) -> bool:
    """Stop the cluster, and cancel or requeue its node's jobs. Returns whether it was running."""
    if not home.exists():
        return False
    with take_turn(home, announce) as state:
        try:
            _keep_options(home, state)
        except OSError as error:
            announce(f"cannot keep the options for the next `up`: {error.strerror}")
        was_running = state is not None and state.has_processes()
        if state is not None and was_running:
            # From here `covey run` waits its turn, and undoes the drain if this command is killed.
            ready_path(home).unlink(missing_ok=True)
            try:
                settle_jobs(home, state, requeue, announce)
            except KeyboardInterrupt:
                reopen_node(home, state)
                ready_path(home).touch(mode=0o600)
                raise
        was_running |= bool(find_strays(home))
        stop(home)
        return was_running


@contextmanager
def take_turn(home: Path, announce: Announce) -> Iterator[State | None]:
    """Wait until no other command changes this home, and give its state."""
    waiting = "waiting for another command that is starting or stopping this cluster"
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        if account.is_multi_user(home):
            places.require_root(home)
        if os.geteuid() not in (0, home.stat().st_uid):
            raise CoveyError(f"{home} is another user's. Set COVEY_HOME to a folder of your own.")
        # A folder that also holds other things keeps its mode; covey's files in it are private.
        if {path.name for path in home.iterdir()} <= home_files.OWN_NAMES:
            is_shared = account.is_multi_user(home) or account.is_roots_node(home)
            home.chmod(0o711 if is_shared else 0o700)
        (home / "logs").mkdir(mode=0o700, exist_ok=True)
        with locked(home / "up.lock", lambda: announce(waiting)):
            state = read_state(home)
            if not (state and state.supervisor.is_running()):
                _refuse_if_supervised_elsewhere(home, state)
            yield state
    except CoveyError:
        # An Unavailable is an OSError too, and no fault of the folder.
        raise
    except OSError as error:
        raise_first(home_files.misplaced(home))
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


def _keep_options(home: Path, state: State | None) -> None:
    """Those of a cluster that the first release started, or whose `up` was killed at the end."""
    if state is None or (options.options_path(home).exists() and not state.has_processes()):
        return
    if state.version == 0 or ready_path(home).exists():
        options.write_options(home, options.plan_of(state))


def _choose_plan(given: Plan | None, last: Plan | None, name: str, announce: Announce) -> Plan:
    plan = options.choose(given, last, name)
    words = options.spell(plan, name)
    fresh = options.spell(options.choose(given, None, name), name)
    if kept := [word for word in words if word not in fresh]:
        announce(f"as at the last `up`: {' '.join(kept)} (`covey up --reset` forgets that)")
    if given and last:
        flags = {word.split()[0] for word in words}
        former = options.spell(replace(last, settings={}), name)
        if dropped := [word for word in former if word.split()[0] not in flags]:
            announce(f"unlike the last `up`, this one has no {' '.join(dropped)}")
    if plan.listen and not given:
        # The machine's addresses may have changed since.
        address = next((flag[1] for flag in options.flags_of(plan) if flag[0] == "--address"), None)
        plan = replace(plan, listen=listening.parse(str(plan.listen), address))
    return plan


def _configure_broker(folder: Path, plan: Plan) -> None:
    """Before the supervisor does, so that a port which is taken is this command's own error."""
    with account.as_owner(folder):
        config.configure(folder, plan.listen)
        if plan.listen:
            from covey.local.broker.certificates import certify

            certify(folder, plan.listen)
