// All that is shown follows from the link: #/VIEW[/JOB]?PARAMETERS.

export function route() {
  const [path, ...query] = location.hash.slice(1).split("?");
  const parameters = Object.fromEntries(new URLSearchParams(query.join("?")));
  return { path: path.replace(/^\/+/, "") || "cluster", parameters };
}

// The link to a view at the present moment.
export function to(path, parameters = {}) {
  const given = Object.entries({ at: route().parameters.at, ...parameters });
  const query = String(new URLSearchParams(given.filter(([, value]) => value != null)));
  return `#/${path}${query && "?"}${query.replaceAll("%3A", ":")}`;
}

// The link to this view with some parameters changed.
export const here = (changes) => to(route().path, { ...route().parameters, ...changes });

// Like following a link, but dragging and typing do not fill the browser's history.
export function adjust(changes) {
  history.replaceState(history.state, "", here(changes));
  dispatchEvent(new Event("hashchange"));
}

export async function fetchJson(path, parameters = {}, signal) {
  const response = await fetch(`api/${path}?${new URLSearchParams(parameters)}`, { signal });
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const data = isJson ? await response.json() : { error: await response.text() };
  return response.status === 404 ? { ...data, absent: true } : data;
}
