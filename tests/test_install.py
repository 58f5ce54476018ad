"""covey works as users install it: outside the checkout, without root, with nothing fetched yet."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from covey.slurm import COMMANDS
from covey.slurm.record import PROGRAM

pytestmark = [pytest.mark.full, pytest.mark.timeout(900)]

CHECKOUT = Path(__file__).parent.parent
NOBODY = 65534
IS_ROOT = os.geteuid() == 0
# Root's own Python often lives in root's home, which nobody else can read.
PYTHON = "/usr/bin/python3" if IS_ROOT else sys.executable


class User:
    """An unprivileged user with an empty home and a virtual environment in it."""

    def __init__(self, home):
        self.home = home
        self.env = {
            name: value
            for name, value in os.environ.items()
            if not name.startswith(("XDG_", "PYTHON", "VIRTUAL_ENV"))
        }
        self.env |= {"HOME": str(home), "PATH": f"{home}/venv/bin:/usr/local/bin:/usr/bin:/bin"}

    def give(self, path):
        if IS_ROOT:
            subprocess.run(["chown", "-R", f"{NOBODY}:{NOBODY}", path], check=True)

    def run(self, *command):
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if IS_ROOT else {}
        done = subprocess.run(
            command,
            cwd=self.home,
            env=self.env,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            **identity,
        )
        assert done.returncode == 0, f"{command}\n{done.stdout}\n{done.stderr}"
        return done.stdout


@pytest.fixture(scope="module")
def user():
    # pytest's own temporary folders are closed to other users.
    home = Path(tempfile.mkdtemp(prefix="covey-install-"))
    try:
        user = User(home)
        user.give(home)
        user.run(PYTHON, "-m", "venv", "venv")
        yield user
    finally:
        shutil.rmtree(home)


def built_wheel(folder):
    build = [sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, CHECKOUT]
    subprocess.run(build, check=True)
    return str(next(folder.glob("*.whl")))


def git_url(folder):
    subprocess.run(["git", "clone", "--quiet", "--no-hardlinks", CHECKOUT, folder], check=True)
    return f"git+{folder.as_uri()}"


@pytest.mark.parametrize("source", [built_wheel, git_url])
def test_an_installed_covey_runs_a_job(user, source):
    folder = user.home / source.__name__
    requirement = source(folder)
    user.give(folder)
    user.run("pip", "install", "--quiet", "--no-compile", requirement)
    shutil.rmtree(folder)
    script = "import covey, os; print(os.getuid(), covey.__file__)"
    try:
        uid, location = user.run("covey", "run", "--", "python", "-c", script).split()
        commands = (Path(location).parent / "slurm" / "bin").iterdir()
        executable = {path.name for path in commands if path.stat().st_mode & 0o111 == 0o111}
        user.run("covey", "slurm", "sbatch", "--wait", "-o", "out", "--wrap", "srun echo step")
    finally:
        user.run("covey", "down")
        user.run("pip", "uninstall", "--quiet", "--yes", "covey")
    assert int(uid) == (NOBODY if IS_ROOT else os.getuid())
    assert Path(location).is_relative_to(user.home / "venv")
    assert executable == {*COMMANDS, PROGRAM}
    assert (user.home / "out").read_text() == "step\n"
