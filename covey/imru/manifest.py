"""What a job's processes are told in their sealed environment, and the notes that they leave."""

from msgspec import Struct

from covey import pickling
from covey_node.locker.protocol import Blob

VARIABLE = "COVEY_IMRU"
LABEL = "imru"
UPDATER, MAPPER = "updater", "mapper"
CHECKPOINT, HANDLED, PROGRESS, FAILURE = "checkpoint", "handled", "progress", "failure"

EXIT_FATAL = 70
"""Another attempt would fail in the same way."""
EXIT_RETRY = 75

python_version = pickling.python_version


class Manifest(Struct):
    """`definition` is the pickled job, without its data and its updater."""

    python: str
    key: bytes
    path: list[str]
    definition: Blob
    preemptible: bool = False


class Shipment(Struct):
    """Where the rest of a job is: its first updater, and the partitions of each mapper."""

    count: int
    updater: Blob
    shares: list[Blob]


class Checkpoint(Struct):
    """`results` holds `count` results from number `first`, which no earlier checkpoint has."""

    round: int
    state: Blob
    first: int
    count: int
    results: Blob | None
    done: bool
