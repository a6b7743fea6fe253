// This module draws the latest sale, and the table of finished ones.
//
// A sale is the JSON of the Go type sale. In it, "guards" names the strategies that the sale ran under, and "settings"
// describes the sale in sentences. "faults" lists all events, including switches and token resets. "failed" counts the
// unserved buyers by error code, and "breaches" describes the broken invariants.
import { drawChart } from "./chart.js";
import { $, setEnabled, formatCount, element, renderList, setText } from "./dom.js";

const countUnserved = (sale) => Object.values(sale.failed).reduce((sum, n) => sum + n, 0);
const countFreezes = (sale) => sale.faults.filter((fault) => fault.kind === "freeze").length;
const strategyLabels = (sale) => sale.guards.join(" → ");

// badge returns the text and the CSS class of a sale's verdict. A pass is green only if it has no caveats and the sale
// was not cut off.
function badge(sale) {
  if (sale.phase !== "finished") return { text: sale.phase === "selling" ? "running" : sale.phase, className: "" };
  const { verdict, caveats, ended } = sale;
  let text = verdict;
  if (caveats.length > 0) text += `, but ${caveats.join(", and ")}`;
  if (ended) text += ` (${ended})`;
  const isQualified = caveats.length > 0 || (ended === "cut off" && verdict === "passed");
  return { text, className: isQualified ? "inconclusive" : verdict };
}

const drawBadge = ({ text, className }) => element("span", { className: `badge ${className}` }, text);

const failureDescriptions = {
  busy: "got “busy” after waiting too long for the lock",
  unavailable: "were told that a server was unavailable",
  outcome_unknown: "were told that the outcome was unknown",
  no_answer: "got no answer",
};

// remedy returns advice on how to leave fewer buyers unserved, or "" if there is none.
function remedy(sale) {
  const kinds = sale.faults.map((fault) => fault.kind);
  if (kinds.includes("outage")) {
    return "To sell through an outage, restart what is down. If that is a lock server, another strategy also helps.";
  }
  if (kinds.includes("freeze")) {
    return "Buyers may time out while they wait for a freeze to end. They can retry with the same idempotency key.";
  }
  const wasOverloaded = sale.failed.busy > 0 && sale.verdict !== "inconclusive";
  return wasOverloaded ? "Fewer buyers a second, or less work, would shorten the wait." : "";
}

function unservedLines(sale) {
  const failures = Object.entries(sale.failed).filter(([, n]) => n > 0).sort();
  if (failures.length === 0) return [];
  const describe = ([code, n]) => `${formatCount(n)} ${failureDescriptions[code] ?? `got ${code}`}`;
  const causes = failures.map(describe).join("; ");
  return [{ className: "inconclusive", text: `Unserved buyers: ${causes}. ${remedy(sale)}` }];
}

// storyLines lists a sale's events, then its violations and unserved buyers, and then the remarks on its verdict.
const storyLines = (sale) => [
  ...sale.faults.map((fault) => ({ className: "event", at: `${fault.start.toFixed(1)} s`, text: fault.story })),
  ...sale.breaches.map((text) => ({ className: "failed", text })),
  ...unservedLines(sale),
  ...(sale.remarks.length > 0 ? [{ className: "hint", text: sale.remarks.join(" ") }] : []),
];

const drawLine = ({ className, at, text }) =>
  element("li", { className }, ...(at ? [element("time", {}, at), " "] : []), text);

function statusText(state) {
  const { sale, activity } = state;
  if (sale?.phase === "stopping") return "Stopping: waiting for the requests in flight…";
  if (activity) return `${activity}…`;
  if (!sale) return "Click a step of the guide, or choose a strategy and start a sale.";
  if (sale.phase === "checking") return "Checking: retrying unanswered requests, and counting the orders…";
  if (sale.phase === "selling" && state.no_freeze) return state.no_freeze;
  return sale.settings;
}

function drawFigure(id, value, className = "") {
  setText($(id), value === undefined ? "–" : formatCount(value));
  $(id).className = value > 0 ? className : "";
}

export function drawSale(state, isBusy) {
  const { sale } = state;
  setText($("title"), sale ? `Sale ${sale.number}: ${strategyLabels(sale)}` : "No sale yet");
  renderList($("verdict"), sale ? [badge(sale)] : [], drawBadge);
  setText($("status"), statusText(state));
  setEnabled($("freeze"), !isBusy && state.no_freeze === "");
  setEnabled($("stop"), sale?.phase === "selling");
  drawFigure("sold", sale?.sold);
  setText($("stocked"), sale ? `of ${formatCount(sale.stocked)}` : "");
  drawFigure("oversold", sale?.could_not_oversell ? undefined : sale?.oversold, "failed");
  setText($("oversold-note"), sale?.could_not_oversell ? "not possible" : "");
  drawFigure("failed", sale ? countUnserved(sale) : undefined, "inconclusive");
  drawFigure("speed", sale?.orders_per_s);
  drawFigure("fenced", sale?.fenced);
  drawChart($("chart"), sale);
  renderList($("story"), sale ? storyLines(sale) : [], drawLine);
}

// drawFinishedSale returns a sale's rows for the table. Each figure carries its own label, which a narrow screen shows
// instead of the table's header.
function drawFinishedSale(sale) {
  const figures = {
    sold: `${formatCount(sale.sold)} of ${formatCount(sale.stocked)}`,
    oversold: sale.could_not_oversell ? "not possible" : formatCount(sale.oversold),
    unserved: formatCount(countUnserved(sale)),
    fenced: formatCount(sale.fenced),
    freezes: formatCount(countFreezes(sale)),
    "orders/s": formatCount(sale.orders_per_s),
    p99: `${formatCount(sale.p99_ms)} ms`,
  };
  const cells = Object.entries(figures).map(([label, text]) => {
    const cell = element("td", { className: label === "oversold" && sale.oversold > 0 ? "failed" : "" }, text);
    cell.dataset.label = label;
    return cell;
  });
  const headings = [String(sale.number), strategyLabels(sale), drawBadge(badge(sale))];
  const headingCells = headings.map((heading) => element("td", {}, heading));
  const note = element("b", { className: "note" }, sale.note);
  const settings = element("li", { className: "hint" }, note, " ", sale.settings);
  const lines = element("ul", { className: "story" }, settings, ...storyLines(sale).map(drawLine));
  const storyCell = element("td", { colSpan: headingCells.length + cells.length }, lines);
  const result = element("tr", { className: "result" }, ...headingCells, ...cells);
  return element("tbody", {}, result, element("tr", { className: "story-row" }, storyCell));
}

export const drawHistory = (sales) => renderList($("finished"), sales, drawFinishedSale, $("finished").tHead);
