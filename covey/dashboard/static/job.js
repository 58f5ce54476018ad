// One job: how it stands, its ranks, attempts, output and story.

import { jobActions } from "./actions.js";
import { h, morph, surface } from "./dom.js";
import { clock, commandLine, duration, memory, number, percent, plural, seconds, sentence, stamp } from "./format.js";
import { badge, empty, jobLink, pager, panel, size, table } from "./parts.js";
import { fetchJson, here, route, to } from "./route.js";

let output = { of: null }, reading = false;

export function missing({ error, last_seen }) {
  const box = empty("Nothing to show", sentence(error));
  if (last_seen != null) box.append(h("a.button", { href: here({ at: last_seen }) }, "Go to its last event"));
  return box;
}

export function render(data) {
  const { job, tale, chosen } = data;
  if (output.of !== (chosen?.id ?? null)) output = { of: chosen?.id ?? null };
  return h(
    ".stack",
    summary(data),
    h(
      ".split.wide",
      h(".stack", h(".slot", standing(data)), h(".slot", job.array && progress(job.array)),
        h(".slot", tale.rounds.length > 0 && rounds(tale.rounds)), h(".slot", ranks(data)),
        panel("Output", h("small", chosen && `${chosen.task == null ? `rank ${chosen.rank}` : `task ${chosen.task}`} on ${chosen.node}`),
          h(".output", { id: "output" }, streams()))),
      h(".stack", h(".slot", job.earlier.length > 0 && attempts(data)), story(data)),
    ),
  );
}

function summary({ job, now }) {
  const fact = (label, value) => value != null && h("div", h("label", label), h("b", value));
  const submitted = seconds(job.submitted), end = seconds(job.ended ?? now);
  const window = { start: submitted, end: job.ended && end };
  return h(
    "section.panel.summary",
    h(".title", h("h1", jobLink(job.job, job.name)), badge(job.state),
      !["running", "ended"].includes(job.phase) && h("small", job.phase),
      h("a.button", { href: to("timeline", window) }, "On the timeline")),
    h("code", commandLine(job.command)),
    jobActions(job),
    h(".facts", fact("User", job.user), fact("Size", size(job)),
      fact("Memory each", job.resources.memory && memory(job.resources.memory)),
      fact("Submitted", stamp(submitted)), fact(job.attempt > 1 ? "Until this attempt" : "Waited", duration(seconds(job.started ?? end) - submitted)),
      fact("Ran for", job.started && duration(end - seconds(job.started))),
      fact("Attempt", job.attempt), fact("Exit code", job.exit_code), fact("Priority", job.priority || null),
      Object.entries(job.labels).map(([key, value]) => fact(key, value))),
  );
}

function standing({ job, why, tale }) {
  const reason = why?.reason ?? job.reason ?? job.warning, { failure } = job;
  if (!reason) return null;
  const titles = { waiting: "Why it waits", failed: "Why it failed", running: job.reason ? "Why it is stopping" : "Warning" };
  const others = (label, names, count) =>
    count > 0 && h("p.others", label, names.map((name) => jobLink(name)), count > names.length && `and ${number(count - names.length)} more`);
  return h(
    `section.callout.${job.state}`,
    h("h2", titles[job.state] ?? "Why it ended"),
    h("p", sentence(reason.message)),
    failure && !reason.message.includes(failure.node) && h("p.quiet", `First to fail: ${failure.task == null ? `rank ${failure.rank}` : `task ${failure.task}`} on ${failure.node}, `,
      failure.signal ? `killed by ${failure.signal}.` : `exit code ${failure.exit_code ?? "unknown"}.`),
    job.state === "failed" && tale.error && h("pre", tale.error.text),
    why && [
      why.groups.map(({ nodes, count, problem }) =>
        h("p.quiet", h("b", nodes.join(", "), count > nodes.length && ` and ${number(count - nodes.length)} more`), ` ${problem}`)),
      why.place && h("p", `Place ${number(why.place)} in the queue. ${why.rule} ${why.bound}`),
      why.starts_in != null && h("p", `Expected to start in ${duration(why.starts_in)}, if jobs use their time limits.`),
      others("Ahead of it", why.ahead, why.ahead_count),
      others(why.quota ? "Using the quota" : "Holding its nodes", why.holders, why.holder_count),
      why.remedy && h("p", h("b", why.remedy)),
    ],
  );
}

function progress(array) {
  const states = ["succeeded", "failed", "cancelled", "running", "waiting"];
  return panel("Progress", h("small", `${percent((array.succeeded + array.failed + array.cancelled) / array.total)} of ${plural(array.total, "task")}`),
    h(".padded", h(".progress", states.map((state) => array[state] > 0 && h(`i.${state}`, { "--part": array[state] }))),
      h("p.others", states.map((state) => badge(state, `${number(array[state])} ${state}`))),
      array.failed > 0 && h("p.quiet", `The numbers of the failed tasks: ${array.failed_tasks}`)));
}

function rounds(all) {
  const last = all.at(-1), saved = all.findLast((one) => one.checkpoint), done = last.round - all[0].round;
  const facts = [`round ${number(last.round)}`, done > 0 && `${duration((last.time - all[0].time) / done)} each`,
    saved && `checkpoint at ${number(saved.round)}`];
  return panel("Rounds", h("small", facts.filter(Boolean).join(" · ")), h(".padded", h("canvas", { id: "rounds" })));
}

function ranks({ job, processes, chosen, attempt }) {
  if (!processes.total) return null;
  const row = (one) => {
    // Ranks that covey stopped are not to blame, so only the first to fail is red.
    const blamed = job.array || attempt !== job.attempt || job.failure?.process === one.id;
    const ended = !one.exit_code ? "succeeded" : blamed ? "failed" : "cancelled";
    const state = one.state === "exited" ? ended : one.state;
    const link = here(job.array ? { task: one.task } : { rank: one.rank });
    return h("tr", { "aria-current": one.id === chosen?.id && "true" },
      h("td", h("a", { href: link }, `${job.array ? "task" : "rank"} ${one.task ?? one.rank}`)),
      h("td", badge(state, one.state === "exited" ? `exit ${one.exit_code}` : state)), h("td", one.role), h("td", one.node),
      h("td", one.devices.map(({ type, id, share }) => `${type} ${id}${share < 1 ? ` (${percent(share)})` : ""}`).join(", ")),
      h("td.quiet", one.pid), h("td.quiet", one.ports.join(", ")));
  };
  return panel(job.array ? "Running and failed tasks" : `Ranks of attempt ${attempt}`, pager(processes),
    table(["Process", "State", "Role", "Node", "Devices", "PID", "Ports"], processes.items.map(row)));
}

const NO_FAILURES = ["preempted", "requeued", "finished", "resized"];

function attempts({ job, attempt: shown }) {
  const row = (attempt, state, reason) =>
    h("li", { "aria-current": attempt === shown && "true" },
      h(".title", h("a", { href: here({ attempt, rank: null, page: null }) }, `Attempt ${attempt}`), badge(state)),
      reason && h("p", sentence(reason.message)));
  return panel("Attempts", null,
    h("ol.queue", job.earlier.map((one) => row(one.attempt, NO_FAILURES.includes(one.reason.code) ? one.reason.code : "failed", one.reason)), row(job.attempt, job.state, job.ended && job.reason)));
}

function story({ job, tale }) {
  const kinds = [[/failed|retrying|lost|rejected/, "failed"], [/succeeded/, "succeeded"], [/waiting/, "waiting"], [/started|granted/, "running"]];
  const step = ({ offset, time, type, text }) =>
    h(`li.${kinds.find(([pattern]) => pattern.test(type))?.[1] ?? "cancelled"}`,
      h(".title", h("b", type), h("a", { href: to("cluster", { at: offset }), title: `The cluster at ${stamp(time)}` },
        `+${duration(time - seconds(job.submitted))}`)), h("p", text));
  return panel("Story", h("small", tale.omitted > 0 && `${plural(tale.omitted, "step")} left out`), h("ol.story", tale.steps.map(step)));
}

function streams() {
  const written = ["stdout", "stderr"].filter((name) => output[name]);
  if (!written.length) return [h("p.quiet", output.problem ?? output.error ?? ("stdout" in output ? "It has written nothing." : "Reading…"))];
  return written.map((name) => h("div", h("label", name), h(".tail", h("pre", output[name]))));
}

export function after({ tale }) {
  if (tale.rounds.length) chart(tale.rounds);
  if (!reading) readOutput();
}

// A silent node takes seconds to give up on, so the rest of the view does not wait for this.
async function readOutput() {
  const { path, parameters } = route(), { of } = output;
  reading = true;
  const found = await fetchJson(`${path}/output`, parameters).catch(() => ({}));
  reading = false;
  const box = document.getElementById("output");
  if (!box) return;
  if (output.of !== of) return readOutput();
  output = { of, ...found };
  morph(box, streams());
}

function chart(all) {
  const { pen, width, colour } = surface(document.getElementById("rounds"), 130);
  const [first, last] = [all[0], all.at(-1)], most = Math.max(1, ...all.map((one) => one.round));
  const x = ({ time }) => 44 + ((width - 50) * (time - first.time)) / (last.time - first.time || 1);
  const y = ({ round }) => 108 - (100 * round) / most;
  for (const round of [0, most]) {
    pen.fillStyle = colour("line");
    pen.fillRect(44, y({ round }), width, 1);
    pen.fillStyle = colour("quiet");
    pen.fillText(number(round), 0, y({ round }));
  }
  pen.fillText(clock(first.time), 44, 123);
  pen.textAlign = "right";
  pen.fillText(clock(last.time), width, 123);
  pen.strokeStyle = pen.fillStyle = colour("accent");
  pen.lineWidth = 2;
  for (const one of all) pen.lineTo(x(one), y(one));
  pen.stroke();
  for (const one of all.filter(({ checkpoint }) => checkpoint)) {
    pen.beginPath();
    pen.arc(x(one), y(one), 3, 0, 2 * Math.PI);
    pen.fill();
  }
}
