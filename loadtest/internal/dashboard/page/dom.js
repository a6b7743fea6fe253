export const $ = (id) => document.getElementById(id);

export const count = (n) => Math.round(n).toLocaleString("en");

// element appends strings as text, never as markup.
export function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

const drawn = new WeakMap();

// fill leaves a node alone while its items are unchanged, so that focus and selected text stay, and a screen reader
// is not told twice. Children given as kept stay in front.
export function fill(node, items, draw, ...kept) {
  const key = JSON.stringify(items);
  if (drawn.get(node) !== key) node.replaceChildren(...kept, ...items.map(draw));
  drawn.set(node, key);
}

export const say = (node, text) => fill(node, [text], String);

// allow stands in for a button's "disabled", which would take the keyboard's focus from it.
export const allow = (button, allowed) => button.setAttribute("aria-disabled", !allowed);

function ignoreIfNotAllowed(event) {
  if (!event.target.closest("[aria-disabled=true]")) return;
  event.preventDefault();
  event.stopPropagation();
}

document.addEventListener("click", ignoreIfNotAllowed, { capture: true });
