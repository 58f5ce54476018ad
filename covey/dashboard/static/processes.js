// A job's ranks and an array's tasks, with how each stands or ended.

import { h } from "./dom.js";
import { number, percent } from "./format.js";
import { badge, pager, panel, table } from "./parts.js";
import { here } from "./route.js";

const CAUSES = {
  oom: "out of memory", time_limit: "time limit", disk_full: "disk full", start_failed: "could not start",
  idle_gpu: "idle GPUs", lost: "lost", stopped: "stopped", cancelled: "cancelled", stalled: "stalled",
};

export const processName = ({ task, rank }) => (task == null ? `rank ${rank}` : `task ${task}`);

// Peers crash, or are stopped, for want of the first to fail. So only that one is red.
function standing(one, job, blamed) {
  if (!["exited", "lost"].includes(one.state)) return job.ended ? badge("cancelled") : badge(one.state);
  if (one.exit_code === 0 && (one.cause ?? "exit") === "exit") return badge("succeeded", "exit 0");
  const plain = one.exit_code == null ? "ended with its task" : `exit ${one.exit_code}`;
  return badge(blamed ? "failed" : "cancelled", one.cause && one.cause !== "exit" ? (CAUSES[one.cause] ?? one.cause) : plain);
}

const taskFailed = (one) => one.cause != null && !["cancelled", "stopped"].includes(one.cause);
const devices = (one) => one.devices.map(({ type, id, share }) => `${type} ${id}${share < 1 ? ` (${percent(share)})` : ""}`).join(", ");

// A column that no row fills is left out.
function rows(items, isChosen, columns) {
  const filled = Object.entries(columns).filter(([, cell]) => items.some((one) => cell(one)));
  const row = (one) => h("tr", { "aria-current": isChosen(one) && "true" }, filled.map(([, cell]) => h("td", cell(one))));
  return table(filled.map(([head]) => head), items.map(row));
}

const text = (words) => words && h(".wraps", words);

export function ranks({ job, processes, chosen, attempt, earlier, task }) {
  if (processes.total < (job.array ? 2 : 1)) return null;
  const blamed = (one) => (job.array ? taskFailed(one) : (earlier ?? job).failure?.process === one.id);
  // Where rank 0 alone runs the command, the other processes only hold their slots.
  const holds = (one) => one.rank > 0 && (job.spec.solo || job.spec.framework === "mpi");
  const slot = (one) => (one.state === "exited" ? badge("cancelled", "released") : badge(one.state, one.state === "running" ? "held" : one.state));
  const hasRoles = job.spec.near || Object.keys(job.spec.roles).length > 0;
  return panel(job.array ? `Ranks of task ${task}` : `Ranks of attempt ${attempt}`, pager(processes),
    rows(processes.items, (one) => one.id === chosen?.id, {
      Process: (one) => h("a", { href: here({ rank: one.rank, task }) }, `${holds(one) ? "slot" : "rank"} ${one.rank}`),
      State: (one) => (holds(one) && !blamed(one) ? slot(one) : standing(one, job, blamed(one))),
      Role: (one) => hasRoles && one.role,
      Node: (one) => one.node,
      Devices: devices,
      PID: (one) => one.pid,
      Ports: (one) => one.ports.join(", "),
      Detail: (one) => blamed(one) && text(one.message),
    }));
}

export function tasks({ job, tasks, which, task }) {
  const counts = { all: null, running: job.array.running, failed: job.array.failed };
  const choice = ([name, count]) =>
    h("a", { href: here({ tasks: name, task_page: null }), "aria-current": name === which && "true" },
      name === "all" ? "started" : name, count != null && h("small", number(count)));
  return panel("Tasks", h(".choices", h("nav.segments", Object.entries(counts).map(choice)), pager(tasks, "task_page")),
    !tasks.total ? h("p.padded.quiet", "None.") : rows(tasks.items, (one) => one.task === task, {
      Task: (one) => h("a", { href: here({ task: one.task, rank: null, page: null }) }, `task ${one.task}`),
      State: (one) => standing(one, job, taskFailed(one)),
      Line: (one) => one.line && h(".mono.clipped", { title: one.line }, one.line),
      Try: (one) => tasks.items.some(({ attempt }) => attempt > 1) && one.attempt,
      Node: (one) => one.node,
      Devices: devices,
      Detail: (one) => taskFailed(one) && text(one.message),
    }));
}
