"""Which cluster a command talks to: the one `COVEY_URL` names, else the local one."""

import os
from pathlib import Path

from covey.local.state import read_state
from covey_schemas.errors import CoveyError


def home() -> Path:
    """The local cluster's folder, which may not exist yet."""
    if chosen := os.environ.get("COVEY_HOME"):
        return Path(chosen).expanduser().absolute()
    import platformdirs

    return platformdirs.user_state_path("covey")


def is_remote() -> bool:
    return bool(os.environ.get("COVEY_URL", "").strip())


def broker_url() -> str:
    """One AMQP URL, or several joined by commas. It holds a password, so never print it."""
    if is_remote():
        return os.environ["COVEY_URL"].strip()
    state = read_state(home())
    if state is None or state.url is None or not state.has_processes():
        raise CoveyError(
            f"no cluster is running in {home()}. "
            "Start one with `covey up`, or set COVEY_URL to use a remote one."
        )
    return state.url
