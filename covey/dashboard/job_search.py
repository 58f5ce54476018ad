"""The search of the jobs list: words and `field:value` terms, all of which must match."""

import re
from collections.abc import Callable, Iterable
from fnmatch import fnmatchcase
from typing import get_args

from covey.replay.past import Past
from covey_schemas.jobs import JobState, SubmitJob

_TERM = re.compile(r'(?:[^\s"]|"[^"]*"?)+')
_FIELDS = ("id", "name", "user", "label", "node", "state")
_STATES = get_args(JobState)


class Search:
    """Case does not count. Double quotes keep spaces within a term."""

    def __init__(self, text: str) -> None:
        self._fields: list[tuple[str, str]] = []
        self._words: list[Callable[[str, str], bool]] = []
        for quoted in _TERM.findall(text.casefold()):
            term = quoted.replace('"', "")
            field, colon, value = term.partition(":")
            if not (colon and field in _FIELDS) or quoted.startswith('"'):
                self._words.append(_word(term))
            elif value:
                self._fields.append((field, value.replace("[", "[[]")))

    @property
    def hint(self) -> str | None:
        """Why it can match nothing, if that is plain."""
        for field, value in self._fields:
            if field == "state" and not _any(_STATES, value):
                return f"There is no state {value}. Give one of {', '.join(_STATES)}."
        return None

    def among(self, past: Past, known: dict[str, JobState]) -> dict[str, JobState]:
        """Those of the `known` jobs that match."""

        def matches(job: str, spec: SubmitJob) -> bool:
            values: dict[str, Callable[[], Iterable[str]]] = {
                "id": lambda: [job],
                "name": lambda: [spec.name or ""],
                "user": lambda: [spec.user or ""],
                "label": lambda: [*spec.labels, *_labels(spec)],
                "node": lambda: past.nodes_of(job),
                "state": lambda: [known[job]],
            }
            if not all(_any(values[field](), value) for field, value in self._fields):
                return False
            text = _text(spec) if self._words else ""
            return all(word(job.casefold(), text) for word in self._words)

        return past.job_states(matches) if self._fields or self._words else known


def _any(values: Iterable[str], pattern: str) -> bool:
    return any(fnmatchcase(value.casefold(), pattern) for value in values)


def _labels(spec: SubmitJob) -> list[str]:
    return [f"{key}={value}" for key, value in spec.labels.items()]


def _text(spec: SubmitJob) -> str:
    commands = [spec.command, *(role.command or [] for role in spec.roles.values())]
    texts = spec.name or "", spec.user or "", *map(" ".join, commands), *_labels(spec)
    return "\n".join(texts).casefold()


def _word(word: str) -> Callable[[str, str], bool]:
    """A test of an id and a text. Only whole words match an id, a number or `key=value`."""
    escaped = re.escape(word)
    whole = re.compile(rf"(?<!\w){escaped}(?!\w)")
    if word.isdecimal():
        pattern = re.compile(rf"(?<![\w.]){escaped}(?!\w|\.\d)")
    elif "=" in word.strip("="):
        pattern = re.compile(rf"(?<!\w){escaped}(?![\w.-])")
    else:
        pattern = re.compile(escaped + r"(?!\d)" * word[-1:].isdecimal())
    return lambda job, text: bool(whole.search(job) or pattern.search(text))
