"""What admins set for the queue: quotas, and the cluster's settings."""

from typing import Annotated, ClassVar, Literal

from msgspec import Meta, Struct

from covey_schemas import base
from covey_schemas.allocations import Priority
from covey_schemas.base import Command, Event, Label, Query, Record, check
from covey_schemas.errors import Code, Rejected, UsageError
from covey_schemas.lenient import at_the_door
from covey_schemas.senders import Role, Sender
from covey_schemas.units import Duration, format_duration, seconds
from covey_schemas.validation import nearest

Scope = Literal["user", "group", "default"]
Field = Literal["gpus", "cpus", "jobs", "guarantee", "share", "max_time", "max_priority"]
Whose = Annotated[str, Meta(min_length=1, max_length=1024)]
_Amount = Annotated[float, Meta(ge=0, le=1_000_000_000)]
OFF = "off"


class Quota(Record, frozen=True):
    """One user's, one group's, or the default for each user. What is null is not set."""

    scope: Scope
    name: str | None = None
    gpus: float | None = None
    cpus: float | None = None
    jobs: int | None = None
    guarantee: float | None = None
    share: float | None = None
    max_time: float | None = None
    max_priority: int | None = None
    members: list[str] = []


class _OfQuota(Command, frozen=True):
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    user: Whose | None = None
    group: Whose | None = None
    default: bool = False

    @property
    def scope(self) -> Scope:
        return "user" if self.user else "group" if self.group else "default"

    @at_the_door
    def __post_init__(self) -> None:
        if bool(self.user) + bool(self.group) + self.default != 1:
            raise UsageError("give exactly one of user, group and default.")


class SetQuota(_OfQuota, frozen=True):
    """Set some fields of a quota. The others stay as they are."""

    TYPE: ClassVar = "quota.set"
    gpus: _Amount | None = None
    cpus: _Amount | None = None
    jobs: Annotated[int, Meta(ge=0, le=1_000_000_000)] | None = None
    """How many may run at once. Each running task of an array counts."""
    guarantee: _Amount | None = None
    """GPUs that others may use only until they are wanted."""
    share: Annotated[float, Meta(ge=0.001, le=1_000_000)] | None = None
    """Recent use is divided by it. The default is 1."""
    max_time: Duration | None = None
    max_priority: Priority | None = None
    members: Annotated[list[Whose], Meta(max_length=10_000)] | None = None
    unset: Annotated[list[Field], Meta(max_length=16)] = []
    """Fields to take away. One that is also given gets that value."""

    @at_the_door
    def __post_init__(self) -> None:
        super().__post_init__()
        if check("max_time", seconds, self.max_time) == 0:
            raise UsageError("max_time: 0 leaves no time to run. To stop new jobs, allow 0 jobs.")
        if self.members is not None and not self.group:
            raise UsageError("members: only a group has members.")


class ClearQuota(_OfQuota, frozen=True):
    """Remove a quota."""

    TYPE: ClassVar = "quota.clear"


class QuotaChanged(Event, frozen=True):
    """A quota as it now stands."""

    TYPE: ClassVar = "quota.changed"
    quota: Quota


class QuotaCleared(Event, frozen=True):
    """The quota is gone."""

    TYPE: ClassVar = "quota.cleared"
    scope: Scope
    name: str | None = None


class QuotaView(Quota, frozen=True):
    """A quota, and what its user or its group's members hold now."""

    gpus_used: float = 0
    cpus_used: float = 0
    jobs_running: int = 0


class ListQuotas(Query[list[QuotaView]], frozen=True):
    """Ask for every quota."""

    TYPE: ClassVar = "quota.list"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    REPLY: ClassVar = "quota.views"
    RETURNS: ClassVar = list[QuotaView]


class Quotas(Struct, omit_defaults=True):
    """All of them, as a service folds them."""

    default: Quota | None = None
    users: dict[str, Quota] = {}
    groups: dict[str, Quota] = {}

    def get(self, scope: Scope, name: str | None) -> Quota | None:
        named = self.users if scope == "user" else self.groups
        return self.default if scope == "default" else named.get(name or "")

    def apply(self, event: QuotaChanged | QuotaCleared) -> None:
        quota = event.quota if isinstance(event, QuotaChanged) else None
        about = event.quota if isinstance(event, QuotaChanged) else event
        named = self.users if about.scope == "user" else self.groups
        if about.scope == "default":
            self.default = quota
        elif quota is not None:
            named[about.name or ""] = quota
        else:
            named.pop(about.name or "", None)

    def groups_of(self, user: str) -> list[Quota]:
        return [group for group in self.groups.values() if user in group.members]

    def of(self, user: str) -> Quota:
        """What holds for a user alone. Their groups' amounts also bind all members together.

        Each field is their own, or else the default's. For the share, the time limit and the
        priority, the most that one of their groups gives comes in between.
        """
        own, default = self.users.get(user) or _NONE, self.default or _NONE
        if not (groups := self.groups_of(user)) and own is default:
            return Quota("user", user)

        def first(field: str, among: list[Quota]) -> float | None:
            given = [value for one in among if (value := getattr(one, field)) is not None]
            found = getattr(own, field), max(given, default=None), getattr(default, field)
            return next((value for value in found if value is not None), None)

        amounts = {field: first(field, []) for field in ("gpus", "cpus", "jobs", "guarantee")}
        rights = {field: first(field, groups) for field in ("share", "max_time", "max_priority")}
        return Quota("user", user, **amounts, **rights)  # type: ignore[arg-type]

    def check(
        self,
        sender: Sender | None,
        user: str | None,
        priority: int | None,
        time_limit: Duration | None,
    ) -> float | None:
        """The longest time limit that a user may have. Raises Rejected if they ask for too much."""
        user = (sender.user if sender else user) or ""
        quota = self.of(user)
        whose = f"{user}'s quota" if user else "the default quota"
        highest = quota.max_priority
        if highest is None and sender is not None and sender.role != Role.ADMIN:
            highest = 0
        if highest is not None and priority is not None and priority > highest:
            remedy = "Lower it, or ask an admin for `covey quota set --max-priority`."
            message = f"the priority {priority} is above {highest}, the highest in {whose}."
            raise Rejected(Code.QUOTA, f"{message} {remedy}")
        if quota.max_time and time_limit is not None and seconds(time_limit) > quota.max_time:
            asked, most = format_duration(seconds(time_limit)), format_duration(quota.max_time)
            message = f"the time limit {asked} is above {most}, the longest in {whose}."
            raise Rejected(Code.QUOTA, f"{message} Lower it, or ask an admin to raise the quota.")
        return quota.max_time


_NONE = Quota("default")


class Config(Record, frozen=True, rename="kebab"):
    """The cluster's settings, with durations in seconds. Null is off."""

    queue: Literal["fair", "fifo"] = "fair"
    preempt_after: float = 600
    hold_after: float = 86_400
    idle_gpu_warn: float | None = None
    idle_gpu_stop: float | None = None
    resize_after: float = 30


class SetConfig(Command, frozen=True):
    """Change one setting."""

    TYPE: ClassVar = "config.set"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    key: Label
    value: Label | float

    def change(self) -> dict[str, object]:
        """The field of `Config`, with its new value. Raises UsageError."""
        key, value = self.key.strip().lower().replace("_", "-"), str(self.value).strip().lower()
        if key not in Config.__struct_encode_fields__:
            hint = nearest(key, Config.__struct_encode_fields__)
            raise UsageError(f"there is no setting `{self.key:.64}`. {hint}")
        field = key.replace("-", "_")
        if key == "queue":
            if value not in ("fair", "fifo"):
                raise UsageError(f"queue: `{value:.64}` is neither fair nor fifo.")
            return {field: value}
        if key.startswith("idle-gpu"):
            return {field: None if value == OFF else check(key, seconds, value) or None}
        return {field: check(key, seconds, value)}

    @at_the_door
    def __post_init__(self) -> None:
        self.change()


class ConfigChanged(Event, frozen=True):
    """All the settings as they now stand."""

    TYPE: ClassVar = "config.changed"
    config: Config


class ListConfig(Query[Config], frozen=True):
    """Ask for the settings."""

    TYPE: ClassVar = "config.list"
    SERVICE: ClassVar = base.DEVICE_SCHEDULER
    REPLY: ClassVar = "config.view"
    RETURNS: ClassVar = Config
