"""What a page asks for, and how a long answer is cut into pages."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Annotated, Generic, TypeVar

import msgspec
from msgspec import Meta, Struct, inspect

from covey.replay.past import Until, read_until
from covey_schemas.errors import UsageError
from covey_schemas.jobs import JobState
from covey_services.read_models import TaskChoice

T = TypeVar("T")
U = TypeVar("U")
S = TypeVar("S", bound=Struct)
Number = Annotated[int, Meta(ge=0, le=1 << 40)]
Seconds = Annotated[float, Meta(ge=0, le=1 << 40)]


class Parameters(Struct, frozen=True):
    """A request's parameters. They are those of the view's link."""

    at: Annotated[str, Meta(max_length=64)] = ""
    q: Annotated[str, Meta(max_length=200)] = ""
    page: Number = 0
    queue: Number = 0
    rack: str | None = None
    node: str | None = None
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
        try:
            return read_until(self.at) if self.at else None
        except UsageError:
            forms = "an offset such as 462, 07:22:24, 2h, 2025-06-30 or 2025-06-30T14:00"
            raise UsageError(f"{self.at!r:.50} is not a moment. Write {forms}.") from None

    def matches(self, *texts: str | None) -> bool:
        """Whether every word of the search is in one of the texts."""
        whole = "\n".join(filter(None, texts)).casefold()
        return all(word.search(whole) for word in _words(self.q))


@lru_cache(maxsize=16)
def _words(search: str) -> list[re.Pattern[str]]:
    """A number is matched whole, so `gpu-1` is not in `gpu-10`."""
    patterns = []
    for word in search.casefold().split():
        before, after = r"(?<!\d)" * word[0].isdigit(), r"(?!\d)" * word[-1].isdigit()
        patterns.append(re.compile(before + re.escape(word) + after))
    return patterns


def read_parameters(query: Mapping[str, str], kind: type[S]) -> S:
    """The parameters in an address. People edit those, so a bad one is explained in their terms."""
    for field in msgspec.structs.fields(kind):
        if (text := query.get(field.name)) is not None:
            try:
                msgspec.convert(text, field.type, strict=False)
            except msgspec.ValidationError:
                problem = f"the address has {field.name}={text:.40}, but {field.name} must be"
                raise UsageError(f"{problem} {_wanted(inspect.type_info(field.type))}.") from None
    return msgspec.convert(dict(query), kind, strict=False)


def _wanted(info: inspect.Type) -> str:
    match info:
        case inspect.UnionType():
            return _wanted(info.types[0])
        case inspect.LiteralType():
            return f"one of {', '.join(map(str, info.values))}"
        case inspect.IntType():
            return f"a whole number, from {info.ge or 0} on"
        case inspect.FloatType():
            return "a time in seconds since 1970"
        case inspect.StrType(max_length=int(most)):
            return f"at most {most} characters long"
    return "as the page's own links give it"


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
