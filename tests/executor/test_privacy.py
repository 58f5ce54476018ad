"""Calls and results are as private as a job's environment, and forged ones are never unpickled."""

import base64
import os
import pickle
from pathlib import Path

import msgspec
import pytest

from covey.executor.cargo import Cargo
from covey.executor.parcels import Forged, Key, Outcome, Parcel, Report
from covey_bus import log
from covey_schemas import keys
from tests.harness import wait_for


def spellings(secret):
    """As it is, and as it would be at each alignment in base64."""
    return [secret, *(base64.b64encode(secret[skip:])[:16] for skip in range(3))]


def test_nothing_that_others_can_read_has_a_call_or_its_outcome(cluster, client):
    secret = os.urandom(12).hex().encode()

    async def ends(client):
        connection = await client.link.connection()
        streams = keys.LOG, keys.FILE_STORE
        return {one: (await log.last_chunk(connection, one))[-1].offset for one in streams}

    async def written(client):
        connection = await client.link.connection()
        return [
            delivery.body
            for stream, end in (await ends(client)).items()
            async for delivery in connection.read_range(stream, starts[stream], end)
        ]

    def call(given):
        if not given:
            raise ValueError(secret)
        return given + secret, Path("/proc/self/cmdline").read_bytes()

    starts = client.call(ends)
    with client.executor() as pool:
        calls = [pool.submit(call, secret * copies) for copies in (0, 1, 10_000)]
        assert next(pool.map(call, [secret]))[0] == secret * 2
    assert calls[0].exception().args == (secret,)
    seen = [*client.call(written), calls[1].result()[1]]
    assert sum(len(body) > 200_000 for body in seen) == 2
    for future in calls:
        seen += [msgspec.json.encode(future.job.view()), *(one.data for one in future.job.logs())]
    assert not [word for word in spellings(secret) if word in b"".join(seen)]


def test_a_note_under_another_key_is_ignored(pool, tmp_path, held):
    class Trap:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "unpickled"),)

    key = Key()
    note = key.seal_note(Report(0, 1, 1, False, Parcel(key.seal(Outcome(pickle.dumps([Trap()]))))))

    def call():
        from covey_node.locker_client import LockerClient

        for forged in (note, {"sealed": ""}, {"sealed": 5}):
            LockerClient().note("call-0-0", forged)
        return held("true")

    future = pool.submit(call)
    wait_for((tmp_path / "began-true").exists)
    (tmp_path / "go").touch()
    assert future.result() == "true"
    assert not (tmp_path / "unpickled").exists()


def test_a_result_that_was_changed_or_is_another_jobs_is_refused():
    cargo, other = (Cargo((abs, (), {}), [[(1,)]]) for _ in range(2))
    sealed = cargo.key.seal(Outcome(pickle.dumps([1])))
    assert cargo.read(sealed, "7", None, None).values == [1]
    for reader, data in ((other, sealed), (cargo, sealed[:-1] + bytes([sealed[-1] ^ 1]))):
        with pytest.raises(Forged):
            reader.read(data, "7", None, None)
