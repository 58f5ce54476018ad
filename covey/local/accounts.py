"""The record of the tokens that a cluster has issued, and the broker's users made from it."""

import base64
import hashlib
import secrets
from datetime import datetime
from pathlib import Path

import msgspec

from covey.local import roles
from covey.local.files import write_private
from covey_schemas import keys
from covey_schemas.errors import CoveyError

OWNER = "covey"


class Account(msgspec.Struct, frozen=True):
    role: roles.Role
    created: datetime
    password: str | None
    """None once it is revoked."""
    listeners: frozenset[str] = frozenset()
    """Those whose ports its token holds, which therefore must not move."""


def read_accounts(folder: Path) -> dict[str, Account]:
    path = folder / "tokens.json"
    try:
        return msgspec.json.decode(path.read_bytes(), type=dict[str, Account])
    except FileNotFoundError:
        return {}
    except msgspec.DecodeError as error:
        raise CoveyError(f"{path} is damaged ({error}). Restore it from a backup.") from None


def write_accounts(folder: Path, accounts: dict[str, Account]) -> None:
    write_private(folder / "tokens.json", msgspec.json.encode(accounts).decode())


def definitions(owner_password: str, accounts: dict[str, Account]) -> dict[str, object]:
    """A broker that imports definitions creates no guest user.

    An import deletes nothing, so a revoked user is in it too, with no way to log in.
    """
    users = [_user(OWNER, owner_password)]
    permissions = [{"user": OWNER, "vhost": "/", "configure": ".*", "write": ".*", "read": ".*"}]
    topics = []
    for name, account in accounts.items():
        users.append(_user(name, account.password))
        whose = {"user": name, "vhost": "/"}
        if account.password:
            permissions.append(whose | roles.resources(account.role))
            topics.append(whose | {"exchange": keys.EXCHANGE} | roles.topics(account.role))
    return {
        "vhosts": [{"name": "/"}],
        "users": users,
        "permissions": permissions,
        "topic_permissions": topics,
    }


def _user(name: str, password: str | None) -> dict[str, object]:
    salt = secrets.token_bytes(4)
    hashed = salt + hashlib.sha256(salt + password.encode()).digest() if password else b""
    return {
        "name": name,
        "password_hash": base64.b64encode(hashed).decode(),
        "hashing_algorithm": "rabbit_password_hashing_sha256",
        "tags": [],
    }
