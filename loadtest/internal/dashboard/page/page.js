// This module polls the state of shop up, and draws it. If shop up does not respond, the page says so.
import { $, setEnabled, element, renderList, setText } from "./dom.js";
import { chosenPlan, chosenSetup, drawForm, forgetAllEdits, setupIsValid, forgetSetupEdits } from "./form.js";
import { drawHistory, drawSale } from "./sale.js";

// A suspended shop up still accepts connections, so only a timeout can detect it.
const timeoutMS = 3000;
const refreshMS = 250;

let state = null;
// isActionPending is true from a click until the action's response, and the state that follows it, have arrived.
let isActionPending = false;

function instanceChip(instance) {
  const strategy = state.strategies.find((s) => s.name === instance.strategy);
  const condition = { serving: "", unready: "cannot sell" }[instance.condition] ?? instance.condition;
  const fencing = strategy?.kind === "lease" && `fencing ${instance.fencing ? "on" : "off"}`;
  const words = [instance.strategy, fencing, condition].filter(Boolean).join(" · ");
  const properties = { className: instance.condition, title: `http://${instance.addr}, with ${instance.costs}` };
  return element("li", properties, element("b", {}, `Instance ${instance.name}`), " ", words);
}

function effectOfOutage({ name, usable }) {
  const dependents = state.strategies.filter((s) => s.server === name).map((s) => s.name);
  if (usable) return "That is a majority, which is enough.";
  if (dependents.length === 0) return "Every strategy needs it.";
  return `It is needed to sell with ${dependents.join(" or ")}. Restart it, or use another strategy.`;
}

function outageAlert(server) {
  const { name, up, members } = server;
  const problem = members === 1 ? `${name} does not answer.` : `Only ${up} of the ${members} ${name} servers answer.`;
  const effect = element("span", { className: "effect" }, effectOfOutage(server));
  const restart = element("button", { onclick: () => runAction("restart", { server: name }) }, `Restart ${name}`);
  return element("p", { className: "alarm" }, element("span", {}, element("b", {}, problem), " ", effect), restart);
}

function lessonItem({ title, about }, i) {
  const start = element("button", { onclick: () => startSale("lesson", { number: i + 1 }) }, `${i + 1}. ${title}`);
  return element("li", {}, start, element("p", { className: "hint" }, about));
}

// drawGuide marks a step as done without recreating its button, because the button may have the focus.
function drawGuide() {
  renderList($("guide"), state.guide.map(({ title, about }) => ({ title, about })), lessonItem);
  state.guide.forEach(({ done }, i) => {
    const step = $("guide").children[i];
    step.classList.toggle("done", done);
    setEnabled(step.firstChild, $("start").ariaDisabled === "false");
  });
}

// withFocusFallback calls change. If that hides or removes the focused element, such as the button of an alert, the
// focus moves to the sale.
function withFocusFallback(change) {
  const focused = document.activeElement;
  change();
  if (!focused.checkVisibility()) $("sale").focus({ preventScroll: true });
}

// saleToScrollTo is the number of a sale that was just requested. The page scrolls to it once a state includes it.
let saleToScrollTo = Infinity;

const draw = () => withFocusFallback(drawState);

function drawState() {
  $("offline").hidden = state !== null;
  $("live").hidden = state === null;
  renderList($("instances"), state?.instances ?? [], instanceChip);
  renderList($("outages"), state?.servers.filter((s) => s.up < s.members) ?? [], outageAlert);
  const isBusy = isActionPending || Boolean(state?.activity);
  for (const restart of $("outages").querySelectorAll("button")) setEnabled(restart, !isBusy);
  if (state === null) {
    drawSale({ sale: null }, true);
    drawHistory([]);
    return;
  }
  $("live").classList.toggle("has-sale", state.sale !== null);
  drawForm(state, isBusy);
  drawSale(state, isBusy);
  drawGuide();
  drawHistory(state.finished);
  if (state.sale?.number >= saleToScrollTo) {
    saleToScrollTo = Infinity;
    $("sale").scrollIntoView({ block: "nearest" });
  }
}

// An error is dismissed automatically when the part of the state that may have caused it changes. snapshotErrorContext
// returns that part for the current error, and contextAtError is what it returned when the error was shown.
let snapshotErrorContext = () => "";
let contextAtError = "";
const snapshotSaleAndServers = () =>
  JSON.stringify([state?.started, state?.sale?.number, state?.sale?.phase === "finished", state?.servers]);

// showError shows text as the page's error, or hides the error if text is empty.
function showError(text, snapshotContext = snapshotSaleAndServers) {
  snapshotErrorContext = snapshotContext;
  contextAtError = snapshotContext();
  const sentence = text.trim().replace(/\.?$/, ".");
  setText($("error-text"), text && sentence);
  withFocusFallback(() => ($("error").hidden = !text));
}

let latestRequest = 0;

async function refresh() {
  const thisRequest = ++latestRequest;
  const response = await fetch("state", { signal: AbortSignal.timeout(timeoutMS) })
    .then((r) => r.json())
    .catch(() => null);
  if (thisRequest !== latestRequest) return; // a later request is under way, and will bring a newer state
  state = response;
  if (snapshotErrorContext() !== contextAtError) showError("");
  draw();
}

// post sends a request, refreshes the state and shows any error. It returns whether the request succeeded.
async function post(path, body = {}) {
  showError("");
  const response = await fetch(path, { method: "POST", body: JSON.stringify(body) }).catch(() => null);
  const error = response ? await response.text() : "shop up did not answer";
  await refresh();
  if (!error) return true;

  const message = `That did not work: ${error}`;
  const isServerBusy = () => Boolean(state?.activity);
  if (response?.status !== 409) {
    showError(message);
  } else if (isServerBusy()) {
    // Status 409 means that another action was in progress. The error is shown only for as long as that lasts.
    showError(message, isServerBusy);
  }
  return false;
}

async function runAction(path, body) {
  isActionPending = true;
  draw();
  const succeeded = await post(path, body);
  isActionPending = false;
  draw();
  return succeeded;
}

async function startSale(path, body) {
  saleToScrollTo = (state.sale?.number ?? 0) + 1;
  const succeeded = await runAction(path, body);
  if (succeeded) forgetAllEdits();
  else saleToScrollTo = Infinity;
}

$("plan").addEventListener("input", () => {
  showError("");
  draw();
});
$("plan").addEventListener("submit", (event) => {
  event.preventDefault();
  startSale("sale", chosenPlan());
});
$("switch").addEventListener("click", async () => {
  if (!setupIsValid()) return;
  const succeeded = await runAction("switch", chosenSetup());
  if (succeeded) forgetSetupEdits();
});
$("freeze").addEventListener("click", () => runAction("freeze"));
$("stop").addEventListener("click", () => post("stop"));
$("dismiss").addEventListener("click", () => showError(""));
// The alerts stick to the top of the window. This padding keeps them from covering an element that is scrolled to.
new ResizeObserver(() => {
  document.documentElement.style.scrollPaddingTop = `${$("alerts").offsetHeight}px`;
}).observe($("alerts"));
// A hidden tab's timers may run only once a minute, so the page refreshes as soon as it becomes visible.
document.addEventListener("visibilitychange", refresh);

for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, refreshMS));
}
