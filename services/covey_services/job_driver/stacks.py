"""Gathers the stacks of a stalled run, and says which ranks stand elsewhere than the rest."""

from covey_schemas.indices import write_indices
from covey_schemas.stalls import MOST_STACKS, NO_PYTHON, NOT_KEPT, Stack
from covey_services.job_driver.state import Group

_LONGEST_RANKS = 80
_NAMED = 3


def add(groups: list[Group], frames: list[str], problem: str | None, ranks: set[int]) -> None:
    """Put these ranks with any others that stand in the same place."""
    found = next((one for one in groups if (one.frames, one.problem) == (frames, problem)), None)
    if found is not None:
        found.ranks |= ranks
    elif len(groups) < MOST_STACKS or problem == NOT_KEPT:
        groups.append(Group(frames, problem, ranks))
    else:
        add(groups, [], NOT_KEPT, ranks)


def ordered(groups: list[Group], is_solo: bool) -> list[Stack]:
    """The rarest first. A slot that is only held is no rank, so it is left out."""
    if is_solo:
        groups = [one for one in groups if one.problem != NO_PYTHON] or groups
    return [
        Stack(write_indices(sorted(one.ranks)), len(one.ranks), one.frames, one.problem)
        for one in sorted(groups, key=lambda one: (len(one.ranks), min(one.ranks)))
    ]


def describe(stacks: list[Stack], processes: int) -> str:
    """As in `rank 2 is in load (a.py:3), while ranks 0-1 are in barrier (b.py:9)`."""
    if not any(one.frames for one in stacks):
        return ""
    *odd, rest = stacks
    if not odd and rest.count < processes:
        return _place(rest, rest)
    if not odd:
        return f"{'all ranks are' if rest.count > 1 else 'it is'} in {rest.frames[0]}"
    named = [_place(one, rest) for one in odd[:_NAMED]]
    if others := sum(one.count for one in odd[_NAMED:]):
        named.append(f"{others:,} more {'are' if others > 1 else 'is'} elsewhere")
    return f"{', '.join(named)}, while {_place(rest, odd[0])}"


def _place(stack: Stack, other: Stack) -> str:
    ranks = stack.ranks
    if len(ranks) > _LONGEST_RANKS:
        ranks = ranks[:_LONGEST_RANKS].rpartition(",")[0] + ",..."
    who = f"ranks {ranks}" if stack.count > 1 else f"rank {ranks}"
    if not stack.frames:
        return f"{who} {'have' if stack.count > 1 else 'has'} no stack"
    # Two collectives end in the same library code, and only their callers tell them apart.
    frame = next((one for one in stack.frames if one not in other.frames), stack.frames[0])
    return f"{who} {'are' if stack.count > 1 else 'is'} in {frame}"
