// The cluster: totals, nodes by rack with each device's holder, and the queue.

import { nodeActions } from "./actions.js";
import { h } from "./dom.js";
import { duration, memory, number, percent, plural, sentence, tone } from "./format.js";
import { badge, empty, jobLink, meter, noNodes, pager, panel, search } from "./parts.js";
import { here, route, to } from "./route.js";

export function render(data) {
  const { rack } = route().parameters, racks = new Map();
  for (const node of data.nodes.items) racks.set(node.rack, [...(racks.get(node.rack) ?? []), node]);
  const count = data.racks.reduce((sum, [, cells]) => sum + cells.length, 0);
  const nodes = h(
    ".stack",
    h(".map", count > data.nodes.size / 2 && data.racks.map(rackMap)),
    h(
      ".toolbar",
      search("Find a node, rack, model or state"),
      rack != null && h("a.button", { href: here({ rack: null, page: null }) }, `${rack || "No rack"} ×`),
      pager(data.nodes) ?? h(".legend", h("i.used", "held"), h("i.free", "free"), h("i.withheld", "withheld")),
    ),
    [...racks].map(([name, own]) =>
      h("section", h("h3", name || "Nodes"), h(".nodes", own.map((node) => card(node, data)))),
    ),
    !racks.size && empty("No node matches", "Try another search."),
  );
  return h(".stack", totals(data.totals, count), h(".split", count ? nodes : noNodes(), queue(data)));
}

function totals({ nodes, jobs, gpus, gpus_used, gpus_withheld, gpu_load, cpus, cpus_used }, count) {
  const stat = (label, value, rest, below, href) =>
    h("a.stat", { href }, h("label", label), h("p", h("b", value), rest), below);
  const listed = (counts) =>
    Object.entries(counts).filter(([, n]) => n).map(([word, n]) => `${number(n)} ${word}`).join(" · ");
  const { ready = 0, ...unwell } = nodes, { running = 0, waiting = 0, ...ended } = jobs;
  return h(
    ".stats",
    gpus > 0 && stat("GPUs held", number(gpus_used), `of ${number(gpus)}`, meter(gpus_used / gpus)),
    gpu_load != null && stat("GPU load", percent(gpu_load), "measured", meter(gpu_load)),
    stat("CPUs held", number(cpus_used), `of ${number(cpus)}`, meter(cpus_used / cpus)),
    stat("Nodes ready", number(ready), `of ${number(count)}`,
      h("small", listed({ ...unwell, [`GPU${gpus_withheld > 1 ? "s" : ""} withheld`]: gpus_withheld }))),
    stat("Running", number(running), running === 1 ? "job" : "jobs", h("small", listed(ended)), to("jobs", { state: "running" })),
    stat("Waiting", number(waiting), waiting === 1 ? "job" : "jobs", null, to("jobs", { state: "waiting" })),
  );
}

const rackMap = ([name, cells]) =>
  h(
    "a.rack",
    { href: here({ rack: name, page: null }), "aria-current": route().parameters.rack === name && "true" },
    h("small", name || "No rack"),
    h(".cells", cells.map(([node, state, part]) =>
      h(`i.${state}`, { "--part": part, title: `${node}: ${state}, ${percent(part)} held` }))),
  );

function card(node, data) {
  const { capacity, usage } = node;
  const models = [...new Set(node.devices.map((device) => device.model ?? device.type))].join(", ");
  const gauge = (label, used, total, measured, format) =>
    h(
      ".gauge",
      { title: `${format(used)} of ${format(total)} held${usage ? `, ${format(measured)} in use` : ""}` },
      h("span", label, h("b", percent(used / total || 0))),
      meter(used / total),
      usage && h("span", "in use", h("b", format(measured))),
    );
  return h(
    `article.node.${node.state}`,
    h(".title", h("a", { href: to("timeline", { q: node.name }) }, node.name), h("small", models), badge(node.state)),
    node.devices.length > 0 && h(".devices", node.devices.map((device) => tile(device, node, data))),
    h(
      ".gauges",
      gauge("CPU held", capacity.cpus_used, capacity.cpus, usage?.cpus ?? 0, number),
      gauge("RAM held", capacity.memory_used, capacity.memory, usage?.memory ?? 0, memory),
    ),
    node.reason && h("p.reason", sentence(node.reason)),
    nodeActions(node),
  );
}

function tile(device, node, { names, now }) {
  const measured = node.usage?.devices?.find(({ type, id }) => type === device.type && id === device.id);
  const about = [
    [device.type, device.id, device.model, device.memory && memory(device.memory)].filter(Boolean).join(" "),
    measured?.load != null && `${percent(measured.load)} load`,
    measured?.memory != null && `${memory(measured.memory)} in use`,
    device.reason && `withheld: ${device.reason}`,
  ].filter(Boolean).join("\n");
  const share = ({ job, allocation, share, since, user }) =>
    h("a.share", {
      href: job && to(`jobs/${job}`),
      title: `${job ?? allocation} ${names[job] ?? ""}${user ? ` (${user})` : ""}, for ${duration(now - Date.parse(since) / 1000)}\n${about}`,
      "--tone": `var(--${tone(job ?? allocation)})`,
      "--part": share,
    }, h("b", job ?? allocation), share === 1 && h("small", names[job]));
  return h(
    `.device.${device.state}`,
    { title: about },
    device.holders.length ? device.holders.map(share) : h("small", `${device.type} ${device.id}`),
    measured?.load != null && meter(measured.load),
  );
}

function queue({ queue, now, totals }) {
  const row = (one) =>
    h(
      "li",
      h(".title", one.is_job ? jobLink(one.id, one.name) : h("b", one.id), h("small", duration(now - one.since))),
      h("p", one.reason ? sentence(one.reason.message) : sentence(one.phase)),
      h("small", [one.user, one.priority && `priority ${one.priority}`].filter(Boolean).join(" · "),
        one.reason?.code === "no_fit" && badge("failed", "fits no node")),
    );
  const idle = Object.keys(totals.jobs).length
    ? empty("Nothing waits", "Every job has what it asked for.")
    : empty("No jobs yet", "Run one, and it appears here:", "covey run -- hostname");
  return panel("Queue", pager(queue, "queue") ?? h("small", plural(queue.total, "job")),
    queue.total ? h("ol.queue", queue.items.map(row)) : idle);
}
