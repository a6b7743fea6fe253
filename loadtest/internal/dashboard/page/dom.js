export const $ = (id) => document.getElementById(id);

export const formatCount = (n) => Math.round(n).toLocaleString("en");

// element creates an HTML element. Children that are strings are appended as text, never as markup.
export function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

// lastRendered maps each node to the JSON of the items that it shows.
const lastRendered = new WeakMap();

// renderList replaces a node's children with fixedChildren, followed by the result of draw for each item.
// It does nothing if the items are unchanged. That preserves the focus and any selected text, and stops a screen reader
// from announcing the items twice.
export function renderList(node, items, draw, ...fixedChildren) {
  const signature = JSON.stringify(items);
  if (lastRendered.get(node) !== signature) node.replaceChildren(...fixedChildren, ...items.map(draw));
  lastRendered.set(node, signature);
}

export const setText = (node, text) => renderList(node, [text], String);

// setEnabled uses aria-disabled, because the "disabled" attribute would take the keyboard focus away from the button.
export const setEnabled = (button, isEnabled) => button.setAttribute("aria-disabled", !isEnabled);

function ignoreIfDisabled(event) {
  if (!event.target.closest("[aria-disabled=true]")) return;
  event.preventDefault();
  event.stopPropagation();
}

document.addEventListener("click", ignoreIfDisabled, { capture: true });
