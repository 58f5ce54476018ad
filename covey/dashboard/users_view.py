"""Users, quotas and accounts at one moment, as `covey quota list` and `covey usage` give them."""

from datetime import UTC, datetime
from typing import Any

from covey.dashboard.parameters import Parameters, paged
from covey.replay.past import Past
from covey_schemas.usage import GetUsage, UsageReport
from covey_schemas.validation import convert
from covey_services.sharing_model import Sharing

_PER_PAGE = 20
_DAY = 86_400


def usage_query(asked: Parameters, now: float) -> GetUsage:
    """The window ends at the moment that is shown."""
    start = now - min(asked.days, now / _DAY) * _DAY if asked.days else None
    since = None if start is None else datetime.fromtimestamp(start, UTC)
    return convert({"by": asked.by, "since": since}, GetUsage)


def users(past: Past, asked: Parameters, now: float, live: UsageReport | None) -> dict[str, Any]:
    """`live` is the running service's report, which has the readings that are not logged yet."""
    sharing, query = Sharing(past.fold), usage_query(asked, now)
    report = live or past.usage(query, now)
    found = [one for one in sharing.users() if asked.matches(one.name, *one.groups)]
    quotas = [
        one for one in sharing.quotas() if not one.name or asked.matches(one.name, *one.members)
    ]
    rows = [row for row in report.rows if asked.matches(row.name)]
    return {
        "users": paged(found, asked.page, _PER_PAGE),
        "quotas": paged(quotas, asked.quotas, _PER_PAGE),
        "usage": {
            "by": query.column,
            "days": asked.days,
            "labels": sharing.label_keys(),
            "rows": paged(rows, asked.usage, _PER_PAGE),
            "resolution": report.resolution,
            "logged": live is None,
        },
    }
