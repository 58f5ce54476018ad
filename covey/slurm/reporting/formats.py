"""Slurm's three ways to ask for columns, and its ways to print them. Users' text stays text."""

import re
import sys
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple

from covey.cli.terminal.text import plain
from covey.slurm.options import BadOption, Given, Table
from covey.slurm.reporting.wording import natural
from covey_schemas.validation import nearest

_LETTER = re.compile(r"%(\.?)([0-9]{0,4})(.?)((?:[^%]|%%)*)", re.DOTALL)
_WORD = re.compile(r"([^:]*)(:(\.?)([0-9]{0,4})(.*))?", re.DOTALL)


class Field(NamedTuple):
    """`names` has spaces between, and one letter among them is for after a `%`.

    `width` is for `print_table`, where a negative one aligns left. `key` orders it, if its text
    does not. Unless it `may_be_cut`, it overflows its column in `print_columns`.
    """

    names: str
    heading: str
    get: Callable[[Any], object]
    width: int = 10
    key: Callable[[Any], Any] | None = None
    may_be_cut: bool = True


class Column(NamedTuple):
    """A `width` of 0 is as wide as each value."""

    field: Field
    width: int = 0
    right: bool = False
    suffix: str = ""

    def text(self, row: object) -> str:
        return plain(str(self.field.get(row)))

    def fitted(self, text: str) -> str:
        if width := self.width:
            text = text[:width].rjust(width) if self.right else text[:width].ljust(width)
        return text + self.suffix

    def cell(self, row: object) -> str:
        text = self.text(row)
        is_whole = len(text) > self.width and not self.field.may_be_cut
        return text + self.suffix if is_whole else self.fitted(text)


class Fields:
    """The fields of one report."""

    def __init__(self, *fields: Field) -> None:
        self.all = fields
        self._named = {
            name.lower() if name[1:] else name: field
            for field in fields
            for name in field.names.split()
        }

    @property
    def names(self) -> list[str]:
        return [name for field in self.all for name in field.names.split() if name[1:]]

    def find(self, name: str, abbreviated: bool = False) -> Field:
        """Raises BadOption. An abbreviation means the first field that begins so."""
        key = name if len(name) == 1 and not abbreviated else name.lower()
        begun = (one for full, one in self._named.items() if abbreviated and full.startswith(key))
        if not key or not (field := self._named.get(key) or next(begun, None)):
            hint = nearest(key, [name.lower() for name in self.names]) if key[1:] else ""
            raise BadOption(f"Invalid field requested: {name!r:.50}. {hint:.100}".rstrip())
        return field

    def by_letter(self, text: str) -> list[Column]:
        """For -o, as in `%.8i %j`."""
        if text.lower() == "%all":
            text = "|".join(f"%{name}" for name in self._named if len(name) == 1)
        before = re.split("%", text.replace("%%", "\0"))[0].replace("\0", "%%")
        columns = [Column(Field("", "", lambda _: ""), suffix=before.replace("%%", "%"))]
        for dot, width, letter, suffix in _LETTER.findall(text, len(before)):
            column = Column(self.find(letter), int(width or 0), bool(dot))
            columns.append(column._replace(suffix=suffix.replace("%%", "%")))
        return columns

    def by_word(self, text: str) -> list[Column]:
        """For -O, as in `JobID:.8,Name`."""
        matches = filter(None, map(_WORD.fullmatch, filter(None, text.split(","))))
        return [
            Column(self.find(m[1].strip()), int(m[4] or 0) if m[2] else 20, bool(m[3]), m[5] or "")
            for m in matches
        ]

    def chosen(self, given: Given, usual: str) -> list[Column]:
        """By the later of -o and -O, or else by the `usual` letters."""
        option = given.latest("format", "Format") or "format"
        read = self.by_word if option == "Format" else self.by_letter
        return given.read(option, read) or self.by_letter(usual)

    def by_name(self, items: Iterable[str]) -> list[Column]:
        """For sacct and sacctmgr, as in `JobName%-30`."""
        columns = []
        for item in filter(None, map(str.strip, items)):
            name, percent, width = item.partition("%")
            if percent and not re.fullmatch("[-+]?[0-9]{1,4}", width):
                raise BadOption(f"{item!r:.50} has no width of up to 9999. Write JobName%30.")
            field = self.find(name, abbreviated=True)
            signed = int(width or 0) or field.width
            columns.append(Column(field, abs(signed), signed > 0, " "))
        return columns

    def sort(self, rows: list[Any], order: str) -> None:
        """In place, as in `P,-t`."""
        for item in reversed(order.replace("#", "").split(",")):
            field = self.find(item.strip().lstrip("+-"))
            key = field.key or (lambda row, get=field.get: natural(str(get(row))))  # type: ignore[misc]
            rows.sort(key=key, reverse=item.startswith("-"))


def print_lines(lines: Iterable[str]) -> None:
    sys.stdout.write("".join(f"{line}\n" for line in lines))


def print_columns(columns: list[Column], rows: Iterable[object], given: Given) -> None:
    """As squeue and sinfo do."""
    if "noheader" not in given:
        print("".join(column.fitted(column.field.heading) for column in columns))
    print_lines("".join([column.cell(row) for column in columns]) for row in rows)


def print_table(columns: list[Column], rows: Iterable[object], given: Given) -> None:
    """As sacct and sacctmgr do. A `|` in a value is spelled out, so that it parts no fields."""
    head = [] if "noheader" in given else [[column.field.heading for column in columns]]
    cells = ([column.text(row) for column in columns] for row in rows)
    if parsable := given.latest("parsable", "parsable2"):
        between = given.text("delimiter") or "|"
        end = between * (parsable == "parsable")
        lines = ([text.replace("|", "\\x7c") for text in line] for line in (*head, *cells))
        print_lines(between.join(line) + end for line in lines)
        return
    head += [["-" * column.width for column in columns]] if head else []
    print_lines("".join(map(Column.fitted, columns, line)) for line in head)
    print_lines("".join(map(_marked, columns, line)) for line in cells)


def _marked(column: Column, text: str) -> str:
    return column.fitted(text if len(text) <= column.width else text[: column.width - 1] + "+")


def print_record(lines: Sequence[dict[str, object]], on_one_line: bool) -> None:
    """As scontrol does. What is None is left out."""
    items = ([f"{k}={v}" for k, v in line.items() if v is not None] for line in lines)
    texts = [plain(" ".join(line)) for line in items if line]
    print(" ".join(texts) if on_one_line else "\n   ".join(texts) + "\n")


def print_help(usage: str, options: Table, fields: Fields | None = None) -> int:
    print_lines([f"Usage: {usage}", "", *(f"  {options.describe(n)}" for n in options.names)])
    if fields:
        print("\nFields:")
        for field in fields.all:
            print("  " + ", ".join("%" * (len(name) == 1) + name for name in field.names.split()))
    return 0
