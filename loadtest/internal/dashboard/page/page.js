import { count, drawChart } from "./chart.js";

const $ = (id) => document.getElementById(id);
const form = $("plan");
let state = null;
let acting = false;

// element appends strings as text, never as markup.
function element(name, properties, ...children) {
  const node = Object.assign(document.createElement(name), properties);
  node.append(...children);
  return node;
}

// fill leaves a list alone while it is unchanged, so that text in it can be selected.
function fill(id, items, draw) {
  const key = JSON.stringify(items);
  if ($(id).drawn !== key) $(id).replaceChildren(...items.map(draw));
  $(id).drawn = key;
}

const strategyNamed = (name) => state.strategies.find((s) => s.name === name);
const oversold = (sale) => Math.max(0, sale.sold - sale.stock);

function chosenSetup() {
  return { strategy: form.elements.strategy.value, fencing: $("fencing").checked, work_ms: $("work").valueAsNumber };
}

function buildForm() {
  for (const s of state.strategies) {
    const radio = element("input", {
      type: "radio", name: "strategy", value: s.name, checked: s.name === state.setup.strategy, disabled: s.missing !== "",
    });
    $("strategies").append(element("label", { title: s.missing || s.about, className: s.control ? "control" : "" }, radio, s.name));
  }
  $("fencing").checked = state.setup.fencing;
  if (state.setup.work_ms > 0) $("work").value = state.setup.work_ms;
}

function drawControls() {
  const setup = chosenSetup();
  const strategy = strategyNamed(setup.strategy);
  const selling = state.sale !== null && !state.sale.verdict;
  $("about").textContent = strategy.about;
  $("fencing").disabled = !strategy.lease;
  $("start").disabled = acting || selling;
  $("switch").disabled = acting || Object.keys(setup).every((key) => setup[key] === state.setup[key]);
  $("freeze").disabled = acting || !selling;
  $("stop").disabled = !selling;
}

function drawInstance(i) {
  const unfenced = strategyNamed(i.strategy)?.lease && !i.fencing;
  const words = [i.strategy, unfenced && "fence off", i.work_ms > 0 && `${i.work_ms} ms work`, i.condition !== "serving" && i.condition];
  return element("li", { className: i.condition, title: `http://${i.addr}` }, element("b", {}, i.name), " ", words.filter(Boolean).join(" · "));
}

function drawSale(sale) {
  drawChart($("chart"), sale);
  if (!sale) return;
  $("title").textContent = `Sale ${sale.number}: ${sale.guards.join(" → ")}`;
  Object.assign($("verdict"), { hidden: false, className: `badge ${sale.verdict}` });
  fill("verdict", [sale.verdict || "running"], String);
  $("sold").textContent = count(sale.sold);
  $("stocked").textContent = `of ${count(sale.stock)}`;
  Object.assign($("oversold"), { textContent: count(oversold(sale)), className: oversold(sale) ? "bad" : "" });
  $("speed").textContent = count(sale.orders_per_s);
  $("fenced").textContent = count(sale.fenced);
  const lines = sale.faults.map((fault) => fault.story);
  if (sale.why) lines.push(`${sale.verdict === "violated" ? "A promise was broken" : "Inconclusive"}: ${sale.why}.`);
  fill("story", lines, (line) => element("li", {}, line));
}

function drawRow(sale) {
  const cells = [
    String(sale.number), sale.guards.join(" → "), element("span", { className: `badge ${sale.verdict}`, title: sale.why }, sale.verdict),
    count(sale.stock), count(sale.sold), element("span", { className: oversold(sale) ? "bad" : "" }, count(oversold(sale))),
    count(sale.fenced), count(sale.faults.filter((fault) => fault.kind === "freeze").length),
    count(sale.orders_per_s), `${count(sale.p99_ms)} ms`, sale.note,
  ];
  return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
}

async function refresh() {
  const first = state === null;
  try {
    state = await (await fetch("state")).json();
    $("offline").hidden = true;
  } catch {
    $("offline").hidden = false;
    return;
  }
  if (first) buildForm();
  drawControls();
  drawSale(state.sale);
  fill("instances", state.instances, drawInstance);
  fill("finished", state.finished, drawRow);
}

async function post(path, body = {}) {
  let error;
  $("error").hidden = true;
  try {
    error = await (await fetch(path, { method: "POST", body: JSON.stringify(body) })).text();
  } catch {
    error = "shop up did not answer.";
  }
  Object.assign($("error"), { textContent: error, hidden: !error });
}

async function act(path, body) {
  acting = true;
  drawControls();
  await post(path, body);
  acting = false;
  await refresh();
}

form.addEventListener("input", drawControls);
form.addEventListener("submit", (event) => {
  event.preventDefault();
  const [stock, buyers, rate] = ["stock", "buyers", "rate"].map((id) => $(id).valueAsNumber);
  act("sale", { ...chosenSetup(), stock, buyers, rate, note: $("note").value });
});
$("switch").addEventListener("click", () => $("work").reportValidity() && act("switch", chosenSetup()));
$("freeze").addEventListener("click", () => act("freeze"));
$("stop").addEventListener("click", () => post("stop"));

for (;;) {
  await refresh();
  await new Promise((resume) => setTimeout(resume, 250));
}
