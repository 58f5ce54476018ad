import operator
import random

import numpy as np
import pytest

from covey import imru
from covey.imru.checkpoints import Pace
from covey.imru.datasets import share
from covey.imru.layout import Member, arrange
from covey.imru.reduction import Reducer, Tree

BRACKETS = Reducer(lambda left, right: f"({left} {right})", None)


def subtrees(count, partitions, reducer=BRACKETS, value=str):
    tree = Tree(count, reducer)
    for partition in partitions:
        tree.add_output(partition, value(partition))
    return tree.take()


@pytest.mark.parametrize("count", [*range(1, 18), 500])
def test_any_placement_and_arrival_gives_one_expression(count):
    [expected] = subtrees(count, range(count)).values()
    assert expected.replace("(", "").replace(")", "").split() == list(map(str, range(count)))
    chance = random.Random(count)
    for mappers in (2, 3, 7):
        order, root = chance.sample(range(count), count), Tree(count, BRACKETS)
        for mapper in range(mappers):
            for place, value in subtrees(count, order[mapper::mappers]).items():
                root.add(place, value)
        assert list(root.take().values()) == [expected]


def test_each_of_four_mappers_sends_one_value_for_500_partitions():
    assert [len(subtrees(500, share(mapper, 4, 500))) for mapper in range(4)] == [1] * 4


def test_reducing_in_place_leaves_map_outputs_alone():
    kept = np.ones(3)
    [total] = subtrees(7, range(7), Reducer(operator.add, None), lambda _: kept).values()
    assert total.tolist() == [7] * 3 and kept.tolist() == [1] * 3


def test_add_goes_through_containers():
    assert imru.add({"a": (1, [2]), "b": 1}, {"a": (3, [4]), "c": 2}) == {
        "a": (4, [6]),
        "b": 1,
        "c": 2,
    }


def test_hosts_form_a_tree_and_neighbours_a_star():
    seats = arrange([Member(host, f"door{rank}") for rank, host in enumerate("aabbcde")])
    assert [seat.parent for seat in seats[1:]] == [0, 0, 2, 2, 0, 5]
    assert [seat.door for seat in seats[1:]] == ["door0", None, "door2", None, None, None]


@pytest.mark.parametrize(("cost", "has_results", "saves"), [(0.001, True, 2000), (5, False, 20)])
def test_checkpoints_are_paced(cost, has_results, saves):
    pace, now, count = Pace(10, 0), 0, 0
    while (now := now + 0.01) < 1000:
        if pace.is_due(now, has_results):
            pace.charge(now, now := now + cost)
            count += 1
    assert count == pytest.approx(saves, rel=0.1)
