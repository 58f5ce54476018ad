"""Proof that a peer knows the job's key. The key itself never travels."""

import hmac
import os
import struct

from covey_schemas.errors import CoveyError

_NONCE_BYTES = 16
_CLAIM = struct.Struct(f"<I{_NONCE_BYTES}s32s")


class PeerLost(CoveyError):
    """Another process of the job is gone, or is not who it should be."""


def challenge() -> bytes:
    """The listener's first words."""
    return os.urandom(_NONCE_BYTES)


def _proof(key: bytes, side: bytes, rank: int, *nonces: bytes) -> bytes:
    return hmac.digest(key, b"".join((side, rank.to_bytes(4), *nonces)), "sha256")


def claim(key: bytes, rank: int, challenged: bytes) -> tuple[bytes, bytes]:
    """The caller's answer, and the reply by which it will know a true listener."""
    nonce = challenge()
    answer = _CLAIM.pack(rank, nonce, _proof(key, b"C", rank, challenged, nonce))
    return answer, _proof(key, b"L", rank, challenged, nonce)


def admit(key: bytes, challenged: bytes, answer: bytes) -> tuple[int, bytes] | None:
    """The caller's rank and the reply to it, or None for a stranger."""
    if len(answer) != _CLAIM.size:
        return None
    rank, nonce, proof = _CLAIM.unpack(answer)
    if not hmac.compare_digest(proof, _proof(key, b"C", rank, challenged, nonce)):
        return None
    return rank, _proof(key, b"L", rank, challenged, nonce)


def confirm(expected: bytes, reply: bytes) -> None:
    """Refuse a listener that did not prove itself."""
    if not hmac.compare_digest(expected, reply):
        raise PeerLost("the process at a peer's address does not know this job's key.")
