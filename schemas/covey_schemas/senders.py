"""Who sent a call, on a cluster of many users.

There a login is `USER~ROLE~NAME`, with `=` for each dot of the user's name. It is the last word of
the key of each call, and the broker lets nobody else use it.
"""

import re
from enum import StrEnum
from functools import lru_cache
from typing import Annotated, NamedTuple
from urllib.parse import unquote, urlsplit

from msgspec import Meta

from covey_schemas import keys

USER_PATTERN = r"^[A-Za-z0-9_][A-Za-z0-9_.@$-]{0,63}$(?!\n)"
USER_RULE = "a Unix account's name, of up to 64 letters, digits, `_`, `.`, `@` or `-`"
User = Annotated[str, Meta(pattern=USER_PATTERN)]
MARK = "~"
LOCAL = "local"
"""The name of the token that nodes give to their own Unix users."""


class Role(StrEnum):
    """`join` is the shared token, which can only be traded for a node's own."""

    NODE = "node"
    SUBMIT = "submit"
    OBSERVE = "observe"
    ADMIN = "admin"
    JOIN = "join"


_LOGIN = re.compile(rf"([\w=@$-]{{1,64}})~({'|'.join(Role)})~([\w-]{{1,64}})", re.ASCII)


class Sender(NamedTuple):
    """The holder of the token `name`. A node's `user` is its own name."""

    user: str
    role: Role
    name: str

    @property
    def login(self) -> str:
        return MARK.join((self.user.replace(".", "="), self.role, self.name))

    @property
    def replies(self) -> str:
        """Begins the keys and the queues that only this sender can read."""
        return f"{keys.REPLIES}{self.login}."


HEAD = Sender("root", Role.ADMIN, "covey")
"""The cluster's own login, which has every right."""


@lru_cache(maxsize=4096)
def of_login(login: str | None) -> Sender | None:
    """None for a login of a cluster with one user."""
    if found := _LOGIN.fullmatch(login or ""):
        return Sender(found[1].replace("=", "."), Role(found[2]), found[3])
    return None


def of_url(url: str) -> Sender | None:
    """Who logs in with a broker URL. None on a cluster with one user."""
    try:
        return of_login(unquote(urlsplit(url.partition(",")[0].strip()).username or ""))
    except ValueError:
        return None


def sign(key: str, sender: Sender | None) -> str:
    """The key under which `sender` publishes a call."""
    return key if sender is None else f"{key}.{sender.login}"


def split(key: str) -> tuple[str, Sender | None]:
    """A call's key without its sender, and the sender."""
    if MARK in key:
        plain, _, last = key.rpartition(".")
        if sender := of_login(last):
            return plain, sender
    return key, None


def reader(reply_to: str) -> Sender | None:
    """The one who can read what is sent to a reply address, if only one can."""
    if MARK in (key := (keys.reply_route(reply_to) or ("", ""))[1]):
        login, dot, _ = key.removeprefix(keys.REPLIES).partition(".")
        return of_login(login) if dot and key.startswith(keys.REPLIES) else None
    return None
