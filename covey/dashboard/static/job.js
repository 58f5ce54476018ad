// One job: how it stands, its attempts and its story.

import { jobActions } from "./actions.js";
import { h, surface } from "./dom.js";
import { clock, commandLine, duration, memory, number, plural, seconds, sentence, stamp } from "./format.js";
import { labels, ranFor, stateText } from "./jobs.js";
import * as output from "./output.js";
import { badge, empty, jobLink, panel } from "./parts.js";
import { processName, ranks, tasks } from "./processes.js";
import { FAIR_USE, fairUse } from "./queue.js";
import { here, to } from "./route.js";

const NO_FAILURES = ["preempted", "requeued", "finished", "resized"];
const stateOf = (earlier) => (NO_FAILURES.includes(earlier.reason.code) ? "cancelled" : "failed");

export function missing({ error, last_seen }) {
  const box = empty("Nothing to show", sentence(error));
  if (last_seen != null) box.append(h("a.button", { href: here({ at: last_seen }) }, "Go to its last event"));
  return box;
}

export function render(data) {
  const { job, tale } = data;
  return h(
    ".stack",
    summary(data),
    h(
      ".split.wide",
      h(".stack", h(".slot", data.earlier ? earlierAttempt(data) : standing(data)), h(".slot", job.array && progress(job.array)),
        h(".slot", stacks(data)), h(".slot", tale.rounds.length > 0 && rounds(tale.rounds)), h(".slot", job.array && tasks(data)), h(".slot", ranks(data)),
        output.render(data)),
      h(".stack", h(".slot", job.earlier.length > 0 && attempts(data)), story(data)),
    ),
  );
}

// The buttons in the job's header.
function actions(job) {
  const window = { start: seconds(job.submitted), end: job.ended && seconds(job.ended) };
  return h(
    ".actions",
    h("a.button", { href: to("timeline", window) }, "On the timeline"),
    jobActions(job),
  );
}

function summary({ job, now }) {
  const fact = (label, value) => value != null && h("div", h("label", label), h("b", value));
  const submitted = seconds(job.submitted), end = seconds(job.ended ?? now), roles = Object.entries(job.spec.roles);
  const memoryOf = ({ resources }) => (resources ?? job.resources).memory;
  return h(
    "section.panel.summary",
    h(".title", h("h1", jobLink(job.job, job.name)), badge(job.state, stateText(job)),
      h("small", !["running", "ended"].includes(job.phase) && job.phase), actions(job)),
    h("code", roles.some(([, role]) => role.command)
      ? roles.map(([name, role]) => h("div", h("b", `${name}: `), commandLine(role.command ?? job.command)))
      : commandLine(job.command)),
    h(".facts", fact("User", job.user), fact("Size", job.size),
      (roles.length ? roles : [[null, job]]).map(([name, part]) =>
        fact(name ? `Memory each ${name}` : "Memory each", memoryOf(part) && memory(memoryOf(part)))),
      fact("Submitted", stamp(submitted)), fact(job.attempt > 1 ? `Until attempt ${job.attempt}` : "Waited", duration(seconds(job.started ?? end) - submitted)),
      fact(job.ran_before ? "Ran for, with earlier sizes" : job.attempt > 1 ? `Attempt ${job.attempt} ran for` : "Ran for", ranFor(job, now)),
      fact("Attempts", job.attempt), fact("Exit code", job.exit_code), fact("Priority", job.priority || null)),
    h(".slot", labels(job)),
  );
}

function cause(reason, failure, error) {
  return [
    h("p", sentence(reason.message)),
    failure && !reason.message.includes(failure.node) && h("p.quiet", `First to fail: ${processName(failure)} on ${failure.node}, `,
      failure.signal ? `killed by ${failure.signal}.` : `exit code ${failure.exit_code ?? "unknown"}.`),
    error && h("pre", error.text),
  ];
}

const errorOf = ({ tale, attempt }) => tale.errors.find((one) => one.attempt === attempt);

function earlierAttempt(data) {
  const { earlier, job } = data, state = stateOf(earlier);
  return h(
    `section.callout.${state}`,
    h("h2", `Why attempt ${earlier.attempt} ${state === "failed" ? "failed" : "ended"}`),
    cause(earlier.reason, earlier.failure, state === "failed" && errorOf(data)),
    h("p", h("a.link", { href: here({ attempt: null, rank: null, page: null }) }, `Go to the latest, attempt ${job.attempt}`)),
  );
}

function standing(data) {
  const { job, why } = data, reason = why?.reason ?? job.reason ?? job.warning;
  if (!reason) return null;
  const titles = { waiting: "Why it waits", failed: "Why it failed", running: job.reason ? "Why it is stopping" : "Warning" };
  const others = (label, names, count) =>
    count > 0 && h("p.others", label, names.map((name) => jobLink(name)), count > names.length && `and ${number(count - names.length)} more`);
  return h(
    `section.callout.${job.state}`,
    h("h2", titles[job.state] ?? "Why it ended"),
    cause(reason, job.failure, job.state === "failed" && errorOf(data)),
    why && [
      why.groups.map(({ nodes, count, problem }) =>
        h("p.quiet", h("b", nodes.join(", "), count > nodes.length && ` and ${number(count - nodes.length)} more`), ` ${problem}`)),
      why.place && h("p", [`Place ${number(why.place)} in the queue.`, why.rule, why.bound].filter(Boolean).join(" ")),
      fairUse(why) && h("p.quiet", FAIR_USE),
      why.starts_in != null && h("p", `Expected to start in ${duration(why.starts_in)}, if jobs use their time limits.`),
      others("Ahead of it", why.ahead, why.ahead_count),
      others(why.quota ? "Using the quota" : "Holding its nodes", why.holders, why.holder_count),
      why.remedy && h("p", h("b", why.remedy)),
    ],
  );
}

function stacks({ job, attempt, task }) {
  const stall = job.stalls.findLast((one) => (job.array ? one.task === task : one.attempt === attempt));
  return stall && panel("Where it stalled", null, h(".padded", stall.stacks.map((one) =>
    [h("p", h("b", `${one.count > 1 ? "Ranks" : "Rank"} ${one.ranks}`)), h("pre", one.problem ?? one.frames.join("\n"))])));
}

function progress(array) {
  const states = ["succeeded", "failed", "cancelled", "running", "waiting"].filter((state) => array[state] > 0);
  return panel("Progress", h("small", `${number(array.succeeded + array.failed)} of ${plural(array.total, "task")} ran to their end`),
    h(".padded", h(".progress", states.map((state) => h(`i.${state}`, { "--part": array[state] }))),
      h("p.others", states.map((state) => badge(state, `${number(array[state])} ${state}`))),
      array.failed > 0 && h("p.quiet.numbers", `The numbers of the failed tasks: ${array.failed_tasks}`)));
}

function rounds(all) {
  const last = all.at(-1), saved = all.findLast((one) => one.checkpoint), done = last.round - all[0].round;
  const facts = [`round ${number(last.round)}`, done > 0 && `${duration((last.time - all[0].time) / done)} each`,
    saved && `checkpoint at ${number(saved.round)}`];
  return panel("Rounds", h("small", facts.filter(Boolean).join(" · ")), h(".padded", h("canvas", { id: "rounds" })));
}

function attempts({ job, attempt: shown, latest_ranks }) {
  const row = (attempt, mark, reason, size) =>
    h("li", { "aria-current": attempt === shown && "true" },
      h(".title", h("a", { href: here({ attempt, rank: null, page: null }) }, `Attempt ${attempt}`), h("small", job.spec.min_replicas && size), mark),
      reason && h("p", sentence(reason.message)));
  const ranksOf = (count) => count > 0 && plural(count, "rank");
  const ending = (one) => (stateOf(one) === "failed" ? badge("failed") : badge("cancelled", one.reason.code));
  return panel("Attempts", null,
    h("ol.queue", job.earlier.map((one) => row(one.attempt, ending(one), one.reason, ranksOf(one.replicas))),
      row(job.attempt, badge(job.state), job.ended && job.reason, ranksOf(latest_ranks))));
}

function story({ job, tale }) {
  const kinds = [[/failed|retrying|lost|rejected/, "failed"], [/succeeded/, "succeeded"], [/waiting/, "waiting"], [/started|granted/, "running"]];
  const step = ({ offset, time, type, text }) =>
    h(`li.${kinds.find(([pattern]) => pattern.test(type))?.[1] ?? "cancelled"}`,
      h(".title", h("b", type), h("a", { href: to("cluster", { at: offset }), title: `The cluster at ${stamp(time)}` },
        `+${duration(time - seconds(job.submitted))}`)), h("p", text));
  return panel("Story", h("small", tale.omitted > 0 && `${plural(tale.omitted, "step")} left out`), h("ol.story", tale.steps.map(step)));
}

export function after({ tale }) {
  if (tale.rounds.length) chart(tale.rounds);
  output.read();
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
