"""Turns a plan into an engine's command lines. It runs as the job's user, in its directory.

No variable's value goes on a command line, other than the paths of what is bound.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from covey_node.keeper.driver import StartFailed, cannot, quote
from covey_node.keeper.images import engines
from covey_node.keeper.images.orders import Container, Order
from covey_node.keeper_protocol import Plan
from covey_schemas import capabilities
from covey_schemas.resources import GPU

Env = dict[bytes, bytes]

BINDS = b"COVEY_BINDS"
_FOLDERS = (b"HOME", b"TMPDIR", b"COVEY_HOME", b"COVEY_DATASET_DIR")
# A restarted node makes its sockets anew, so their folders are bound. The locker's is the node's,
# which also has synced code and lists of partitions.
_SOCKETS = (b"COVEY_SOCKET", b"COVEY_LOCKER")
# These find the host's programs, or would lead podman to a service outside the job's fence.
_OF_THE_HOST = re.compile(
    rb"PATH|LD_LIBRARY_PATH|LD_PRELOAD|DBUS_SESSION_BUS_ADDRESS|CONTAINER_(HOST|CONNECTION)"
)
_FOR_APPTAINER = re.compile(rb"(APPTAINER|SINGULARITY)(ENV)?_.*|HOME|[EU]?UID|E?GID|IFS|OPTIND")
_IDENTIFIER = re.compile(rb"[A-Za-z_]\w*")
_CDI_FOLDERS = ("/etc/cdi", "/var/run/cdi")
_CDI_KIND = "nvidia.com/gpu"
_NVIDIA_DRIVER = "/dev/nvidiactl"
_AS_ON_THE_HOST = (
    *("--network=host", "--ipc=host", "--uts=host", "--ulimit=host", "--userns=keep-id"),
    # As the first process of a namespace, the program would ignore every signal with no handler.
    "--pid=host",
    # Only crun can keep them, and runc ignores this form of the request.
    "--annotation=run.oci.keep_original_groups=1",
    *("--security-opt=label=disable", "--security-opt=seccomp=unconfined"),
    # The fence and the variables select devices. runc wants a console that it can write to.
    *("--volume=/dev:/dev", "--volume=/dev/null:/dev/console"),
)
_UNMANAGED = (
    *("--cgroups=no-conmon", "--systemd=false", "--sdnotify=ignore"),
    *("--no-healthcheck", "--sig-proxy=false", "--entrypoint="),
)


def order(plan: Plan, env: Env, node: str) -> Order:
    """Raises StartFailed."""
    assert plan.image is not None
    engine, program = engines.choose(plan.image, node)
    if not os.access(program, os.X_OK):
        raise cannot("start", program, node, "the job's user may not run it")
    env = {name: value for name, value in env.items() if not _OF_THE_HOST.fullmatch(name)}
    env[b"COVEY_IMAGE"] = plan.image.encode()
    # Its helpers are beside it, or on the node's PATH.
    own = {b"PATH": os.fsencode(f"{os.path.dirname(program)}:{os.environ.get('PATH', os.defpath)}")}
    mounts = [_mount(path) for path in bound(plan.cwd, env, node)]
    if engine == capabilities.APPTAINER:
        return _apptainer(program, plan, _found(plan.image, env, node), mounts, env, own)
    # With the user's bus, podman would have systemd move it out of the fence.
    own[b"DBUS_SESSION_BUS_ADDRESS"] = b"unix:path=/dev/null"
    return _podman(program, plan, node, mounts, env, own)


def bound(cwd: bytes, env: Env, node: str) -> list[bytes]:
    """The host's paths that the job sees under their own names, each after any that holds it."""
    asked = [path for path in env.get(BINDS, b"").split(b":") if path]
    for path in asked:
        if not (os.path.isabs(path) and os.path.exists(path)):
            why = "COVEY_BINDS takes absolute paths that are there, with colons between"
            raise cannot("bind", path, node, why)
    folders = [cwd, b"/tmp", *(env.get(name, b"") for name in _FOLDERS)]
    folders += (os.path.dirname(env.get(name, b"")) for name in _SOCKETS)
    usual = [path for path in folders if os.path.isabs(path) and os.path.isdir(path)]
    return sorted({os.path.normpath(path) for path in usual + asked} - {b"/", b"//"})


def _mount(path: bytes) -> bytes:
    """Both engines read this as a line of CSV, so any name can be written."""
    return b'--mount=type=bind,"source=%b","destination=%b"' % ((path.replace(b'"', b'""'),) * 2)


def _found(image: str, env: Env, node: str) -> bytes:
    if not capabilities.is_image_path(image):
        return image.encode()
    path = image.encode()
    if path.startswith(b"~/"):
        path = env.get(b"HOME", b"~") + path[1:]
    try:
        os.close(os.open(path, os.O_RDONLY | os.O_NONBLOCK))
    except OSError as error:
        why = f"{error.strerror}. Give a path on that node, or one relative to the job's directory"
        raise cannot("open the image", image, node, why) from None
    return os.path.abspath(path)


def _apptainer(
    program: str, plan: Plan, image: bytes, mounts: list[bytes], env: Env, own: Env
) -> Order:
    options: list[str | bytes] = ["--no-eval", b"--pwd=" + plan.cwd, *mounts]
    if os.path.isdir(home := env.get(b"HOME", b"")) and home != b"/" and b":" not in home:
        options.append(b"--home=" + home)
    options += ["--nv"] * _has_gpus(plan, env) + ["--no-privs"] * (os.geteuid() == 0)
    # Only with the prefix does a variable win over the image's own.
    strong = {
        b"APPTAINERENV_" + name: value
        for name, value in env.items()
        if _IDENTIFIER.fullmatch(name) and not _FOR_APPTAINER.fullmatch(name)
    }
    command = _words(program, "--quiet", "exec", *options, "--", image, *plan.command)
    return Order(command, strong | env | own)


def _podman(program: str, plan: Plan, node: str, mounts: list[bytes], env: Env, own: Env) -> Order:
    assert plan.image is not None
    podman = _words(program, "--cgroup-manager=cgroupfs", "--log-level=error")
    name = re.sub(r"[^\w.-]", "-", f"covey-{node}-{plan.beside or plan.id}", flags=re.ASCII)
    has_terminal = plan.attach == "pty"
    options: list[str | bytes] = ["--interactive", "--detach-keys=", *["--tty"] * has_terminal]
    options += (f"--user={os.geteuid()}:{os.getegid()}", b"--workdir=" + plan.cwd)
    options += (b"--env=" + variable for variable in env)
    image, is_guest = plan.image.removeprefix("docker://"), plan.beside is not None
    if is_guest:
        absent = f"the job's container on node {node} is not running."
    else:
        os.umask(mask := os.umask(0))
        options += ("--rm", "--quiet", f"--name={name}", f"--umask={mask:04o}")
        # With passthrough, the program has the job's own streams.
        options.append(f"--log-driver={'none' if has_terminal else 'passthrough'}")
        options += (*_AS_ON_THE_HOST, *_UNMANAGED, *mounts)
        options += _gpus_for_podman(node) if _has_gpus(plan, env) else ()
        remedy = "Check the name, or load it there with podman as the job's user."
        if os.path.exists(image):
            remedy = f"Write {quote('./' + image)} for the one in the job's directory."
        absent = f"podman on node {node} cannot get the image {quote(plan.image)}. {remedy}"
    container = Container(podman, name.encode(), image.encode(), is_guest, absent)
    command = _words(*options, "--", name if is_guest else image, *plan.command)
    return Order(command, env | own, container)


def _gpus_for_podman(node: str) -> list[str]:
    """All are named, so that CUDA numbers them as it does outside the image."""
    if any(_CDI_KIND.encode() in text for text in _cdi_specifications()):
        return [f"--device={_CDI_KIND}=all"]
    if os.path.exists(_NVIDIA_DRIVER):
        raise StartFailed(
            f"podman on node {node} has no CDI specification of its GPUs. An admin makes one with "
            "`nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml`."
        )
    return []


def _cdi_specifications() -> Iterable[bytes]:
    files = (file for folder in _CDI_FOLDERS for file in Path(folder).glob("*"))
    specifications = (file for file in files if file.suffix in (".yaml", ".json"))
    return (file.read_bytes() for file in specifications if os.access(file, os.R_OK))


def _has_gpus(plan: Plan, env: Env) -> bool:
    """A process beside another holds none, but sees those of its host."""
    return bool(env.get(b"CUDA_VISIBLE_DEVICES")) or any(one.type == GPU for one in plan.devices)


def _words(*words: str | bytes) -> list[bytes]:
    return [one.encode(errors="surrogateescape") if isinstance(one, str) else one for one in words]
