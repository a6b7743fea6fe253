// Draws the latest sale, and the table of finished ones.
import { drawChart } from "./chart.js";
import { $, allow, count, element, fill, say } from "./dom.js";

const failed = (sale) => Object.values(sale.failed).reduce((sum, n) => sum + n, 0);
const freezes = (sale) => sale.faults.filter((fault) => fault.kind === "freeze").length;
const guards = (sale) => sale.guards.join(" → ");

// badge is green only for a sale with nothing to add to "passed".
function badge(sale) {
  if (sale.phase !== "finished") return { text: sale.phase === "selling" ? "running" : sale.phase, tone: "" };
  const { verdict, caveats, ended } = sale;
  const text = verdict + (caveats.length > 0 ? `, but ${caveats.join(", and ")}` : "") + (ended ? ` (${ended})` : "");
  const isQualified = caveats.length > 0 || (ended === "cut off" && verdict === "passed");
  return { text, tone: isQualified ? "inconclusive" : verdict };
}

const drawBadge = ({ text, tone }) => element("span", { className: `badge ${tone}` }, text);

const failureWords = {
  busy: "told “busy”, after too long a wait for the lock",
  unavailable: "told that a server was unavailable",
  outcome_unknown: "told that their outcome was unknown",
  no_answer: "got no answer",
};

function remedy(sale) {
  const kinds = sale.faults.map((fault) => fault.kind);
  if (kinds.includes("outage")) {
    return "To sell through an outage, restart what is down. If that is a lock server, another strategy also helps.";
  }
  if (kinds.includes("freeze")) {
    return "Buyers may time out while they wait for a freeze to end. They may ask again with the same idempotency key.";
  }
  const wasOnlyLoad = sale.failed.busy > 0 && sale.verdict !== "inconclusive";
  return wasOnlyLoad ? "Fewer buyers a second, or less work, would shorten the wait." : "";
}

function failures(sale) {
  const kinds = Object.entries(sale.failed).filter(([, n]) => n > 0).sort();
  if (kinds.length === 0) return [];
  const causes = kinds.map(([code, n]) => `${count(n)} ${failureWords[code] ?? `told ${code}`}`).join("; ");
  return [{ tone: "inconclusive", text: `Unserved buyers: ${causes}. ${remedy(sale)}` }];
}

// story has what happened, then what went wrong, then the small print.
const story = (sale) => [
  ...sale.faults.map((fault) => ({ tone: "event", at: `${fault.start.toFixed(1)} s`, text: fault.story })),
  ...sale.breaches.map((text) => ({ tone: "failed", text })),
  ...failures(sale),
  ...(sale.remarks.length > 0 ? [{ tone: "hint", text: sale.remarks.join(" ") }] : []),
];

const drawLine = ({ tone, at, text }) =>
  element("li", { className: tone }, ...(at ? [element("time", {}, at), " "] : []), text);

function status(state) {
  const { sale, activity } = state;
  if (sale?.phase === "stopping") return "Stopping: no more buyers come, and those who wait still get answers…";
  if (activity) return `${activity}…`;
  if (!sale) return "Press a step of the guide, or choose a strategy and start a sale.";
  if (sale.phase === "checking") return "Checking: repeating unanswered requests, and counting the orders…";
  return (sale.phase === "selling" && state.no_freeze) || sale.settings;
}

function figure(id, value, tone = "") {
  say($(id), value === undefined ? "–" : count(value));
  $(id).className = value > 0 ? tone : "";
}

export function drawSale(state, busy) {
  const { sale } = state;
  say($("title"), sale ? `Sale ${sale.number}: ${guards(sale)}` : "No sale yet");
  fill($("verdict"), sale ? [badge(sale)] : [], drawBadge);
  say($("status"), status(state));
  allow($("freeze"), !busy && state.no_freeze === "");
  allow($("stop"), sale?.phase === "selling");
  figure("sold", sale?.sold);
  say($("stocked"), sale ? `of ${count(sale.stocked)}` : "");
  figure("oversold", sale?.could_not_oversell ? undefined : sale?.oversold, "failed");
  say($("no-chance"), sale?.could_not_oversell ? "could not" : "");
  figure("failed", sale ? failed(sale) : undefined, "inconclusive");
  figure("speed", sale?.orders_per_s);
  figure("fenced", sale?.fenced);
  drawChart($("chart"), sale);
  fill($("story"), sale ? story(sale) : [], drawLine);
}

// drawFinished labels each figure, for a narrow screen that has no room for the table's head.
function drawFinished(sale) {
  const figures = {
    sold: `${count(sale.sold)} of ${count(sale.stocked)}`,
    oversold: sale.could_not_oversell ? "could not" : count(sale.oversold),
    unserved: count(failed(sale)),
    fenced: count(sale.fenced),
    freezes: count(freezes(sale)),
    "orders/s": count(sale.orders_per_s),
    p99: `${count(sale.p99_ms)} ms`,
  };
  const cells = Object.entries(figures).map(([label, text]) => {
    const cell = element("td", { className: label === "oversold" && sale.oversold > 0 ? "failed" : "" }, text);
    cell.dataset.label = label;
    return cell;
  });
  const names = [String(sale.number), guards(sale), drawBadge(badge(sale))].map((name) => element("td", {}, name));
  const note = element("b", { className: "note" }, sale.note);
  const settings = element("li", { className: "hint" }, note, " ", sale.settings);
  const lines = element("ul", { className: "story" }, settings, ...story(sale).map(drawLine));
  const told = element("td", { colSpan: names.length + cells.length }, lines);
  const result = element("tr", { className: "result" }, ...names, ...cells);
  return element("tbody", {}, result, element("tr", { className: "told" }, told));
}

export const drawHistory = (sales) => fill($("finished"), sales, drawFinished, $("finished").tHead);
