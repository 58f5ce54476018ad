"""Broker URLs: reading them, hiding their passwords, and saying why one did not work."""

import logging
from urllib.parse import urlsplit

import pika

from covey_schemas.errors import Unavailable, UsageError

_HEARTBEAT_SECONDS = 10

# The library logs tracebacks for failures that covey reports in its own words.
logging.getLogger("pika").propagate = False


class LoginRefused(Unavailable):
    """The broker is there, but does not accept these credentials."""


def split(url: str) -> list[str]:
    """The URLs in a comma-separated list."""
    return [one.strip() for one in url.strip().strip(",").split(",")]


def redact(url: str) -> str:
    """A URL, or a list of them, without credentials or options."""
    hidden = []
    for one in split(url):
        scheme, separator, _ = one.partition("://")
        place = one.removeprefix(scheme + separator if separator else "").rpartition("@")[2]
        hidden.append((scheme + separator if separator else "") + place.partition("?")[0])
    return ",".join(hidden)


def parameters(url: str, name: str, timeout: float) -> pika.URLParameters:
    """What the library needs to connect to one URL."""
    try:
        parts = urlsplit(url)
        if parts.scheme not in ("amqp", "amqps") or not parts.hostname:
            raise ValueError
        settings = pika.URLParameters(url)
    except (ValueError, TypeError):
        raise UsageError(
            f"`{redact(url)}` is not a broker URL. Write amqp://USER:PASSWORD@HOST:PORT/VHOST."
        ) from None
    if settings.heartbeat is None:
        settings.heartbeat = _HEARTBEAT_SECONDS
    settings.socket_timeout = timeout
    settings.stack_timeout = 2 * timeout
    settings.client_properties = {"connection_name": f"covey {name}"}
    return settings


def describe_failure(url: str, error: BaseException) -> Unavailable:
    """Why connecting failed, with the remedy."""
    where, detail = redact(url), repr(error)
    if "ACCESS_REFUSED" in detail:
        return LoginRefused(f"the broker at {where} refused the user or password. Check the URL.")
    if "NOT_ALLOWED" in detail:
        return LoginRefused(
            f"the broker at {where} has no such virtual host, or this user may not use it. "
            "Check the URL."
        )
    causes = {
        "ConnectionRefused": "nothing listens there",
        "gaierror": "the host name is unknown",
        "Timeout": "it did not answer in time",
        "timeout": "it did not answer in time",
        "unreachable": "there is no route to it",
    }
    cause = next((text for mark, text in causes.items() if mark in detail), "the handshake failed")
    return Unavailable(
        f"cannot reach the broker at {where}: {cause}. Start it (`covey up`), or check the URL."
    )
