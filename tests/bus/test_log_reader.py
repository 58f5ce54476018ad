from covey_bus import log
from covey_schemas.errors import Unavailable


async def test_a_reader_outwaits_a_broker_that_drops_it_while_starting(cluster, monkeypatch):
    extent, dropped = log.extent, []

    async def dropping(connection):
        if len(dropped) < 2:
            dropped.append(connection)
            connection.fail(Unavailable("lost the connection to the broker"))
        return await extent(connection)

    monkeypatch.setattr(log, "extent", dropping)
    reader = log.LogReader(cluster.url)
    offsets = [one.offset async for batch in reader.batches() for one in batch]
    assert len(dropped) == 2
    assert (offsets[0], offsets[-1]) == reader.extent[:2]
