"""Which container engines this node has, and which of them runs an image."""

import os
import shutil

from covey_node.keeper.driver import StartFailed, quote
from covey_schemas import capabilities
from covey_schemas.capabilities import APPTAINER, IMAGES, PODMAN


def installed() -> dict[str, str]:
    """The program of each that is on the node's PATH, the preferred one first."""
    found = ((name, shutil.which(name)) for name in (APPTAINER, PODMAN))
    return {name: os.path.abspath(program) for name, program in found if program}


def offered(as_root: bool) -> list[str]:
    """The capabilities of a node, whose jobs may all run as root."""
    names = [name for name in installed() if not (as_root and name == PODMAN)]
    return [IMAGES, *names] if names else []


def choose(image: str, node: str) -> tuple[str, str]:
    """The engine's name and program, for this process's user. Raises StartFailed."""
    needed, present = capabilities.for_image(image), installed()
    name = next((one for one in present if needed in (one, IMAGES)), None)
    if name is None:
        why = f"{capabilities.ENGINE_TITLES[needed]} is not on the node's PATH. Install it there"
    elif name == PODMAN and os.geteuid() == 0:
        why = "root's podman would leave the job's cgroup. Run the job as another user"
    else:
        return name, present[name]
    raise StartFailed(f"cannot run the image {quote(image)} on node {node}: {why}.")
