"""How users may cut a value into chunks, and turn each into bytes."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from covey_schemas.errors import UsageError


@runtime_checkable
class Codec(Protocol):
    """Replaces pickling for one kind of value."""

    def encode(self, value: Any, /) -> bytes: ...
    def decode(self, data: bytes, /) -> Any: ...


@runtime_checkable
class Converter(Protocol):
    """Cuts a value into chunks. Chunks of map output are reduced and forwarded one by one."""

    def split(self, value: Any, /) -> Iterable[Any]: ...
    def join(self, chunks: list[Any], /) -> Any: ...


@dataclass(frozen=True, slots=True)
class Slices:
    """A converter that cuts an array into chunks of `length` along its first axis."""

    length: int

    def __post_init__(self) -> None:
        if not isinstance(self.length, int) or self.length < 1:
            raise UsageError(f"Slices: the length is {self.length!r}. Give a whole number from 1.")

    def split(self, value: NDArray[Any]) -> list[NDArray[Any]]:
        return [value[at : at + self.length] for at in range(0, len(value) or 1, self.length)]

    def join(self, chunks: list[NDArray[Any]]) -> NDArray[Any]:
        return np.concatenate(chunks)


class Form:
    """One kind of value on its way: a list of chunks, each encoded if there is a codec."""

    def __init__(self, codec: Codec | None, converter: Converter | None = None) -> None:
        self._codec, self._converter = codec, converter
        self.is_plain = codec is None and converter is None

    def split(self, value: Any) -> list[Any]:
        chunks = [value] if self._converter is None else list(self._converter.split(value))
        if not chunks:
            raise UsageError("the converter split a value into no chunks. Return at least one.")
        return chunks if self._codec is None else list(map(self._codec.encode, chunks))

    def join(self, chunks: list[Any]) -> Any:
        if self._codec is not None:
            chunks = list(map(self._codec.decode, chunks))
        return chunks[0] if self._converter is None else self._converter.join(chunks)
