// Every job that is known at the moment, newest first.

import { h } from "./dom.js";
import { commandLine, duration, number, seconds, stamp } from "./format.js";
import { badge, empty, jobLink, pager, search, table } from "./parts.js";
import { here, route, to } from "./route.js";

const STATES = ["running", "waiting", "succeeded", "failed", "cancelled"];
const HELP = "A field such as user:, name:, node: or state: matches a whole value. Use * for a part, as in name:train*.";
const NODES_NAMED = 2, LABELS_LISTED = 2;

export function render({ jobs, counts, known, hint, now }) {
  if (!known) return empty("No jobs yet", "Run one, and it appears here:", "covey run -n 2 -- python train.py");
  const filter = (state, count) =>
    h("a", { href: here({ state, page: null }), "aria-current": route().parameters.state == state && "true" },
      state ?? "all", h("small", number(count ?? 0)));
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const heads = ["Job", "State", "User", "Size", "Nodes", "Submitted", "Ran for", "Command, or reason"];
  return h(
    ".stack",
    h(".toolbar", search("Find words, user:ann, key=value"),
      h("nav.segments", filter(null, all), STATES.map((state) => filter(state, counts[state]))), pager(jobs)),
    h(".panel", jobs.total ? table(heads, jobs.items.map((job) => row(job, now))) : empty("No job matches", hint ?? HELP)),
  );
}

// Each leads to the jobs that have it.
export function labels(job, most = Infinity) {
  const all = Object.entries(job.labels).map(([key, value]) => `${key}=${value}`);
  const link = (label) => h("a", { href: to("jobs", { q: /\s/.test(label) ? `label:"${label}"` : `label:${label}` }), title: label }, label);
  return all.length > 0 && h(".labels", all.slice(0, most).map(link), all.length > most && h("small", `+${all.length - most}`));
}

export const stateText = (job) => (job.spec.hold && job.phase === "running" ? `${job.state} (held)` : job.state);

// A resize starts an attempt, but the run goes on.
export function ranFor({ started, ended, ran_before }, now) {
  const latest = started ? seconds(ended ?? now) - seconds(started) : 0;
  return started || ran_before ? duration(latest + (ran_before ?? 0)) : null;
}

const ranIn = (job) => (job.ran_before ? "with earlier sizes" : `in attempt ${job.attempt}`);

function row(job, now) {
  // What held a job up when it was queued may be long gone. Its own view says what does now.
  const present = job.reason?.code === "busy" ? null : job.reason;
  const reason = present ?? (job.state === "waiting" ? job.earlier.at(-1)?.reason : null);
  const more = job.nodes.length - NODES_NAMED, detail = reason?.message ?? commandLine(job.command);
  return h(
    "tr",
    h("td.named", jobLink(job.job, job.name), labels(job, LABELS_LISTED)),
    h("td", badge(job.state, stateText(job))),
    h("td", job.user),
    h("td.size", job.size),
    h("td", job.nodes.slice(0, NODES_NAMED).join(", "), more > 0 && ` +${more}`),
    h("td.quiet", stamp(job.submitted)),
    h("td", ranFor(job, now), job.attempt > 1 && ranFor(job, now) && h("div", h("small", ranIn(job)))),
    h(`td.rest.quiet${reason ? "" : ".mono"}`, { title: detail }, detail),
  );
}
