// The page draws the server's state, or says that it has none. It remembers nothing else.
import { $, allow, element, fill, say } from "./dom.js";
import { chosenPlan, chosenSetup, drawForm, planWasSent, setupIsValid, setupWasSent } from "./form.js";
import { drawHistory, drawSale } from "./sale.js";

// A suspended shop up still accepts connections, so only a time limit can tell.
const timeoutMS = 3000;
const refreshMS = 250;

let state = null;
// acting covers the moment from a click until the server's state shows the action.
let acting = false;

function instanceChip(instance) {
  const strategy = state.strategies.find((s) => s.name === instance.strategy);
  const condition = { serving: "", unready: "cannot sell" }[instance.condition] ?? instance.condition;
  const fencing = strategy?.kind === "lease" && `fencing ${instance.fencing ? "on" : "off"}`;
  const words = [instance.strategy, fencing, condition].filter(Boolean).join(" · ");
  const properties = { className: instance.condition, title: `http://${instance.addr}, with ${instance.costs}` };
  return element("li", properties, element("b", {}, `Instance ${instance.name}`), " ", words);
}

function effectOfOutage({ name, usable }) {
  const users = state.strategies.filter((s) => s.server === name).map((s) => s.name);
  if (usable) return "That is a majority, which is enough.";
  if (users.length === 0) return "Every strategy needs it.";
  return `It is needed to sell with ${users.join(" or ")}. Restart it, or use another strategy.`;
}

function outage(server) {
  const { name, up, members } = server;
  const trouble = members === 1 ? `${name} does not answer.` : `Only ${up} of the ${members} ${name} servers answer.`;
  const effect = element("span", { className: "effect" }, effectOfOutage(server));
  const restart = element("button", { onclick: () => act("restart", { server: name }) }, `Restart ${name}`);
  return element("p", { className: "alarm" }, element("span", {}, element("b", {}, trouble), " ", effect), restart);
}

function lesson({ title, about }, i) {
  const start = element("button", { onclick: () => startSale("lesson", { number: i + 1 }) }, `${i + 1}. ${title}`);
  return element("li", {}, start, element("p", { className: "hint" }, about));
}

// drawGuide keeps a step's button when the step is done, since it may have the focus.
function drawGuide() {
  fill($("guide"), state.guide.map(({ title, about }) => ({ title, about })), lesson);
  state.guide.forEach(({ done }, i) => {
    const step = $("guide").children[i];
    step.classList.toggle("done", done);
    allow(step.firstChild, $("start").ariaDisabled === "false");
  });
}

// keepingFocus moves the focus to the sale if a change takes away what had it, such as the button of an alarm.
function keepingFocus(change) {
  const focused = document.activeElement;
  change();
  if (!focused.checkVisibility()) $("sale").focus({ preventScroll: true });
}

// scrollToSale is the number of a sale that was just requested. The page scrolls to it once a state includes it.
let scrollToSale = Infinity;

const draw = () => keepingFocus(drawState);

function drawState() {
  $("offline").hidden = state !== null;
  $("live").hidden = state === null;
  fill($("instances"), state?.instances ?? [], instanceChip);
  fill($("outages"), state?.servers.filter((s) => s.up < s.members) ?? [], outage);
  const busy = acting || Boolean(state?.activity);
  for (const restart of $("outages").querySelectorAll("button")) allow(restart, !busy);
  if (state === null) {
    drawSale({ sale: null }, true);
    drawHistory([]);
    return;
  }
  $("live").classList.toggle("has-sale", state.sale !== null);
  drawForm(state, busy);
  drawSale(state, busy);
  drawGuide();
  drawHistory(state.finished);
  if (state.sale?.number >= scrollToSale) {
    scrollToSale = Infinity;
    $("sale").scrollIntoView({ block: "nearest" });
  }
}

// An error is dismissed when the situation in which it was shown has changed.
let errorSituation = () => "";
let situationAtError = "";
const situation = () =>
  JSON.stringify([state?.started, state?.sale?.number, state?.sale?.phase === "finished", state?.servers]);

function showError(text, about = situation) {
  errorSituation = about;
  situationAtError = about();
  const sentence = text.trim().replace(/\.?$/, ".");
  say($("error-text"), text && sentence);
  keepingFocus(() => ($("error").hidden = !text));
}

let latestRequest = 0;

async function refresh() {
  const thisRequest = ++latestRequest;
  const answer = await fetch("state", { signal: AbortSignal.timeout(timeoutMS) })
    .then((r) => r.json())
    .catch(() => null);
  if (thisRequest !== latestRequest) return; // a later request is under way, and will bring a newer state
  state = answer;
  if (errorSituation() !== situationAtError) showError("");
  draw();
}

async function post(path, body = {}) {
  showError("");
  const answer = await fetch(path, { method: "POST", body: JSON.stringify(body) }).catch(() => null);
  const error = answer ? await answer.text() : "shop up did not answer";
  await refresh();
  const wasBusy = answer?.status === 409;
  const isBusy = () => Boolean(state?.activity);
  if (error && (!wasBusy || isBusy())) showError(`That did not work: ${error}`, wasBusy ? isBusy : situation);
  return !error;
}

async function act(path, body) {
  acting = true;
  draw();
  const done = await post(path, body);
  acting = false;
  draw();
  return done;
}

async function startSale(path, body) {
  scrollToSale = (state.sale?.number ?? 0) + 1;
  if (await act(path, body)) planWasSent();
  else scrollToSale = Infinity;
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
  if (setupIsValid() && (await act("switch", chosenSetup()))) setupWasSent();
});
$("freeze").addEventListener("click", () => act("freeze"));
$("stop").addEventListener("click", () => post("stop"));
$("dismiss").addEventListener("click", () => showError(""));
// What is scrolled to, or gets the focus, must not end up under the alarms.
new ResizeObserver(() => {
  document.documentElement.style.scrollPaddingTop = `${$("alerts").offsetHeight}px`;
}).observe($("alerts"));
// A hidden tab's timers may run only once a minute.
document.addEventListener("visibilitychange", refresh);

for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, refreshMS));
}
