"""sacctmgr: lists users, accounts and associations, which are covey's quotas. It changes none."""

from collections.abc import Callable
from typing import NamedTuple

from covey.client.cluster import AsyncCluster
from covey.client.finding import own_user
from covey.slurm.main import connected
from covey.slurm.options import BadOption, Given, Table
from covey.slurm.reporting import formats
from covey.slurm.reporting.formats import Field, Fields
from covey.slurm.reporting.job_fields import CLUSTER
from covey.slurm.reporting.wording import clock, pairs
from covey_schemas.errors import UsageError
from covey_schemas.quotas import Quota, QuotaChanged, Quotas

OPTIONS = Table(
    "s,associations h,help i,immediate n,noheader p,parsable P,parsable2 Q,quiet r,readonly"
)
_LIMITS = "Partition,Share,MaxJobs,GrpJobs,GrpTRES,MaxWall,QOS"
_FORMATS = {
    "users": ("User,DefaultAccount,AdminLevel", f",Cluster,Account,{_LIMITS}"),
    "accounts": ("Account,Description,Organization", f",Cluster,User,{_LIMITS}"),
    "associations": (f"Cluster,Account,User,{_LIMITS}", ""),
    "clusters": ("Cluster", ""),
    "qos": ("Name", ""),
}
"""With what their associations add."""


class Association(NamedTuple):
    """A user in an account, or just one of the two."""

    account: str
    user: str
    quota: Quota


def _field(
    names: str, width: int, get: Callable[[Association], object], heading: str = ""
) -> Field:
    return Field(names, heading or names.split()[0], get, width)


def _tres(one: Association) -> str:
    amounts = {"cpu": one.quota.cpus, "gres/gpu": one.quota.gpus}
    return pairs({name: f"{n:g}" for name, n in amounts.items() if n is not None})


def _jobs(one: Association, of_user: bool) -> object:
    return "" if one.quota.jobs is None or bool(one.user) != of_user else one.quota.jobs


_UNKNOWN = """Partition Priority ParentName GrpSubmit GrpWall GrpTRESMins GrpTRESRunMins MaxTRES
MaxTRESPerNode MaxTRESPerUser MaxTRESMins MaxSubmitJobs MaxNodes MaxCPUs DefaultQOS"""
FIELDS = Fields(
    _field("Account Acct", 10, lambda one: one.account),
    _field("User", 10, lambda one: one.user),
    _field("Cluster", 10, lambda _: CLUSTER),
    _field("Name", 10, lambda one: one.user or one.account or "normal"),
    _field("DefaultAccount", 10, lambda _: "", "Def Acct"),
    _field("AdminLevel", 9, lambda _: "", "Admin"),
    _field("Description", 20, lambda one: one.account, "Descr"),
    _field("Organization", 20, lambda one: one.account, "Org"),
    _field("Share FairShare", 9, lambda one: f"{one.quota.share or 1:g}"),
    _field("GrpJobs", 7, lambda one: _jobs(one, of_user=False)),
    _field("MaxJobs", 7, lambda one: _jobs(one, of_user=True)),
    _field("GrpTRES", 13, _tres),
    _field("MaxWall", 11, lambda one: clock(one.quota.max_time, "")),
    _field("QOS", 20, lambda _: "normal"),
    *(_field(name, max(10, len(name)), lambda _: "") for name in _UNKNOWN.split()),
)


def main(arguments: list[str]) -> int:
    values, words = OPTIONS.parse(arguments, mixed=True)
    if "help" in (given := Given(values)):
        usage = (
            f"sacctmgr [OPTIONS] list {'|'.join(_FORMATS)} [NAME] [user=U] [account=A] [format=F]"
        )
        return formats.print_help(usage, OPTIONS, FIELDS)
    if not words or words[0].lower() not in ("list", "show"):
        raise UsageError(
            "it can only `list`. Accounts are groups, which `covey quota set` changes."
        )
    typed = "".join(words[1:2]).lower()
    if not (subject := next((one for one in _FORMATS if typed and one.startswith(typed)), None)):
        raise BadOption(f"{typed!r:.60} cannot be listed. Write one of {', '.join(_FORMATS)}.")
    terms = _read_terms(subject, words[2:])
    joined = "associations" in given or "withassoc" in terms
    usual, more = _FORMATS[subject]
    columns = FIELDS.by_name(terms.get("format") or (usual + more * joined).split(","))
    rows = associations(subject, joined, *connected(_fetch), terms)
    formats.print_table(columns, rows, given)
    return 0


def _read_terms(subject: str, words: list[str]) -> dict[str, list[str]]:
    terms: dict[str, list[str]] = {}
    for word in words:
        key, equals, text = word.partition("=")
        if not equals and word.lower() in ("where", "tree", "withassoc"):
            terms[word.lower()] = []
            continue
        key, text = (key.lower().removesuffix("s"), text) if equals else ("name", word)
        if key not in ("name", "user", "account", "cluster", "format"):
            raise BadOption(f"{word!r:.60} is unknown. Write user=, account= or format=.")
        key = {"accounts": "account"}.get(subject, "user") if key == "name" else key
        terms.setdefault(key, []).extend(text.split(","))
    return terms


async def _fetch(cluster: AsyncCluster) -> tuple[Quotas, str]:
    quotas = Quotas()
    for quota in await cluster.quotas():
        quotas.apply(QuotaChanged(quota))
    return quotas, own_user(cluster.link)


def associations(
    subject: str, joined: bool, quotas: Quotas, me: str, terms: dict[str, list[str]]
) -> list[Association]:
    """The users are the caller, and those that a quota names."""
    if subject in ("clusters", "qos"):
        return [Association("", "", quotas.default or Quota("default"))]
    users = sorted({me, *quotas.users, *(u for g in quotas.groups.values() for u in g.members)})
    rows = [Association(name, "", group) for name, group in quotas.groups.items()]
    for user in users:
        accounts = [group.name or "" for group in quotas.groups_of(user)] or [""]
        rows += [Association(account, user, quotas.of(user)) for account in accounts]
    rows = [
        row
        for row in rows
        if row.user in terms.get("user", [row.user])
        and row.account in terms.get("account", [row.account])
        and {"users": row.user, "accounts": row.account}.get(subject, True)
    ]
    rows.sort(key=lambda row: (row.user, row.account) if subject == "users" else row[:2])
    if joined or subject == "associations":
        return rows
    if subject == "users":
        return list({row.user: row._replace(account="") for row in rows}.values())
    return [
        Association(name, "", quotas.groups[name])
        for name in dict.fromkeys(r.account for r in rows)
    ]
