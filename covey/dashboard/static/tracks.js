// Draws the timeline: its axis, and each node's bars. A share of a device is that part of its row.

import { surface } from "./dom.js";
import { clock, day, percent, plural, tone } from "./format.js";

const AXIS = 30, ROW = 22, OPENED_DEVICE = 66, UNITS_PER_ROW = 1000;
const STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 21600, 43200, 86400, 604800, 2592000];
// Each has a shape as well as a colour. Its corners are from its time, and in parts of the bar's height.
const SIGNS = {
  failed: ["failed", [[-4, 0], [0, 0], [0, 1], [-4, 1]]],
  preempted: ["waiting", [[-12, 0], [0, 0], [-6, 1]]],
  resized: ["accent", [[-6, 0], [0, 0.5], [-6, 1], [-12, 0.5]]],
};

// An opened node has room to label small shares.
export const rowHeight = (track, opened) => (opened && track.name !== "cpu" ? OPENED_DEVICE : ROW);

export function scaleOf(width, { start, end }, latest, moment) {
  const within = (ratio) => Math.min(1, Math.max(0, ratio));
  const x = (time) => width * within((time - start) / (end - start));
  const step = STEPS.find((one) => (end - start) / one < width / 110) ?? end - start;
  const zone = new Date(start * 1000).getTimezoneOffset() * 60, ticks = [];
  for (let tick = Math.ceil((start - zone) / step) * step + zone; tick <= end; tick += step)
    ticks.push({ left: x(tick), label: (tick - zone) % 86400 === 0 ? day(tick) : clock(tick).slice(0, step < 60 ? 8 : 5) });
  const cursor = moment && moment >= start && moment <= end ? x(moment) : null;
  return { x, time: (left) => start + (end - start) * within(left / width), ticks, cursor, latest };
}

export function drawAxis(canvas, { ticks, cursor }) {
  const { pen, width, colour } = surface(canvas, AXIS);
  pen.fillStyle = colour("quiet");
  for (const { left, label } of ticks) {
    const wide = pen.measureText(label).width;
    pen.fillText(label, Math.min(width - wide, Math.max(0, left - wide / 2)), AXIS / 2);
  }
  pen.fillStyle = colour("text");
  if (cursor != null) pen.fillRect(cursor - 4, AXIS - 6, 8, 6);
}

// Returns what lies where, the uppermost last.
export function drawTracks(canvas, node, scale, opened) {
  const height = node.tracks.reduce((sum, track) => sum + track.rows * rowHeight(track, opened), 0);
  const paper = surface(canvas, height), { pen, width, colour } = paper, { x, cursor } = scale;
  const fill = (name, ...box) => ((pen.fillStyle = colour(name)), pen.fillRect(...box));
  for (const { left } of scale.ticks) fill("line", Math.round(left), 0, 1, height);
  const bars = [];
  let y = 0;
  for (const track of node.tracks) {
    const row = rowHeight(track, opened);
    for (const bar of track.bars) {
      const left = x(bar.start), right = Math.max(left + 2.5, x(bar.end ?? scale.latest));
      for (const band of bar.bands) {
        const [top, bottom] = band.map((units) => y + (units / UNITS_PER_ROW - track.first_row) * row);
        bars.push({ left, right, top, bottom, bar, node: node.name, track: track.name });
      }
    }
    y += track.rows * row;
  }
  const marks = node.marks.map((mark) => ({ left: x(mark.time) - 3, right: x(mark.time) + 3, top: 0, bottom: height, mark, node: node.name }));
  const signs = bars.flatMap((box) =>
    (box.bar.incidents ?? []).map((incident) => ({ ...box, left: x(incident.time) - 8, right: x(incident.time), incident })));
  for (const box of bars) drawBar(paper, box);
  for (const { mark, left } of marks) fill({ "node.lost": "failed", "node.drained": "drained" }[mark.type] ?? "quiet", left + 2, 0, 2, height);
  for (const box of signs) drawSign(paper, box);
  if (cursor != null) {
    pen.globalAlpha = 0.55;
    fill("panel", cursor, 0, width, height);
    pen.globalAlpha = 1;
    fill("text", cursor - 1, 0, 2, height);
  }
  return [...bars, ...marks, ...signs];
}

function drawBar({ pen, colour }, { left, right, top, bottom, bar }) {
  const wide = right - left - 1, high = Math.max(1, bottom - top - 1), many = bar.count || bar.crowded;
  pen.save();
  pen.fillStyle = colour(many ? "quiet" : tone(bar.holder));
  pen.globalAlpha = wide < 4 || high < 4 ? 0.8 : 0.34;
  pen.beginPath();
  pen.roundRect(left, top, wide, high, 3);
  pen.fill();
  if (wide > 34 && high >= 10) {
    const words = many ? [plural(bar.count ?? 1, bar.crowded ? "more slot" : "slot")] : [bar.holder, bar.share && percent(bar.share), bar.name];
    pen.clip();
    [pen.globalAlpha, pen.fillStyle] = [1, colour("text")];
    pen.fillText(words.filter(Boolean).join("  "), left + 5, top + high / 2 + 0.5);
  }
  pen.restore();
}

function drawSign({ pen, colour }, { right, top, bottom, incident }) {
  const [name, corners] = SIGNS[incident.kind], high = Math.max(4, bottom - top - 1);
  pen.fillStyle = colour(name);
  pen.beginPath();
  for (const [across, down] of corners) pen.lineTo(Math.max(4, right) + across, top + down * high);
  pen.fill();
}
