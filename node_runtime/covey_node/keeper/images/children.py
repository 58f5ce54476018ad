"""The runner's children, and its signals. All are blocked, and are taken one by one."""

import os
import signal
import time
from contextlib import suppress

from covey_node import procfs
from covey_node.keeper.images import machinery

SIGNALS = signal.valid_signals() - {signal.SIGKILL, signal.SIGSTOP}
_HARMLESS = {signal.SIGCHLD, signal.SIGCONT, signal.SIGURG, signal.SIGWINCH, signal.SIGPIPE}
_HARMLESS |= {signal.SIGTSTP, signal.SIGTTIN, signal.SIGTTOU}
_PAUSES = (b"catatonit", b"podman pause")
_LOOK_SECONDS = 0.1


class Children:
    """Each is started with `env`."""

    def __init__(self, env: dict[bytes, bytes]) -> None:
        self.stopped_by = 0
        """The signal that came while there was no program to have it."""
        self.ended: set[bytes] = set()
        """The names of those that have ended, adopted ones included."""
        self._env = env
        self._codes: dict[int, int | None] = {}

    def start(self, command: list[bytes], streams: tuple[int, ...] = ()) -> int:
        actions = [(os.POSIX_SPAWN_DUP2, stream, at) for at, stream in enumerate(streams)]
        pid = os.posix_spawn(
            command[0], command, self._env, file_actions=actions, setsigmask=(), setsigdef=SIGNALS
        )
        self._codes[pid] = None
        return pid

    def finish(self, engine: int) -> int:
        """Its exit code, or minus the fatal signal's number. A stop cuts it short."""
        while (code := self._codes[engine]) is None and not self.stopped_by:
            self._hear(None)
        if code is None:
            os.kill(engine, signal.SIGKILL)
        return -self.stopped_by if code is None else code

    def outlasts(self, child: int, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self._codes[child] is None and not self.stopped_by:
            if (left := deadline - time.monotonic()) <= 0:
                return True
            self._hear(left)
        return False

    def ask(self, command: list[bytes]) -> tuple[int, bytes]:
        """Run a command apart from the job's streams, and return its code and all its output."""
        with open(os.devnull, "rb") as nothing, open(os.memfd_create("answer"), "rb") as answer:
            child = self.start(command, (nothing.fileno(), answer.fileno(), answer.fileno()))
            while (code := self._codes[child]) is None:
                self._hear(None)
            answer.seek(0)
            return code, answer.read()

    def pause(self) -> None:
        self._hear(_LOOK_SECONDS)

    def end_engine(self, patience: float, keep_pause: bool = False) -> None:
        """podman's pause process never ends by itself. Its next command makes another."""
        deadline = time.monotonic() + patience
        while engine := machinery.of(procfs.family([os.getpid()]))[1:]:
            busy = [one for one in engine if machinery.name_of(one.pid) not in _PAUSES]
            if keep_pause and not busy:
                return
            if not busy or time.monotonic() >= deadline:
                for process in busy or engine:
                    procfs.send(process, signal.SIGKILL)
            self.pause()

    def _hear(self, seconds: float | None) -> None:
        """Wait for one signal."""
        if seconds is None:
            heard: signal.struct_siginfo | None = signal.sigwaitinfo(SIGNALS)
        else:
            heard = signal.sigtimedwait(SIGNALS, seconds)
        with suppress(ChildProcessError):
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                self.ended.add(machinery.name_of(child.si_pid))
                code = os.waitstatus_to_exitcode(os.waitpid(child.si_pid, 0)[1])
                if self._codes.get(child.si_pid, 0) is None:
                    self._codes[child.si_pid] = code
        if heard and heard.si_signo not in _HARMLESS:
            self._pass_on(heard.si_signo, heard.si_pid)

    def _pass_on(self, number: int, sender: int) -> None:
        """What a terminal or the job sends to this process's group has reached the program too."""
        if not sender or ((who := procfs.inspect(sender)) and who.session == os.getsid(0)):
            return
        members = procfs.family([os.getpid()])
        if program := machinery.program(members, machinery.of(members)):
            procfs.send(program, number)
        else:
            self.stopped_by = self.stopped_by or number
