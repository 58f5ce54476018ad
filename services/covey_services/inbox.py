"""Which commands still await their answer, and which answers a repeat would get again."""

from collections import OrderedDict

from msgspec import Struct, structs

from covey_schemas import limits
from covey_schemas.base import JOB_DRIVER
from covey_schemas.calls import NO_ID
from covey_schemas.catalog import COMMANDS
from covey_schemas.cluster import CommandRejected
from covey_schemas.envelopes import Fact, ReplyTo, Request
from covey_schemas.errors import Code

_MOST_REPLIES = 8


class Pending(Struct, gc=False):
    """An unanswered command, and everyone who has sent it."""

    request: Request
    replies: list[ReplyTo]


class Seen(Struct, gc=False):
    """The command that an id stands for, and its answer once there is one."""

    ticket: str
    answer: Fact | None = None


def owner(kind: str) -> str:
    """The service that answers a type of command. The job driver rejects unknown types."""
    return COMMANDS[kind].SERVICE if kind in COMMANDS else JOB_DRIVER


class Inbox:
    """It changes only in the log's order, so every reader holds the same one."""

    def __init__(self) -> None:
        self.pending: dict[str, Pending] = {}
        self.seen: OrderedDict[str, Seen] = OrderedDict()

    def admit(self, request: Request) -> Pending | Fact | None:
        """Take a command. Return it if it is new, or its old answer if it repeats one."""
        replies = [request.reply] if request.reply else []
        if (pending := self.pending.get(request.ticket)) is not None:
            others = [reply for reply in pending.replies if reply != request.reply]
            pending.replies = (others + replies)[-_MOST_REPLIES:]
            return None
        if request.job is None and not request.id.startswith(NO_ID):
            seen = self.seen.get(request.id)
            if seen is None:
                self._remember(request.id, Seen(request.ticket))
            elif seen.ticket == request.ticket:
                return seen.answer
            else:
                message = f"the id {request.id} was already used for other data. Use a new id."
                request = structs.replace(request, data=CommandRejected(Code.ID_CONFLICT, message))
        pending = self.pending[request.ticket] = Pending(request, replies)
        return pending

    def settle(self, answer: Fact) -> Pending | None:
        """Take an answer, and return the command that it closes."""
        pending = self.pending.pop(answer.ticket or "", None)
        if pending is not None and (request := pending.request).job is None:
            seen = self.seen.get(request.id)
            if not request.id.startswith(NO_ID) and (not seen or seen.ticket == request.ticket):
                self._remember(request.id, Seen(request.ticket, answer))
        return pending

    def _remember(self, command_id: str, seen: Seen) -> None:
        self.seen[command_id] = seen
        self.seen.move_to_end(command_id)
        if len(self.seen) > limits.REPEAT_WINDOW:
            self.seen.popitem(last=False)
