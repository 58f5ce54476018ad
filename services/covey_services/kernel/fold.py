"""The one way from the log to state, for live services and for replay alike."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import structs

from covey_schemas.cluster import CommandRejected, ServiceStarted
from covey_schemas.envelopes import Fact, Message
from covey_schemas.fencing import Fence
from covey_services.kernel.core import Core
from covey_services.kernel.inbox import Inbox, Pending
from covey_services.kernel.steady_clock import SteadyClock


def _raise(error: Exception) -> None:
    raise error


class Fold:
    """Feeds the log to some cores: fenced, and with each answer paired with its command."""

    def __init__(
        self, cores: Iterable[Core], on_fault: Callable[[Exception], None] = _raise
    ) -> None:
        self.cores: dict[str, Core] = {}
        self.inbox = Inbox()
        self.fence = Fence()
        self.clock = SteadyClock()
        self.format = 1
        """The latest format that any instance has written."""
        self.on_fault = on_fault
        """Hears an exception in a core. If it returns, the rest carries on."""
        self._appliers: dict[type, list[tuple[Core, Callable[[Any, Any], None], bool]]] = {}
        self._own: dict[Core, dict[type, Callable[..., Any]]] = {}
        for core in cores:
            self.adopt(core)

    def adopt(self, core: Core) -> None:
        """Feed this core from now on, in place of any other of its service."""
        self.cores[core.NAME] = core
        self._own = {one: self._own.get(one) or one.methods("folds") for one in self.cores.values()}
        self._appliers = {}
        for one, methods in self._own.items():
            for in_order, marked in ((False, methods), (True, one.methods("folds_in_order"))):
                for kind, method in marked.items():
                    self._appliers.setdefault(kind, []).append((one, method, in_order))

    def reach_format(self, number: int) -> None:
        """Note that the log has a format. It never goes back to an earlier one."""
        self.format = max(self.format, number)
        self.inbox.bounded = self.format > 1

    def apply(self, message: Message, skip: Core | None = None) -> Pending | Fact | None:
        """Fold a message that the fence admits, into every core but `skip`, which has it already.

        Return the command that it opens or closes, or the old answer to a repeated command.
        """
        outcome: Pending | Fact | None = None
        if not isinstance(message, Fact):
            outcome = self.inbox.admit(message)
            if message.job is None or type(message.data) is CommandRejected:
                return outcome
        elif type(marker := message.data) is ServiceStarted:
            self.reach_format(marker.format)
            self.clock.start(marker, message)
        elif message.epoch is not None:
            self.clock.note(message)
            if message.ticket is not None and (outcome := self.inbox.settle(message)) is not None:
                message = structs.replace(message, request=outcome.request)
        data = message.data
        for core, method, in_order in self._appliers.get(type(data), ()):
            if in_order or core is not skip:
                core.stirred = True
                try:
                    method(data, message)
                except Exception as error:
                    self.on_fault(error)
        return outcome

    def apply_early(self, core: Core, message: Message) -> None:
        """Give a core its own output, ahead of the log."""
        if method := self._own[core].get(type(message.data)):
            try:
                method(message.data, message)
            except Exception as error:
                self.on_fault(error)
