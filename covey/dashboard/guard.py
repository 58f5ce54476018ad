"""Who may ask: only a holder of the token, and only by a loopback name. Acting takes a secret too.

The token travels far: to Prometheus, into the browser's history, and in a cookie to every port of
127.0.0.1. So the secret is in no link, cookie or answer, and the page sends it only as a header.
"""

import hmac
import os
import re
import secrets
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from aiohttp import web
from aiohttp.typedefs import Handler, Middleware

from covey_schemas.errors import UsageError

VARIABLE = "COVEY_DASHBOARD_TOKEN"
ACTIONS = "/api/actions"
SECRET_HEADER = "Covey-Secret"

# Any port will do, since a tunnel may change it. Another name may be one that a site has rebound.
_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:\d{1,5})?", re.IGNORECASE)
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
        "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
        "require-trusted-types-for 'script'"
    ),
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


def choose_token() -> str:
    """The environment's token, or else a new one."""
    token = os.environ.get(VARIABLE, "").strip() or secrets.token_urlsafe(24)
    if not re.fullmatch(r"[A-Za-z0-9_-]{16,256}", token):
        raise UsageError(
            f"{VARIABLE} must be 16 to 256 letters, digits, - or _. "
            "Make one with `openssl rand -hex 24`."
        )
    return token


class Secret(NamedTuple):
    """What an action must carry, and the file in which its user finds it."""

    value: str
    file: str


@contextmanager
def new_secret() -> Iterator[Secret]:
    """In a file that only this user can read. It is never printed, since output may be logged."""
    with tempfile.NamedTemporaryFile("w", prefix="covey-secret-") as file:
        secret = Secret(secrets.token_urlsafe(24), file.name)
        print(secret.value, file=file, flush=True)
        yield secret


def _equal(given: str, wanted: str) -> bool:
    return given.isascii() and hmac.compare_digest(given, wanted)


def admission(token: str, port: int, secret: Secret | None) -> Middleware:
    """Refuses a request before it is routed. The link's token is then kept in a cookie."""
    # A browser shares cookies between ports, so each dashboard names its own.
    cookie = f"covey-{port}"

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not _HOST.fullmatch(request.headers.get("Host", "")):
            raise web.HTTPForbidden(text="The dashboard answers only as 127.0.0.1 or localhost.\n")
        scheme, _, bearer = request.headers.get("Authorization", "").partition(" ")
        linked = _equal(request.query.get("token", ""), token)
        carried = scheme.lower() == "bearer" and _equal(bearer.strip(), token)
        if not (linked or carried or _equal(request.cookies.get(cookie, ""), token)):
            raise web.HTTPUnauthorized(
                text="Open the link that `covey dashboard` printed, with its token.\n",
                headers={"WWW-Authenticate": "Bearer"},
            )
        if secret and (request.method, request.path) == ("POST", ACTIONS):
            if not _equal(request.headers.get(SECRET_HEADER, ""), secret.value):
                raise web.HTTPForbidden(
                    text="That is not this dashboard's secret, which is new at each start.\n"
                )
        elif request.method not in ("GET", "HEAD"):
            raise web.HTTPMethodNotAllowed(request.method, ["GET", "HEAD"])
        response = await handler(request)
        if linked and not response.prepared:
            response.set_cookie(cookie, token, httponly=True, samesite="Lax")
        return response

    return admit


async def add_headers(request: web.Request, response: web.StreamResponse) -> None:
    """Tell the browser to run nothing but the page's own files, and to parse no text as markup."""
    response.headers.update(_HEADERS)
