"""The command that runs a node in the foreground."""

import os
import sys
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated

from msgspec.structs import replace

from covey import access, tokens
from covey.cli.node_options import NodeOptions, with_node_options
from covey.cli.parameters import option, spelled, switch
from covey_schemas import senders
from covey_schemas.errors import UsageError
from covey_schemas.units import MOST_SECONDS, seconds


@with_node_options
def node(
    node: NodeOptions,
    join: Annotated[
        str | None, option("TOKEN", "A node token, or its file. Default: COVEY_TOKEN.")
    ] = None,
    scope: Annotated[
        bool, switch("--scope", "Keep jobs in a systemd scope, where the kernel limits memory.")
    ] = False,
    ends: Annotated[
        str | None, option("WHEN", "It leaves by then: a span such as 4h, or a date and time.")
    ] = None,
    check: Annotated[
        bool, spelled("--check", help="Only see whether it could start.", hidden=True)
    ] = False,
) -> None:
    """Offer this machine to the cluster, until Ctrl-C stops it and its processes."""
    argv = ["node", *node.argv(), *([] if node.name else ["--name", node.node_name])]
    argv += ["--scope"] if scope else []
    end = None if ends is None else _read_end(ends, check)
    # A restart must not begin the span again.
    argv += ["--ends", end.isoformat()] if end else []
    if join is not None:
        os.environ["COVEY_TOKEN"] = tokens.read(join, "--join").encode()
        if not check:
            # Every user of this machine can read a command line, so start again without the
            # token. A restart then needs the token's file no more.
            os.execv(sys.executable, [sys.executable, "-P", "-m", "covey", *argv])
    import logging
    from importlib import import_module

    import uvloop

    from covey import joining
    from covey.local import release
    from covey.local.nodes import relieve_stand_in
    from covey_bus.urls import Revoked
    from covey_node.runtime import lifecycle, machine, shared_folder

    logging.basicConfig(level=logging.INFO, format="%(asctime)s %(message)s")
    folder, token, url = _cluster(node.node_name)
    if login := senders.of_url(url):
        joining.check_login(login, node.node_name, token is not None)
    offer = machine.describe(
        node.node_name,
        cpus=node.cpus,
        memory=node.memory,
        rack=node.rack,
        runtime=node.runtime,
        ports=node.port_range,
        datasets=node.datasets,
    )
    if check:
        import_module("covey_node.keeper.server")
        return
    if login:
        shared_folder.prepare(folder)
    if release.STAND_IN not in os.environ:
        relieve_stand_in(folder)
    # A keeper that ended with this process's former program is still its child.
    with suppress(ChildProcessError):
        while os.waitpid(-1, os.WNOHANG)[0]:
            pass
    restart = lifecycle.Restart(
        release.RESTART,
        begin=lambda: release.become(folder, "covey", *argv),
        finish=lambda: release.request_path(folder).unlink(missing_ok=True),
    )
    address, devices = node.address or access.own_address(), node.declared_devices()
    allow = bool(node.allow_system_users)
    if token and login and login.role == senders.Role.JOIN:
        url = uvloop.run(joining.join(token, folder)).url
    elif token and not access.selector():
        logging.info("joining at %s as before. If the head has moved, give --join", token.host)
    if end:
        offer = replace(offer, ends_in=max(0, (end - datetime.now(UTC)).total_seconds()))
    try:
        uvloop.run(lifecycle.run(url, folder, offer, address, devices, restart, scope, allow))
    except Revoked:
        if login and login != senders.HEAD:
            raise joining.revoked(offer.node) from None
        raise


def _read_end(text: str, is_check: bool) -> datetime:
    now = datetime.now(UTC)
    try:
        end = now + timedelta(seconds=seconds(text))
    except UsageError:
        try:
            end = datetime.fromisoformat(text.strip()).astimezone()
        except (ValueError, OverflowError):
            raise UsageError(
                f"--ends: {text!r:.50} is not a time. Write 4h, 04:00:00 or 2025-06-30T14:00."
            ) from None
    if not (is_check or 0 < (end - now).total_seconds() <= MOST_SECONDS):
        raise UsageError(f"--ends: {text!r:.50} has passed, or is over ten years away.")
    return end


def _cluster(name: str) -> tuple[Path, tokens.Token | None, str]:
    """The node's folder, token and URL. Unless it is given others, it joins where it did before."""
    from covey import joining
    from covey.local.state import read_state

    home, token = access.home(), None
    if access.selector():
        token = access.selected_token()
    elif read_state(home) is None:
        token = joining.saved_token(home / "nodes" / name)
    url = token.url if token else access.configured_url()
    if senders.of_url(url) and not os.environ.get("COVEY_HOME"):
        home = access.SYSTEM_HOME
    return home / "nodes" / name, token, url
