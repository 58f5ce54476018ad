"""What the supervisor records in a cluster's home, for every other command to read."""

from pathlib import Path

import msgspec

from covey.local.files import write_private
from covey.local.listening import Listen
from covey.local.processes import Process
from covey_schemas.errors import CoveyError


class Plan(msgspec.Struct, frozen=True):
    """What to run. No `broker` means the embedded one; no `node` means none."""

    broker: str | None = None
    node: str | None = None
    node_argv: tuple[str, ...] = ()
    listen: Listen | None = None

    @property
    def parts(self) -> list[str]:
        """In starting order."""
        embedded = [] if self.broker else ["epmd", "broker"]
        return [*embedded, "services", *(["node"] if self.node else [])]


class State(msgspec.Struct):
    plan: Plan
    host: str
    supervisor: Process
    url: str | None = None
    mqtt_url: str | None = None
    parts: dict[str, Process] = {}
    exits: dict[str, int] = {}
    """How many times each part has ended unasked."""

    def pid(self, part: str) -> int | None:
        process = self.parts.get(part)
        return process.pid if process and process.is_running() else None

    def has_processes(self) -> bool:
        return any(process.is_running() for process in (self.supervisor, *self.parts.values()))


def state_path(home: Path) -> Path:
    return home / "cluster.json"


def log_path(home: Path, part: str) -> Path:
    return home / "logs" / f"{part}.log"


def read_state(home: Path) -> State | None:
    path = state_path(home)
    try:
        return msgspec.json.decode(path.read_bytes(), type=State)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise CoveyError(
            f"cannot read {path}: {error.strerror}. Set COVEY_HOME to a folder of your own."
        ) from error
    except msgspec.DecodeError as error:
        raise CoveyError(
            f"{path} is damaged ({error}). Delete it and run `covey up`; no history is kept in it."
        ) from error


def write_state(home: Path, state: State) -> None:
    write_private(state_path(home), msgspec.json.encode(state).decode())
