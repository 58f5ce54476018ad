// Where each entry of the browser's history was scrolled to. The browser cannot go back there by
// itself, since a view arrives only after its address has changed.

const scrolled = new Map();
let current;

history.scrollRestoration = "manual";
addEventListener("scroll", () => history.state?.entry === current && scrolled.set(current, scrollY));

// Call it once a view is drawn. It tells whether that is of another entry than the last.
export function arrive() {
  if (!history.state?.entry) history.replaceState({ entry: Math.random() }, "");
  if (history.state.entry === current) return false;
  current = history.state.entry;
  if (scrolled.has(current)) scrollTo(0, scrolled.get(current));
  else scrolled.set(current, scrollY);
  return true;
}
