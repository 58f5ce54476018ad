"""The command that prints a job's output."""

import codecs
from typing import Annotated

import msgspec
import typer

from covey.cli import descriptors
from covey.cli.connecting import connected, detachable
from covey.cli.console import Console
from covey.cli.parameters import JobId
from covey.cli.summaries import describe_end
from covey.client.cluster import AsyncCluster
from covey.client.output import Output, Reader
from covey.client.watch import Watch
from covey_schemas.errors import CoveyError


class _JsonConsole(Console):
    def __init__(self, job: str) -> None:
        super().__init__(job, ranks=1)
        self._decoders: dict[tuple[int, int, str], codecs.IncrementalDecoder] = {}

    async def output(self, output: Output) -> None:
        decoder = self._decoders.setdefault(
            (output.attempt, output.rank, output.stream),
            codecs.getincrementaldecoder("utf-8")("replace"),
        )
        line = {
            "attempt": output.attempt,
            "rank": output.rank,
            "stream": output.stream,
            "text": decoder.decode(output.data),
        }
        await descriptors.write([(descriptors.STDOUT, msgspec.json.encode(line) + b"\n")])


def logs(
    job: JobId,
    rank: Annotated[
        int | None, typer.Option(metavar="N", help="Only this rank, with no prefix.")
    ] = None,
    attempt: Annotated[
        int | None, typer.Option(metavar="N", help="This attempt instead of the latest.")
    ] = None,
    tail: Annotated[
        int | None, typer.Option(metavar="N", help="Only the last N lines of each stream.")
    ] = None,
    follow: Annotated[
        bool, typer.Option("-f", "--follow", help="Go on until the job ends. Ctrl-C detaches.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON Lines.")] = False,
) -> None:
    """Print a job's output: its stdout on stdout, and its stderr on stderr."""

    async def body(cluster: AsyncCluster) -> None:
        handle = cluster.job(job)
        watch = await handle.watch() if follow else Watch(cluster.link, await handle.view())
        onward = follow and attempt is None
        reader = Reader(watch, rank=rank, attempt=attempt, tail=tail, follow=follow, onward=onward)
        ranks = watch.view.replicas if rank is None else 1
        console = _JsonConsole(job) if as_json else Console(job, ranks)
        try:
            await console.show(reader)
        except (BrokenPipeError, CoveyError):
            raise
        except OSError as error:
            raise CoveyError(f"cannot write the output: {error.strerror}.") from None
        if onward and watch.view.state != "succeeded":
            await console.remark(describe_end(watch.view))

    if follow:
        detachable(job, body)
    else:
        connected(body)
