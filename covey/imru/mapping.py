"""One process's work in a round: mapping its partitions, and reducing with what children send."""

import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from covey.imru import packets
from covey.imru.codecs import Form
from covey.imru.datasets import Partition
from covey.imru.fields import Fields
from covey.imru.packets import Packet
from covey.imru.reduction import Reducer, Subtree, Tree
from covey_schemas.errors import UsageError

Chunk = tuple[int, dict[Subtree, Any]]
"""How many chunks the round has, and the subtrees of one of them."""


def pack_inputs(chunks: list[Any]) -> Packet:
    """A round's input."""
    return packets.pack_around(chunks, chunks[0] if len(chunks) == 1 else None, None)


def pack_outputs(chunks: list[Chunk]) -> Packet:
    """All of one process's answer in a round."""
    if len(chunks) > 1 or len(subtrees := chunks[0][1]) != 1:
        return packets.pack(chunks)
    ((subtree, value),) = subtrees.items()
    return packets.pack_around(chunks, value, subtree)


def unpack_inputs(packet: Packet) -> list[Any]:
    """What `pack_inputs` was given."""
    if known := packets.known_array(packet):
        return [known[1]]
    chunks: list[Any] = packets.unpack(packet)
    if len(chunks) == 1:
        packets.learn(packet, chunks[0], None)
    return chunks


def unpack_outputs(packet: Packet) -> list[Chunk]:
    """What `pack_outputs` was given."""
    if known := packets.known_array(packet):
        return [(1, {known[0]: known[1]})]
    chunks: list[Chunk] = packets.unpack(packet)
    if len(chunks) == len(chunks[0][1]) == 1:
        ((subtree, value),) = chunks[0][1].items()
        packets.learn(packet, value, subtree)
    return chunks


class Share:
    """The mappers of some partitions. The updater's share has none."""

    def __init__(self, job: Fields, count: int, data: Iterable[tuple[int, Any]] = ()) -> None:
        self.inputs = Form(job.input_codec, job.input_converter)
        self._outputs = Form(job.output_codec, job.output_converter)
        self._reducer = Reducer(job.reduce, job.output_codec)
        self._count = count
        self._mappers = {}
        for index, one in data:
            try:
                partition = Partition(index, count, one, job.configure(index, count))
                self._mappers[index] = job.map(partition)
            except Exception as error:
                error.add_note(f"while loading partition {index} of {count}")
                raise

    @property
    def is_simple(self) -> bool:
        """Whether it has one partition, whose values travel whole and as they are."""
        return len(self._mappers) == 1 and self.inputs.is_plain and self._outputs.is_plain

    def simple_round(self) -> Callable[[Packet], Packet]:
        """From input to answer, if it has no children either. Trees would double a small round."""
        ((index, mapper),) = self._mappers.items()
        (tree := Tree(self._count, self._reducer)).add_output(index, None)
        (leaf,) = tree.take()

        def answer(packet: Packet) -> Packet:
            try:
                output = mapper.map(unpack_inputs(list(map(memoryview.toreadonly, packet)))[0])
            except Exception as error:
                error.add_note(f"in partition {index} of {self._count}")
                raise
            return packets.pack_around([(1, {leaf: output})], output, leaf)

        return answer

    def map(self, packet: Packet) -> list[Tree]:
        """One tree for each chunk of the output."""
        trees: list[Tree] = []
        frozen = list(map(memoryview.toreadonly, packet))
        for index, mapper in self._mappers.items():
            try:
                # Each gets its own list or dict, so that none sees what a neighbour did to it.
                chunks = self._outputs.split(mapper.map(self.inputs.join(unpack_inputs(frozen))))
                trees = self._fit(trees, len(chunks))
                for tree, chunk in zip(trees, chunks, strict=True):
                    tree.add_output(index, chunk)
            except Exception as error:
                error.add_note(f"in partition {index} of {self._count}")
                raise
        return trees

    def reduce(self, trees: list[Tree], children: Sequence[Iterator[Chunk]]) -> Iterator[Chunk]:
        """Each chunk, as soon as every child has sent its part of it."""
        number = 0
        while not number or number < len(trees):
            for child in children:
                size, subtrees = next(child)
                trees = self._fit(trees, size)
                # Two values of one packet can be one array.
                alone = len(subtrees) == size == 1
                while subtrees:
                    subtree, value = subtrees.popitem()
                    ours = alone and type(value) is np.ndarray and value.flags.writeable
                    trees[number].add(subtree, value, ours)
            yield len(trees), trees[number].take()
            number += 1

    def join(self, chunks: Iterable[Chunk]) -> Any:
        """The reduced value, from chunks that cover every partition."""
        return self._outputs.join([whole for _, subtrees in chunks for whole in subtrees.values()])

    def close(self) -> None:
        close(*self._mappers.values())

    def _fit(self, trees: list[Tree], size: int) -> list[Tree]:
        if not trees:
            return [Tree(self._count, self._reducer) for _ in range(size)]
        if len(trees) != size:
            raise UsageError(
                f"output_converter split one map output into {len(trees)} chunks and another into "
                f"{size}. Chunks are reduced by position, so give every output the same number."
            )
        return trees


def close(*parts: object) -> None:
    """Call `close` on those that have it. The job has succeeded, so a failure is only printed."""
    for part in parts:
        try:
            getattr(part, "close", lambda: None)()
        except Exception:
            traceback.print_exc()
