"""`covey quota` and `covey config`: what admins set for the queue."""

from typing import Annotated

import msgspec

from covey.cli.command import command_group
from covey.cli.connecting import connected
from covey.cli.parameters import AsJson, argument, option, spelled, switch
from covey.cli.terminal.text import format_table, print_json, remark, shorten
from covey_schemas.errors import UsageError
from covey_schemas.quotas import OFF, ClearQuota, QuotaChanged, QuotaView, SetConfig, SetQuota
from covey_schemas.units import format_duration
from covey_schemas.validation import convert, nearest

quota = command_group("quota", "Set, list or clear the quotas of users and groups.")
config = command_group("config", "Set or list the cluster's settings.")

_User = Annotated[str | None, spelled("--user", metavar="NAME", help="One user's quota.")]
_Group = Annotated[str | None, option("NAME", "A group's, which its members share.")]
_Default = Annotated[bool, switch("--default", "Each user's, where they have none of their own.")]


def _whose(user: str | None, group: str | None, default: bool) -> dict[str, object]:
    if bool(user) + bool(group) + default != 1:
        raise UsageError("give one of --user NAME, --group NAME and --default.")
    return {"user": user, "group": group, "default": default}


@quota.command("set")
def set_quota(
    user: _User = None,
    group: _Group = None,
    default: _Default = False,
    gpus: Annotated[float | None, option("N", "The most GPUs held at once.")] = None,
    cpus: Annotated[float | None, option("N", "The most cores held at once.")] = None,
    jobs: Annotated[int | None, option("N", "The most jobs and tasks that run at once.")] = None,
    guarantee: Annotated[
        float | None, option("GPUS", "So many are lent only while unused.")
    ] = None,
    share: Annotated[float | None, option("W", "The weight in the queue. Default: 1.")] = None,
    max_time: Annotated[str | None, option("TIME", "The longest time limit.")] = None,
    max_priority: Annotated[int | None, option("N", "The highest priority.")] = None,
    members: Annotated[str | None, option("USER,...", "All of a group's members.")] = None,
    unset: Annotated[list[str] | None, option("FIELD", "Take away one, such as gpus.")] = None,
) -> None:
    """Change the fields that are given, and keep the others."""
    whose = _whose(user, group, default)
    names = None if members is None else list(filter(None, map(str.strip, members.split(","))))
    amounts = {"gpus": gpus, "cpus": cpus, "jobs": jobs, "guarantee": guarantee}
    given = amounts | {"share": share, "max_time": max_time, "max_priority": max_priority}
    fields = [field.strip("- ").lower().replace("-", "_") for field in unset or ()]
    if unknown := [field for field in fields if field not in given]:
        raise UsageError(f"--unset: there is no field `{unknown[0]}`. {nearest(unknown[0], given)}")
    if names is None and not fields and all(value is None for value in given.values()):
        raise UsageError("nothing is set. Give a field, such as --gpus 8.")
    command = convert({**whose, **given, "members": names, "unset": fields}, SetQuota)
    changed = connected(lambda cluster: cluster.send(command))
    if group and isinstance(changed, QuotaChanged) and not changed.quota.members:
        remark(f"the group {group} has no members, so it binds nobody. Give --members.")


@quota.command("clear")
def clear_quota(user: _User = None, group: _Group = None, default: _Default = False) -> None:
    """Remove a quota, and a group with it."""
    command = convert(_whose(user, group, default), ClearQuota)
    connected(lambda cluster: cluster.send(command))


@quota.command("list")
def list_quotas(as_json: AsJson = False) -> None:
    """Show every quota, and what is held under it."""
    views = connected(lambda cluster: cluster.quotas())
    if as_json:
        print_json(views)
    elif views:
        heading = "SCOPE NAME GPUS CPUS JOBS GUARANTEE SHARE MAX-TIME MAX-PRIORITY MEMBERS"
        print(format_table([heading.split(), *map(_row, views)]))
    else:
        remark("there are no quotas")


def _row(view: QuotaView) -> list[object]:
    pairs = (view.gpus_used, view.gpus), (view.cpus_used, view.cpus), (view.jobs_running, view.jobs)
    amounts = [
        most if most is None else f"{used:g} of " * bool(view.name) + f"{most:g}"
        for used, most in pairs
    ]
    weights = [None if value is None else f"{value:g}" for value in (view.guarantee, view.share)]
    longest = view.max_time and format_duration(view.max_time)
    members = shorten(",".join(view.members), 60)
    return [view.scope, view.name, *amounts, *weights, longest, view.max_priority, members]


@config.command("set")
def set_config(
    key: Annotated[str, argument(metavar="KEY", help="One that `list` shows.")],
    value: Annotated[str, argument(metavar="VALUE", help="fair, fifo, a time, or off.")],
) -> None:
    """Change one setting."""
    command = convert({"key": key, "value": value}, SetConfig)
    connected(lambda cluster: cluster.send(command))


@config.command("list")
def list_config(as_json: AsJson = False) -> None:
    """Show the settings."""
    settings = connected(lambda cluster: cluster.config())
    if as_json:
        print_json(settings)
        return
    rows = [[key, _value(value)] for key, value in msgspec.to_builtins(settings).items()]
    print(format_table([["KEY", "VALUE"], *rows]))


def _value(value: str | float | None) -> str:
    return OFF if value is None else value if isinstance(value, str) else format_duration(value)
