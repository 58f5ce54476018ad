// Jobs on nodes and devices over time. Dragging zooms, and a click opens a job or picks a moment.

import { h, morph, surface } from "./dom.js";
import { clock, day, duration, iso, plural, stamp, tone } from "./format.js";
import { empty, noNodes, pager, search } from "./parts.js";
import { here, route, to } from "./route.js";

const LEFT = 168, RIGHT = 16, LANE = 17, GAP = 10, AXIS = 30;
const STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400, 604800, 2592000];
let anchor = null;

export function render({ nodes, start, end }, head) {
  if (!nodes.total && !route().parameters.q) return noNodes();
  const range = (label, span) =>
    h("a", { href: here({ start: span && Math.floor(head.end - span), end: null }),
      "aria-current": !span && !route().parameters.start && "true" }, label);
  return h(
    ".stack",
    h(".toolbar", search("Find a node or rack"),
      h("nav.segments", range("5 min", 300), range("1 h", 3600), range("24 h", 86400), range("all", null)),
      h("small", `${duration(end - start)} shown. Drag to zoom, click a bar for its job, or the axis for that moment. A red end is a failure, and a line is a node joining or leaving.`), pager(nodes)),
    h(".panel.chart", nodes.total
      ? [h("canvas.axis", { id: "axis" }), h("canvas", { id: "lanes", role: "img", "aria-label": "Jobs on nodes and devices" }), h(".band", { id: "band" })]
      : empty("No node matches", "Try another search.")),
  );
}

export function after(data, head) {
  const [axis, canvas] = ["axis", "lanes"].map((id) => document.getElementById(id));
  if (!canvas) return;
  const { start, end, now } = data, room = canvas.clientWidth - LEFT - RIGHT;
  const x = (time) => LEFT + room * Math.min(1, Math.max(0, (time - start) / (end - start)));
  const time = (at) => start + (end - start) * Math.min(1, Math.max(0, (at - LEFT) / room));
  const cursor = route().parameters.at && now >= start && now <= end ? x(now) : null;
  const ticks = drawAxis(axis, data, x, cursor);
  const boxes = drawLanes(canvas, data.nodes.items, x, ticks, cursor, head.end);
  axis.onclick = ({ offsetX }) => (location.hash = here({ at: iso(time(offsetX)) }));
  interact(canvas, boxes, time, head);
}

function drawAxis(canvas, { start, end }, x, cursor) {
  const { pen, width, colour } = surface(canvas, AXIS), ticks = [];
  const step = STEPS.find((one) => (end - start) / one < width / 130) ?? end - start;
  const zone = new Date(start * 1000).getTimezoneOffset() * 60;
  pen.textAlign = "center";
  pen.fillStyle = colour("quiet");
  for (let tick = Math.ceil((start - zone) / step) * step + zone; tick <= end; tick += step) {
    const label = (tick - zone) % 86400 === 0 ? day(tick) : clock(tick).slice(0, step < 60 ? 8 : 5);
    pen.fillText(label, x(tick), AXIS / 2);
    ticks.push(x(tick));
  }
  pen.fillStyle = colour("text");
  if (cursor) pen.fillRect(cursor - 4, AXIS - 6, 8, 6);
  return ticks;
}

function drawLanes(canvas, nodes, x, ticks, cursor, latest) {
  const rows = (node) => node.tracks.reduce((sum, [, lanes]) => sum + Math.max(1, lanes.length), 0);
  const height = nodes.reduce((sum, node) => sum + Math.max(2, rows(node)) * LANE + 2 * GAP, 0);
  const { pen, width, colour } = surface(canvas, height), boxes = [];
  const fill = (name, ...box) => ((pen.fillStyle = colour(name)), pen.fillRect(...box));
  const write = (name, text, left, top, room) => {
    pen.save();
    pen.beginPath();
    pen.rect(left, top, room, LANE);
    pen.clip();
    pen.fillStyle = colour(name);
    pen.fillText(text, left, top + LANE / 2 - 0.5);
    pen.restore();
  };
  const drawBar = (bar, top, where) => {
    const left = x(bar.start), wide = Math.max(1.5, x(bar.end ?? latest) - left - 1);
    pen.fillStyle = colour(bar.count ? "quiet" : tone(bar.holder));
    pen.globalAlpha = wide < 4 ? 0.8 : 0.34;
    pen.beginPath();
    pen.roundRect(left, top, wide, LANE - 2, 3);
    pen.fill();
    pen.globalAlpha = 1;
    if (bar.outcome === "failed" && !bar.count) fill("failed", left + wide - Math.min(4, wide), top, Math.min(4, wide), LANE - 2);
    const label = bar.count ? plural(bar.count, "slot") : `${bar.holder}  ${bar.name ?? ""}`;
    if (wide > 34) write("text", label, left + 5, top, wide - 10);
    boxes.push({ left, right: left + wide + 1, top, bar, where });
  };
  for (const tick of ticks) fill("line", Math.round(tick), 0, 1, height);
  let y = 0;
  for (const node of nodes) {
    const top = y + GAP, bottom = top + Math.max(2, rows(node)) * LANE;
    if (y) fill("line", 0, y, width, 1);
    write("text", node.name, 16, top, 96);
    write("quiet", node.rack ?? "", 16, top + LANE, 96);
    y = top;
    for (const [name, lanes] of node.tracks) {
      write("quiet", name, 118, y, 46);
      lanes.forEach((lane, index) => lane.forEach((bar) => drawBar(bar, y + index * LANE, `${node.name}, ${name}`)));
      y += Math.max(1, lanes.length) * LANE;
    }
    for (const mark of node.marks) {
      const left = x(mark.time) - 1;
      fill({ "node.lost": "failed", "node.drained": "waiting" }[mark.type] ?? "quiet", left, top - 5, 2, bottom - top + 8);
      boxes.push({ left: left - 2, right: left + 4, top, bottom, mark });
    }
    y = bottom + GAP;
  }
  if (cursor) {
    pen.globalAlpha = 0.55;
    fill("panel", cursor, 0, width, height);
    pen.globalAlpha = 1;
    fill("text", cursor - 1, 0, 2, height);
  }
  return boxes;
}

function interact(canvas, boxes, time, head) {
  const under = ({ offsetX: x, offsetY: y }) =>
    boxes.findLast((box) => x >= box.left && x <= box.right && y >= box.top && y < (box.bottom ?? box.top + LANE));
  const tip = document.querySelector(".tip") ?? document.body.appendChild(h(".tip"));
  const band = document.getElementById("band");
  canvas.onpointerdown = (event) => {
    anchor = event.offsetX;
    canvas.setPointerCapture(event.pointerId);
  };
  canvas.onpointermove = (event) => {
    const box = anchor == null && under(event);
    canvas.style.cursor = box?.bar ? "pointer" : "";
    morph(tip, box ? describe(box, head) : []);
    tip.style.translate = `${Math.min(event.clientX + 14, innerWidth - 300)}px ${event.clientY + 16}px`;
    if (anchor != null) band.style.cssText = `left:${Math.min(anchor, event.offsetX)}px;width:${Math.abs(event.offsetX - anchor)}px`;
  };
  canvas.onpointerleave = canvas.onpointercancel = () => {
    [anchor, band.style.cssText] = [null, ""];
    morph(tip, []);
  };
  canvas.onpointerup = (event) => {
    if (anchor == null) return;
    const [left, right] = [anchor, event.offsetX].sort((a, b) => a - b), bar = under(event)?.bar;
    canvas.onpointerleave();
    if (right - left > 5) location.hash = here({ start: time(left).toFixed(3), end: time(right).toFixed(3) });
    else if (bar?.count) location.hash = here({ start: bar.start, end: bar.end });
    else if (bar?.attempt) location.hash = to(`jobs/${bar.holder}`);
    else location.hash = here({ at: iso(time(left)) });
  };
}

function describe({ bar, mark, where }, head) {
  if (mark) return [h("b", `${mark.node}: ${mark.type}`), h("p", stamp(mark.time))];
  const outcome = bar.count ? "click to zoom" : (bar.outcome ?? (bar.end ? "released" : "held"));
  return [
    h("b", bar.count ? plural(bar.count, "slot") : `${bar.holder} ${bar.name ?? ""}`),
    h("p", where),
    h("p", `${stamp(bar.start)} · ${duration((bar.end ?? head.end) - bar.start)} · ${outcome}`),
  ];
}
