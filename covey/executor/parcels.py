"""What a caller and its job's processes send each other, under a key that only they hold.

Others may be able to read and write the log and the store. The key travels in the job's sealed
environment, and nothing is unpickled that it has not opened.
"""

import os
from typing import TypeVar

import msgspec
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from msgspec import Struct

from covey_node.locker.protocol import Blob
from covey_schemas.errors import CoveyError

T = TypeVar("T")

VARIABLE = "COVEY_EXECUTOR"
MOST_BYTES = 1000 << 20
"""Of pickles in one parcel. The rest of a blob is for what wraps them."""

_NONCE_BYTES = 12


class Parcel(Struct, omit_defaults=True):
    """Encrypted bytes: here if they are few, and else in the broker's store."""

    data: bytes = b""
    blob: Blob | None = None


class Manifest(Struct):
    """`arguments[i]` has a pickle for each task from `firsts[i]`. A gang's is that of task 0."""

    python: str
    key: bytes
    path: list[str]
    function: Parcel
    firsts: list[int]
    arguments: list[Parcel]


class Raised(Struct):
    """An exception. `pickle` is None if it has none, and `problem` then says why."""

    summary: str
    traceback: str
    pickle: bytes | None
    problem: str = ""


class Outcome(Struct):
    """A pickled list of the results of a process's calls, up to the first that has none."""

    values: bytes
    raised: Raised | None = None
    unsent: str | None = None
    """Why the next result is left out."""


class Report(Struct, tag=True):
    """A process's last word."""

    task: int
    rank: int
    attempt: int
    failed: bool
    outcome: Parcel


class Missing(Struct, tag=True):
    """A process cannot fetch a blob. The store may have dropped it while the job waited."""

    blob: Blob


class Note(Struct):
    """An encrypted `Report` or `Missing`, as the log has it."""

    sealed: bytes


class Forged(CoveyError):
    """Bytes were not encrypted with this key."""


class Key:
    """One job's."""

    def __init__(self, secret: bytes | None = None) -> None:
        self.secret = secret or AESGCM.generate_key(256)
        self._cipher = AESGCM(self.secret)

    def seal(self, value: object) -> bytes:
        nonce = os.urandom(_NONCE_BYTES)
        return nonce + self._cipher.encrypt(nonce, msgspec.msgpack.encode(value), None)

    def open(self, sealed: bytes, kind: type[T]) -> T:
        """Raises Forged."""
        view = memoryview(sealed)
        try:
            plain = self._cipher.decrypt(view[:_NONCE_BYTES], view[_NONCE_BYTES:], None)
        except (InvalidTag, ValueError):
            raise Forged("the data was not encrypted with this job's key.") from None
        return msgspec.msgpack.decode(plain, type=kind)

    def seal_note(self, word: Report | Missing) -> dict[str, str]:
        note: dict[str, str] = msgspec.to_builtins(Note(self.seal(word)))
        return note

    def open_note(self, note: object) -> Report | Missing | None:
        """None for any other note, such as one that the function itself has left."""
        try:
            return self.open(msgspec.convert(note, Note).sealed, Report | Missing)  # type: ignore[arg-type]
        except (Forged, msgspec.ValidationError):
            return None
