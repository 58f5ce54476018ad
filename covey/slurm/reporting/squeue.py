"""squeue: lists the jobs that wait or run."""

import os
from datetime import UTC, datetime, timedelta

from covey.client.cluster import AsyncCluster
from covey.slurm.main import connected
from covey.slurm.options import BadOption, Given, Table, Value
from covey.slurm.reporting import formats, selecting
from covey.slurm.reporting.job_fields import QUEUE
from covey.slurm.reporting.rows import LIVE, PENDING, Row, read_states
from covey.slurm.reporting.wording import date_line
from covey_schemas.errors import UsageError

OPTIONS = Table(
    "A,account= a,all r,array array-unique M,cluster,clusters= federation o,format= O,Format= help"
    " hide j,job,jobs= local l,long me n,name= noconvert h,noheader w,nodes,nodelist="
    " only-job-state p,partition= P,priority q,qos= S,sort= start t,state,states= u,users,user="
)
_FORMATS = {
    "": "%.18i %.9P %.8j %.8u %.2t %.10M %.6D %R",
    "long": "%.18i %.9P %.8j %.8u %.8T %.10M %.9l %.6D %R",
    "start": "%.18i %.9P %.8j %.8u %.2t %.19S %.6D %20Y %R",
    "only-job-state": "%.18i %.2t",
}
_VARIABLES = {"FORMAT": "format", "FORMAT2": "Format", "SORT": "sort", "STATES": "states"}
_VARIABLES |= {"USERS": "user", "PARTITION": "partition", "ACCOUNT": "account"}


def main(arguments: list[str]) -> int:
    values, words = OPTIONS.parse(arguments, mixed=True)
    if "help" in (typed := Given(values)):
        return formats.print_help("squeue [OPTIONS]", OPTIONS, QUEUE)
    if words:
        raise BadOption(f"{words[0]!r:.60} is no option. Give jobs after -j, with commas.")
    style = typed.latest(*_FORMATS) or ""
    given = Given([*_from_variables(typed, style), *values])
    columns = QUEUE.chosen(given, _FORMATS[style])
    states = given.read("states", read_states) or ({PENDING} if "start" in given else LIVE)
    filters, asked = selecting.Filters(given), selecting.read_ids(given.listed("jobs"))
    with_ended = not states <= LIVE
    oldest = datetime.now(UTC) - timedelta(seconds=selecting.MIN_JOB_AGE)

    async def fetch(cluster: AsyncCluster) -> list[Row]:
        await filters.prepare(cluster)
        if "jobs" in given:
            chosen = selecting.merged(await selecting.look_up(cluster, asked))
        else:
            chosen = await filters.jobs(cluster, with_ended)
        chosen = [one for one in chosen if (one.view.ended or oldest) >= oldest]
        if len(asked) == 1 and not chosen:
            raise UsageError(f"Invalid job id specified: {asked[0].text}. sacct has old jobs.")
        return await selecting.rows_of(cluster, chosen, with_ended)

    rows = [row for row in connected(fetch) if row.state in states and filters.matches(row)]
    if "array" in given or "array-unique" in given:
        rows = [task for row in rows for task in row.each_task()]
    QUEUE.sort(rows, given.text("sort") or ("S" if "start" in given else "P,t,-p"))
    if "long" in given and "noheader" not in given:
        print(date_line())
    formats.print_columns(columns, rows, given)
    return 0


def _from_variables(typed: Given, style: str) -> list[Value]:
    return [
        Value(option, text, f"SQUEUE_{name}")
        for name, option in _VARIABLES.items()
        if (text := os.environ.get(f"SQUEUE_{name}")) and option not in typed
        if not (style and name.startswith("FORMAT"))
    ]
