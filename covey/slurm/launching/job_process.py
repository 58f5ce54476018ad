"""What covey runs on a job's first node. It needs no connection, so it starts quickly.

For sbatch it runs the script. For salloc and a lone srun it only holds the nodes.
"""

import os
import re
import shlex
import signal
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import NoReturn

from covey.slurm import signals
from covey.slurm.launching import script_copy, variables
from covey.slurm.launching.bookings import Bookings
from covey.slurm.launching.files import open_output
from covey.slurm.notation import fill_path, path_values
from covey.slurm.record import Record, read_record
from covey_schemas.indices import accepted_indices

_HEARD = {*signals.RELAYED, signals.TERM_FOR_STEPS, *map(signals.wrapped, signals.RELAYED)}
_NEARLY_SECONDS = 2
_LOGIN_SHELL = re.compile(r"\S*/(ba)?sh (--login|-[a-z]*l[a-z]*)")


def main(command: list[str]) -> NoReturn:
    record = read_record(command)
    if record is None or not os.environ.get("COVEY_NODES"):
        sys.exit(f"{command[0]} runs only in a job of sbatch that has COVEY_NODES.")
    if record.kind != "sbatch":
        _hold()
    signal.pthread_sigmask(signal.SIG_BLOCK, _HEARD)
    try:
        code = Batch(record).run()
    except OSError as error:
        sys.exit(f"the script cannot start: {error.filename}: {error.strerror}")
    if code < 0:
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        signal.raise_signal(-code)
    sys.exit(code)


def _hold() -> NoReturn:
    """The job's owner reads which signals its steps are to get, and writes the exit code.

    An empty line tells it that a signal would no longer end this process.
    """

    def report(number: int, _: object) -> None:
        os.write(sys.stdout.fileno(), b"%d\n" % signals.meaning(number)[0])

    for number in _HEARD - {signal.SIGTERM, signal.SIGCONT}:
        signal.signal(number, report)
    print(flush=True)
    sys.exit(int(sys.stdin.readline() or 1))


class Batch:
    def __init__(self, record: Record) -> None:
        self._record, self._began = record, time.monotonic()
        self._env = dict(os.environ)
        self._script = script_copy.unpack(self._env)
        self._limit = int(record.options.get("time", 0))
        self._env |= _variables(self._env, self._limit)
        self._streams = self._open_streams()
        self._is_ending = False

    def run(self) -> int:
        """The script's exit code, or minus the signal that ended it."""
        prefix = f"slurm-{self._env['SLURM_JOB_ID']}-"
        with tempfile.TemporaryDirectory(prefix=prefix, ignore_cleanup_errors=True) as folder:
            try:
                shell = self._start(folder)
            except OSError as error:
                is_ours = str(error.filename).startswith(folder)
                what = error.filename if is_ours else f"execve(): bad interpreter({error.filename})"
                self._complain(f"{what}: {error.strerror}")
                raise
            code = self._attend(shell, Bookings(folder))
        # covey would send those that are still saving their work a second SIGTERM.
        with suppress(ProcessLookupError, PermissionError):
            while self._is_ending:
                os.killpg(shell, 0)
                time.sleep(0.02)
        return code

    def _open_streams(self) -> list[int]:
        options, values = self._record.options, path_values(self._env)
        usual = "slurm-%A_%a.out" if "SLURM_ARRAY_TASK_ID" in self._env else "slurm-%j.out"
        out = fill_path(options.get("output", usual), values)
        paths = out, fill_path(options["error"], values) if "error" in options else out
        opened = {path: open_output(path, "open-mode" in options) for path in dict.fromkeys(paths)}
        print(f"The output is in {' and '.join(map(os.path.abspath, opened))}", flush=True)
        source = fill_path(options.get("input", "none"), values)
        source = os.devnull if source.lower() == "none" else source
        return [os.open(source, os.O_RDONLY), *(opened[path] for path in paths)]

    def _start(self, folder: str) -> int:
        (copy := Path(folder, "slurm_script")).write_bytes(self._script)
        copy.chmod(0o700)
        # As the kernel would, which refuses where the folder allows no programs.
        interpreter = os.fsdecode(self._script.partition(b"\n")[0][2:]).strip().split(None, 1)
        if _LOGIN_SHELL.fullmatch(" ".join(interpreter)):
            # Its profile may replace PATH, and so lead to a real Slurm's commands, or to none.
            interpreter += ["-c", f'PATH={shlex.quote(variables.BIN)}:$PATH; . "$0"']
        return os.posix_spawn(
            interpreter[0],
            [*interpreter, str(copy), *self._record.words[1:]],
            self._env | {variables.FOLDER: folder},
            file_actions=[(os.POSIX_SPAWN_DUP2, one, at) for at, one in enumerate(self._streams)],
            setpgroup=0,
            setsigmask=(),
            setsigdef=(signal.SIGPIPE, signal.SIGXFSZ),
        )

    def _attend(self, shell: int, bookings: Bookings) -> int:
        while not (ended := os.waitpid(shell, os.WNOHANG))[0]:
            received = signal.sigwait(_HEARD)
            number, to_shell = signals.meaning(received)
            if received == signal.SIGTERM:
                self._end(shell)
            elif to_shell:
                os.kill(shell, number)
            elif number not in (signal.SIGCHLD, signal.SIGCONT):
                with suppress(FileNotFoundError):
                    bookings.signal(number)
        return os.waitstatus_to_exitcode(ended[1])

    def _end(self, shell: int) -> None:
        self._is_ending, ran = True, time.monotonic() - self._began
        is_due = self._limit and abs(ran - self._limit) < _NEARLY_SECONDS
        why = " DUE TO TIME LIMIT" if is_due else ""
        job = f"JOB {self._env['SLURM_JOB_ID']} ON {self._env['COVEY_NODE']}"
        self._complain(f"*** {job} CANCELLED AT {time.strftime('%FT%T')}{why} ***")
        for number in (signal.SIGTERM, signal.SIGCONT):
            os.killpg(shell, number)

    def _complain(self, text: str) -> None:
        """In the script's own file for errors, where its owner looks first."""
        with suppress(OSError):
            os.write(self._streams[2], os.fsencode(f"slurmstepd: error: {text}\n"))


def _variables(env: dict[str, str], limit: int) -> dict[str, str]:
    job, of_array = env["COVEY_JOB"], {}
    if "COVEY_TASK" in env:
        tasks, task = accepted_indices(env.pop(variables.TASKS)), int(env["COVEY_TASK"])
        step = tasks[1] - tasks[0] if len(tasks) > 1 else 1
        first, last = tasks[0], tasks[len(tasks) - 1]
        of_array = variables.prefixed(
            ARRAY_JOB_ID=job,
            ARRAY_TASK_ID=task,
            ARRAY_TASK_MIN=first,
            ARRAY_TASK_MAX=last,
            ARRAY_TASK_COUNT=len(tasks),
            ARRAY_TASK_STEP=step if last - first == step * (len(tasks) - 1) else 1,
        )
        job = env["COVEY_TASK_ID"]
    addresses = env["COVEY_ADDRESSES"].split(",")
    hosts = variables.host_names(env["COVEY_NODES"].split(","), addresses)
    own = variables.prefixed(
        **dict.fromkeys(("PROCID", "LOCALID", "NODEID", "GTIDS"), 0),
        JOB_UID=os.getuid(),
        JOB_GID=os.getgid(),
        JOB_GPUS=env.get("CUDA_VISIBLE_DEVICES"),
        JOB_START_TIME=int(time.time()),
        JOB_END_TIME=int(time.time()) + limit if limit else None,
        RESTART_COUNT=int(env["COVEY_ATTEMPT"]) - 1 or None,
    )
    others = {"SLURMD_NODENAME": hosts[0], "ENVIRONMENT": "BATCH", "TMPDIR": tempfile.gettempdir()}
    others |= variables.for_mpi(env, addresses)
    return variables.of_place(job, hosts) | of_array | own | others
