"""The commands that start, stop and inspect the local cluster."""

import os
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from msgspec.structs import replace

from covey import access
from covey.cli.node_options import NodeOptions, with_node_options
from covey.cli.parameters import AsJson, option, switch
from covey.cli.signals import unwind_on_signals
from covey.cli.terminal.text import format_table, plain, print_json, remark
from covey.local.state import Plan, State, read_state, ready_path
from covey.tokens import Token
from covey_schemas import senders
from covey_schemas.errors import CoveyError, UsageError

if TYPE_CHECKING:
    from covey.local.status import Status


# What `systemctl status` and init scripts exit with for a service that is not running.
NOT_RUNNING = 3


@with_node_options
def up(
    node: NodeOptions,
    listen: Annotated[
        str | None,
        option("ADDR[:PORT]", "Let other machines in at this address, by token over TLS."),
    ] = None,
    broker: Annotated[
        str | None,
        option("URL", "Use this RabbitMQ 4 instead of the embedded one.", envvar="COVEY_BROKER"),
    ] = None,
    multi_user: Annotated[
        bool, switch("--multi-user", "As root: verify each user, and run jobs as their owners.")
    ] = False,
    no_node: Annotated[bool, switch("--no-node", "Run no jobs on this machine.")] = False,
    foreground: Annotated[
        bool, switch("--foreground", "Stay attached; Ctrl-C stops the cluster.")
    ] = False,
    reset: Annotated[bool, switch("--reset", "Forget the options of the last `up`.")] = False,
    skip_damage: Annotated[
        bool, switch("--skip-damage", "Go on with what is whole of a damaged history.")
    ] = False,
) -> None:
    """Start a cluster on this machine, and return when it is ready.

    With no options, it uses those of the last `up`.
    """
    from covey.local import cluster, options
    from covey.local.broker import listening
    from covey.local.people import places

    if no_node and node.argv():
        raise UsageError(f"--no-node starts no node, so {node.argv()[0]} has nothing to apply to")
    if broker is not None and not broker.startswith(("amqp://", "amqps://")):
        raise UsageError("--broker takes a URL such as amqp://USER:PASSWORD@HOST:5672/VHOST")
    if broker is not None and multi_user:
        raise UsageError(
            "--multi-user needs the embedded broker. Leave out --broker or COVEY_BROKER"
        )
    if broker is not None and listen is not None:
        raise UsageError("--listen is for the embedded broker; with --broker, nodes use that URL")
    plan = None
    if broker or no_node or node.argv() or listen is not None:
        where = None if listen is None else listening.parse(listen, node.address)
        plan = Plan(broker, None if no_node else node.node_name, tuple(node.argv()), where)

    home = access.home()
    if multi_user:
        places.require_root(home)
        home = home if os.environ.get("COVEY_HOME") else places.default_home(home)
    if plan and not reset and plan == Plan(os.environ.get("COVEY_BROKER"), node.node_name):
        # A variable that is still set is no new option.
        last = options.read_options(home)
        plan = None if last and last.broker == broker else plan
    unwind_on_signals()
    state, started = cluster.up(
        home, plan, NodeOptions().node_name, remark, reset, skip_damage, multi_user
    )
    try:
        joined = f", with node {state.plan.node}" if state.plan.node else ", with no node"
        print(f"the cluster is {'up' if started else 'already up'} in {home}{joined}", flush=True)
        if skip_damage and not started:
            remark("nothing was skipped: its files are mended only after `covey down`")
        running = replace(options.plan_of(state), multi_user=False)
        if running != options.choose(plan, None if reset else running, node.node_name):
            remark("it keeps the options that it started with; `covey down` first to change them")
        if listen is not None and state.plan.listen:
            if started:
                _invite(home, state)
            else:
                print("to add a machine, `covey token --role node --name join` prints the token")
        if variable := access.selector():
            remark(f"{variable} is set, so other commands will use the cluster that it names")
        elif access.login_socket() and not state.plan.multi_user:
            remark(f"other commands use this machine's shared cluster, unless COVEY_HOME={home}")
        if foreground and started:
            _stay_attached(home, state)
    except KeyboardInterrupt:
        if not (foreground and started):
            raise
        down()


def down(
    requeue: Annotated[
        bool, switch("--requeue", "Run its jobs again at the next start, not cancel them.")
    ] = False,
) -> None:
    """Cancel the jobs on the local node, and stop the cluster. The queue and history are kept."""
    from covey.local import cluster, nodes

    home = access.home()
    was_running = cluster.down(home, remark, requeue)
    print(f"the cluster in {home} is {'down' if was_running else 'not running'}")
    if not was_running and (joined := nodes.describe_joined(home)):
        remark(joined)


def restart() -> None:
    """Restart this machine's parts on the installed release. Jobs keep running."""
    from covey.local import restarting

    for line in restarting.restart(access.home(), remark):
        print(line, flush=True)


def status(as_json: AsJson = False) -> None:
    """Show the local cluster's processes. Exits 3 if it is down."""
    from covey.local.status import read_status

    found = read_status(access.home())
    if as_json:
        print_json(found)
    else:
        print(_describe(found))
        if found.problem:
            print(plain(found.problem))
        elif access.login_socket() and os.geteuid() != 0:
            remark("other commands use this machine's shared cluster; see `covey doctor`")
        elif found.state in ("down", "unsupervised"):
            remark("`covey up` starts it")
        if variable := access.selector():
            remark(f"{variable} selects another cluster; `covey doctor` checks that one")
    if found.state == "down":
        raise SystemExit(NOT_RUNNING)


def doctor(as_json: AsJson = False) -> None:
    """Check this machine and the cluster, and say how to fix what is wrong. Exits 1 on a fault."""
    from covey.local.doctor import examine

    checks = list(examine())
    healthy = all(check.status != "fail" for check in checks)
    if as_json:
        print_json({"ok": healthy, "checks": checks})
    else:
        for check in checks:
            print(f"{check.status:<6}{check.name:<10}{plain(check.detail)}")
            if check.remedy:
                print(f"{'':<16}{plain(check.remedy)}")
    if not healthy:
        raise SystemExit(1)


def url(
    mqtt: Annotated[bool, switch("--mqtt", "The MQTT URL instead of AMQP's.")] = False,
    as_json: AsJson = False,
) -> None:
    """Print the broker's URL, with credentials, for any client library."""
    if token := access.selected_token():
        _print_token_url(token, mqtt, as_json)
        return
    found: str | None = access.broker_url()
    if mqtt:
        state = read_state(access.home())
        found = state.mqtt_url if state and state.url == found else None
        if found is None:
            raise CoveyError(
                "covey does not run this broker, so it does not know its MQTT port. "
                "Ask its operator, who must also set `mqtt.exchange = covey`."
            )
    if as_json:
        print_json({"url": found, **_login(found)})
    else:
        print(found)


def _login(url: str | None) -> dict[str, str]:
    """With many users, a plain client needs this for its routing keys."""
    sender = senders.of_url(url or "")
    return {"login": sender.login} if sender else {}


def _invite(home: Path, state: State) -> None:
    from covey.local import issuing

    token = issuing.join_token(home, state)
    print(
        f"it takes TLS at {token.host}, on port {token.amqp_port} for AMQP and "
        f"{token.mqtt_port} for MQTT. To add a machine, run this on it:\n\n"
        f"covey node --join {token.encode()}\n",
        flush=True,
    )


def _print_token_url(token: Token, mqtt: bool, as_json: bool) -> None:
    from urllib.parse import quote

    found = token.mqtt_url if mqtt else token.amqp_url
    ca_file = str(_save_authority(token.authority)) if token.authority else None
    if ca_file and not mqtt:
        # pika's own option, with which the URL is all that it needs.
        found += "?ssl_options=" + quote(repr({"ca_certs": ca_file}), safe="")
    if as_json:
        print_json({"url": found, "ca_file": ca_file, **_login(found)})
    else:
        print(found)
        if ca_file:
            remark(f"the client must trust the authority in {ca_file}")


def _save_authority(certificate: bytes) -> Path:
    import hashlib
    import ssl

    from covey.local.files import write_private

    path = access.home() / "authorities" / f"{hashlib.sha256(certificate).hexdigest()[:16]}.pem"
    try:
        access.home().mkdir(mode=0o700, parents=True, exist_ok=True)
        path.parent.mkdir(exist_ok=True)
        write_private(path, ssl.DER_cert_to_PEM_cert(certificate))
    except OSError as error:
        raise CoveyError(
            f"cannot write {path}: {error.strerror}. Set COVEY_HOME to a folder of your own."
        ) from None
    return path


def _describe(found: "Status") -> str:
    headline = plain(f"the cluster in {found.home} is {found.state}")
    if not found.parts:
        return headline
    details = {"broker": found.broker, "node": found.node}
    rows: list[tuple[object, ...]] = [("PART", "PID", "RESTARTS", "DETAIL")]
    for part in found.parts:
        rows.append((part, found.pids[part], found.restarts.get(part, 0), details.get(part)))
    if "broker" not in found.parts:
        rows.append(("broker", None, None, f"{found.broker} (external)"))
    return f"{headline}\n{format_table(rows)}"


def _stay_attached(home: Path, state: State) -> None:
    while state.supervisor.is_running():
        time.sleep(0.5)
    # `down` removes this first, so it tells a stop from a crash.
    if ready_path(home).exists():
        raise CoveyError(
            "the cluster's supervisor died. `covey up` restarts it and keeps its jobs."
        )
