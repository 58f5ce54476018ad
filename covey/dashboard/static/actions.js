// The buttons that change the cluster, and the dialog that confirms each and asks for the secret.

import { h } from "./dom.js";
import { sentence } from "./format.js";
import { route } from "./route.js";

const ACTIONS = {
  "job.cancel": ["Cancel", "What runs is stopped with its grace, and nothing more starts. This cannot be undone."],
  "job.hold": ["Hold", "Nothing more of it starts until it is released. What runs carries on."],
  "job.release": ["Release", "It may queue again, with the age that it had."],
  "node.drain": ["Drain", "It gets no new work. What runs there carries on, but an elastic gang leaves if it can."],
  "node.resume": ["Resume", "It gets work again, and the quarantine of its devices is lifted."],
};
let rights = { commands: [] }, askedAt = -Infinity;

export function jobActions(job) {
  const { owner, held_by_admins } = known(), about = [job.name, job.user && `of ${job.user}`].filter(Boolean).join(", ");
  const mayTouch = ["waiting", "running"].includes(job.state) && (!owner || (job.verified && job.user === owner));
  const change = job.spec.hold ? !held_by_admins?.includes(job.job) && "job.release" : "job.hold";
  return buttons(mayTouch ? [change, "job.cancel"] : [], job.job, about);
}

export function nodeActions(node) {
  known();
  return buttons([{ ready: "node.drain", draining: "node.resume" }[node.state]], node.name);
}

// The row is there even when it is empty, so that what follows it keeps its place in the page.
function buttons(types, subject, about) {
  const button = (type) =>
    h("button.action", { type: "button", "aria-label": title(type, subject),
      "data-action": type, "data-subject": subject, "data-about": about }, ACTIONS[type][0]);
  return h(".actions", !route().parameters.at && types.filter((type) => rights.commands.includes(type)).map(button));
}

const kind = (type) => type.split(".")[0];
const title = (type, subject) => `${ACTIONS[type][0]} ${kind(type)} ${subject}`;

// The rights as they were last heard. The page is drawn again if they turn out to have changed.
function known() {
  if (performance.now() - askedAt > 1000) {
    askedAt = Infinity;
    learn().finally(() => (askedAt = performance.now()));
  }
  return rights;
}

async function learn() {
  const found = await fetch("api/actions").then((response) => response.json()).catch(() => ({ commands: [] }));
  if (JSON.stringify(found) === JSON.stringify(rights)) return;
  rights = found;
  dispatchEvent(new Event("hashchange"));
}

// It is outside the view, so that the view's changes cannot change what is being confirmed.
function confirmation({ action, subject, about }) {
  const reason = action === "node.drain" && h("input", { type: "text", maxlength: 200, autocomplete: "off" });
  const secret = h("input", { type: "password", autocomplete: "one-time-code", required: "" });
  const asking = h("label", "Secret", secret, h("small", "On the dashboard's machine: ", h("code", `cat ${rights.secret_file}`)));
  const problem = h("p.problem", { role: "alert" });
  const back = h("button.action", { type: "button" }, "Back"), go = h("button.action.primary", title(action, subject));
  const form = h("form", h("h2", `${title(action, subject)}?`), about && h("p.quiet", about), h("p", ACTIONS[action][1]),
    reason && h("label", "Reason, for all to see (optional)", reason), asking, problem, h(".actions", back, go));
  const dialog = h("dialog.confirmation", { "aria-label": title(action, subject) }, form);
  // Unlike a cookie, this storage is one port's and one tab's alone.
  secret.value = sessionStorage.secret ?? "";
  asking.hidden = Boolean(secret.value);
  back.onclick = () => dialog.close();
  dialog.onclose = () => dialog.remove();
  form.onsubmit = async (event) => {
    event.preventDefault();
    [go.disabled, problem.textContent] = [true, ""];
    const data = { [kind(action)]: subject, reason: reason?.value?.trim() || undefined };
    const { error, needsSecret } = await send(action, data, secret.value.trim());
    if (!error) return dialog.close();
    [go.disabled, problem.textContent, asking.hidden] = [false, error, !needsSecret];
    if (needsSecret) secret.select();
  };
  return dialog;
}

async function send(type, data, secret) {
  const headers = { "Content-Type": "application/json", "Covey-Secret": encodeURIComponent(secret) };
  const response = await fetch("api/actions", { method: "POST", headers, body: JSON.stringify({ type, data }) }).catch(() => null);
  if (!response) return { error: "The dashboard did not answer, so this may or may not have been done." };
  if (!response.headers.get("Content-Type")?.includes("json")) {
    sessionStorage.removeItem("secret");
    return { error: await response.text(), needsSecret: true };
  }
  sessionStorage.secret = secret;
  const { error, code } = await response.json();
  return { error: error && (code ? `The cluster refused: ${error}` : sentence(error)) };
}

addEventListener("click", ({ target }) => {
  if (!target.matches("button[data-action]") || route().parameters.at) return;
  document.body.appendChild(confirmation(target.dataset)).showModal();
});
addEventListener("popstate", () => document.querySelector("dialog.confirmation")?.close());
known();
