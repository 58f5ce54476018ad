"""One object for equal values that never change, since a large queue holds millions of them."""

from functools import cache, lru_cache

from msgspec import structs

from covey_schemas.base import Input, Reason

_EMPTY: dict[object, object] = {list: [], dict: {}}


@lru_cache(maxsize=256)
def shared(reason: Reason) -> Reason:
    """The first of the equal reasons that were seen lately."""
    return reason


def share_empties(*messages: Input) -> None:
    """Free the empty lists and dicts of frozen messages, which are a tenth of a waiting job."""
    for message in messages:
        for name, empty in _containers(type(message)):
            if not getattr(message, name):
                structs.force_setattr(message, name, empty)


@cache
def _containers(kind: type[Input]) -> list[tuple[str, object]]:
    made = ((field.name, field.default_factory) for field in structs.fields(kind))
    return [(name, _EMPTY[factory]) for name, factory in made if factory in _EMPTY]
