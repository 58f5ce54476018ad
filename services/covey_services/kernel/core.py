"""What a service is: state that only facts change, and decisions that only read it.

A core's own events are applied the moment it yields them, ahead of facts that precede them in the
log. So its own events and other parties' facts must write separate fields, or agree on the result
in either order.
"""

from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from msgspec import Struct

from covey_schemas.base import Query
from covey_schemas.envelopes import Request
from covey_services.kernel.decisions import Decisions

Method = TypeVar("Method", bound=Callable[..., Any])


def _marker(role: str) -> Callable[..., Callable[[Method], Method]]:
    def mark(*kinds: type) -> Callable[[Method], Method]:
        def attach(method: Method) -> Method:
            method.__dict__[role] = kinds
            return method

        return attach

    return mark


folds = _marker("folds")
"""Marks `method(data, message)` as the way to apply these events, or the core's own commands."""

folds_in_order = _marker("folds_in_order")
"""Like `folds`, but its writer too applies the event only at its place in the log.

It is for an effect that depends on which of the others' facts came first. One event may have both.
"""

handles = _marker("handles")
"""Marks `method(data, request, now)` as the decider of these commands."""

answers = _marker("answers")
"""Marks `method(query, now)` as the source of this query's answer."""

owns = _marker("owns")
"""Marks `method(data)` as yielding what these commands act on, which their sender must own."""


class Core:
    """A service with no I/O, clock or randomness.

    `state` is all that the log determines. Other attributes are indexes into it, or notes on what
    to look at next, and are rebuilt from `state` by the constructor.
    """

    NAME: ClassVar[str]
    STATE: ClassVar[type[Struct]]
    state: Any
    stirred = True
    """Something has reached it since it last reconciled. If not, only `wake_at` brings work."""

    def methods(self, role: str) -> dict[type, Callable[..., Any]]:
        """The methods marked with a role, such as `folds`, by the type that they take."""
        return {
            kind: getattr(self, name)
            for name in dir(type(self))
            for kind in getattr(getattr(type(self), name), role, ())
        }

    def take_over(self) -> None:
        """Note that this instance now acts. Orders that its predecessor sent may be lost."""

    def reconcile(self, now: float) -> Decisions:
        """Yield whatever the state still lacks, with each subject's steps `contained`."""
        return iter(())

    def wake_at(self) -> float | None:
        """When `reconcile` will have work even if no message arrives."""
        return None

    def is_urgent(self, request: Request) -> bool:
        """Whether a command may be handled before older ones that still wait their turn."""
        return False

    def awaited(self, query: Query[Any]) -> str | None:
        """The subject whose news a query would rather wait for, if any."""
        return None
