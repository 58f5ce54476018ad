"""What makes a round quick changes no value."""

import operator
from types import SimpleNamespace

import numpy as np
import pytest

from covey.imru import packets
from covey.imru.mapping import Share, pack_inputs, pack_outputs, unpack_outputs


class Negated:
    """It travels as one buffer, and arrives as another array."""

    def __init__(self, array):
        self.array = array

    def __reduce__(self):
        return np.negative, (self.array,)


def share(count, data=()):
    forms = ("input_codec", "input_converter", "output_codec", "output_converter")
    job = SimpleNamespace(
        reduce=operator.add,
        configure=lambda *_: None,
        map=lambda partition: SimpleNamespace(map=lambda value: value + partition.index),
        **dict.fromkeys(forms),
    )
    return Share(job, count, data)


@pytest.mark.parametrize(
    "make",
    [
        lambda n: np.full(3, n, np.float32),
        lambda n: np.asfortranarray(np.arange(6).reshape(2, 3) + n),
        lambda n: np.array(n),
        lambda n: np.zeros((0, 2)),
        lambda n: np.full(2, n, ">i4"),
    ],
)
def test_an_array_arrives_alike_in_every_round(make):
    for number in range(3):
        sent = make(number)
        [(size, subtrees)] = unpack_outputs(packets.copied(pack_outputs([(1, {(0, 2): sent})])))
        assert size == 1 and list(subtrees) == [(0, 2)]
        np.testing.assert_array_equal(subtrees[0, 2], sent, strict=True)


def test_an_array_that_unpickling_computes_is_computed_in_every_round():
    for number in range(1, 4):
        packet = pack_outputs([(1, {(0, 0): Negated(np.full(2, number))})])
        assert list(unpack_outputs(packets.copied(packet))[0][1][0, 0]) == [-number] * 2


@pytest.mark.parametrize("count", [1, 3, 4, 5])
def test_a_simple_round_gives_what_the_trees_give(count):
    for index in range(count):
        own, packet = share(count, [(index, None)]), pack_inputs([np.arange(3)])
        expected = pack_outputs(list(own.reduce(own.map(packet), [])))
        assert own.is_simple
        assert list(map(bytes, own.simple_round()(packet))) == list(map(bytes, expected))


def test_one_array_that_stands_for_two_partitions_is_not_overwritten():
    twice, other = np.ones(2), np.full(2, 10.0)
    children = [{(0, 1): twice, (0, 2): twice}, {(0, 0): other.copy()}, {(0, 3): other.copy()}]
    root = share(4)
    assert list(root.join(root.reduce([], [iter([(1, one)]) for one in children]))) == [22, 22]
    assert list(twice) == [1, 1]
