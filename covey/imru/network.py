"""One process's links for an attempt: inputs flow down them, and reduced chunks flow up."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

import msgspec

from covey.imru import memory_links, packets, tcp_links
from covey.imru.handshake import PeerLost
from covey.imru.layout import Member, Position, arrange
from covey.imru.mapping import Chunk, pack_outputs, unpack_outputs
from covey.imru.packets import Packet

_FAREWELL_SECONDS = 30.0


def _encode(message: Member | Position) -> Packet:
    return [memoryview(msgspec.msgpack.encode(message))]


class Network:
    """Creating it waits for the whole gang. `addresses` has each rank's port.

    A packet with no buffers says, on its way down, that the job is over.
    """

    def __init__(
        self, addresses: list[str], rank: int, key: bytes, names: list[str], tcp_only: bool
    ) -> None:
        self.waiting_for: int | None = None
        self.names: list[str] = []
        """At the updater, every partition of a named data set."""
        self._hub = tcp_links.Hub(addresses[rank], key)
        door = memory_links.Door(key)
        place = f"{memory_links.host()}/{addresses[rank].rpartition(':')[0]}"
        member = Member(str(rank) if tcp_only else place, door.name, names)
        self._parent: memory_links.MemoryLink | tcp_links.Uplink
        self._upwards: memory_links.Outlet | tcp_links.Uplink
        if rank == 0:
            self.position = self._arrange(member, range(1, len(addresses)))
        else:
            first = tcp_links.Uplink(addresses[0], key, rank)
            first.send(_encode(member))
            self.position = position = msgspec.msgpack.decode(first.receive()[0], type=Position)
            first.close()
            if position.door is None:
                above = addresses[position.parent]
                self._parent = self._upwards = tcp_links.Uplink(above, key, rank)
            else:
                self._parent = memory_links.call(position.door, key, rank, position.parent)
                self._upwards = memory_links.Outlet([self._parent])
        self._near = door.admit(self.position.near)
        self._downwards = memory_links.Outlet(self._near)
        self._hub.admit(self.position.far)

    def _arrange(self, own: Member, ranks: range) -> Position:
        self._hub.admit(ranks)
        members = [own]
        members += [msgspec.msgpack.decode(self._hub.receive(one)[0], type=Member) for one in ranks]
        self.names = sorted(name for member in members for name in member.names)
        numbers = {name: index for index, name in enumerate(self.names)}
        positions = arrange(members)
        for position, member in zip(positions, members, strict=True):
            position.count = len(numbers)
            position.partitions = {one: numbers[one] for one in member.names}
        for rank in ranks:
            for frame in tcp_links.frames(_encode(positions[rank])):
                self._hub.send(rank, frame)
            self._hub.forget(rank)
        return positions[0]

    def broadcast(self, packet: Packet) -> None:
        """Send from the root."""
        if self.position.far:
            for frame in tcp_links.frames(packet):
                self._forward(frame)
        self._downwards.send(packet)

    def receive(self) -> Packet:
        """The parent's next packet, which is also passed on."""
        if isinstance(self._parent, memory_links.MemoryLink):
            return self._parent.receive()
        packet = self._parent.receive(self._forward)
        self._downwards.send(packet)
        return packet

    def children(self) -> list[Iterator[Chunk]]:
        """Each child's chunks of this round."""
        return [*map(self._near_chunks, self._near), *map(self._far_chunks, self.position.far)]

    def answer(self, chunks: Iterable[Chunk]) -> None:
        if isinstance(self._parent, memory_links.MemoryLink):
            self._upwards.send(pack_outputs(list(chunks)))
        else:
            for chunk in chunks:
                self._parent.send(packets.pack(chunk))

    def serve(self, answer: Callable[[Packet], Packet]) -> None:
        """Answer every round, as a process that `is_leaf`."""
        receive, send = self._parent.receive, self._upwards.send
        while packet := receive():
            packet = answer(packet)
            send(packet)
            del packet

    @property
    def is_leaf(self) -> bool:
        """Whether its only link is to a parent on its own host."""
        return self.position.door is not None

    def signal(self) -> None:
        """Tell the parent that this subtree has loaded its partitions, or has closed them."""
        self._upwards.send([])

    def await_ready(self) -> None:
        """Wait for each child's signal."""
        for link in self._near:
            link.receive()
        for rank in self.position.far:
            self._hub.receive(rank)

    def await_children(self) -> None:
        """After the end: give the children some time to close their mappers."""
        self._hub.wait_at_most(_FAREWELL_SECONDS)
        for link in self._near:
            link.wait_at_most(_FAREWELL_SECONDS)
        with suppress(PeerLost, TimeoutError):
            self.await_ready()

    def hang_up(self) -> None:
        if isinstance(self._parent, tcp_links.Uplink):
            self._parent.close()

    def _forward(self, frame: tcp_links.Frame) -> None:
        for rank in self.position.far:
            self._hub.send(rank, frame)

    def _near_chunks(self, link: memory_links.MemoryLink) -> Iterator[Chunk]:
        self.waiting_for = link.rank
        chunks = unpack_outputs(link.receive())
        self.waiting_for = None
        yield from chunks

    def _far_chunks(self, rank: int) -> Iterator[Chunk]:
        while True:
            self.waiting_for = rank
            chunk = packets.unpack(self._hub.receive(rank))
            self.waiting_for = None
            yield chunk
