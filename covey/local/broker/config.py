"""The embedded broker's ports and credentials, and every file and setting made from them."""

import os
import random
import re
import resource
import secrets
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Annotated

import msgspec

from covey.local.account import is_multi_user
from covey.local.broker.accounts import OWNER, defined_users, definitions, read_accounts
from covey.local.broker.listening import Listen, endpoint, obstacle
from covey.local.files import locked, write_json, write_private
from covey.local.findings import RESTART, Damaged
from covey_schemas import senders
from covey_schemas.errors import Unavailable

LOOPBACK = "127.0.0.1"
LISTENERS = ("amqp", "mqtt", "distribution", "epmd")
TLS_LISTENERS = ("amqps", "mqtts")
# Below the kernel's ephemeral range, where any outgoing connection might take a port.
PORTS = range(10_000, 20_000)
# The broker runs in its folder. Named like this, that folder can have any length or characters.
HERE = "/proc/self/cwd"
# Erlang sizes a table by its limit, and some systems' hard limit is a billion.
_AMPLE_OPEN_FILES = 65_536

_WRAPPER = "many_users"
"""Settings under this key stop the first release, which would run everyone's jobs as root."""

_Secret = Annotated[str, msgspec.Meta(pattern=r"^[0-9A-Za-z]+\Z")]
_Port = Annotated[int, msgspec.Meta(ge=1, le=65535)]
_PORT_OPTIONS = {
    "amqp": "listeners.tcp.1",
    "mqtt": "mqtt.listeners.tcp.1",
    "amqps": "listeners.ssl.1",
    "mqtts": "mqtt.listeners.ssl.1",
}


class Settings(msgspec.Struct, frozen=True):
    password: _Secret
    cookie: _Secret
    ports: dict[str, _Port]
    multi_user: bool = False

    @property
    def owner(self) -> str:
        """The login that has every right. Its form tells each part whether users are verified."""
        return senders.HEAD.login if self.multi_user else OWNER

    @property
    def url(self) -> str:
        return f"amqp://{self.owner}:{self.password}@{LOOPBACK}:{self.ports['amqp']}/%2F"

    @property
    def mqtt_url(self) -> str:
        return f"mqtt://{self.owner}:{self.password}@{LOOPBACK}:{self.ports['mqtt']}"


def configure(folder: Path, listen: Listen | None = None, held: Container[str] = ()) -> Settings:
    """Write a stopped broker's files, keeping its credentials and each port that is free.

    `held` names the listeners whose ports are in use by this broker itself.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    with locked(folder / "tokens.lock"):
        try:
            settings = read_settings(folder)
        except Damaged:
            settings = new_settings(folder, is_multi_user(folder.parent))
        _choose_ports(folder, settings.ports, listen, held)
        write_settings(folder, settings)
        write_definitions(folder)
    for name, text in _derived_files(settings, listen).items():
        write_private(folder / name, text)
    return settings


def new_settings(folder: Path, multi_user: bool) -> Settings:
    return Settings(secrets.token_hex(24), secrets.token_hex(24), _last_ports(folder), multi_user)


def _derived_files(settings: Settings, listen: Listen | None) -> dict[str, str]:
    files = {
        ".erlang.cookie": settings.cookie,
        "enabled_plugins": "[rabbitmq_mqtt].\n",
        "rabbitmq.conf": _rabbitmq_conf(settings, listen),
    }
    if settings.multi_user:
        # No key of rabbitmq.conf can hold this login.
        files["advanced.config"] = (
            f'[{{rabbit, [{{loopback_users, [<<"{settings.owner}">>]}}]}}].\n'
        )
    return files


def write_settings(folder: Path, settings: Settings) -> None:
    write_json(folder / "settings.json", {_WRAPPER: settings} if settings.multi_user else settings)


def read_settings(folder: Path) -> Settings:
    path = folder / "settings.json"
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=dict[str, object])
        return msgspec.convert(stored.get(_WRAPPER, stored), Settings)
    except OSError as error:
        raise Damaged(path, f"it cannot be read ({error.strerror})", RESTART) from None
    except ValueError as error:
        raise Damaged(path, str(error), RESTART) from None


def damaged_files(folder: Path) -> Iterator[Path]:
    """Of those that `configure` writes."""
    try:
        starts = _derived_files(read_settings(folder), None)
    except (Damaged, KeyError):
        yield folder / "settings.json"
        return
    for name, start in starts.items():
        path = folder / name
        if not path.exists() or not path.read_bytes().startswith(start.encode()):
            yield path
    if defined_users(folder) is None:
        yield folder / "definitions.json"


def _last_ports(folder: Path) -> dict[str, int]:
    """Those that tokens hold, as the broker was last given them."""
    path = folder / "rabbitmq.conf"
    text = path.read_text(errors="replace") if path.exists() else ""
    ports = dict(re.findall(r"^(\S+) = \S+:([1-9][0-9]{0,4})$", text, re.MULTILINE))
    return {name: int(ports[option]) for name, option in _PORT_OPTIONS.items() if option in ports}


def write_definitions(folder: Path) -> None:
    settings = read_settings(folder)
    users = definitions(settings.owner, settings.password, read_accounts(folder))
    write_json(folder / "definitions.json", users)


def _choose_ports(
    folder: Path, ports: dict[str, int], listen: Listen | None, held: Container[str]
) -> None:
    # RabbitMQ tries its distribution port on every address, though it then listens on one.
    wider = {"distribution": "0.0.0.0"}
    addresses = {name: wider.get(name, LOOPBACK) for name in LISTENERS if name not in held}
    fixed = {
        listener: f"the token {name} holds that port. Free it, or revoke the tokens"
        for name, account in read_accounts(folder).items()
        for listener in account.listeners
    }
    if listen:
        addresses |= dict.fromkeys(TLS_LISTENERS, listen.bind)
    if listen and listen.port:
        fixed["amqps"] = "--listen asks for it. Free it, or choose another"
        if ports.get("amqps") != listen.port:
            for name in [name for name, port in ports.items() if port == listen.port]:
                del ports[name]
            ports["amqps"] = listen.port
            ports.pop("mqtts", None)
            fixed.pop("mqtts", None)
            if listen.port + 1 not in (*ports.values(), 2**16):
                ports["mqtts"] = listen.port + 1
    for listener, address in addresses.items():
        while listener not in ports or (problem := obstacle(address, ports[listener])):
            # With no port to be had at all, the address itself has gone.
            if gone := obstacle(address):
                raise Unavailable(f"cannot listen on {address}: {gone}")
            if listener in fixed and listener in ports:
                place = endpoint(address, ports[listener])
                raise Unavailable(f"cannot listen on {place} ({problem}), and {fixed[listener]}.")
            if (port := random.SystemRandom().choice(PORTS)) not in ports.values():
                ports[listener] = port


def open_files() -> int:
    """The limit that a broker started from here gets. Each connection takes a file."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    return max(soft, min(hard, _AMPLE_OPEN_FILES))


def environment(prefix: Path, settings: Settings) -> dict[str, str]:
    """Nothing is inherited, since the user's own RABBITMQ_* and ERL_* are for another broker."""
    schedulers = min(len(os.sched_getaffinity(0)), 4)
    return {
        "PATH": f"{prefix / 'bin'}:{os.environ.get('PATH', '')}:{os.defpath}",
        "HOME": HERE,
        "LANG": "C.UTF-8",
        "ERL_EPMD_ADDRESS": LOOPBACK,
        "ERL_EPMD_PORT": str(settings.ports["epmd"]),
        # These also reach the short-lived Erlang node that RabbitMQ starts to launch an epmd.
        "ERL_AFLAGS": "-start_epmd false -kernel inet_dist_use_interface {127,0,0,1}",
        "ERL_CRASH_DUMP_SECONDS": "0",
        "RABBITMQ_NODENAME": "covey@localhost",
        "RABBITMQ_DIST_PORT": str(settings.ports["distribution"]),
        "RABBITMQ_CONF_ENV_FILE": f"{HERE}/rabbitmq-env.conf",
        "RABBITMQ_CONFIG_FILE": f"{HERE}/rabbitmq.conf",
        "RABBITMQ_ADVANCED_CONFIG_FILE": f"{HERE}/advanced.config",
        "RABBITMQ_ENABLED_PLUGINS_FILE": f"{HERE}/enabled_plugins",
        "RABBITMQ_MNESIA_BASE": f"{HERE}/data",
        "RABBITMQ_LOG_BASE": f"{HERE}/logs",
        # The start script raises its own limit, so the node and its jobs keep theirs.
        "RABBITMQ_MAX_OPEN_FILES": str(open_files()),
        # The stock flags size tables for a million processes and pin threads to the jobs' cores.
        "RABBITMQ_SERVER_ERL_ARGS": (
            f"+pc unicode +P 262144 +S {schedulers}:{schedulers} "
            "+sbwt none +sbwtdcpu none +sbwtdio none +Bi"
        ),
        # Makes the start script exec Erlang, so that the pid we watch is the broker's.
        "RUNNING_UNDER_SYSTEMD": "true",
    }


def _rabbitmq_conf(settings: Settings, listen: Listen | None) -> str:
    options = {
        "listeners.tcp.1": f"{LOOPBACK}:{settings.ports['amqp']}",
        "distribution.listener.interface": LOOPBACK,
        f"loopback_users.{OWNER}": "true",
        "anonymous_login_user": "none",
        "definitions.import_backend": "local_filesystem",
        "definitions.local.path": f"{HERE}/definitions.json",
        "mqtt.listeners.tcp.1": f"{LOOPBACK}:{settings.ports['mqtt']}",
        "mqtt.exchange": "covey",
        "mqtt.allow_anonymous": "false",
        "log.file.level": "warning",
        "log.file.rotation.size": 10 * 2**20,
        "log.file.rotation.count": 1,
    }
    if listen:
        options |= {
            "listeners.ssl.1": f"{listen.bind}:{settings.ports['amqps']}",
            "mqtt.listeners.ssl.1": f"{listen.bind}:{settings.ports['mqtts']}",
            "ssl_options.cacertfile": f"{HERE}/authority.pem",
            "ssl_options.certfile": f"{HERE}/broker.pem",
            "ssl_options.keyfile": f"{HERE}/broker.pem",
            "ssl_options.verify": "verify_none",
            "ssl_options.fail_if_no_peer_cert": "false",
            "ssl_options.versions.1": "tlsv1.3",
            "ssl_options.versions.2": "tlsv1.2",
        }
    return "".join(f"{key} = {value}\n" for key, value in options.items())
