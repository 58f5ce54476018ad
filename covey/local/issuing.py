"""Issues and revokes a one-user cluster's tokens: in its record, then in its running broker."""

import asyncio
import itertools
import secrets
from datetime import UTC, datetime
from pathlib import Path

from cryptography.hazmat.primitives.serialization import Encoding
from msgspec.structs import replace

from covey import tokens
from covey.local.account import as_owner
from covey.local.broker import control
from covey.local.broker.accounts import OWNER, Account, read_accounts, write_accounts
from covey.local.broker.certificates import read_authority
from covey.local.broker.config import LOOPBACK, read_settings, write_definitions
from covey.local.damage.home_files import misplaced
from covey.local.files import locked
from covey.local.findings import raise_first
from covey.local.people.registry import Registry
from covey.local.state import State, read_state
from covey.tokens import Token
from covey_bus.caller import Caller
from covey_schemas import senders
from covey_schemas.base import NAME_RULE, is_name
from covey_schemas.errors import CoveyError, UsageError
from covey_schemas.senders import Role
from covey_schemas.tokens import IssueToken, RevokeToken, TokenView
from covey_schemas.validation import nearest

JOIN = "join"
"""The node token that `covey up --listen` prints."""


def join_token(home: Path, state: State) -> Token:
    """With many users, only the registrar issues tokens."""

    async def ask() -> str:
        async with Caller(str(state.url), "up") as caller:
            return (await caller.ask(IssueToken(Role.JOIN, senders.HEAD.user, JOIN))).token

    if state.plan.multi_user:
        return tokens.read(asyncio.run(ask()), "the registrar's answer")
    return issue(home, Role.NODE, JOIN)


def views(home: Path) -> list[TokenView]:
    with as_owner(home / "broker"):
        return Registry(home / "broker", running=False).views(senders.HEAD)


def issue(home: Path, role: Role, name: str | None) -> Token:
    """A new token, or the one of that name again, with the cluster's present address."""
    if name is not None and (not is_name(name) or name in (OWNER, "guest")):
        raise UsageError(f"--name: {name!r:.40} cannot name a token. Use {NAME_RULE}.")
    state = read_state(home)
    if state is None or not state.has_processes():
        raise CoveyError(f"no cluster is running in {home}. Start one with `covey up`.")
    if state.plan.broker:
        raise CoveyError(
            "covey does not run this broker, so it cannot add users to it. "
            "`covey token --role ROLE --name USER --permissions VHOST` prints what to give them."
        )
    folder, listen = home / "broker", state.plan.listen
    amqp, mqtt = ("amqps", "mqtts") if listen else ("amqp", "mqtt")
    raise_first(misplaced(home))
    ports = read_settings(folder).ports
    authority = read_authority(folder).certificate.public_bytes(Encoding.DER) if listen else None
    with locked(folder / "tokens.lock"):
        accounts = read_accounts(folder)
        numbered = (f"{role}-{number}" for number in itertools.count(1))
        name = name or next(one for one in numbered if one not in accounts)
        account = accounts.get(name)
        if account is None or account.password is None:
            now = datetime.now(UTC).replace(microsecond=0)
            account = Account(role, now, secrets.token_hex(16))
        elif account.role != role:
            raise UsageError(
                f"the token {name} has the role {account.role}. Use another --name, or revoke it."
            )
        accounts[name] = replace(account, listeners=account.listeners | {amqp, mqtt})
        write_accounts(folder, accounts)
        write_definitions(folder)
        control.update_users(folder, {name: accounts[name]})
    assert account.password
    host = listen.host if listen else LOOPBACK
    return Token(name, account.password, host, ports[amqp], ports[mqtt], authority)


def renew_rights(home: Path) -> None:
    """Give a running broker's tokens this release's rights, which cover its new messages."""
    folder = home / "broker"
    with as_owner(folder), locked(folder / "tokens.lock"):
        if usable := {name: one for name, one in read_accounts(folder).items() if one.password}:
            control.update_users(folder, usable)


def revoke(home: Path, name: str) -> None:
    """A running broker closes the token's connections. A stopped one learns at its start."""
    raise_first(misplaced(home))
    state = read_state(home)
    with as_owner(home / "broker"):
        _revoke(home / "broker", name, bool(state and state.pid("broker")))


def _revoke(folder: Path, name: str, is_running: bool) -> None:
    if name not in (known := read_accounts(folder)):
        if any(map(senders.of_login, known)):
            Registry(folder, running=False).revoke(senders.HEAD, RevokeToken(name))
            return
        # The text may be a whole token.
        hint = nearest(name, known) if known and is_name(name) else ""
        raise UsageError(f"no token has that name. `covey token --list` shows the names. {hint}")
    with locked(folder / "tokens.lock"):
        accounts = read_accounts(folder)
        accounts[name] = replace(accounts[name], password=None, listeners=frozenset())
        write_accounts(folder, accounts)
        write_definitions(folder)
        if is_running:
            control.update_users(folder, {name: accounts[name]})
