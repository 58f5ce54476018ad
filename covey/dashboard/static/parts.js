// The pieces that several views are made of.

import { h } from "./dom.js";
import { number, tone } from "./format.js";
import { here, route, to } from "./route.js";

export const badge = (state, text = state) => h(`span.badge.${state}`, text);
export const meter = (ratio) => h("span.meter", { "--part": Math.min(1, ratio || 0) });
export const panel = (title, aside, ...body) => h("section.panel", h(".title", h("h2", title), aside), body);

export const jobLink = (job, name) =>
  h("a.job", { href: to(`jobs/${job}`), title: name, "--tone": `var(--${tone(job)})` }, h("b", job), h("span", name));

export const search = (placeholder) =>
  h("input.search", { type: "search", placeholder, "aria-label": placeholder, value: route().parameters.q });

export const empty = (title, text, ...commands) =>
  h(".empty", h("h2", title), h("p", text), commands.map((command) => h("code", command)));

export const noNodes = () =>
  empty("No nodes", "Nothing had joined the cluster at this moment. To add a machine:", "covey node");

export const table = (heads, rows) =>
  h(".scrolls", h("table", h("thead", h("tr", heads.map((head) => h("th", head)))), h("tbody", rows)));

export function pager({ page, size, total }, parameter = "page") {
  if (total <= size) return null;
  const last = Math.min(total, (page + 1) * size);
  const step = (text, label, target, possible) =>
    h("a.button", { href: possible && here({ [parameter]: target }), "aria-label": label }, text);
  return h(
    ".pager",
    `${number(page * size + 1)}–${number(last)} of ${number(total)}`,
    step("‹", "Previous page", page - 1, page > 0),
    step("›", "Next page", page + 1, last < total),
  );
}
