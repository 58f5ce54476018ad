// The end of the chosen process's output, which follows it as it grows.

import { h, morph } from "./dom.js";
import { number, sentence } from "./format.js";
import { panel } from "./parts.js";
import { fetchJson, here, route } from "./route.js";
import { emulate } from "./terminal.js";

const STREAMS = ["stdout", "stderr"];
let shown = {};

export function render({ job, chosen, attempt, task, line }) {
  const of = chosen?.id ?? `${job.job} ${attempt} ${task}`;
  if (shown.of !== of || !document.getElementById("output")) {
    shown.reading?.abort();
    shown = { of, command: chosen && logsCommand(job, chosen, attempt) };
  }
  shown.unstarted = !chosen && !job.array && attempt > 1 && unstarted(job, attempt);
  const names = [task != null && `task ${task}`, chosen && (!job.array || job.replicas > 1) && `rank ${chosen.rank}`];
  return panel("Output", h("small", names.filter(Boolean).join(", "), chosen && ` on ${chosen.node}`),
    h(".slot", line != null && h("p.line", h("label", "Its line "), h("code", line))), h(".output", { id: "output" }, content()));
}

function unstarted(job, attempt) {
  const ran = job.earlier.findLast((one) => one.attempt < attempt && one.replicas > 0)?.attempt;
  return { text: `Attempt ${attempt} ${job.ended || attempt < job.attempt ? "did not start" : "has not started"}. `, ran };
}

function logsCommand(job, { task, rank }, attempt) {
  const options = [task != null && `--task ${task}`, job.replicas > 1 && `--rank ${rank}`, job.attempt > 1 && `--attempt ${attempt}`];
  return ["covey logs", job.job, ...options.filter(Boolean)].join(" ");
}

// Every part keeps its place, so that an update never moves a selection to other text.
function content() {
  const written = STREAMS.some((name) => shown[name]?.text);
  const { text, ran } = shown.unstarted || {};
  const back = ran && h("a.link", { href: here({ attempt: ran, rank: null, page: null }) }, `Read the output of attempt ${ran}`);
  const note = text ? [text, back] : shown.problem ? sentence(shown.problem) : !written && (shown.stdout ? "It has written nothing." : "Reading…");
  return [...STREAMS.map((name) => h(".slot", { id: name }, shown[name]?.text && stream(name, shown[name]))), h("p.quiet.slot", note)];
}

function stream(name, { lines, cut, overflowed, paused }) {
  const run = ({ text, kinds, ink, paper }) => h(`span${kinds}`, { "--ink": ink, "--paper": paper }, text);
  const missing = overflowed ? "Earlier output is" : cut > 0 && `The first ${number(cut)} bytes are`;
  return [
    h(".title", h("label", name), h("small", paused && "Paused while you scroll back or select")),
    h("p.cut.slot", missing && [`${missing} not shown. All of it: `, h("code", shown.command)]),
    h("pre.terminal", { tabindex: 0 }, lines.map((runs) => h("div", runs.length ? runs.map(run) : h("br")))),
  ];
}

// A silent node takes seconds to give up on, so neither the view nor another process's output waits for this.
export async function read() {
  if (shown.reading) return;
  const { path, parameters } = route(), before = shown;
  const { signal } = (before.reading = new AbortController());
  let found;
  try {
    found = await fetchJson(`${path}/output`, parameters, signal).catch(() => ({}));
    for (const name of STREAMS.filter((name) => found[name])) {
      found[name] = isSame(found[name], before[name]) ? before[name] : { ...found[name], ...(await emulate(found[name].text)) };
    }
  } finally {
    before.reading = null;
  }
  if (shown === before && document.getElementById("output")) draw(found);
}

const isSame = (one, other) => one.text === other?.text && one.cut === other.cut;
const box = (name) => document.querySelector(`#${name} .terminal`);
const isAtEnd = (element) => element.scrollHeight - element.scrollTop - element.clientHeight < 4;
const isSelected = (element) => !getSelection().isCollapsed && getSelection().containsNode(element, true);

function draw(found) {
  const following = STREAMS.filter((name) => !box(name) || (isAtEnd(box(name)) && !isSelected(box(name))));
  for (const name of STREAMS.filter((name) => found[name])) {
    // Lines can be added under a reader, but none may go from the top.
    const fresh = found[name], slides = fresh.cut !== shown[name]?.cut || fresh.overflowed;
    const paused = !following.includes(name) && slides && !isSame(fresh, shown[name]);
    shown[name] = { ...(paused ? shown[name] : fresh), paused };
  }
  shown.problem = found.problem ?? found.error;
  morph(document.getElementById("output"), content());
  for (const name of following) box(name)?.scrollTo(0, box(name).scrollHeight);
}
