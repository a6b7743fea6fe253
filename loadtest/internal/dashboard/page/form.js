// The form shows the plan that shop up has stored, except in the fields that the user has edited.
// An edited field stays as typed until this tab has sent it.
import { $, setEnabled, element, renderList, setText } from "./dom.js";

const form = $("plan");
const durationFields = ["work_ms", "work_per_order_ms", "lock_rtt_ms", "db_rtt_ms", "lease_ms"];
const setupFields = ["strategy", "fencing", ...durationFields];
let serverPlan = {};
const edited = new Set();

function readField(name) {
  const field = form.elements[name];
  if (field.type === "checkbox") return field.checked;
  return field.type === "number" ? field.valueAsNumber : field.value;
}

function writeField(name, value) {
  const field = form.elements[name];
  if (field.type === "checkbox") field.checked = value;
  else field.value = value;
}

const readFields = (names) => Object.fromEntries(names.map((name) => [name, readField(name)]));

export const chosenSetup = () => readFields(setupFields);
export const chosenPlan = () => readFields(Object.keys(serverPlan));
export const forgetAllEdits = () => edited.clear();
export const forgetSetupEdits = () => setupFields.forEach((name) => edited.delete(name));
export const setupIsValid = () => durationFields.every((name) => form.elements[name].reportValidity());

function strategyChoice(s) {
  const radio = element("input", { type: "radio", name: "strategy", value: s.name, disabled: s.missing !== "" });
  return element("label", { className: s.kind === "control" ? "control" : "" }, radio, s.name);
}

function shapeChoice({ fields: shape }) {
  const choose = () => Object.entries(shape).forEach(([name, value]) => {
    writeField(name, value);
    edited.add(name);
  });
  const radio = element("input", { type: "radio", name: "shape", value: shape.shape, onclick: choose });
  return element("label", {}, radio, shape.shape);
}

// syncWithServer copies the choices and the plan from the state into the form, except into the fields that the user has
// edited.
function syncWithServer(state) {
  renderList($("strategies").lastChild, state.strategies, strategyChoice);
  const notInstalled = state.strategies.filter((s) => s.missing);
  renderList($("missing"), notInstalled, (s) => element("li", {}, `${s.name}: ${s.missing}`));
  renderList($("shapes").lastChild, state.shapes, shapeChoice);
  for (const [name, value] of Object.entries(state.form)) {
    if (!edited.has(name) && readField(name) !== value) writeField(name, value);
  }
  serverPlan = state.form;
}

// summary describes the fields in the collapsible part of the form.
function summary(plan) {
  const added = (ms, what) => ms > 0 && `${ms} ms ${what}`;
  return [
    plan.products === 1 ? "one product" : `${plan.cart_size} of ${plan.products} products`,
    added(plan.work_per_order_ms, "of work per order"),
    added(plan.lock_rtt_ms, "to the lock server"),
    added(plan.db_rtt_ms, "to the database"),
    `a lease of ${(plan.lease_ms || 0) / 1000} s`,
  ].filter(Boolean).join(", ");
}

export function drawForm(state, isBusy) {
  syncWithServer(state);
  const setup = chosenSetup();
  const strategy = state.strategies.find((s) => s.name === setup.strategy);
  const isApplied = setupFields.every((name) => setup[name] === state.setup[name]);
  const isSaleRunning = state.sale !== null && state.sale.phase !== "finished";
  setText($("about"), strategy.about);
  const shape = state.shapes.find((s) => s.fields.shape === readField("shape"));
  setText($("shape-about"), `Each order names ${shape.about}. The next three fields override that.`);
  setText($("workload-summary"), summary(chosenPlan()));
  const isLease = strategy.kind === "lease";
  $("fencing").disabled = !isLease;
  $("fencing").indeterminate = !isLease;
  setText($("fencing-about"), isLease ? "PostgreSQL refuses a stale write" : "only for locks that expire");
  setEnabled($("start"), !isBusy && !isSaleRunning);
  setEnabled($("switch"), !isBusy && !isApplied);
  $("draft").hidden = isApplied || isBusy || !setupFields.some((name) => edited.has(name));
}

// This listener runs in the capture phase, so that an edit is recorded before the page is drawn again.
form.addEventListener("input", (event) => edited.add(event.target.name), { capture: true });

// The browser cannot show a validation message for a hidden field, so an invalid value opens the collapsible part.
$("workload").addEventListener("invalid", () => ($("workload").open = true), { capture: true });
