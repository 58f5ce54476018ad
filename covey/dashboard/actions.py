"""Cancel, hold, release, drain and resume, with the dashboard's own login.

The guard has checked the secret before an action gets here, and the cluster judges the rest.
"""

import asyncio
from contextlib import suppress
from typing import Any

import msgspec
from aiohttp import web
from msgspec import Struct

from covey.client.identity import Identity, identify
from covey.dashboard.guard import ACTIONS, Secret
from covey.dashboard.history import History
from covey.dashboard.live import Live
from covey_bus.connection import Connection
from covey_schemas import rights
from covey_schemas.base import Command
from covey_schemas.errors import CoveyError, Rejected, Unavailable, UsageError
from covey_schemas.job_changes import HoldJob, ReleaseJob
from covey_schemas.jobs import CancelJob
from covey_schemas.nodes import DrainNode, ResumeNode
from covey_schemas.senders import Role
from covey_schemas.validation import convert
from covey_services.sharing_model import Sharing

_COMMANDS: dict[str, type[Command]] = {
    kind.TYPE: kind for kind in (CancelJob, HoldJob, ReleaseJob, DrainNode, ResumeNode)
}
_PATIENCE_SECONDS = 10


class _Action(Struct, frozen=True):
    """A command, as it is on the wire."""

    type: str
    data: dict[str, Any]


class _Rights(Struct, frozen=True):
    """The commands that the login may send. With an `owner`, only for that user's jobs."""

    commands: list[str] = []
    owner: str | None = None
    held_by_admins: list[str] = []
    secret_file: str | None = None


def action_routes(source: Live | History, secret: Secret | None) -> list[web.RouteDef]:
    if isinstance(source, Live) and secret:
        actions = _Actions(source, secret.file)
        return [web.get(ACTIONS, actions.allowed), web.post(ACTIONS, actions.send)]

    async def none(request: web.Request) -> web.Response:
        return _json(_Rights())

    return [web.get(ACTIONS, none)]


def _json(value: object, status: int = 200) -> web.Response:
    return web.json_response(body=msgspec.json.encode(value), status=status)


class _Actions:
    def __init__(self, live: Live, secret_file: str) -> None:
        self._live, self._secret_file = live, secret_file
        self._known: tuple[Connection, Identity] | None = None

    async def _login(self) -> Identity | None:
        """Asked anew for each connection, since the cluster may have switched to many users."""
        with suppress(CoveyError, TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                connection = await self._live.link.connection()
                if self._known is None or self._known[0] is not connection:
                    self._known = connection, await identify(connection)
                return self._known[1]
        return None

    async def allowed(self, request: web.Request) -> web.Response:
        login = await self._login()
        if login is None or login.role not in (Role.ADMIN, Role.SUBMIT):
            return _json(_Rights())
        if not login.verified or login.role == Role.ADMIN:
            return _json(_Rights(list(_COMMANDS), secret_file=self._secret_file))
        commands = [name for name, kind in _COMMANDS.items() if login.role in rights.ROLES[kind]]
        held = await self._live.history.look(None, lambda past: Sharing(past.fold).held_by_admins())
        return _json(_Rights(commands, login.user, held, self._secret_file))

    async def send(self, request: web.Request) -> web.Response:
        command = _command(await request.read())
        try:
            answer = await self._live.link.send(command, timeout=_PATIENCE_SECONDS)
        except Rejected as refusal:
            return _json({"error": refusal.message, "code": refusal.code}, 409)
        except Unavailable as silence:
            return _json({"error": str(silence)}, 504)
        return _json({"type": answer.TYPE})


def _command(body: bytes) -> Command:
    try:
        action = msgspec.json.decode(body, type=_Action)
    except (ValueError, msgspec.DecodeError, RecursionError):
        raise UsageError('an action is JSON: {"type": "job.hold", "data": {"job": "7"}}.') from None
    if action.type not in _COMMANDS:
        raise UsageError(f"{action.type!r:.50} is not one of {', '.join(_COMMANDS)}.")
    return convert(action.data, _COMMANDS[action.type])
