"""Turns a complaint about fields into one about the options that were typed."""

import re
from collections.abc import Collection, Mapping

_ALIASES = {"lines": "each_line", "states": "state"}
_SUBJECT = re.compile(
    r"(?:[a-z]+\.[a-z]+: )??(a key of )?(?:resources(?:: |\.))?([a-z_]+)(?:\[(.*?)\])?: "
)
_BARE_SUBJECT = re.compile(r"^resources: ")
_QUOTED_OR_FIELD = re.compile(
    r"(?<!\w)'[^']*'|\"[^\"]*\"|`[^`]*`|(?<![\w/.{$=(-])[a-z]+(?:_[a-z]+)+(?![\w/}=-]|\.\w)"
)
_LISTED_FIELDS = re.compile(
    r"strict makes nodes and racks|(?:gpus and devices\.gpu|replicas and|lines and)\b"
    r"|\b(?:Add|Keep only|or|needs|Give) (?:array|lines|gpus|replicas|warn)(?=[.,]| or )"
    r"|\bnear(?=, which)|(?<=time_limit, )priority|(?<=max_parallel or )name"
)
"""Where a field's name is also a plain word, only its place in the sentence tells."""
_IN_PROSE = {"the priority ": "priority", "the time limit ": "time_limit"}
_BOUNDS = {
    r"expected `(?:int|float)` >= (\S+?)(?:\.0)?$": r"give \1 or more.",
    r"expected `(?:int|float)` <= (\S+?)(?:\.0)?$": r"give at most \1.",
    r"expected `str` of length <= (\d+)$": r"give at most \1 characters.",
    r"expected `str` of length >= 1$": "it is empty. Give a value, or leave it out.",
    r"expected `(?:array|object)` of length <= (\d+)$": r"give at most \1.",
}

_NODES = "Give -n for the processes in all, and --per-node for those on each node."
_HINTS = {
    ("--per-node", f"{_NODES} Two nodes with four each: -n 8 --per-node 4."): "-N --nodes --nnodes",
    ("--per-node", "Use --per-node N, with -n for the processes in all."): (
        "--ntasks-per-node --nproc-per-node --nproc_per_node"
    ),
    ("--replicas", "Use -n N."): "--ntasks --np",
    ("--cpus", "Use --cpus N, for each process."): "-c --cpus-per-task --cpus-per-gpu",
    ("--memory", "Use --memory SIZE, for each process."): "--mem --mem-per-cpu --mem-per-gpu",
    ("--gpus", "Use --gpus N, for each process, and --gpu-model MODEL to choose a model."): (
        "-G --gpu --gres --gpus-per-node --gpus-per-task"
    ),
    ("--time-limit", "Use --time-limit with a unit, such as 30m."): "-t --time",
    ("--runtime", "covey has one queue. Choose with --node, --rack, --runtime or --gpu-model."): (
        "-p --partition -C --constraint"
    ),
    ("--priority", "Use --priority N. Higher goes first."): "-q --qos --nice",
    ("--label", "Use --label KEY=VALUE, by which `covey usage` can add up."): "-A --account",
    ("--name", "Use --name."): "-J --job-name",
    ("--output", "Use --output PATH, which takes both streams."): "-o -e --error",
    ("--node", "Use --node NODE."): "-w --nodelist",
    ("--array", "Use --array."): "-a",
    ("--after", "Use --after, --after-any or --after-failure."): "-d --dependency",
    ("--cwd", "Use --cwd DIR."): "-D --chdir",
    ("--env", "The job gets your environment. Add to it with --env NAME=VALUE."): "--export",
    ("--warn", "Use --warn SIGNAL@TIME."): "--signal",
    ("--hold", "Use --hold."): "-H",
    ("--retries", "Use --retries, --time-retries or --preemptible."): "--requeue",
    ("--image", "Use --image REF."): "--container --container-image",
    ("--cwd", "Put the command last, as in -- sh -c 'COMMAND'."): "--wrap",
    ("--user", "Use --user USER."): "-u",
    ("--mine", "Use --mine."): "--me",
}
"""For other launchers' options: the option that a command must have, and the advice."""


def hint(unknown: str, options: Collection[str]) -> str | None:
    """What to use in place of an option of Slurm or torchrun, in a command with these `options`."""
    for (needed, advice), foreign in _HINTS.items():
        if unknown in foreign.split() and needed in options:
            return advice
    return None


def reword(complaint: str, options: Mapping[str, str], values: Collection[str] = ()) -> str:
    """`options` has each field's spelling. What is quoted, or among the typed `values`, stays."""

    def option(field: str) -> str | None:
        return options.get(field) or options.get(_ALIASES.get(field, ""))

    def in_text(found: re.Match[str]) -> str:
        return found[0] if found[0] in values else option(found[0]) or found[0]

    def in_list(found: re.Match[str]) -> str:
        return re.sub(r"([a-z]+)(\.gpu)?", lambda word: option(word[1]) or word[0], found[0])

    subject = ""
    if (found := _SUBJECT.match(complaint)) and (typed := option(found[2])):
        entry = f" {found[3]}" if (found[3] or "").startswith(("'", '"')) else ""
        subject, complaint = f"{found[1] or ''}{typed}{entry}: ", complaint[found.end() :]
        for bound, plain in _BOUNDS.items():
            complaint = re.sub(f"^{bound}", plain, complaint, flags=re.IGNORECASE)
    elif "cpus" in options:
        complaint = _BARE_SUBJECT.sub("", complaint)
    for prose, field in _IN_PROSE.items():
        if complaint.startswith(prose) and field in options:
            complaint = f"{options[field]} {complaint.removeprefix(prose)}"
    return subject + _QUOTED_OR_FIELD.sub(in_text, _LISTED_FIELDS.sub(in_list, complaint))
