"""What a keeper counts as progress, and which stacks the sampler takes."""

import os
import subprocess
import sys

import pytest

from covey_node import procfs
from covey_node.keeper import sampler
from covey_schemas.stalls import NO_PYTHON, Program
from tests.harness import wait_for

WAKE = "until [ -e go ]; do sleep 0.05; done; "
SHOWS = {
    "prints": (WAKE + "echo", {}),
    "complains": (WAKE + "echo >&2", {}),
    "touches": (WAKE + 'touch "$COVEY_PROGRESS_FILE"', {}),
    "to-a-file": (WAKE + "echo", {"output": "out"}),
    "to-nothing": (WAKE + "echo", {"output": os.devnull}),
    "on-a-terminal": (WAKE + "echo", {"attach": "pty"}),
    "in-a-lane": (WAKE + "echo", {"lane": "one"}),
    "host": ("true", {}),
    "touched-host": ("true", {}),
}
LAUNCHER = """
import os, subprocess, sys
rank = "import os, time; os.fork() and print(flush=True); {}time.sleep(600)"
for number, pad in enumerate(("", "", "pass\\n")):
    subprocess.Popen([sys.executable, "-c", rank.format(pad)], env={"RANK": str(number)})
subprocess.run(["sleep", "600"])
"""


async def test_each_kind_of_progress_ends_a_quiet_spell(bench):
    def spell(process):
        return (entry := bench.keeper.entries.get(process)) and entry.spell

    for process, (script, fields) in SHOWS.items():
        bench.start(process, script + "; exec sleep 600", stall=0.3, **fields)
    bench.start("silent", "sleep 600", stall=0.3)
    bench.start("unwatched", 'echo "${COVEY_PROGRESS_FILE-none}"; sleep 600')
    await bench.until(lambda: all(map(spell, [*SHOWS, "silent"])))
    assert {spell(process) for process in SHOWS} == {1}
    (bench.cwd / "go").touch()
    bench.start("guest", "echo", beside="host")
    bench.start("toucher", 'touch "$COVEY_PROGRESS_FILE"', beside="touched-host")
    await bench.until(lambda: all(spell(process) >= 3 for process in SHOWS))
    assert (spell("silent"), spell("unwatched"), bench.output("unwatched")) == (1, 0, b"none\n")
    await bench.keeper.stop_trees(patience=0)
    assert not os.listdir(bench.folder / "progress")


@pytest.fixture
def tree():
    """Starts a command, and gives its members once so many lines are written."""
    started = []

    def start(command, lines):
        started.append(one := subprocess.Popen(command, stdout=subprocess.PIPE))
        for _ in range(lines):
            one.stdout.readline()
        return [member.pid for member in procfs.family([one.pid])]

    yield start
    for one in started:
        for member in procfs.family([one.pid]):
            procfs.send(member, 9)
        one.communicate()


def test_ranks_are_found_under_a_shell_and_a_launcher_and_not_their_workers(tree):
    pids = {
        "ranks": tree(["sh", "-c", '"$0" -c "$1"; exit', sys.executable, LAUNCHER], 3),
        "other": tree(["sh", "-c", "echo; sleep 600"], 1),
    }
    expected = [
        ([Program("ranks", 0), Program("ranks", 1)], ["<module> (<string>:1)"], None),
        ([Program("ranks", 2)], ["<module> (<string>:2)"], None),
        ([Program("other")], [], NO_PYTHON),
    ]
    wait_for(
        lambda: [(s.programs, s.frames, s.problem) for s in sampler.sample(pids, 30)] == expected
    )


def test_a_deep_stack_keeps_both_its_ends_and_no_local(tree):
    script = "def f(n, s): f(n - 1, s) if n else print(flush=True) or __import__('time').sleep(600)"
    pids = {"deep": tree([sys.executable, "-c", script + "\nf(500, 'secret')"], 1)}
    (found,) = wait_for(lambda: [one for one in sampler.sample(pids, 30) if len(one.frames) > 1])
    assert len(found.frames) == 33 and found.frames[-1] == "<module> (<string>:2)"
    assert "more frames" in found.frames[24] and "secret" not in repr(found)
    assert sampler.sample(pids, 0)[0].problem == "py-spy took too long"


def test_yama_is_named_where_it_forbids(monkeypatch):
    monkeypatch.setattr(procfs, "read", lambda _: b"1\n")
    assert "ptrace_scope is 1" in sampler.why_not("Permission Denied: Try running again")
    assert sampler.why_not("Error: no version\n\nmore") == "py-spy: no version"
