"""Changes the users of the embedded broker while it runs."""

import subprocess
from pathlib import Path

from covey.local.account import is_multi_user
from covey.local.broker.accounts import Account, definitions
from covey.local.broker.config import LOOPBACK, environment, read_settings
from covey.local.broker.download import rabbitmq_prefix
from covey.local.files import write_json, write_private
from covey_schemas.errors import CoveyError

_CALL_SECONDS = 30
_CHANGE = "change.json"


def update_users(folder: Path, accounts: dict[str, Account]) -> None:
    """Give these logins their rights, or close the connections of those that have no password."""
    settings = read_settings(folder)
    write_json(folder / _CHANGE, definitions(settings.owner, settings.password, accounts))
    steps = [
        f'{{ok, Json}} = file:read_file("{_CHANGE}"), ok = rabbit_definitions:import_raw(Json)'
    ]
    steps += [
        f'ok = rabbit_auth_backend_internal:delete_user(<<"{login}">>, <<"{settings.owner}">>)'
        for login, account in accounts.items()
        if account.password is None
    ]
    try:
        _evaluate(folder, ", ".join(steps))
    finally:
        (folder / _CHANGE).unlink()


def _evaluate(folder: Path, expressions: str) -> None:
    """Run Erlang in the broker. rabbitmqctl would take seconds, and open a port of its own."""
    prefix, settings = rabbitmq_prefix(is_multi_user(folder.parent)), read_settings(folder)
    write_private(folder / ".erlang.cookie", settings.cookie)
    address = f"{LOOPBACK}:{settings.ports['distribution']}"
    call = ["-address", address, "-R", "-timeout", str(_CALL_SECONDS), "-e"]
    done = subprocess.run(
        [prefix / "lib/erlang/bin/erl_call", *call],
        input=f"true = rabbit:is_running(), {expressions}, done.\n",
        cwd=folder,
        env=environment(prefix, settings),
        capture_output=True,
        text=True,
    )
    if done.stdout.strip() != "{ok, done}":
        detail = " ".join((done.stdout + done.stderr).split())[:200]
        raise CoveyError(
            f"the broker did not take the change ({detail}). "
            "Run the command again once `covey status` says that the cluster is up."
        )
