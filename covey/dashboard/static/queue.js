// The queue in the scheduler's order, with what `covey why` says of each job.

import { jobActions } from "./actions.js";
import { h } from "./dom.js";
import { duration, number, plural, seconds, sentence, stamp } from "./format.js";
import { badge, empty, jobLink, pager, panel, search } from "./parts.js";
import { to } from "./route.js";

const ORDERS = { fair: "By priority, then by size times recent use", fifo: "By priority, then by age" };
const REASONS = { busy: ["waiting", "busy"], quota: ["waiting", "quota"], no_fit: ["failed", "fits no node"] };

// The scheduler's figure is not the one under Users, though both are in GPU-hours.
export const FAIR_USE = "GPU-hours here are for fair share, and differ from those under Users: 16 cores count as a GPU, "
  + "what runs counts an hour longer, and use halves each week.";
export const fairUse = (why) => why?.rule?.includes("GPU-hours");

export function render({ waiting, known, order, now }) {
  if (!known) return empty("Nothing waits", "Every job has what it asked for.");
  const section = (title, aside, rows) =>
    h(".slot", rows.length > 0 && panel(title, h("small", aside), h("ol.waiters", rows.map((one) => row(one, now)))));
  return h(
    ".stack.sharing",
    h(".toolbar", search("Find an id, name or user"), pager(waiting)),
    section("Queue", `${ORDERS[order]}. An array can take several places.`, waiting.items.filter(({ why }) => why?.place)),
    h(".slot", waiting.items.some(({ why }) => fairUse(why)) && h("small", FAIR_USE)),
    section("Waiting without a place", "Held, blocked, starting, or unable to start", waiting.items.filter(({ why }) => !why?.place)),
    !waiting.total && empty("No waiting job matches", "Try another search."),
  );
}

function row({ id, is_job, name, user, priority, since, job, why }, now) {
  const reason = why?.reason ?? job?.reason;
  const facts = [priority && `priority ${priority}`, `${why ? "queued" : "submitted"} ${duration(now - seconds(since))} ago`,
    job?.array && `${plural(job.array.waiting, "task")} yet to start`];
  return h(
    "li",
    h("b.place", why?.place ? number(why.place) : "–"),
    h(".who", is_job ? jobLink(id, name) : h("b", `allocation ${id}`),
      user ? h("a.user", { href: to("users", { q: user }) }, user) : h("span.quiet", "No user"),
      h("small", facts.filter(Boolean).join(" · "))),
    h(".why", h("p", why ? badge(...(REASONS[reason.code] ?? ["waiting", reason.code])) : badge("cancelled", job.phase),
      " ", h("span.cause", reason && sentence(reason.message))), h("small", why?.rule ?? why?.remedy)),
    h(".start", start(why, job, now)),
    job ? jobActions(job) : h(".actions"),
  );
}

function start(why, job, now) {
  const told = (when, condition) => [h("b", when), h("small", condition)];
  if (!why) return job.phase === "starting" ? told("Starting", "It has what it asked for") : told("No start is foreseen", "It is not in the queue");
  if (!why.place) return told("No start is foreseen", "It cannot start as things are");
  if (why.starts_in == null) return told("No start is foreseen", why.place > 500 ? "Only the first 500 get a forecast" : "Time limits do not tell");
  return told(why.starts_in < 1 ? "Expected now" : `Expected in ${duration(why.starts_in)}`,
    `${stamp(now + why.starts_in)}, if jobs use their time limits and none goes ahead`);
}
