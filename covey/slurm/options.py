"""Reads options as Slurm does, and remembers where each was given.

Python's `getopt` would do, but before 3.14 it has no options whose value may be left out.
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

from covey_schemas.errors import UsageError
from covey_schemas.validation import nearest

T = TypeVar("T")


class BadOption(UsageError):
    """An option, or its value, that Slurm could not read either."""


class Value(NamedTuple):
    """One option as it was given. `place` is empty for the command line."""

    name: str
    text: str
    place: str = ""

    def __str__(self) -> str:
        return f"{self.place}: " * bool(self.place) + f"--{self.name}" + self._shown

    @property
    def level(self) -> str:
        if not self.place:
            return "command line"
        return "script" if ", line " in self.place else "variables"

    @property
    def _shown(self) -> str:
        return f"={self.text:.80}" if self.text else ""


class Given:
    """Options in the order of their weight: of two with one name, the later counts."""

    def __init__(self, values: Iterable[Value] = ()) -> None:
        self.values = list(values)
        self._last = {value.name: value for value in self.values}

    def __contains__(self, name: str) -> bool:
        return name in self._last

    def __getitem__(self, name: str) -> Value:
        return self._last[name]

    def __iter__(self) -> Iterator[Value]:
        return iter(self._last.values())

    def text(self, name: str, default: str = "") -> str:
        return self[name].text if name in self else default

    def listed(self, name: str) -> list[str]:
        """The items of an option that takes commas, and may be repeated."""
        texts = (value.text for value in self.values if value.name == name)
        return [item for text in texts for item in text.split(",") if item]

    def latest(self, *rivals: str) -> str | None:
        """Which of some options that exclude one another counts."""
        return next((one.name for one in reversed(self.values) if one.name in rivals), None)

    def read(self, name: str, reader: Callable[[str], T]) -> T | None:
        """The value as `reader` takes it. Its UsageError gets the option's name and place."""
        try:
            return reader(self[name].text) if name in self else None
        except UsageError as error:
            raise BadOption(f"{self[name]}: {error}") from None

    def refusal(self, name: str, why: str) -> UsageError:
        return UsageError(f"{self[name]}: {why}")


class Table:
    """A command's options, with spaces between, as in `o,output= hold exclusive? tasks,ntasks=`.

    The last name counts. With `=` it needs a value, and with `?` it may have one attached.
    """

    def __init__(self, text: str) -> None:
        self._options: dict[str, tuple[str, str]] = {}
        for entry in text.split():
            names = entry.rstrip("=?").split(",")
            takes = entry[-1] if entry[-1] in "=?" else ""
            self._options |= dict.fromkeys(names, (names[-1], takes))

    def describe(self, name: str) -> str:
        """As in `-o, --output=VALUE`."""
        letters = (one for one, (to, _) in self._options.items() if to == name and len(one) == 1)
        value = {"=": "=VALUE", "?": "[=VALUE]", "": ""}[self._options[name][1]]
        return "".join(f"-{letter}, " for letter in letters) + f"--{name}{value}"

    @property
    def names(self) -> list[str]:
        return sorted({name for name, _ in self._options.values()})

    def parse(
        self, words: Iterable[str], place: str = "", mixed: bool = False
    ) -> tuple[list[Value], list[str]]:
        """The options, and the other words. Unless `mixed`, the first other word ends them."""
        values, others, rest = list[Value](), list[str](), iter(words)
        try:
            for word in rest:
                if word.startswith("--") and word != "--":
                    values.append(self._long(word[2:], rest, place))
                elif word.startswith("-") and word not in ("-", "--"):
                    values += self._short(word[1:], rest, place)
                else:
                    others += [word] * (word != "--")
                    others += rest if word == "--" or not mixed else ()
        except BadOption as error:
            raise BadOption(f"{place}: " * bool(place) + str(error)) from None
        return values, others

    def _long(self, word: str, rest: Iterator[str], place: str) -> Value:
        typed, equals, text = word.partition("=")
        long = {name: option for name, option in self._options.items() if len(name) > 1}
        meant = {long[typed]} if typed in long else {long[n] for n in long if n.startswith(typed)}
        if not meant:
            hint = nearest(f"--{typed.lower()}", [f"--{name}" for name in self.names])
            raise BadOption(f"unrecognized option {'--' + typed!a:.60}. {hint:.100}")
        if len(meant) > 1:
            some = ", ".join(sorted(f"--{name}" for name, _ in meant)[:8])
            raise BadOption(f"option '--{typed}' is ambiguous. Write one of {some}.")
        ((name, takes),) = meant
        if equals and not takes:
            raise BadOption(f"option '--{name}' takes no value.")
        return Value(name, _next(name, rest) if takes == "=" and not equals else text, place)

    def _short(self, letters: str, rest: Iterator[str], place: str) -> Iterator[Value]:
        for at, letter in enumerate(letters, 1):
            if letter not in self._options:
                raise BadOption(f"unrecognized option {'-' + letter!a}. --help lists them.")
            name, takes = self._options[letter]
            if takes:
                yield Value(
                    name, letters[at:] or (_next(name, rest) if takes == "=" else ""), place
                )
                return
            yield Value(name, "", place)


def _next(name: str, rest: Iterator[str]) -> str:
    if (word := next(rest, None)) is None:
        raise BadOption(f"option '--{name}' needs a value.")
    return word
