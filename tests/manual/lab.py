"""The reader whom the manual imagines: a cluster, a folder of scripts, and some past jobs."""

import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

import covey
from covey.local.probe import probe
from tests.harness import wait_for
from tests.manual import pages, shell

SCRIPT = 'import os\nprint("hello from job", os.environ["COVEY_JOB"])\n'
# Task 13 fails until it is rerun, so that examples take their branch for failures.
FIT = """\
import os, pathlib, sys
if os.environ.get("COVEY_TASK") == "13":
    with open("tried", "a") as tried:
        print(os.environ["COVEY_JOB"], file=tried)
    sys.exit(len(set(pathlib.Path("tried").read_text().split())) == 1)
"""
FILES = {
    "work/fit.py": FIT,
    "work/job.toml": 'command = ["python", "train.py"]\n',
    "work/a.wav": "",
    "work/b c.wav": "",
    "bin/flac": '#!/bin/sh\ntest -f "$1"\n',
    "points/part-0.csv": "0,1\n1,3\n",
    "points/part-1.csv": "2,5\n3,7\n",
    "gpus.toml": '[gpu]\ndevices = [{ id = "0" }, { id = "1" }, { id = "2" }, { id = "3" }]\n',
}
_JOB_NUMBER = re.compile(r"(?:\b(?:show|logs|why|wait|cancel|rerun)|--job) (\d+)\b(.*)")


class Lab:
    """`folder` is the reader's home directory, and commands run in its `work`."""

    def __init__(self, cluster, folder):
        self.cluster, self.folder, self.work = cluster, folder, folder / "work"
        cache = os.environ.get("XDG_CACHE_HOME") or str(Path.home() / ".cache")
        cluster.env |= {
            "HOME": str(folder),
            "XDG_CACHE_HOME": cache,
            "PATH": f"{folder / 'bin'}:{cluster.env['PATH']}",
            "PYTHONUNBUFFERED": "1",
            "BROWSER": "true",
        }
        self._offer = ("--cpus", "16", "--memory", "64GiB", "--devices", folder / "gpus.toml")
        self._furnish()
        self._up()
        self.url = cluster.url
        cluster.start_node("box-2", *self._offer)
        self._run_numbered_jobs()

    def _furnish(self):
        named = re.findall(r"(?<![\w/])\w+\.py\b", "".join(block.text for block in pages.blocks()))
        for name, text in ({f"work/{name}": SCRIPT for name in named} | FILES).items():
            path = self.folder / name
            path.parent.mkdir(exist_ok=True)
            path.write_text(text)
            path.chmod(0o755)
        ignore = shutil.ignore_patterns("node_modules", "__pycache__")
        shutil.copytree(pages.ROOT / "examples", self.work / "examples", ignore=ignore)

    def _up(self):
        place = ("--name", "box", "--listen", "127.0.0.1")
        self.cluster.covey("up", *place, *self._offer, f"--dataset=points={self.folder}/points")

    def _run_numbered_jobs(self):
        """A job whose tasks a page asks about is an array in which one failed."""
        text = "".join(block.text for block in pages.blocks("sh", "console"))
        mentions = list(_JOB_NUMBER.finditer(text))
        arrays = {found[1] for found in mentions if re.search("^rerun|--task", found[0])}
        with covey.connect(self.url) as client:
            for job in {found[1] for found in mentions}:
                shape = {"array": range(20)} if job in arrays else {"replicas": 2, "gpus": 1}
                script = 'echo hello; test "$COVEY_TASK" != 13'
                client.submit(script, job=job, cwd=self.work, **shape).wait(60)
            self._fail_a_job(client)
        self.cluster.covey("export", self.work / "log.jsonl")

    def _fail_a_job(self, client):
        client.submit(["false"], cwd=self.work).wait(60)

    def job_states(self):
        with covey.connect(self.url) as client:
            return {view.job: view.state for view in client.jobs()}

    def run(self, *argv, **env):
        """Run a program that must succeed, and return what a terminal would show."""
        with self._started(argv, env) as (process, output):
            with suppress(subprocess.TimeoutExpired):
                process.wait(90)
            assert process.returncode == 0, f"{argv} gave {process.returncode}\n{output()}"
            return output()

    def type_in(self, statements):
        """Run statements in order. One that never ends has its own terminal until the rest do."""
        shown = ""
        try:
            with ExitStack() as terminals:
                for endless, group in groupby(statements, key=_is_endless):
                    if not endless:
                        shown += self.run("bash", "-euo", "pipefail", "-c", "\n".join(group))
                        continue
                    for statement in group:
                        line = re.sub(r"&\s*(#.*)?$", "", statement)
                        joins = shell.covey_arguments(line)[0][0] == "node"
                        terminals.enter_context(self.until_ctrl_c("bash", "-c", line, joins=joins))
        finally:
            if any("covey down" in statement for statement in statements):
                self.cluster.covey("down")
                self._up()
        return shown

    @contextmanager
    def until_ctrl_c(self, *argv, joins=False):
        """Enter once the program has printed something, or has joined as a node."""
        before = self._nodes()
        with self._started(argv, {}) as (process, output), covey.connect(self.url) as client:

            def is_working():
                assert process.poll() is None, f"{argv} ended by itself\n{output()}"
                if joins:
                    return self._nodes() - before
                # A follower may begin at the end of the log, and then needs news.
                self._fail_a_job(client)
                return output()

            wait_for(is_working, what=argv)
            yield
            assert process.poll() is None, f"{argv} ended by itself\n{output()}"
            assert "Traceback" not in output(), output()
            os.killpg(process.pid, signal.SIGINT)
            process.wait(30)

    def _nodes(self):
        return {node.name for node in probe(self.url).nodes if node.state == "ready"}

    @contextmanager
    def _started(self, argv, env):
        with tempfile.NamedTemporaryFile("ab") as terminal:
            process = subprocess.Popen(
                argv,
                cwd=self.work,
                env=self.cluster.env | env,
                stdin=subprocess.DEVNULL,
                stdout=terminal,
                stderr=terminal,
                start_new_session=True,
                # A suite that a shell started in the background inherits an ignored SIGINT.
                preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            )
            try:
                yield process, lambda: Path(terminal.name).read_text(errors="replace")
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGKILL)
                    process.wait()


def _is_endless(statement):
    return any(
        name in ("node", "service", "dashboard")
        or (name == "events" and bool({"-f", "--follow"} & set(rest)) and "--until" not in rest)
        for name, *rest in shell.covey_arguments(statement)
    )
