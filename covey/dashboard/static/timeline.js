// Jobs on nodes and devices over time. Dragging zooms, and a click opens a job or picks a moment.

import { h, morph } from "./dom.js";
import { duration, iso, number, percent, plural, sentence, stamp } from "./format.js";
import { empty, noNodes, pager, search } from "./parts.js";
import { here, route, to } from "./route.js";
import { drawAxis, drawTracks, rowHeight, scaleOf } from "./tracks.js";

const INCIDENTS = { failed: "failed", preempted: "pre-empted", resized: "resized" };
let pointer = null, anchor = null, point = () => {};

addEventListener("scroll", () => point());
addEventListener("hashchange", () => {
  pointer = anchor = null;
  point();
});

export function render({ nodes, rows, start, end }, head) {
  const asked = route().parameters;
  if (!nodes.total && !asked.q && !asked.node) return noNodes();
  const range = (label, span) =>
    h("a", { href: here({ start: span && Math.max(0, Math.floor(head.end - span)), end: null }),
      "aria-current": !span && !asked.start && "true" }, label);
  const section = ({ name, rack, tracks }) =>
    h("section.tracks",
      h("h3", h("a", { href: opened(name) }, name), h("small", rack)),
      h("ol", tracks.map((track) => h("li", { title: track.name, "--height": `${track.rows * rowHeight(track, rows)}px` }, track.name))),
      h("canvas", { role: "img", "aria-label": `Jobs on ${name}` }));
  return h(
    ".stack",
    h(".toolbar",
      asked.node ? h("a.button", { href: here({ node: null, page: null }) }, `${asked.node} ×`) : search("Find a node or rack"),
      h("nav.segments", range("5 min", 300), range("1 h", 3600), range("24 h", 86400), range("all", null)),
      h(".legend.signs", Object.entries(INCIDENTS).map(([kind, word]) => h(`i.${kind}`, word)), h("i.node-news", "a node came or went"),
        h("i.node-news.drained", "drained"), h("i.node-news.lost", "lost")),
      pager(rows ?? nodes)),
    h("small", `${duration(end - start)} shown. Drag to zoom. Click a bar for its job, a node's name to open it, or the axis for that moment.`),
    h(".panel.chart", { id: "chart" }, nodes.total
      ? [h(".axis", h("canvas", { id: "axis" })), h(".band"), h(".tip"), nodes.items.map(section)]
      : empty("No node matches", "Try another search.")),
  );
}

const opened = (node) => here({ node, q: null, page: null });

export function after(data, head) {
  const axis = document.getElementById("axis"), chart = document.getElementById("chart");
  if (!axis) return;
  const scale = scaleOf(axis.clientWidth, data, head.end, route().parameters.at && data.now);
  const canvases = [...chart.querySelectorAll(".tracks canvas")];
  const boxes = new Map(canvases.map((canvas, at) => [canvas, drawTracks(canvas, data.nodes.items[at], scale, data.rows)]));
  drawAxis(axis, scale);
  axis.onclick = ({ offsetX }) => (location.hash = here({ at: iso(scale.time(offsetX)) }));
  interact(chart, boxes, scale);
}

// The tip is part of the view, and follows from where the pointer is, so it cannot be left behind.
function interact(chart, boxes, scale) {
  const [tip, band] = [".tip", ".band"].map((name) => chart.querySelector(name));
  const along = (x) => x - document.getElementById("axis").getBoundingClientRect().left;
  const under = ({ x, y }) => {
    const canvas = document.elementFromPoint(x, y), down = y - canvas?.getBoundingClientRect().top;
    return boxes.get(canvas)?.findLast((box) => along(x) >= box.left && along(x) <= box.right && down >= box.top && down <= box.bottom);
  };
  point = () => {
    if (!tip.isConnected) return;
    const box = pointer && anchor == null && under(pointer), edge = chart.getBoundingClientRect().left;
    for (const canvas of boxes.keys()) canvas.style.cursor = box?.bar ? "pointer" : "";
    morph(tip, box ? describe(box, scale) : []);
    if (box) {
      const above = pointer.y + tip.offsetHeight + 16 > innerHeight;
      tip.style.translate = `${Math.min(pointer.x + 14, innerWidth - tip.offsetWidth - 8)}px ${pointer.y + (above ? -tip.offsetHeight - 8 : 16)}px`;
    }
    band.style.cssText = anchor == null ? "" : `left:${Math.min(anchor, pointer.x) - edge}px;width:${Math.abs(pointer.x - anchor)}px`;
  };
  const move = (to, from) => {
    [pointer, anchor] = [to, from];
    point();
  };
  for (const canvas of boxes.keys()) {
    canvas.onpointerdown = (event) => {
      if (event.button) return;
      canvas.setPointerCapture(event.pointerId);
      move(event, event.x);
    };
    canvas.onpointermove = (event) => move(event, anchor);
    canvas.onpointerleave = canvas.onpointercancel = () => move(null, null);
    canvas.onpointerup = (event) => {
      if (anchor == null) return;
      const [left, right] = [anchor, event.x].map(along).sort((a, b) => a - b);
      move(null, null);
      location.hash = right - left > 5 ? zoomed(scale.time(left), scale.time(right)) : target(under(event), scale.time(left));
    };
  }
  point();
}

const zoomed = (start, end) => here({ start: start.toFixed(6), end: end?.toFixed(6) });

function target({ bar, node } = {}, time) {
  const { node: open, page = 0 } = route().parameters;
  if (bar?.crowded) return open ? here({ page: Number(page) + 1 }) : opened(node);
  if (bar?.count) return zoomed(bar.start, bar.end);
  return bar?.attempt ? to(`jobs/${bar.holder}`) : here({ at: iso(time) });
}

function describe({ bar, incident, mark, node, track }, { latest }) {
  if (mark) return [h("b", `${node} ${mark.type.replace("node.", "")}`), h("p", stamp(mark.time))];
  const many = bar.count || bar.crowded, share = !many && bar.share && `${percent(bar.share)} of `;
  const state = many ? `click to ${bar.crowded ? "open" : "zoom"}` : bar.end ? (INCIDENTS[bar.outcome] ?? bar.outcome ?? "released") : "held";
  const told = incident ?? (!many && bar.incidents?.at(-1));
  return [
    h("b", many ? plural(bar.count ?? 1, "slot") : [bar.holder, bar.name, bar.user && `(${bar.user})`].filter(Boolean).join(" ")),
    h("p", `${node}, `, share, track),
    h("p", `${stamp(bar.start)} · ${duration((bar.end ?? latest) - bar.start)} · ${state}`),
    h("p", told && [`${sentence(INCIDENTS[told.kind])} at ${stamp(told.time)}: ${told.text}`, told.count > 1 && `, and ${number(told.count - 1)} more`]),
  ];
}
