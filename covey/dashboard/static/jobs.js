// Every job that is known at the moment, newest first.

import { h } from "./dom.js";
import { commandLine, duration, number, seconds, stamp } from "./format.js";
import { badge, empty, jobLink, pager, search, size, table } from "./parts.js";
import { here, route } from "./route.js";

const STATES = ["running", "waiting", "succeeded", "failed", "cancelled"];

export function render({ jobs, counts, known, now }) {
  if (!known) return empty("No jobs yet", "Run one, and it appears here:", "covey run -n 2 -- python train.py");
  const filter = (state, count) =>
    h("a", { href: here({ state, page: null }), "aria-current": route().parameters.state == state && "true" },
      state ?? "all", h("small", number(count ?? 0)));
  const all = Object.values(counts).reduce((sum, count) => sum + count, 0);
  const heads = ["Job", "State", "User", "Size", "Nodes", "Submitted", "Ran for", "Command, or reason"];
  return h(
    ".stack",
    h(".toolbar", search("Find an id, name, user, command or label"),
      h("nav.segments", filter(null, all), STATES.map((state) => filter(state, counts[state]))), pager(jobs)),
    h(".panel", jobs.total ? table(heads, jobs.items.map((job) => row(job, now))) : empty("No job matches", "Try another search.")),
  );
}

function row(job, now) {
  // What held a job up when it was queued may be long gone. Its own view says what does now.
  const reason = job.reason?.code === "busy" ? null : job.reason;
  const more = job.node_count - job.nodes.length, detail = reason?.message ?? commandLine(job.command);
  return h(
    "tr",
    h("td", jobLink(job.job, job.name)),
    h("td", badge(job.state)),
    h("td", job.user),
    h("td", size(job)),
    h("td", job.nodes.join(", "), more > 0 && ` +${more}`),
    h("td.quiet", stamp(job.submitted)),
    h("td", job.started && duration(seconds(job.ended ?? now) - seconds(job.started))),
    h(`td.rest.quiet${reason ? "" : ".mono"}`, { title: detail }, detail),
  );
}
