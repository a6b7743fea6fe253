// The form shows the server's plan, except in the fields that the user has edited.
// An edited field stays as typed until this tab has sent it.
import { $, allow, element, fill, say } from "./dom.js";

const form = $("plan");
const durationFields = ["work_ms", "work_per_order_ms", "lock_rtt_ms", "db_rtt_ms", "lease_ms"];
const setupFields = ["strategy", "fencing", ...durationFields];
let serverPlan = {};
const edited = new Set();

function read(name) {
  const field = form.elements[name];
  if (field.type === "checkbox") return field.checked;
  return field.type === "number" ? field.valueAsNumber : field.value;
}

function write(name, value) {
  const field = form.elements[name];
  field[field.type === "checkbox" ? "checked" : "value"] = value;
}

const readAll = (names) => Object.fromEntries(names.map((name) => [name, read(name)]));

export const chosenSetup = () => readAll(setupFields);
export const chosenPlan = () => readAll(Object.keys(serverPlan));
export const planWasSent = () => edited.clear();
export const setupWasSent = () => setupFields.forEach((name) => edited.delete(name));
export const setupIsValid = () => durationFields.every((name) => form.elements[name].reportValidity());

function strategyChoice(s) {
  const radio = element("input", { type: "radio", name: "strategy", value: s.name, disabled: s.missing !== "" });
  return element("label", { className: s.kind === "control" ? "control" : "" }, radio, s.name);
}

function shapeChoice({ fields: shape }) {
  const choose = () => Object.entries(shape).forEach(([name, value]) => {
    write(name, value);
    edited.add(name);
  });
  const radio = element("input", { type: "radio", name: "shape", value: shape.shape, onclick: choose });
  return element("label", {}, radio, shape.shape);
}

function follow(state) {
  fill($("strategies").lastChild, state.strategies, strategyChoice);
  fill($("missing"), state.strategies.filter((s) => s.missing), (s) => element("li", {}, `${s.name}: ${s.missing}`));
  fill($("shapes").lastChild, state.shapes, shapeChoice);
  for (const [name, value] of Object.entries(state.form)) {
    if (!edited.has(name) && read(name) !== value) write(name, value);
  }
  serverPlan = state.form;
}

// summary describes the fields in the folded part of the form.
function summary(plan) {
  const added = (ms, what) => ms > 0 && `${ms} ms ${what}`;
  return [
    plan.products === 1 ? "one product" : `${plan.cart_size} of ${plan.products} products`,
    added(plan.work_per_order_ms, "an order"),
    added(plan.lock_rtt_ms, "to the lock"),
    added(plan.db_rtt_ms, "to the database"),
    `a lease of ${(plan.lease_ms || 0) / 1000} s`,
  ].filter(Boolean).join(", ");
}

export function drawForm(state, busy) {
  follow(state);
  const setup = chosenSetup();
  const strategy = state.strategies.find((s) => s.name === setup.strategy);
  const applied = setupFields.every((name) => setup[name] === state.setup[name]);
  const running = state.sale !== null && state.sale.phase !== "finished";
  say($("about"), strategy.about);
  const shape = state.shapes.find((s) => s.fields.shape === read("shape"));
  say($("shape-about"), `Each order names ${shape.about}. The next three fields override that.`);
  say($("workload-summary"), summary(chosenPlan()));
  $("fencing").disabled = $("fencing").indeterminate = strategy.kind !== "lease";
  say($("fence-about"), strategy.kind === "lease" ? "PostgreSQL refuses a stale write" : "only for locks that expire");
  allow($("start"), !busy && !running);
  allow($("switch"), !busy && !applied);
  $("draft").hidden = applied || busy || !setupFields.some((name) => edited.has(name));
}

// This listener runs in the capture phase, so that an edit is recorded before the page is drawn again.
form.addEventListener("input", (event) => edited.add(event.target.name), { capture: true });

// The browser cannot point at a wrong value in a closed part of the form.
$("workload").addEventListener("invalid", () => ($("workload").open = true), { capture: true });
