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
      search("Find a node, rack, GPU, job or user"),
      rack != null && h("a.button", { href: here({ rack: null, page: null }) }, `${rack || "No rack"} ×`),
      pager(data.nodes) ?? h(".legend", h("i.used", "held"), h("i.free", "free"), h("i.withheld", "withheld")),
    ),
    [...racks].map(([name, own]) =>
      h("section", h("h3", name || "Nodes"), h(".nodes", own.map((node) => card(node, data)))),
    ),
    !racks.size && empty("No node matches", "Try another search."),
  );
  return h(".stack", totals(data.totals, count), h(".split", count ? nodes : noNodes(), h(".stack", queue(data), latest(data))));
}

function totals({ nodes, jobs, gpus, gpus_lost, gpus_used, gpus_withheld, gpu_load, cpus, cpus_used }, count) {
  const stat = (label, value, rest, below, href) =>
    h(".stat", h("a", { href }, h("label", label), h("p", h("b", value), rest)), below);
  const counted = (counts, link) =>
    h("small", Object.entries(counts).map(([word, n]) => n > 0 && h("a", { href: link(word) }, `${number(n)} ${word}`)));
  const inState = (state) => to("jobs", { state }), searched = (q) => to("cluster", { q });
  const { ready = 0, ...unwell } = nodes, { running = 0, waiting = 0, ...ended } = jobs;
  return h(
    ".stats",
    gpus + gpus_lost > 0 && stat("GPUs held", number(gpus_used), `of ${number(gpus)}`, [meter(gpus_used / gpus),
      counted({ withheld: gpus_withheld, "more on lost nodes": gpus_lost }, (word) => searched(word === "withheld" ? word : "lost"))]),
    gpu_load != null && stat("GPU load", percent(gpu_load), "measured", meter(gpu_load)),
    stat("CPUs held", number(cpus_used), `of ${number(cpus)}`, meter(cpus_used / cpus)),
    stat("Nodes ready", number(ready), `of ${number(count)}`, counted(unwell, searched)),
    stat("Running", number(running), running === 1 ? "job" : "jobs", counted(ended, inState), inState("running")),
    stat("Waiting", number(waiting), waiting === 1 ? "job" : "jobs", null, inState("waiting")),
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
    h(".title", h("a", { href: to("timeline", { node: node.name }) }, node.name), h("small", { title: models }, models), badge(node.state)),
    node.devices.length > 0 && h(".devices", node.devices.map((device, at) => tile(device, node, data, node.found.includes(at)))),
    onCores(node),
    h(
      ".gauges",
      gauge("CPU held", capacity.cpus_used, capacity.cpus, usage?.cpus ?? 0, number),
      gauge("RAM held", capacity.memory_used, capacity.memory, usage?.memory ?? 0, memory),
    ),
    node.reason && h("p.reason", sentence(node.reason)),
    nodeActions(node),
  );
}

function onCores({ name, on_cores: { items, total } }) {
  const holder = ({ job, allocation, name, user }) => h("li", job ? jobLink(job, name) : h("b", allocation), h("small", user));
  return total > 0 && h("ol.on-cores", items.map(holder),
    total > items.length && h("li", h("a", { href: to("timeline", { node: name }) }, `and ${number(total - items.length)} more`)));
}

function tile(device, node, { names, now }, found) {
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
    }, h("span", h("b", job ?? allocation), " ", names[job]), h("small", share < 1 && h("b", percent(share), " "), user));
  return h(
    `.device.${device.state}${found ? ".found" : ""}`,
    { title: about },
    h("span.number", device.type === "gpu" ? device.id : `${device.type} ${device.id}`),
    h(".holders", device.holders.length ? device.holders.map(share) : h("small", node.state === "lost" ? "lost" : device.state)),
    measured?.load != null && meter(measured.load),
  );
}

function queue({ queue, now }) {
  const row = (one) =>
    h(
      "li",
      h(".title", one.is_job ? jobLink(one.id, one.name) : h("b", one.id), h("small", duration(now - one.since))),
      h("p", one.reason ? sentence(one.reason.message) : sentence(one.phase)),
      h("small", [one.user, one.priority && `priority ${one.priority}`].filter(Boolean).join(" · "),
        one.reason?.code === "no_fit" && badge("failed", "fits no node")),
    );
  const idle = h("p.padded.quiet", "Nothing waits.");
  return panel("Queue", pager(queue, "queue") ?? h("small", plural(queue.total, "job")),
    queue.total ? h("ol.queue", queue.items.map(row)) : idle);
}

// A short job is never seen on a node or in the queue.
function latest({ latest }) {
  const row = ({ job, name, state }) => h("li", h(".title", jobLink(job, name), badge(state)));
  return panel("Latest jobs", h("a.quiet", { href: to("jobs") }, "All"),
    latest.length ? h("ol.latest", latest.map(row)) : empty("No jobs yet", "Run one, and it appears here:", "covey run -- hostname"));
}
