import os
import select
import subprocess
import termios

import pytest

from tests.harness import COVEY, wait_for


class Terminal:
    """A command in a session of its own, with a pseudo-terminal as its controlling terminal."""

    def __init__(self, cluster):
        self.cluster = cluster
        self.master, self.slave = os.openpty()
        termios.tcsetwinsize(self.slave, (31, 97))
        self.unread = b""

    def start(self, *command):
        self.process = subprocess.Popen(
            ["setsid", "--ctty", *command],
            env=self.cluster.env,
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )

    def type(self, keys):
        os.write(self.master, keys)

    def expect(self, text):
        while text not in self.unread:
            assert select.select([self.master], [], [], 30)[0], f"no {text} in {self.unread}"
            self.unread += os.read(self.master, 4096)
        self.unread = self.unread.partition(text)[2]

    def is_raw(self):
        return not termios.tcgetattr(self.slave)[3] & termios.ICANON

    def hang_up(self):
        os.close(self.master)
        self.master = None


@pytest.fixture
def terminal(cluster):
    terminal = Terminal(cluster)
    yield terminal
    terminal.process.kill()
    terminal.process.wait()
    os.close(terminal.slave)
    if terminal.master is not None:
        terminal.hang_up()


def test_pdb_works_and_the_terminal_is_restored(terminal):
    before = termios.tcgetattr(terminal.slave)
    terminal.start(*COVEY, "run", "--pty", "python", "-c", "x = 6\nbreakpoint()\nexit(x)")
    terminal.expect(b"(Pdb) ")
    wait_for(terminal.is_raw)
    terminal.type(b"p x * 1111\r")
    terminal.expect(b"6666\r\n")
    terminal.type(b"c\r")
    assert terminal.process.wait(30) == 6
    assert termios.tcgetattr(terminal.slave) == before


def test_the_window_size_and_ctrl_c_reach_the_program(terminal):
    script = "trap 'exit 9' INT; while :; do stty size; sleep 0.1; done"
    terminal.start(*COVEY, "run", "--pty", "sh", "-c", script)
    terminal.expect(b"31 97")
    termios.tcsetwinsize(terminal.master, (40, 120))
    terminal.expect(b"40 120")
    terminal.type(b"\x03")
    assert terminal.process.wait(30) == 9


def test_typed_lines_and_ctrl_d_reach_a_program_with_no_terminal(terminal):
    terminal.start(*COVEY, "run", "tr", "a-z", "A-Z")
    terminal.type(b"hello\n\x04")
    terminal.expect(b"HELLO")
    assert terminal.process.wait(30) == 0


def test_a_run_in_the_background_leaves_the_typing_to_the_shell(terminal):
    script = 'set -m; "$@" & wait $!; echo "ended $?"; read line; echo "got $line"'
    terminal.type(b"mine\n")
    terminal.start("bash", "-c", script, "bash", *COVEY, "run", "sleep", "0.5")
    terminal.expect(b"ended 0")
    terminal.expect(b"got mine")


@pytest.mark.parametrize("options", [[], ["--pty"]])
def test_a_lost_terminal_leaves_the_job_running(cluster, terminal, options):
    job = f"hung-up{len(options)}"
    terminal.start(*COVEY, "run", "--job", job, *options, "sh", "-c", "echo ready; cat")
    terminal.expect(b"ready")
    terminal.hang_up()
    assert terminal.process.wait(30) == 129
    assert cluster.json("show", job)["phase"] == "running"
    cluster.covey("cancel", job)
