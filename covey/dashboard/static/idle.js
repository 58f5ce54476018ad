// The GPUs that are held and idle, and whose they are. Unknown is never shown as idle.

import { h } from "./dom.js";
import { duration, number, percent, plural, sentence, stamp } from "./format.js";
import { jobLink, pager, panel, table } from "./parts.js";
import { route } from "./route.js";

export function idlePanel(gpus, now, head) {
  const page = gpus.rows ?? gpus.warnings;
  const rows = gpus.rows ? idle(page.items, now) : warned(page.items);
  return panel("Idle GPUs", pager(page, "idle"), h("p.note", { id: "idle" }, summary(gpus, head)), page.total > 0 && rows);
}

function summary({ held, measured, idle, warnings }, head) {
  if (!held) return "No GPU is held.";
  const all = `${plural(held, "GPU")} ${held === 1 ? "is" : "are"} held`;
  if (measured == null) {
    const cause = head.file ? "An export has no" : route().parameters.at ? "A past moment has no" : "The cluster does not answer with";
    return `${all}. ${cause} measurements, so which are idle is unknown.${warnings.total ? " The log has these warnings:" : ""}`;
  }
  if (!measured) return `${all}. There are no measurements of them, so which are idle is unknown.`;
  const unknown = held > measured ? `, ${number(held - measured)} unknown for lack of measurements` : "";
  return `${all}: ${number(idle)} idle, ${number(measured - idle)} at work${unknown}.`;
}

const shortId = (id) => id.replace(/^((?:GPU|MIG)-[0-9a-f]{8})-[0-9a-f-]{27}$/, "$1");
const holderLink = ({ job, allocation }, name) => (job ? jobLink(job, name) : `allocation ${allocation}`);

const idle = (rows, now) =>
  table(["User", "GPU", "Idle for", "Since", "Job"], rows.map(({ node, gpu, holder, name, since }) =>
    h("tr", h("td", holder.user), h("td", { title: gpu }, `${node} gpu ${shortId(gpu)}`, holder.share < 1 && ` (${percent(holder.share)})`),
      h("td", duration(now - since)), h("td.quiet", stamp(since)), h("td", holderLink(holder, name)))));

const warned = (rows) =>
  table(["User", "Job", "Warning"], rows.map((one) =>
    h("tr", h("td", one.user), h("td", holderLink(one, one.name)),
      h("td.wraps", one.warning ? sentence(one.warning.message) : "Some of its GPUs have had no load."))));
