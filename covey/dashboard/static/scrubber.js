// The slider that picks a moment, over a chart of how busy the cluster was.

import { h, morph, surface } from "./dom.js";
import { iso, number, seconds, stamp } from "./format.js";
import { adjust, fetchJson, here, route } from "./route.js";

const part = (id) => document.getElementById(id);
const slider = part("slider"), HEIGHT = 36, REFETCH_MS = 3000;
let head, samples = [], sampled, fetched = -Infinity, moment, dragged = null;

slider.onpointerdown = () => (dragged = head);
slider.onpointerup = slider.onpointercancel = () => (dragged = null);
slider.oninput = () => {
  const { start, end } = dragged ?? head, ratio = slider.value / slider.max;
  adjust({ at: ratio === 1 ? null : iso(start + ratio * (end - start)) });
};

export function mark(data) {
  moment = data.now;
  part("offset").textContent = data.offset >= 0 ? `offset ${number(data.offset)}` : "";
  if (head) place(head);
}

export function place(latest) {
  head = latest;
  const { at } = route().parameters, { start, end } = head;
  const time = !at ? end : /^\d{4}-/.test(at) ? seconds(at) || end : (moment ?? end);
  if (!dragged) slider.value = at ? (slider.max * (time - start)) / (end - start || 1) : slider.max;
  part("clock").textContent = end ? stamp(time) : "No events";
  part("from").textContent = end ? stamp(start) : "";
  part("to").textContent = !head.file ? "now" : end ? stamp(end) : "";
  part("latest").textContent = head.file ? "To the end" : "Back to live";
  if (at) part("latest").href = here({ at: null });
  else part("latest").removeAttribute("href");
  draw();
  if (!head.indexing && sampled !== head.offset && performance.now() - fetched > REFETCH_MS) {
    [sampled, fetched] = [head.offset, performance.now()];
    fetchJson("activity").then((found) => found.error || ((samples = found), draw()), () => {});
  }
}

function draw() {
  const { pen, width, colour } = surface(part("activity"), HEIGHT), { start, end } = dragged ?? head;
  const x = (time) => (width * (time - start)) / (end - start || 1);
  const column = samples.some(([, gpus]) => gpus) ? 1 : 2;
  morph(part("key"), [h("i.held", column === 1 ? "GPUs held" : "running"), h("i.queued", "waiting")]);
  for (const [index, name, room] of [[column, "accent", HEIGHT - 3], [3, "waiting", HEIGHT / 2]]) {
    const most = Math.max(1, ...samples.map((sample) => sample[index]));
    let y = HEIGHT + 1;
    pen.beginPath();
    pen.moveTo(-2, y);
    for (const sample of samples) {
      pen.lineTo(x(sample[0]), y);
      pen.lineTo(x(sample[0]), (y = HEIGHT + 1 - (room * sample[index]) / most));
    }
    pen.lineTo(width + 2, y);
    pen.lineTo(width + 2, HEIGHT + 1);
    pen.fillStyle = pen.strokeStyle = colour(name);
    pen.stroke();
    pen.globalAlpha = 0.18;
    pen.fill();
    pen.globalAlpha = 1;
  }
}
