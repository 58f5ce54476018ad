"""Who held a page of nodes and their devices, or one node that has been opened."""

from typing import Any

from msgspec import Struct

from covey.dashboard import tracks
from covey.dashboard.cluster_view import by_rack
from covey.dashboard.parameters import Parameters, paged
from covey.dashboard.tracks import ROW, Bar, Window
from covey.replay.past import Past
from covey.replay.timeline import Span, Timeline
from covey_schemas.nodes import NodeView

_NODES_PER_PAGE = 16
_ROWS_UNTIL_OPENED = 4
_ROWS_PER_PAGE = 100
_COLUMNS = 300
_CORES = "cpu"


class Track(Struct):
    """A device, or the work that has none. Its bars lie in `rows` rows from `first_row` on."""

    name: str
    bars: list[Bar]
    first_row: int
    rows: int


def timeline(
    past: Past, held: Timeline, asked: Parameters, start: float, end: float
) -> dict[str, Any]:
    """Each node's tracks from `start` to `end`. An opened node's rows come in pages instead."""
    nodes = [node for node in by_rack(past.nodes()) if asked.node in (None, node.name)]
    nodes = [node for node in nodes if asked.matches(node.name, node.rack)]
    page = paged(nodes, asked.page, _NODES_PER_PAGE)
    spans: dict[str, list[Span]] = {node.name: [] for node in page.items}
    for span in held.spans:
        if span.node in spans and span.start <= end and (span.end or end) >= start:
            spans[span.node].append(span)
    marks = [one for one in held.marks if one.node in spans and start <= one.time <= end]
    stacks = {node.name: _stacks(node, spans[node.name]) for node in page.items}
    rows, shown = None, range(_ROWS_UNTIL_OPENED)
    if asked.node in stacks:
        count = _rows([bar for _, bar in stacks[asked.node].get(_CORES, ())])
        rows = paged(range(count), asked.page, _ROWS_PER_PAGE)
        shown = range(rows.page * rows.size, (rows.page + 1) * rows.size)

    def track(name: str, stack: list[tuple[Span, Bar]]) -> Track:
        own = shown if name == _CORES else range(_ROWS_UNTIL_OPENED)
        bars = tracks.visible(stack, Window(start, end, (end - start) / _COLUMNS, own))
        return Track(name, bars, own.start, _rows(bars) - own.start)

    def row(node: NodeView) -> dict[str, Any]:
        return {
            "name": node.name,
            "rack": node.rack,
            "tracks": [track(*one) for one in stacks[node.name].items()],
            "marks": [one for one in marks if one.node == node.name][-_COLUMNS:],
        }

    return {"start": start, "end": end, "nodes": page.map(row), "rows": rows}


def _stacks(node: NodeView, spans: list[Span]) -> dict[str, list[tuple[Span, Bar]]]:
    names = [f"{one.type} {one.id}" for one in node.devices] or [_CORES]
    held: dict[str, list[tuple[Span, float]]] = {name: [] for name in names}
    for span in spans:
        shares = [(f"{one.type} {one.id}", one.share) for one in span.devices]
        for name, share in shares or [(_CORES, 1)]:
            held.setdefault(name, []).append((span, share))
    return {name: list(tracks.stacked(own)) for name, own in held.items()}


def _rows(bars: list[Bar]) -> int:
    return 1 + max(((bar.bands[-1][1] - 1) // ROW for bar in bars), default=0)
