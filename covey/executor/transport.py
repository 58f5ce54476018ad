"""An executor's own connection. Each of its calls outwaits a restart of any part of the cluster."""

import asyncio
import io
from collections.abc import Awaitable, Callable
from typing import TypeVar

from covey.client.cluster import AsyncCluster
from covey.client.link import Link
from covey.executor.parcels import Parcel
from covey_bus import files
from covey_bus.connection import Connection, is_forbidden
from covey_bus.urls import LoginRefused
from covey_schemas.cluster import GetCluster
from covey_schemas.errors import Code, Rejected, Unavailable
from covey_schemas.nodes import ListNodes

T = TypeVar("T")

_INLINE_BYTES = 4 << 10
_DOWNLOADS = 4
_RETRY_SECONDS = 0.2
_COUNT_SECONDS = 3
_ASSUMED_CORES = 64


class Transport:
    """It reaches the cluster that `like` does."""

    def __init__(self, like: Link) -> None:
        self.client = AsyncCluster(like.url)
        self.link = self.client.link
        self.link.url, self.link.follows_home = like.url, like.follows_home
        self.link.announce = like.announce
        self._uploads: Connection | None = None
        self._uploading, self._downloading = asyncio.Lock(), asyncio.Semaphore(_DOWNLOADS)

    async def close(self) -> None:
        if self._uploads is not None:
            await self._uploads.close()
        await self.client.close()

    async def insist(self, work: Callable[[], Awaitable[T]]) -> T:
        """Repeat `work` after each outage. Gives up only if the local cluster was shut down."""
        while True:
            try:
                return await work()
            except LoginRefused:
                raise
            except Unavailable as error:
                if is_forbidden(error):
                    remedy = "Use a token from `covey token --role submit`."
                    raise Rejected(
                        Code.FORBIDDEN, f"these credentials may not ship files. {remedy}"
                    ) from None
            await asyncio.sleep(_RETRY_SECONDS)
            await self.link.insist(GetCluster())

    async def store(self, sealed: bytes) -> Parcel:
        if len(sealed) <= _INLINE_BYTES:
            return Parcel(sealed)

        async def put() -> files.Blob:
            if self._uploads is None or self._uploads.lost.done():
                if self._uploads is not None:
                    await self._uploads.close()
                self._uploads = await Connection.open(self.link.url, "executor", confirm=True)
            return await files.put(self._uploads, io.BytesIO(sealed), user=self._uploads.user)

        async with self._uploading:
            sha256, size = await self.insist(put)
        return Parcel(blob=(sha256, size))

    async def fetch(self, parcel: Parcel) -> bytes:
        """Raises BlobGone."""
        if (blob := parcel.blob) is None:
            return parcel.data

        async def get() -> bytes:
            connection = await self.link.connection()
            await files.get(connection, files.Blob(*blob), sink := io.BytesIO(), connection.user)
            return sink.getvalue()

        async with self._downloading:
            return await self.insist(get)


async def count_cores(like: Link) -> float:
    """The cluster's, or a guess if it does not say at once."""
    transport = Transport(like)
    try:
        nodes = await transport.link.ask(ListNodes(), timeout=_COUNT_SECONDS)
    except Unavailable:
        return _ASSUMED_CORES
    finally:
        await transport.close()
    return sum(node.cpus for node in nodes if node.state == "ready")
