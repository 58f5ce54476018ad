"""The embedded broker's ports and credentials, and every file and setting made from them."""

import base64
import hashlib
import json
import os
import random
import secrets
import socket
from collections.abc import Container
from pathlib import Path

import msgspec

from covey.local.files import write_private

LOOPBACK = "127.0.0.1"
USER = "covey"
LISTENERS = ("amqp", "mqtt", "distribution", "epmd")
# Below the kernel's ephemeral range, where any outgoing connection might take a port.
PORTS = range(10_000, 20_000)
# The broker runs in its folder. Named like this, that folder can have any length or characters.
HERE = "/proc/self/cwd"


class Settings(msgspec.Struct, frozen=True):
    password: str
    cookie: str
    ports: dict[str, int]

    @property
    def url(self) -> str:
        return f"amqp://{USER}:{self.password}@{LOOPBACK}:{self.ports['amqp']}/%2F"

    @property
    def mqtt_url(self) -> str:
        return f"mqtt://{USER}:{self.password}@{LOOPBACK}:{self.ports['mqtt']}"


def configure(folder: Path, held: Container[str] = ()) -> Settings:
    """Write a stopped broker's files, keeping its credentials and each port that is free.

    `held` names the listeners whose ports are in use by this broker itself.
    """
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    path = folder / "settings.json"
    if path.exists():
        settings = msgspec.json.decode(path.read_bytes(), type=Settings)
    else:
        settings = Settings(secrets.token_hex(24), secrets.token_hex(24), {})
    for listener in LISTENERS:
        if listener in held:
            continue
        while listener not in settings.ports or not _is_free(settings.ports[listener]):
            if (port := random.SystemRandom().choice(PORTS)) not in settings.ports.values():
                settings.ports[listener] = port

    write_private(path, msgspec.json.encode(settings).decode())
    write_private(folder / ".erlang.cookie", settings.cookie)
    write_private(folder / "enabled_plugins", "[rabbitmq_mqtt].\n")
    write_private(folder / "definitions.json", json.dumps(_definitions(settings)))
    write_private(folder / "rabbitmq.conf", _rabbitmq_conf(settings))
    return settings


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
        "RABBITMQ_ENABLED_PLUGINS_FILE": f"{HERE}/enabled_plugins",
        "RABBITMQ_MNESIA_BASE": f"{HERE}/data",
        "RABBITMQ_LOG_BASE": f"{HERE}/logs",
        # The stock flags size tables for a million processes and pin threads to the jobs' cores.
        "RABBITMQ_SERVER_ERL_ARGS": (
            f"+pc unicode +P 262144 +S {schedulers}:{schedulers} "
            "+sbwt none +sbwtdcpu none +sbwtdio none +Bi"
        ),
        # Makes the start script exec Erlang, so that the pid we watch is the broker's.
        "RUNNING_UNDER_SYSTEMD": "true",
    }


def _rabbitmq_conf(settings: Settings) -> str:
    options = {
        "listeners.tcp.1": f"{LOOPBACK}:{settings.ports['amqp']}",
        "distribution.listener.interface": LOOPBACK,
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
    return "".join(f"{key} = {value}\n" for key, value in options.items())


def _definitions(settings: Settings) -> dict[str, object]:
    """A broker that imports definitions creates no guest user."""
    salt = secrets.token_bytes(4)
    digest = hashlib.sha256(salt + settings.password.encode()).digest()
    user = {
        "name": USER,
        "password_hash": base64.b64encode(salt + digest).decode(),
        "hashing_algorithm": "rabbit_password_hashing_sha256",
        "tags": [],
    }
    permission = {"user": USER, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}
    return {"vhosts": [{"name": "/"}], "users": [user], "permissions": [permission]}


def _is_free(port: int) -> bool:
    try:
        socket.create_server((LOOPBACK, port)).close()
    except OSError:
        return False
    return True
