// Keeps the page in step with its link and with the log.

import * as cluster from "./cluster.js";
import { follow } from "./connection.js";
import { h, morph } from "./dom.js";
import { sentence } from "./format.js";
import * as job from "./job.js";
import * as jobs from "./jobs.js";
import { resolve } from "./moment.js";
import { empty } from "./parts.js";
import { arrive } from "./places.js";
import * as queue from "./queue.js";
import { adjust, fetchJson, here, route, to } from "./route.js";
import * as scrubber from "./scrubber.js";
import * as timeline from "./timeline.js";
import * as users from "./users.js";

const VIEWS = new Map(Object.entries({ cluster, timeline, jobs, queue, users }));
const [main, tabs, status, theme, banner] = ["view", "tabs", "status", "theme", "outage"].map((id) => document.getElementById(id));
let head, shown, outage, busy = false, due = false;

// One request is in flight at a time, so dragging never queues up moments that are long past.
async function refresh() {
  due = true;
  if (busy) return;
  busy = true;
  try {
    while (due) {
      due = false;
      await show(route());
    }
  } catch (error) {
    if (!(error instanceof TypeError && /fetch|load/i.test(error.message))) throw error;
  } finally {
    busy = false;
    main.ariaBusy = false;
  }
}

async function load(view, { path, parameters }) {
  if (!view) return { error: `There is no view called ${path}.` };
  if (!parameters.at) return fetchJson(path, parameters);
  const { at, error } = resolve(parameters.at, head);
  if (error) return { error };
  if (at !== parameters.at) history.replaceState(history.state, "", here({ at }));
  return fetchJson(path, { ...parameters, at });
}

async function show({ path, parameters }) {
  const view = /^jobs\/[\w-]+$/.test(path) ? job : VIEWS.get(path), entry = history.state?.entry;
  const data = await load(view, { path, parameters });
  const overtaken = route().path !== path || history.state?.entry !== entry;
  due ||= overtaken;
  if (overtaken || outage) return;
  if (shown !== path) main.replaceChildren(), scrollTo(0, 0);
  shown = path;
  const content = data.error ? ((data.absent && view.missing) || trouble)(data) : view.render(data, head);
  const partial = "The log's start is gone, so this moment lacks what was older.";
  const notices = [data.whole === false && partial, !data.error && head.indexing];
  morph(main, [h(".notice", notices.filter(Boolean).join(" ")), content]);
  scrubber.mark(data);
  if (!data.error) view.after?.(data, head);
  const box = main.querySelector(".search"), moved = arrive();
  if (box && (moved || box !== document.activeElement)) box.value = route().parameters.q ?? "";
}

function trouble({ error }) {
  const box = empty("Nothing to show", sentence(error)), { path, parameters } = route();
  const plain = Object.keys(parameters).length && !head.indexing ? path : "cluster";
  box.append(h("a.button", { href: `#/${plain}` }, plain === path ? "Show this view as it is now" : "Show the cluster"));
  return box;
}

function frame() {
  const { path, parameters } = route();
  const tab = (name) => h("a", { href: to(name), "aria-current": path.startsWith(name) && "page" }, name);
  morph(tabs, [...VIEWS.keys()].map(tab));
  document.title = `${path.replace("jobs/", "job ")} · covey`;
  let state = ["running live", "Live"];
  if (outage) state = ["failed", outage.title];
  else if (!head) state = ["waiting", "Connecting"];
  else if (parameters.at) state = ["waiting", "Viewing the past"];
  else if (head.file) state = ["cancelled", head.file];
  else if (!head.answers) state = ["failed", "The cluster does not answer"];
  [status.className, status.textContent] = [`badge ${state[0]}`, state[1]];
  morph(banner, outage ? [h("span", outage.text)] : []);
  if (head) scrubber.place(head);
}

function hear(news) {
  const first = !head || outage || news.indexing !== head.indexing;
  [head, outage] = [news, null];
  frame();
  if (first || (!head.file && (!route().parameters.at || shown === "timeline"))) refresh();
}

function redraw() {
  frame();
  if (head && !outage) refresh();
}

document.documentElement.dataset.theme = localStorage.theme ?? "";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
theme.onclick = () => {
  const dark = localStorage.theme ? localStorage.theme === "dark" : prefersDark.matches;
  document.documentElement.dataset.theme = localStorage.theme = dark ? "light" : "dark";
  redraw();
};
main.oninput = ({ target }) => target.matches(".search") && adjust({ q: target.value || null, page: null });
// The token leaves the address. A moment that was written before the # belongs after it.
const early = new URLSearchParams(location.search).get("at");
history.replaceState(null, "", location.pathname + (early ? here({ at: early }) : location.hash));
prefersDark.onchange = redraw;
addEventListener("resize", redraw);
addEventListener("hashchange", () => {
  main.ariaBusy = true;
  redraw();
});
follow(hear, (cause) => {
  outage = cause;
  frame();
});
