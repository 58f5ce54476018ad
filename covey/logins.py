"""A Unix user's login, from the node on their machine. It asks for no secret."""

import os
import socket
import time
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

import msgspec

from covey import tokens
from covey_node.local_sockets import short_path
from covey_node.login_protocol import SOCKET_VARIABLE, Answer, Ask, peer_uid
from covey_schemas.errors import CoveyError, Unavailable

_RESTART_SECONDS = 10.0
_ANSWER_SECONDS = 30.0
_RETRY_SECONDS = 0.1
_LONGEST_ANSWER = 1 << 16


class Login(NamedTuple):
    """`url` reaches the broker the way that the node does."""

    token: tokens.Token
    url: str


def ask(path: Path, refused: bool = False, patience: float = _RESTART_SECONDS) -> Login:
    """Raises Unavailable if the node has not given one after `patience`."""
    deadline = time.monotonic() + patience
    while (answer := _call(path, Ask(refused))).token is None:
        if not answer.passing:
            raise CoveyError(answer.error)
        if time.monotonic() >= deadline:
            raise Unavailable(answer.error)
        time.sleep(_RETRY_SECONDS)
    token = tokens.read(answer.token, f"the answer of {path}")
    credentials = f"{quote(token.name, safe='=')}:{token.password}@"
    return Login(token, answer.address.replace("://", f"://{credentials}", 1))


def renewable_url(path: Path) -> str:
    """A URL that outlives its login, and the broker's port."""
    from covey_bus.urls import Renewable

    url = Renewable(first := ask(path).url)
    url.latest, url.renew = first, lambda refused: ask(path, refused, patience=0).url
    return url


def _is_root_unseen(uid: int, path: Path) -> bool:
    """In an image, all other users look alike. There the node itself has named its socket."""
    in_image = "COVEY_IMAGE" in os.environ and str(path) == os.environ.get(SOCKET_VARIABLE)
    return in_image and uid == int(Path("/proc/sys/kernel/overflowuid").read_text())


def _call(path: Path, asked: Ask) -> Answer:
    try:
        with socket.socket(socket.AF_UNIX) as link, link.makefile("rb") as lines:
            link.settimeout(_ANSWER_SECONDS)
            with short_path(path) as name:
                link.connect(name)
            if (uid := peer_uid(link)) and not _is_root_unseen(uid, path):
                return Answer(
                    error=f"{path} is served by uid {uid} and not by root, so it is no covey "
                    "node's socket. Check COVEY_SOCKET, or tell an admin."
                )
            link.sendall(msgspec.json.encode(asked) + b"\n")
            if not (line := lines.readline(_LONGEST_ANSWER)):
                raise ConnectionResetError(0, "it hung up")
            return msgspec.json.decode(line, type=Answer)
    except ValueError:
        return Answer(error=f"{path} does not answer as a covey node does. Check COVEY_SOCKET.")
    except OSError as error:
        why = "its folder is closed" if isinstance(error, PermissionError) else error.strerror
        return Answer(
            error=f"this machine's node does not answer at {path} ({why or error}): "
            "it is restarting, or was stopped. Try again, or ask an admin. For a cluster of your "
            "own, set COVEY_HOME.",
            passing=True,
        )
