"""What a node may be able to do beyond the first release. Its report lists those that it can."""

import re

PARTITION_LISTS = "partition_lists"
"""It reads `partitions` in a process's specification, and gives the process their paths."""

DISK_RESERVE = "disk_reserve"
"""It stops a process whose output would take the last room of the node's disk."""

DRAIN_NOTICE = "drain_notice"
"""It reads `node.drain_notice`, and lets go of its GPUs while it is drained."""

SIGNAL_ALL = "signal_all"
"""It reads `signal_all`, and without that sends the stop signal to the program first."""

OWNERS = "owners"
"""It runs each process as the owner in its launch. Only a root node of such a cluster has this."""

ADJUST = "adjust"
"""It reads `warn`, and obeys `process.adjustments`."""

BESIDE = "beside"
"""It starts a process `beside` another."""

STALL = "stall"
"""It reads `stall`, tells when processes fall quiet, and obeys `process.inspect`."""

IMAGES = "images"
"""It has a container engine, and runs a process in its `image`."""

APPTAINER = "apptainer"
PODMAN = "podman"
"""It has that engine."""

ENGINE_TITLES = {IMAGES: "Apptainer or podman", APPTAINER: "Apptainer", PODMAN: "rootless podman"}
"""What must be installed for each capability that does not come with a release."""

OF_RUNTIME = (PARTITION_LISTS, DRAIN_NOTICE)
"""What this release's runtime does with any keeper."""

OF_KEEPER = (DISK_RESERVE, SIGNAL_ALL, ADJUST, BESIDE, STALL)
"""What this release's keeper does. A node has these only while its keeper lists them."""

ALL = (*OF_RUNTIME, *OF_KEEPER, OWNERS, *ENGINE_TITLES)


def is_image_path(image: str) -> bool:
    """Whether a reference names a file or a folder. `team/model` is a name in a registry."""
    return bool(re.fullmatch(r"(?s)(\.{0,2}|~)/.*|\.\.?|[^:]*(\.sif|\.sqsh|\.img|/)", image))


def for_image(image: str) -> str:
    """The capability that a job in this image needs."""
    if is_image_path(image) or image.startswith(("library://", "oras://", "shub://")):
        return APPTAINER
    is_for_either = image.startswith(("docker://", "docker-archive:", "oci-archive:", "oci:"))
    return IMAGES if is_for_either else PODMAN
