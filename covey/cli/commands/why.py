"""The command that says why a job waits."""

from covey.cli.connecting import connected
from covey.cli.parameters import AsJson, JobId
from covey.cli.terminal.summaries import describe_why
from covey.cli.terminal.text import plain, print_json
from covey.client.finding import on_job


def why(job: JobId, as_json: AsJson = False) -> None:
    """Say why a job waits: what is short on which nodes, who is ahead, and what would help."""
    answer = connected(lambda cluster: on_job(cluster.link, job, lambda id: cluster.job(id).why()))
    if as_json:
        print_json(answer)
    else:
        print(*map(plain, describe_why(answer)), sep="\n")
