"""Where a job's ranks stood when it stalled."""

from collections.abc import Iterator

from covey.cli.terminal.summaries import first_ranges
from covey.cli.terminal.tables import format_time
from covey.cli.terminal.text import plain
from covey_schemas.jobs import JobView


def describe_stalls(view: JobView, attempt: int | None, task: int | None) -> Iterator[str]:
    """A paragraph for each stall, or for those of one attempt or task."""
    for stall in view.stalls:
        if attempt not in (None, stall.attempt) or task not in (None, stall.task):
            continue
        whose = "" if stall.task is None else f" of task {stall.task}"
        lines = [f"attempt {stall.attempt}{whose} stalled at {format_time(stall.time)}"]
        for stack in stall.stacks:
            who = f"  rank{'s' * (stack.count > 1)} {first_ranges(stack.ranks)}"
            lines.append(f"{who}: no stack: {stack.problem}" if stack.problem else f"{who}:")
            lines += (f"    {frame}" for frame in stack.frames)
        yield "\n".join(map(plain, lines))
