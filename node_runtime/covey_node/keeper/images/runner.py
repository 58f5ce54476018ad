"""The runner: the first process of a tree that has an image, and the parent of its engine.

It adopts the engine's daemons, ends them after the program, and then ends as the program did.
It runs as the job's user, inside its fence, with only the standard library.
"""

import os
import resource
import signal
import sys
from contextlib import suppress
from typing import NoReturn

from covey_node.keeper import kernel
from covey_node.keeper.images import machinery, orders
from covey_node.keeper.images.children import SIGNALS, Children
from covey_node.keeper.images.podman import Podman

_PR_SET_NAME, _PR_SET_CHILD_SUBREAPER = 15, 36
_CANNOT_START = 126
_PARTING_SECONDS = 5.0


def main() -> NoReturn:
    signal.pthread_sigmask(signal.SIG_BLOCK, SIGNALS)
    kernel.call("prctl", _PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    kernel.call("prctl", _PR_SET_NAME, machinery.RUNNER, 0, 0, 0)
    command, env, container = orders.read()
    children = Children(env)
    try:
        if container is None:
            code = children.finish(children.start(command))
        else:
            code = _in_podman(command, container, children)
    except OSError as error:
        code = _fail(f"cannot start the container engine: {error}.")
    children.end_engine(0 if children.stopped_by else _PARTING_SECONDS)
    _end_as(code)


def _in_podman(arguments: list[bytes], container: orders.Container, children: Children) -> int:
    podman = Podman(container, children)
    code = podman.enter(arguments) if container.is_anothers else podman.run(arguments)
    return _fail(container.absent) if code is None else code


def _fail(why: str) -> int:
    with suppress(OSError):
        print(f"covey: {why}", file=sys.stderr, flush=True)
    return _CANNOT_START


def _end_as(code: int) -> NoReturn:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-code])
        os.kill(os.getpid(), -code)
    os._exit(code if code >= 0 else 128 - code)


if __name__ == "__main__":
    main()
