"""sacct: lists jobs, also after their end."""

import os
from datetime import datetime

from covey.client.cluster import AsyncCluster
from covey.slurm.main import connected
from covey.slurm.options import BadOption, Given, Table
from covey.slurm.reporting import formats, selecting
from covey.slurm.reporting.job_fields import accounting
from covey.slurm.reporting.rows import Row, read_states
from covey.slurm.reporting.wording import read_moment
from covey_schemas.errors import UsageError

OPTIONS = Table(
    "A,accounts,account= X,allocations L,allclusters a,allusers array b,brief M,cluster,clusters="
    " delimiter= D,duplicates E,endtime= federation o,fields,format= h,help e,helpformat"
    " j,job,jobs= local l,long name= noconvert N,nodelist= n,noheader p,parsable P,parsable2"
    " r,partition= q,qos= S,starttime= s,state= u,uid,users,user= units= W,wckeys,wckey="
)
_FORMATS = {
    "": "JobID,JobName,Partition,Account,AllocCPUS,State,ExitCode",
    "brief": "JobID,State,ExitCode",
    "long": "JobID,JobIDRaw,JobName,Partition,NTasks,AllocCPUS,Elapsed,State,ExitCode,ReqMem,"
    "ReqTRES,AllocTRES",
}


def main(arguments: list[str]) -> int:
    values, words = OPTIONS.parse(arguments, mixed=True)
    given = Given(values)
    fields = accounting(given.read("units", _read_unit) or "M" * ("noconvert" in given))
    if "help" in given:
        return formats.print_help("sacct [OPTIONS]", OPTIONS, fields)
    if "helpformat" in given:
        formats.print_lines(sorted(fields.names))
        return 0
    if words:
        raise BadOption(f"{words[0]!r:.60} is no option. Give jobs after -j, with commas.")
    style = given.latest(*_FORMATS) or ""
    usual = _FORMATS[style] if style else os.environ.get("SACCT_FORMAT") or _FORMATS[""]
    names = given.listed("format")
    columns = fields.by_name([*usual.split(","), *names] if style or not names else names)
    rows = _rows(given)
    formats.print_table(columns, rows, given)
    return 0


def _rows(given: Given) -> list[Row]:
    filters, asked = selecting.Filters(given), selecting.read_ids(given.listed("jobs"))
    states, by_id = given.read("state", read_states), "jobs" in given
    since = given.read("starttime", read_moment) or (None if by_id else read_moment("midnight"))
    until = given.read("endtime", read_moment)
    if since and until and until < since:
        raise given.refusal("endtime", "it is before the start. Give an earlier -S.")
    steps: dict[str, str | None] = {}

    async def fetch(cluster: AsyncCluster) -> list[Row]:
        await filters.prepare(cluster, own=not (by_id or "allusers" in given or os.getuid() == 0))
        if by_id:
            chosen = selecting.merged(await selecting.look_up(cluster, asked))
            chosen.sort(key=lambda one: one.view.submitted)
        else:
            chosen = await filters.jobs(cluster, with_ended=True)
        steps.update((one.view.job, one.step) for one in chosen if one.step)
        chosen = [
            one for one in chosen if _overlaps(one.view.submitted, one.view.ended, since, until)
        ]
        return await selecting.rows_of(cluster, chosen, with_ended=True)

    rows: list[Row] = []
    for row in connected(fetch):
        if not filters.matches(row) or not _overlaps(row.view.submitted, row.end, since, until):
            continue
        if states and states.isdisjoint({row.account_state, row.state}):
            continue
        step = steps.get(row.view.job)
        rows += [] if step else row.each_task() if "array" in given else [row]
        if "allocations" not in given and step in (None, "batch") and (batch := row.batch_step()):
            rows.append(batch)
    return rows


def _overlaps(
    begin: datetime, end: datetime | None, since: datetime | None, until: datetime | None
) -> bool:
    return not (until and begin.replace(microsecond=0) > until) and not (
        since and end and end < since
    )


def _read_unit(text: str) -> str:
    if (unit := text[:1].upper()) not in set("KMGT"):
        raise UsageError("write K, M, G or T.")
    return unit
