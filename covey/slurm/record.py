"""What a job's command line says of how Slurm's commands submitted it.

It is `slurm-job KIND [--NAME=VALUE]... -- WORD...`, so anyone who sees the job can read it back.
"""

from typing import NamedTuple

PROGRAM = "slurm-job"
EVERY_NODE = "all"
"""The default partition. Each of the others is a runtime."""

ARRAYS = {"slurm": "array"}
"""The label of each array whose tasks have ids."""


class Record(NamedTuple):
    """`kind` is the command that submitted it. `words` are its script or program, with arguments.

    `options` may have `ntasks`, `cpus-per-task`, `output`, `error`, `input`, `open-mode`, `time`
    in seconds, `partition`, `qos`, `comment`, `wckey`, `constraint`, `exclusive` and `no-requeue`.
    """

    kind: str
    options: dict[str, str]
    words: list[str]

    def command(self) -> list[str]:
        options = (f"--{name}={value}" for name, value in self.options.items())
        return [PROGRAM, self.kind, *options, "--", *self.words]


def read_record(command: list[str]) -> Record | None:
    """None for a job that was submitted in another way."""
    if command[:1] != [PROGRAM] or "--" not in command[2:]:
        return None
    end = command.index("--", 2)
    options = dict(word[2:].partition("=")[::2] for word in command[2:end])
    return Record(command[1], options, command[end + 1 :])
