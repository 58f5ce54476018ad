"""The cluster as it stood, folded from the log by the services' own code."""

from collections.abc import Callable, Iterable
from datetime import datetime
from typing import Generic, TypeVar

import msgspec
from msgspec import Raw, Struct, structs

from covey_schemas import lenient
from covey_schemas.allocations import Ledger
from covey_schemas.base import JOB_DRIVER
from covey_schemas.envelopes import Fact, Message
from covey_schemas.jobs import JobView
from covey_schemas.nodes import NodeView
from covey_schemas.ports import PortsView
from covey_schemas.units import read_moment
from covey_services import snapshot
from covey_services.kernel.inbox import Pending
from covey_services.kernel.integrity import Damage, Integrity
from covey_services.read_models import ReadModel
from covey_services.snapshot import Restorer, Snapshot

Driver = TypeVar("Driver", Raw, Snapshot)

Until = int | datetime
"""An offset or a time."""

Observer = Callable[["Past", Message], None]
"""Called after each message that counts is folded. An answer comes paired with its command."""


def read_until(text: str) -> Until:
    return int(text) if text.strip().isdecimal() else read_moment(text)


class Moment(Struct, frozen=True):
    """Everything at one offset, in the forms that the live services answer with."""

    offset: int
    time: datetime | None
    jobs: list[JobView]
    nodes: list[NodeView]
    devices: Ledger
    ports: PortsView


class _Saved(Struct, Generic[Driver]):
    """The job driver's snapshot, and the other services' states. They share its inbox."""

    driver: Driver
    states: dict[str, Raw]
    time: datetime | None
    count: int
    first: int


class Past(ReadModel):
    """Folds messages up to `until`: an offset, a time, or the end."""

    def __init__(self, until: Until | None = None, observers: Iterable[Observer] = ()):
        super().__init__()
        self.offset = -1
        self.count = 0
        self.restored = False
        self.first = 0
        """The offset at which the log began."""
        self._restorer = Restorer(self.fold, [])
        self.unpaired = 0
        """Answers whose command was not in the log."""
        self.damage: str | None = None
        """The first that was found. From there on, whatever can be read is folded."""
        self._integrity = Integrity(self.fold)
        self.time: datetime | None = None
        self._until = until
        self._observers = list(observers)
        self._undated: list[tuple[int, Message]] = []

    def save(self) -> bytes:
        """A checkpoint, from which `resume` carries on. The state must be whole."""
        driver = b"".join(snapshot.take(self.fold, JOB_DRIVER, self.offset, ""))
        states = {
            name: Raw(msgspec.json.encode(core.state))
            for name, core in self.fold.cores.items()
            if name != JOB_DRIVER
        }
        return msgspec.json.encode(_Saved(Raw(driver), states, self.time, self.count, self.first))

    def resume(self, checkpoint: bytes) -> None:
        """Take the state that `save` gave, in place of all the messages before it."""
        saved = msgspec.json.decode(checkpoint, type=_Saved[Snapshot])
        driver = saved.driver
        others = (structs.replace(driver, service=n, state=s) for n, s in saved.states.items())
        with lenient.accepted():
            Restorer(self.fold, [driver, *others]).reach(driver.offset)
        self.offset, self.time = driver.offset, saved.time
        self.count, self.first = saved.count, saved.first

    def can_reach(self, until: Until) -> bool:
        """Whether `until` is of the same kind as the present one, and no earlier."""
        if isinstance(until, int):
            return isinstance(self._until, int) and self._until <= until
        return isinstance(self._until, datetime) and self._until <= until

    def extend(self, until: Until) -> None:
        """Set a later `until`. Feed it the messages after `offset` next."""
        self._until = until
        self._undated.clear()

    def expect(self, snapshots: Iterable[Snapshot]) -> None:
        """Take the snapshots that stand for the log's lost start."""
        self._restorer = Restorer(self.fold, [*self._restorer.waiting, *snapshots])
        self.restored = bool(self._restorer.waiting)

    def exact_from(self) -> int | None:
        """The offset from which the state is whole, if the replay has not come that far."""
        self._restorer.reach(self.offset)
        return self._restorer.waiting[0].offset if self._restorer.waiting else None

    def feed(self, messages: Iterable[tuple[int, Message]]) -> bool:
        """Fold these messages. False once `until` has been passed."""
        until = self._until
        for offset, message in messages:
            if until is None:
                self._apply(offset, message)
            elif isinstance(until, int):
                if offset > until:
                    return False
                self._apply(offset, message)
            elif not self._feed_by_time(offset, message, until):
                return False
        return True

    def _feed_by_time(self, offset: int, message: Message, until: datetime) -> bool:
        """Only a service's clock ends the replay, since a node's may run ahead."""
        late = isinstance(message, Fact) and message.time > until
        if isinstance(message, Fact) and message.epoch is not None:
            if late:
                return False
            for entry in self._undated:
                self._apply(*entry)
            self._undated.clear()
        elif late or self._undated:
            self._undated.append((offset, message))
            return True
        self._apply(offset, message)
        return True

    def _apply(self, offset: int, message: Message) -> None:
        fold = self.fold
        if self._restorer.waiting:
            self._restorer.reach(offset - 1)
        if offset > self.offset + 1:
            # Past a gap, a core can meet news of things that it never saw.
            self.first = self.first if self.count else offset
            fold.on_fault = lambda error: None
        self.offset = offset
        self.count += 1
        if message.epoch is not None and not self.damage:
            self._check(offset, message)
        if not fold.fence.admits(message):
            return
        outcome = fold.apply(message)
        if type(message) is Fact and message.epoch is not None:
            self.time = message.time
            if outcome is None and message.ticket is not None:
                self.unpaired += 1
        if self._observers:
            if isinstance(message, Fact) and isinstance(outcome, Pending):
                message = structs.replace(message, request=outcome.request)
            for observer in self._observers:
                observer(self, message)

    def _check(self, offset: int, message: Message) -> None:
        try:
            self._integrity.check(offset, message)
        except Damage as damage:
            # Where the log's start is gone, so are commands whose answers remain.
            if not self.first or (self.restored and not self._restorer.waiting):
                self.damage, self.fold.fence.sparse = damage.finding, True
                self.fold.on_fault = lambda error: None

    def moment(self) -> Moment:
        """The whole state."""
        self._restorer.reach(self.offset)
        jobs = [self.view(job, listed=True) for job in self.job_states()]
        return Moment(self.offset, self.time, jobs, self.nodes(), self.devices(), self.ports())
