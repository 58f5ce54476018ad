"""Turns a definition into blobs in the broker, and an ordinary job with two roles."""

import copy
import io
import os
import sys
from typing import Any

import msgspec

from covey.client.blocking import Cluster, connect
from covey.client.cluster import AsyncCluster
from covey.imru import manifest, pickling
from covey.imru.datasets import Dataset, share
from covey.imru.fields import Fields
from covey.imru.handle import Handle
from covey.imru.manifest import MAPPER, UPDATER, Manifest, Shipment
from covey_bus import files
from covey_bus.connection import Connection
from covey_node.locker.protocol import BLOB_BYTES, Blob
from covey_schemas.errors import UsageError
from covey_schemas.jobs import Role
from covey_schemas.resources import Resources

_OURS = {
    "min_replicas",
    *("name", "replicas", "per_node", "roles", "success", "near", "near_role", "framework"),
    *("resources", *Resources.__struct_fields__, "ports", "retries", "node_retries", "fatal_codes"),
}


def submit(job: Fields, cluster: Cluster | None, options: dict[str, Any]) -> Handle:
    """Queue the job. With no `cluster`, the handle gets a connection of its own."""
    if taken := sorted(options.keys() & _OURS):
        raise UsageError(
            f"{', '.join(taken)}: the definition decides this. See imru.Job's mappers, "
            "mapper_resources, update_resources and retries."
        )
    near = job.dataset.name if isinstance(job.dataset, Dataset) else None
    data = [] if near else job.partitions()
    least, most = job.mappers if isinstance(job.mappers, tuple | list) else (None, job.mappers)
    mappers = min(most or len(data), len(data))
    shares = [
        _pickled("dataset", [(index, data[index]) for index in share(rank, mappers, len(data))])
        for rank in range(mappers)
    ]
    if (size := sum(map(len, shares))) > BLOB_BYTES:
        raise UsageError(
            f"dataset: its values take {size:,} bytes, and {BLOB_BYTES:,} can be shipped. "
            "Save them as files, and give imru.Files(pattern) or imru.Dataset(name)."
        )
    updater = _pickled("update", (job.update, job.result_handler))
    bare = copy.copy(job)
    bare.dataset, bare.update, bare.result_handler = job.dataset if near else (), None, None
    for name, value in vars(bare).items():
        _pickled(name, value)

    async def upload(client: AsyncCluster) -> Blob:
        async with await Connection.open(client.link.url, "imru", confirm=True) as connection:

            async def put(blob: bytes) -> Blob:
                sha256, size = await files.put(connection, io.BytesIO(blob), user=connection.user)
                return sha256, size

            shipment = Shipment(len(data), await put(updater), [await put(one) for one in shares])
            return await put(_pickled("the definition", (bare, shipment)))

    opened = cluster or connect()
    try:
        path = [os.path.abspath(entry) for entry in sys.path]
        told = Manifest(manifest.python_version(), os.urandom(32), path, opened.call(upload))
        told.preemptible = bool(options.get("preemptible") or least)
        env = {**options.get("env", {}), manifest.VARIABLE: msgspec.json.encode(told).decode()}
        labels = {**options.get("labels", {}), manifest.LABEL: told.python}
        options = {**options, "env": env, "labels": labels}
        queued = opened.submit(
            [job.python or sys.executable, "-m", "covey.imru.process"],
            name=job.name,
            roles={
                UPDATER: Role(resources=job.update_resources),
                MAPPER: Role(resources=job.mapper_resources, replicas=mappers or None),
            },
            min_replicas=least and min(least, mappers),
            success=[UPDATER],
            near=near,
            near_role=MAPPER,
            ports=1,
            retries=job.retries,
            node_retries=job.retries,
            fatal_codes=[manifest.EXIT_FATAL],
            **options,
        )
    except BaseException:
        if cluster is None:
            opened.close()
        raise
    return Handle(opened, queued.id, owns=cluster is None)


def _pickled(field: str, value: object) -> bytes:
    try:
        data = pickling.dumps(value)
    except Exception as error:
        raise UsageError(
            f"{field}: it cannot be sent to the cluster: {error}. Open files, locks and "
            "connections where they are used, such as in a mapper's __init__."
        ) from None
    if len(data) > BLOB_BYTES:
        raise UsageError(
            f"{field}: {len(data):,} bytes exceed the {BLOB_BYTES:,} that can be shipped. "
            "Keep large values in files."
        )
    return data
