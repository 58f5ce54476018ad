// Keeps the page in step with its link and with the log.

import * as cluster from "./cluster.js";
import { h, morph } from "./dom.js";
import * as job from "./job.js";
import * as jobs from "./jobs.js";
import { empty } from "./parts.js";
import * as queue from "./queue.js";
import { adjust, fetchJson, route, to } from "./route.js";
import * as scrubber from "./scrubber.js";
import * as timeline from "./timeline.js";
import * as users from "./users.js";

const VIEWS = new Map(Object.entries({ cluster, timeline, jobs, queue, users }));
const [main, tabs, status, theme] = ["view", "tabs", "status", "theme"].map((id) => document.getElementById(id));
let head, stream, shown, connected = false, busy = false, due = false;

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

async function show({ path, parameters }) {
  const view = /^jobs\/[\w-]+$/.test(path) ? job : VIEWS.get(path);
  const data = view ? await fetchJson(path, parameters) : { error: "There is no such view." };
  if (route().path !== path) return;
  if (shown !== path) main.replaceChildren(), scrollTo(0, 0);
  shown = path;
  const content = data.error ? (view?.missing ?? trouble)(data) : view.render(data, head);
  const partial = "The log's start is gone, so this moment lacks what was older.";
  morph(main, [h(".notice", data.whole === false && partial), content]);
  const box = main.querySelector(".search");
  if (box && box !== document.activeElement) box.value = route().parameters.q ?? "";
  scrubber.mark(data);
  if (!data.error) view.after?.(data, head);
}

const trouble = ({ error }) => empty("Nothing to show", error);

function frame() {
  const { path, parameters } = route();
  const tab = (name) => h("a", { href: to(name), "aria-current": path.startsWith(name) && "page" }, name);
  morph(tabs, [...VIEWS.keys()].map(tab));
  document.title = `${path.replace("jobs/", "job ")} · covey`;
  let state = ["running live", "Live"];
  if (!connected) state = ["failed", "Reconnecting to the dashboard"];
  else if (parameters.at) state = ["waiting", "Viewing the past"];
  else if (head.file) state = ["cancelled", head.file];
  else if (!head.answers) state = ["failed", "The cluster does not answer"];
  [status.className, status.textContent] = [`badge ${state[0]}`, state[1]];
  if (head) scrubber.place(head);
}

// A browser allows few connections to one server, so a hidden tab gives its own up.
function listen() {
  stream?.close();
  if (document.hidden) return;
  stream = new EventSource("api/stream");
  stream.onmessage = ({ data }) => {
    const first = !connected;
    [head, connected] = [JSON.parse(data), true];
    frame();
    if (first || (!head.file && (!route().parameters.at || shown === "timeline"))) refresh();
  };
  stream.onerror = () => {
    connected = false;
    frame();
  };
}

function redraw() {
  frame();
  if (head) refresh();
}

document.documentElement.dataset.theme = localStorage.theme ?? "";
const prefersDark = matchMedia("(prefers-color-scheme: dark)");
theme.onclick = () => {
  const dark = localStorage.theme ? localStorage.theme === "dark" : prefersDark.matches;
  document.documentElement.dataset.theme = localStorage.theme = dark ? "light" : "dark";
  redraw();
};
main.oninput = ({ target }) => adjust({ q: target.value || null, page: null });
history.replaceState(null, "", location.pathname + location.hash);
prefersDark.onchange = redraw;
addEventListener("resize", redraw);
addEventListener("hashchange", () => {
  main.ariaBusy = true;
  redraw();
});
document.addEventListener("visibilitychange", listen);
listen();
