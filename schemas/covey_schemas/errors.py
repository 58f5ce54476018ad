"""Errors whose text is written for the user, and the codes that rejections carry."""

from enum import StrEnum

EXIT_COVEY = 125
"""The exit code when covey itself fails, not the user's program."""


class CoveyError(Exception):
    """A failure that its message explains in full, so it needs no traceback."""


class UsageError(CoveyError, ValueError):
    """The caller's input is wrong."""


class Unavailable(CoveyError, ConnectionError):
    """The broker, a service or a node did not answer. Trying again is safe."""


class Rejected(CoveyError):
    """The cluster refused a command or a query, and nothing changed."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(code, message)
        self.code = code
        self.message = message

    def __str__(self) -> str:
        return self.message


class Code(StrEnum):
    """Why a command or a query was rejected."""

    MALFORMED = "malformed"
    TOO_LARGE = "too_large"
    UNKNOWN_TYPE = "unknown_type"
    KEY_MISMATCH = "key_mismatch"
    INVALID = "invalid"
    ID_CONFLICT = "id_conflict"
    NOT_FOUND = "not_found"
    EXISTS = "exists"
    ENDED = "ended"
    NOT_RUNNING = "not_running"
    FORGOTTEN = "forgotten"
    IN_USE = "in_use"
    FORBIDDEN = "forbidden"
    NODE_UNAVAILABLE = "node_unavailable"
    NO_FIT = "no_fit"
    BUSY = "busy"
    QUOTA = "quota"
    EXHAUSTED = "exhausted"
    WITHDRAWN = "withdrawn"
    CHOOSER_FAILED = "chooser_failed"
    LIMIT = "limit"
    INTERNAL = "internal"
    LOG_DAMAGED = "log_damaged"
