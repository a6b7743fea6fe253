export const $ = (id) => document.getElementById(id);

export const count = (n) => Math.round(n).toLocaleString("en");

// element appends strings as text, never as markup.
export function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

const drawn = new WeakMap();

// fill replaces a node's children with one drawn child for each item, after the children given as kept.
// It does nothing while the items are unchanged, so that focus and selected text stay, and a screen reader
// does not announce them twice.
export function fill(node, items, draw, ...kept) {
  const signature = JSON.stringify(items);
  if (drawn.get(node) !== signature) node.replaceChildren(...kept, ...items.map(draw));
  drawn.set(node, signature);
}

export const say = (node, text) => fill(node, [text], String);

// allow sets aria-disabled instead of "disabled", which would take the keyboard's focus from the button.
export const allow = (button, allowed) => button.setAttribute("aria-disabled", !allowed);

function ignoreIfNotAllowed(event) {
  if (!event.target.closest("[aria-disabled=true]")) return;
  event.preventDefault();
  event.stopPropagation();
}

document.addEventListener("click", ignoreIfNotAllowed, { capture: true });
