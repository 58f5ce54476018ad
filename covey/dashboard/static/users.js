// Who holds what, under which quotas, and what each has held: `covey quota list` and `covey usage`.

import { h } from "./dom.js";
import { commandLine, duration, number, sentence } from "./format.js";
import { idlePanel } from "./idle.js";
import { meter, pager, panel, search, table } from "./parts.js";
import { here, route, to } from "./route.js";

export function render({ users, quotas, usage, gpus, now }, head) {
  return h(".stack.sharing", h(".toolbar", search("Find a user or group")),
    usersPanel(users), idlePanel(gpus, now, head), quotasPanel(quotas), usagePanel(usage));
}

const cell = (...content) => h("td", content);
const exact = (value) => value?.toLocaleString("en", { maximumFractionDigits: 6 });
const held = (used, most) => (most == null ? exact(used) : [`${exact(used)} of ${exact(most)}`, meter(used / most)]);
const listing = (id, { items }, heads, row, none) =>
  h("div", { id }, items.length ? table(heads, items.map((one) => h("tr", row(one))))
    : h("p.note", route().parameters.q ? "Nothing here matches the search." : none));

function usersPanel(users) {
  const row = ({ name, gpus, cpus, running, queued, quota, groups }) => [
    cell(name ? h("a.user", { href: to("jobs", { q: name }) }, name) : h("span.quiet", "No user")),
    cell(held(gpus, quota.gpus)), cell(held(cpus, quota.cpus)), cell(held(running, quota.jobs)),
    cell(h("a", { href: queued > 0 && to("queue", { q: name || null }) }, number(queued))), h("td.wraps", groups.join(", ")),
  ];
  return panel("Users", pager(users) ?? h("small", "Held, and each one's own limit"),
    listing("users", users, ["User", "GPUs", "CPUs", "Running", "Queued", "Groups"], row, "Nobody has asked for anything yet."));
}

// A limit is shown to the second, where a span that has passed would be rounded.
function limit(span) {
  const parts = [[span / 86400, "d"], [(span % 86400) / 3600, "h"], [(span % 3600) / 60, "min"]].map(([n, unit]) => [Math.floor(n), unit]);
  return [...parts, [span % 60, "s"]].filter(([n]) => n).map(([n, unit]) => `${exact(n)} ${unit}`).join(" ");
}

function quotasPanel(quotas) {
  const row = (one) => {
    const amount = (used, most) => cell(most != null && (one.name ? held(used, most) : `${exact(most)} each`));
    return [
      cell(one.name ? [h("span.quiet", `${one.scope} `), one.name] : "default"),
      amount(one.gpus_used, one.gpus), amount(one.cpus_used, one.cpus), amount(one.jobs_running, one.jobs),
      cell(exact(one.guarantee)), cell(exact(one.share)), cell(one.max_time && limit(one.max_time)),
      cell(one.max_priority), h("td.wraps", one.members.join(", ")),
    ];
  };
  const heads = ["Of", "GPUs", "CPUs", "Jobs", "Guarantee", "Share", "Longest time", "Highest priority", "Members"];
  return panel("Quotas", pager(quotas, "quotas") ?? h("code.quiet", "covey quota list"),
    listing("quotas", quotas, heads, row, "There are no quotas."));
}

const hours = (value) =>
  value > 0 && value < 0.005 ? "<0.01" : value.toLocaleString("en", { minimumFractionDigits: 2, maximumFractionDigits: 2 });
const part = (ratio) => `${Math.round(ratio * 100)}%`;

function usagePanel({ by, days, labels, rows, resolution, logged }) {
  const choice = (text, changes, chosen) => h("a", { href: here({ ...changes, usage: null }), "aria-current": chosen && "true" }, text);
  const columns = ["user", "group", "node", ...labels.map((key) => `label:${key}`)], column = by.replace(/^label:/, "");
  const windows = [["all time", null], ["24 hours", 1], ["7 days", 7], ["30 days", 30]];
  const row = ({ name, gpu_hours, cpu_hours, jobs, gpu_measured_hours: measured, gpu_busy_hours: busy }) => [
    cell(name ?? h("span.quiet", `No ${column}`)), cell(hours(gpu_hours)), cell(hours(cpu_hours)), cell(number(jobs)),
    busy == null ? h("td.quiet", gpu_hours > 0 && "unknown") : cell(part(busy / measured)), cell(busy != null && part(measured / gpu_hours)),
  ];
  const command = commandLine(["covey", "usage", ...(by === "user" ? [] : ["--by", by]), ...(days ? ["--since", `${days}d`] : [])]);
  const notes = [
    resolution > 0 && `The window cuts a period of ${duration(resolution)} of which only the totals are kept, so that part is an estimate.`,
    logged && rows.items.some((one) => one.gpu_hours) && "Loads are from the log, which lacks up to the last 5 minutes of readings.",
  ];
  return panel("Usage", pager(rows, "usage") ?? h("code.quiet", command),
    h(".toolbar", h("nav.segments", columns.map((one) => choice(one, { by: one }, one === by))),
      h("nav.segments", windows.map(([text, count]) => choice(text, { days: count }, count === days)))),
    listing("usage", rows, [sentence(column), "GPU hours", "CPU hours", "Jobs", "GPU load", "Measured"], row, "Nothing was held in that time."),
    notes.filter(Boolean).map((text) => h("p.note.quiet", text)));
}
