// Builds and updates elements. A string only ever becomes a text node.

export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag || "div");
  if (classes.length) element.className = classes.join(" ");
  for (const child of children.flat(Infinity)) {
    if (child == null || child === false || child === "") continue;
    if (child instanceof Node || typeof child !== "object") element.append(child);
    else for (const [name, value] of Object.entries(child)) set(element, name, value);
  }
  return element;
}

function set(element, name, value) {
  if (value == null || value === false) return;
  if (name.startsWith("--")) element.style.setProperty(name, value);
  else element.setAttribute(name, value);
}

// Changing only what differs keeps the focus, the selection and the scroll positions.
// A button is never handed on to another subject, since it may be focused or half pressed.
export function morph(parent, children) {
  children.forEach((fresh, index) => {
    const old = parent.childNodes[index];
    if (!old) parent.append(fresh);
    else if (old.nodeName !== fresh.nodeName || old.dataset?.subject !== fresh.dataset?.subject) old.replaceWith(fresh);
    else if (old.nodeType === Node.TEXT_NODE) old.data === fresh.data || (old.data = fresh.data);
    else if (old.nodeName !== "CANVAS" && !old.isEqualNode(fresh)) update(old, fresh);
  });
  while (parent.childNodes.length > children.length) parent.lastChild.remove();
}

function update(old, fresh) {
  for (const name of old.getAttributeNames()) fresh.hasAttribute(name) || old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) {
    if (name === "style") old.style.cssText = fresh.style.cssText;
    else if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  }
  morph(old, [...fresh.childNodes]);
}

// A canvas's context in CSS pixels, its width, and the theme's colours.
export function surface(canvas, height) {
  const ratio = devicePixelRatio, width = canvas.clientWidth;
  canvas.style.height = `${height}px`;
  [canvas.width, canvas.height] = [width * ratio, height * ratio];
  const pen = canvas.getContext("2d"), probe = h("i"), known = {};
  pen.scale(ratio, ratio);
  const resolve = (name) => {
    probe.style.color = `var(--${name})`;
    const { color } = getComputedStyle(document.body.appendChild(probe));
    probe.remove();
    return color;
  };
  pen.font = `500 11px ${getComputedStyle(canvas).fontFamily}`;
  pen.textBaseline = "middle";
  return { pen, width, colour: (name) => (known[name] ??= resolve(name)) };
}
