"""What a page asks for, and how a long answer is cut into pages."""

from collections.abc import Callable, Sequence
from typing import Annotated, Generic, TypeVar

from msgspec import Meta, Struct

from covey.replay.past import Until, read_until
from covey_schemas.jobs import JobState
from covey_services.read_models import TaskChoice

T = TypeVar("T")
U = TypeVar("U")
Number = Annotated[int, Meta(ge=0, le=1 << 40)]
Seconds = Annotated[float, Meta(ge=0, le=1 << 40)]


class Parameters(Struct, frozen=True):
    """A request's parameters. They are those of the view's link."""

    at: Annotated[str, Meta(max_length=64)] = ""
    q: Annotated[str, Meta(max_length=200)] = ""
    page: Number = 0
    queue: Number = 0
    rack: str | None = None
    state: JobState | None = None
    attempt: Annotated[int, Meta(ge=1)] | None = None
    rank: Number | None = None
    task: Number | None = None
    tasks: TaskChoice | None = None
    task_page: Number = 0
    start: Seconds | None = None
    end: Seconds | None = None
    by: Annotated[str, Meta(max_length=2048)] = "user"
    days: Annotated[int, Meta(ge=1)] | None = None
    idle: Number = 0
    quotas: Number = 0
    usage: Number = 0

    @property
    def until(self) -> Until | None:
        """The moment, read as `covey replay --at` reads it."""
        return read_until(self.at) if self.at else None

    def matches(self, *texts: str | None) -> bool:
        """Whether every word of the search is in one of the texts."""
        whole = "\n".join(filter(None, texts)).casefold()
        return all(word in whole for word in self.q.casefold().split())


class Page(Struct, Generic[T]):
    """Page `page`, from 0, of `total` items."""

    items: list[T]
    page: int
    size: int
    total: int

    def map(self, show: Callable[[T], U]) -> "Page[U]":
        return Page([show(item) for item in self.items], self.page, self.size, self.total)


def paged(items: Sequence[T], page: int, size: int) -> Page[T]:
    """One page. A page past the end is the last."""
    page = min(page, max(0, len(items) - 1) // size)
    return Page(list(items[page * size : (page + 1) * size]), page, size, len(items))
