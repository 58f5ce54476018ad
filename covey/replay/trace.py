"""A timeline in the Trace Event Format, which Perfetto and chrome://tracing open.

A node is a process there. Its threads are the tracks: one for the node and one for each device,
with further lanes where holders overlap.
"""

from collections.abc import Iterator
from typing import Any, BinaryIO

import msgspec

from covey.replay.timeline import Timeline
from covey_schemas.nodes import NodeView


class _Tracks:
    """Numbers the tracks, and names each as it is first used."""

    def __init__(self) -> None:
        self.names: list[dict[str, Any]] = []
        self._pids: dict[str, int] = {}
        self._lanes: dict[tuple[str, str], list[list[int]]] = {}

    def place(self, node: str, track: str, start: int = 0, end: int = 0) -> dict[str, int]:
        """The first lane of a track that is free from `start`."""
        if node not in self._pids:
            self._pids[node] = self._name("process_name", node, None)
        pid, lanes = self._pids[node], self._lanes.setdefault((node, track), [])
        lane = next((lane for lane in lanes if lane[1] <= start or not end), None)
        if lane is None:
            title = f"{track} ({len(lanes) + 1})" if lanes else track
            lanes.append(lane := [self._name("thread_name", title, pid), 0])
        lane[1] = max(lane[1], end)
        return {"pid": pid, "tid": lane[0]}

    def _name(self, kind: str, name: str, pid: int | None) -> int:
        number = len(self.names) + 1
        ids = {"pid": pid or number, "tid": number}
        self.names.append({"ph": "M", "name": kind, **ids, "args": {"name": name}})
        return number


def write(file: BinaryIO, timeline: Timeline, nodes: list[NodeView], now: float) -> None:
    """Write the trace. What is still held ends at `now`."""
    file.write(b'{"displayTimeUnit":"ms","traceEvents":[')
    for index, event in enumerate(_events(timeline, nodes, now)):
        file.write((b",\n" if index else b"\n") + msgspec.json.encode(event))
    file.write(b"\n]}\n")


def _events(timeline: Timeline, nodes: list[NodeView], now: float) -> Iterator[dict[str, Any]]:
    tracks = _Tracks()
    for node in nodes:
        for track in (node.name, *(f"{device.type} {device.id}" for device in node.devices)):
            tracks.place(node.name, track)
    for mark in timeline.marks:
        place = tracks.place(mark.node, mark.node)
        yield {"ph": "i", "s": "t", "name": mark.type, "ts": _micros(mark.time), **place}
    for span in timeline.spans:
        start = _micros(span.start)
        end = max(_micros(span.end or now), start + 1)
        kind = "allocation" if span.attempt is None else "job"
        details = {kind: span.holder, "attempt": span.attempt, "rank": span.rank}
        event = {"ph": "X", "cat": kind, "ts": start, "dur": end - start}
        event["name"] = f"{kind} {span.holder}" + (f" {span.name}" if span.name else "")
        on = [
            (span.node, {}),
            *((f"{one.type} {one.id}", {"share": one.share}) for one in span.devices),
        ]
        for track, extra in on:
            arguments = {**details, "outcome": span.outcome, **extra}
            yield {**event, **tracks.place(span.node, track, start, end), "args": arguments}
    yield from tracks.names


def _micros(time: float) -> int:
    return round(time * 1e6)
