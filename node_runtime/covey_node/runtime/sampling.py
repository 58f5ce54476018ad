"""Has the sampler take the stacks of some trees. It never fails, and never takes long."""

import asyncio
import os
import signal
import sys
from asyncio.subprocess import DEVNULL, PIPE
from contextlib import suppress

import msgspec

from covey_node.accounts import Accounts
from covey_node.keeper_protocol import Sampling, sendable
from covey_schemas.errors import CoveyError
from covey_schemas.stalls import Program, Sample

_SAMPLER = ("-P", "-m", "covey_node.keeper.sampler")
_FOR_PYTHON = ("PYTHONPATH", "PYTHONHOME", "PYTHONPYCACHEPREFIX", "LD_LIBRARY_PATH")
_SECONDS = 10.0
_SPARE_SECONDS = 10.0
"""For the sampler to start, and to tell what it has when its time is up."""


async def take(
    pids: dict[str, list[int]], user: str | None, accounts: Accounts | None
) -> list[Sample]:
    """`pids` has the members of each tree, parents first. Each tree is in at least one sample."""
    try:
        account = await asyncio.to_thread(accounts.look_up, user or "") if accounts else None
        return await _run(Sampling(pids, account, _SECONDS))
    except TimeoutError:
        problem = f"reading it took over {_SECONDS:.0f} s"
    except (CoveyError, OSError, msgspec.DecodeError) as error:
        problem = f"its node could not take it: {error}"
    return [Sample([Program(process) for process in pids], problem=sendable(problem))]


async def _run(order: Sampling) -> list[Sample]:
    """It is a process, since even a look into /proc can hang on a job that is stuck."""
    env = {name: os.environ[name] for name in _FOR_PYTHON if name in os.environ}
    sampler = await asyncio.create_subprocess_exec(
        sys.executable,
        *_SAMPLER,
        stdin=PIPE,
        stdout=PIPE,
        stderr=DEVNULL,
        env=env,
        start_new_session=True,
    )
    try:
        async with asyncio.timeout(order.seconds + _SPARE_SECONDS):
            said, _ = await sampler.communicate(msgspec.msgpack.encode(order))
    finally:
        if sampler.returncode is None:
            with suppress(ProcessLookupError):
                os.killpg(sampler.pid, signal.SIGKILL)
    if sampler.returncode:
        raise CoveyError(f"the sampler ended with code {sampler.returncode}")
    return msgspec.msgpack.decode(said, type=list[Sample])
