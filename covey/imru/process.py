"""The program that every process of an iterative job runs."""

import ctypes
import gc
import os
import pickle
import sys
import time
import traceback
from contextlib import suppress
from typing import Any

import msgspec

from covey.imru import datasets, manifest, updating
from covey.imru.checkpoints import Checkpoints, State
from covey.imru.fields import Fields
from covey.imru.handshake import PeerLost
from covey.imru.manifest import MAPPER, UPDATER, Manifest, Shipment
from covey.imru.mapping import Share, close
from covey.imru.network import Network
from covey_node.locker_client import LockerClient
from covey_schemas import partitions
from covey_schemas.errors import CoveyError
from covey_schemas.units import seconds

_BLAME_SECONDS = 5
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4


def _reuse_freed_memory() -> None:
    """By default glibc unmaps each large array, so every round would fault in its pages anew."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_MAX, 0)
        mallopt(_M_TRIM_THRESHOLD, 1 << 30)


def _join(job: Fields, told: Manifest, names: list[str]) -> Network:
    roles = msgspec.json.decode(os.environ["COVEY_CLUSTER"], type=dict[str, list[str]])
    rank, tcp_only = int(os.environ["COVEY_RANK"]), job.transport == "tcp"
    return Network(roles[UPDATER] + roles[MAPPER], rank, told.key, names, tcp_only)


def _update(job: Fields, shipment: Shipment, told: Manifest, locker: LockerClient) -> None:
    updater, handler = pickle.loads(locker.get(shipment.updater))
    shipped = [told.definition, shipment.updater, *shipment.shares]
    interval = seconds(job.checkpoint_interval)
    checkpoints = Checkpoints(locker, interval, job.result_codec, handler, shipped)
    network = _join(job, told, [])
    state = checkpoints.restore() if os.environ["COVEY_ATTEMPT"] != "1" else None
    if state is None:
        state = State(updater, None, 0, network.names)
    else:
        print(f"resuming after round {state.round}", file=sys.stderr)
        if state.updater is not None:
            updating.check_partitions(job, state.partitions, network.names)
    del updater
    count = shipment.count or network.position.count
    try:
        updating.lead(job, state, count, network, checkpoints, locker, told.preemptible)
    except PeerLost:
        if not state.is_done:
            raise
    close(state.updater, handler)
    network.await_children()


def _own_paths() -> list[str]:
    if listing := os.environ.get(partitions.FILE_VARIABLE):
        with open(listing, "rb") as file:
            return os.fsdecode(file.read()).split("\n")
    return os.environ[partitions.VARIABLE].split(",")


def _shipped(shipment: Shipment, locker: LockerClient) -> list[tuple[int, Any]]:
    """This mapper's partitions. They were shipped in shares for the job's largest size."""
    mappers = int(os.environ["COVEY_WORLD_SIZE"]) - 1
    own = datasets.share(int(os.environ["COVEY_ROLE_RANK"]), mappers, shipment.count)
    data = []
    for number, blob in enumerate(shipment.shares):
        held = datasets.share(number, len(shipment.shares), shipment.count)
        if held.start < own.stop and own.start < held.stop:
            data += [one for one in pickle.loads(locker.get(blob)) if one[0] in own]
    return data


def _map(job: Fields, shipment: Shipment, told: Manifest, locker: LockerClient) -> None:
    own = filter(None, _own_paths())
    paths = {os.path.relpath(path, os.environ["COVEY_DATASET_DIR"]): path for path in own}
    network = _join(job, told, list(paths))
    data: list[tuple[int, Any]]
    if shipment.shares:
        data = _shipped(shipment, locker)
    else:
        data = sorted((index, paths[name]) for name, index in network.position.partitions.items())
    share = Share(job, shipment.count or network.position.count, data)
    del data
    network.await_ready()
    network.signal()
    if network.is_leaf and share.is_simple and not job.collect_garbage:
        network.serve(share.simple_round())
    else:
        _serve(network, share, job.collect_garbage)
    share.close()
    network.await_children()
    with suppress(PeerLost):
        network.signal()
    network.hang_up()


def _serve(network: Network, share: Share, collect_garbage: bool) -> None:
    while packet := network.receive():
        chunks = share.reduce(share.map(packet), network.children())
        # The answer tells the parent whether anything still refers to its memory.
        del packet
        network.answer(chunks)
        if collect_garbage:
            gc.collect()


def _run(locker: LockerClient) -> None:
    told = msgspec.json.decode(os.environ.pop(manifest.VARIABLE), type=Manifest)
    if told.python != manifest.python_version():
        raise CoveyError(
            f"the job was submitted from {told.python}, but {sys.executable} on node "
            f"{os.environ['COVEY_NODE']} is {manifest.python_version()}. Submit from that version, "
            "or name a matching Python with `python=`."
        )
    sys.path += [entry for entry in told.path if entry not in sys.path]
    _reuse_freed_memory()
    job, shipment = pickle.loads(locker.get(told.definition))
    (_update if os.environ["COVEY_ROLE"] == UPDATER else _map)(job, shipment, told, locker)


def main() -> int:
    locker = LockerClient()
    try:
        _run(locker)
    except PeerLost as error:
        # The peer's own end is the better reason, so let that be heard first.
        time.sleep(_BLAME_SECONDS)
        updating.report_failure(locker, str(error))
        return manifest.EXIT_RETRY
    except CoveyError as error:
        updating.report_failure(locker, "\n".join([str(error), *getattr(error, "__notes__", ())]))
        return manifest.EXIT_FATAL
    except (Exception, SystemExit):
        updating.report_failure(locker, traceback.format_exc().rstrip())
        return manifest.EXIT_FATAL
    return 0


if __name__ == "__main__":
    if code := main():
        # A clean exit would wait for peers that are gone, and for the user's threads.
        sys.stdout.flush()
        os._exit(code)
