"""The one way from the log to state, for live services and for replay alike."""

from collections.abc import Callable, Iterable
from typing import Any

from msgspec import structs

from covey_schemas.cluster import ServiceStarted
from covey_schemas.envelopes import Fact, Message
from covey_services.core import Core
from covey_services.inbox import Inbox, Pending


def _raise(error: Exception) -> None:
    raise error


class Fold:
    """Feeds the log to some cores: fenced, and with each answer paired with its command."""

    def __init__(
        self, cores: Iterable[Core], on_fault: Callable[[Exception], None] = _raise
    ) -> None:
        self.cores = {core.NAME: core for core in cores}
        self.inbox = Inbox()
        self.epochs: dict[str, str] = {}
        self.on_fault = on_fault
        """Hears an exception in a core. If it returns, the rest carries on."""
        self._appliers: dict[type, list[tuple[Core, Callable[[Any, Any], None]]]] = {}
        self._own = {core: core.methods("folds") for core in self.cores.values()}
        for core, methods in self._own.items():
            for kind, method in methods.items():
                self._appliers.setdefault(kind, []).append((core, method))

    def counts(self, message: Message) -> bool:
        """False for what an instance wrote after its successor's marker."""
        if message.epoch is None or type(message.data) is ServiceStarted:
            return True
        return self.epochs.get(message.source or "", message.epoch) == message.epoch

    def apply(self, message: Message, skip: Core | None = None) -> Pending | Fact | None:
        """Fold a message that counts, into every core but `skip`, which has it already.

        Return the command that it opens or closes, or the old answer to a repeated command.
        """
        outcome: Pending | Fact | None = None
        if not isinstance(message, Fact):
            outcome = self.inbox.admit(message)
            if message.job is None:
                return outcome
        elif message.ticket is not None:
            if (outcome := self.inbox.settle(message)) is not None:
                message = structs.replace(message, request=outcome.request)
        elif type(message.data) is ServiceStarted and message.epoch:
            self.epochs[message.source] = message.epoch
        data = message.data
        for core, method in self._appliers.get(type(data), ()):
            if core is not skip:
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
