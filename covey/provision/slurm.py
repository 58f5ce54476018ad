"""The provider that asks Slurm for one batch job for each node, under the node's name.

The name is all that is stored, so no job is lost between `sbatch` and its answer.
"""

import math
import os
import shlex
import shutil
import subprocess
import sys
import time
from collections.abc import Mapping
from pathlib import Path

from covey.provision.commands import Commands
from covey.provision.kinds import Kind
from covey.provision.planning import Status, Verb
from covey_schemas.errors import CoveyError, UsageError
from covey_schemas.units import mebibytes

_ASK_SECONDS = 10
"""A centre's controller serves many people, so it is asked seldom."""
_ANSWER_SECONDS = 10
_NOT_BEGUN = ("PENDING", "CONFIGURING")

_SCRIPT = """\
#!/bin/bash
COVEY_HOME=$(mktemp -d "${{TMPDIR:-/tmp}}/covey-$SLURM_JOB_ID-XXXXXX") || exit
trap 'rm -rf "$COVEY_HOME"' EXIT
trap : TERM
# Left unset, it would offer every GPU of the machine.
export COVEY_HOME CUDA_VISIBLE_DEVICES=${{CUDA_VISIBLE_DEVICES-}}
memory=${{SLURM_MEM_PER_NODE:-$((${{SLURM_MEM_PER_CPU:-0}} * ${{SLURM_CPUS_PER_TASK:-1}}))}}
if ((memory > 0)); then set -- --memory "${{memory}}MiB"; fi
# The time that is left, by the controller's clock alone.
left=$(squeue --noheader --jobs="$SLURM_JOB_ID" --format=%L)
case $left in
    *:*:*) set -- "$@" --ends "$left" ;;
    *:*) set -- "$@" --ends "${{left%:*}}m${{left#*:}}s" ;;
    *) set -- "$@" {unknown} ;;
esac
{node} "$@" {options}
"""


def check_installed() -> None:
    """covey's own `sbatch` would queue each node as a job that waits for a node."""
    for program in ("sbatch", "squeue", "scancel"):
        if (path := shutil.which(program)) is None:
            raise UsageError(f"`slurm` needs {program} on PATH. Run this on a login node.")
        with Path(path).open("rb") as file:
            if b"-m covey.slurm" in file.read(4096):
                raise UsageError(f"{path} is covey's own. Put Slurm's first on PATH.")


def script(name: str, kind: Kind) -> str:
    """The batch script. It takes this Python to be on a disk that the machines share."""
    node = [sys.executable, "-P", "-m", "covey", "node", "--name", name, "--cpus", str(kind.cpus)]
    for flag, label in (("--rack", kind.rack), ("--runtime", kind.runtime)):
        node += [flag, label] if label else []
    unknown = f"--ends {life:.0f}" if (life := kind.life_seconds) else ""
    return _SCRIPT.format(node=shlex.join(node), options=shlex.join(kind.options), unknown=unknown)


def flags(name: str, kind: Kind, log: Path) -> list[str]:
    """The kind's own flags replace those that follow from its size, but not the last ones."""
    given = kind.slurm or []

    def has(*beginnings: str) -> bool:
        return any(word.startswith(beginnings) for word in given)

    words = [f"--cpus-per-task={math.ceil(kind.cpus)}", f"--output={str(log).replace('%', '%%')}"]
    if kind.memory and not has("--mem=", "--mem-per") and "--mem" not in given:
        words.append(f"--mem={mebibytes(kind.memory)}M")
    if kind.gpus and not has("--gres=", "--gpus", "-G") and "--gres" not in given:
        words.append(f"--gres=gpu:{kind.gpus}")
    if kind.life:
        words.append(f"--time={math.ceil((kind.life_seconds or 0) / 60)}")
    fixed = "--nodes=1", "--ntasks=1", "--no-requeue", "--open-mode=append", "--export=ALL"
    return [*words, *given, *fixed, f"--job-name={name}"]


class Slurm:
    """`sbatch` runs as a command, so one that is still under way is known too."""

    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._known: dict[str, Status] = {}
        self._asked = -math.inf

    def start(self, name: str, kind: Kind, environment: Mapping[str, str]) -> None:
        (folder := self._commands.folder(name)).mkdir(parents=True, exist_ok=True)
        (folder / "node.sh").write_bytes(os.fsencode(script(name, kind)))
        sbatch = ["sbatch", *flags(name, kind, folder / "log"), str(folder / "node.sh")]
        self._commands.run(name, sbatch, _without_defaults(environment))

    def look(self, names: list[str]) -> dict[str, Status]:
        submitted = [name for name in names if not self._commands.is_running(name)]
        is_old = time.monotonic() > self._asked + _ASK_SECONDS
        if submitted and (is_old or not self._known.keys() >= set(submitted)):
            self._known, self._asked = self._ask(submitted), time.monotonic()
        self._known = {name: self._known[name] for name in submitted}
        return {name: self._known.get(name, Status("queued")) for name in names}

    def _ask(self, names: list[str]) -> dict[str, Status]:
        try:
            listed = _run("squeue", "--all", "--noheader", "--format=%j|%T|%r", names=names)
        except CoveyError as error:
            return dict.fromkeys(names, Status("unknown", str(error)))
        rows = {row[0]: row for line in listed.splitlines() if len(row := line.split("|", 2)) == 3}
        return {name: self._status(name, rows.get(name)) for name in names}

    def _status(self, name: str, row: list[str] | None) -> Status:
        words, code = self._commands.last_words(name), self._commands.exit_code(name)
        if row is None:
            how = "its Slurm job ended" if code == "0" else f"sbatch exited with {code}"
            return Status("ended", f"{how}: {words}" if code else None)
        if row[1] in _NOT_BEGUN:
            reason = "" if row[2] == "None" else f" ({row[2]})"
            return Status("queued", f"Slurm has it queued{reason}")
        return Status("running", words)

    def end(self, name: str, verb: Verb) -> None:
        """Slurm follows its own SIGTERM with SIGKILL."""
        self._known.pop(name, None)
        _run("scancel", *["--state=PENDING"] * (verb == "withdraw"), names=[name])


def _without_defaults(environment: Mapping[str, str]) -> dict[str, str]:
    """A user's standing filters would hide jobs, and an enclosing job's sizes would be taken."""
    hidden = "SQUEUE_", "SCANCEL_", "SLURM_MEM_PER", "SLURM_CPUS_PER", "CUDA_VISIBLE_DEVICES"
    return {key: value for key, value in environment.items() if not key.startswith(hidden)}


def _run(*command: str, names: list[str]) -> str:
    try:
        done = subprocess.run(
            [*command, f"--user={os.getuid()}", f"--name={','.join(names)}"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            errors="replace",
            env=_without_defaults(os.environ),
            timeout=_ANSWER_SECONDS,
        )
    except subprocess.TimeoutExpired:
        raise CoveyError(f"{command[0]} gave no answer in {_ANSWER_SECONDS} s") from None
    except OSError as error:
        raise CoveyError(f"cannot run {command[0]}: {error.strerror}") from None
    if done.returncode:
        raise CoveyError(
            f"{command[0]} exited with {done.returncode}: {done.stderr.strip()[-200:]}"
        )
    return done.stdout
