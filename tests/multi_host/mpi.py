"""Open MPI and MPICH from conda-forge, and a program that is built with them."""

import fcntl
import shutil
import subprocess
from pathlib import Path

from tests.people.machine import CACHE

KINDS = "openmpi", "mpich"


def build_world(kind, program):
    """Compile `world.c` to `program`. Returns where that MPI is."""
    Path(CACHE, "mpi").mkdir(parents=True, exist_ok=True)
    # Tests that run side by side may both find it missing.
    with Path(CACHE, "mpi", f"{kind}.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        home = _installed(kind)
    linking = f"-L{home}/lib", f"-Wl,-rpath,{home}/lib", "-lmpi"
    source = Path(__file__).parent / "data" / "world.c"
    subprocess.run(["cc", source, f"-I{home}/include", *linking, "-o", program], check=True)
    return home


def _installed(package):
    folder = Path(CACHE, "mpi", package)
    if not (folder / "ready").exists():
        assert shutil.which("micromamba"), f"install micromamba, or put {package} in {folder}"
        shutil.rmtree(folder, ignore_errors=True)
        source = "--override-channels", "--channel", "conda-forge"
        subprocess.run(["micromamba", "create", "-qy", "-p", folder, *source, package], check=True)
        (folder / "ready").touch()
    return folder
