"""The options by which `jobs` and `cancel` choose jobs."""

from dataclasses import astuple, dataclass
from typing import Annotated, Any

from covey.cli.parameters import complete_node, spelled, switch
from covey.client.finding import JobFilters, own_user
from covey.client.link import Link
from covey_schemas.errors import UsageError


def _filter(name: str, metavar: str, text: str, **settings: Any) -> Any:
    return spelled(name, metavar=metavar, help=text, **settings)


Mine = Annotated[bool, switch("--mine", "Only your own jobs.")]
User = Annotated[str | None, _filter("--user", "USER", "Only this user's.")]
Named = Annotated[str | None, _filter("--name", "NAME", "Only those with this name.")]
Labels = Annotated[
    list[str] | None, _filter("--label", "KEY=VALUE", "Only those with this label. Repeatable.")
]
OnNode = Annotated[
    str | None, _filter("--node", "NODE", "Only those on this node.", autocompletion=complete_node)
]


@dataclass(frozen=True)
class Selection:
    """The filters as typed. An empty one, as from an unset variable, is refused, not ignored."""

    mine: bool
    user: str | None
    name: str | None
    labels: list[str] | None
    node: str | None

    def __post_init__(self) -> None:
        for flag, value in (("--user", self.user), ("--name", self.name), ("--node", self.node)):
            if value == "":
                raise UsageError(f"{flag}: it is empty. Give a value, or leave it out.")
        if self.mine and self.user:
            raise UsageError("--mine and --user each name a user. Give one.")
        self._labels()

    def __bool__(self) -> bool:
        return any(astuple(self))

    def filters(self, link: Link) -> JobFilters:
        user = own_user(link) if self.mine else self.user
        return JobFilters(user=user, name=self.name, labels=self._labels(), node=self.node)

    def _labels(self) -> dict[str, str]:
        labels: dict[str, str] = {}
        for pair in self.labels or ():
            key, equals, value = pair.partition("=")
            if not (key and equals):
                raise UsageError(f"--label: {pair!r:.50} is not KEY=VALUE.")
            if labels.setdefault(key, value) != value:
                raise UsageError(f"--label: no job has two values of {key!r:.50}. Give one.")
        return labels
