import { formatCount } from "./dom.js";

function svgElement(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

// eventElements shades the time of each freeze, switch and outage. The state lists all events under "faults".
// A label that would overlap the previous label is left out.
function eventElements(sale, { top, right, bottom }, x) {
  const labelWidth = 50;
  const now = sale.timeline.at(-1).t;
  const eventsWithDuration = sale.faults.filter(({ start, end }) => end !== start); // a token reset has no duration
  const elements = [];
  let labelsEnd = 0;
  for (const event of eventsWithDuration) {
    const left = x(event.start);
    const width = Math.max(2, x(event.end || now) - left);
    elements.push(svgElement("rect", { class: `fault ${event.kind}`, x: left, y: top, width, height: bottom - top }));

    const labelAt = Math.min(left, right - labelWidth);
    if (labelAt < labelsEnd) continue;
    elements.push(svgElement("text", { x: labelAt, y: top - 6 }, event.kind));
    labelsEnd = labelAt + labelWidth;
  }
  return elements;
}

// saleElements draws the units sold over time, with the stock and the events.
function saleElements(sale, frame) {
  const { left, top, right, bottom } = frame;
  const latest = sale.timeline.at(-1);
  const plannedSeconds = !sale.verdict && sale.rate ? sale.buyers / sale.rate : 0.1;
  const seconds = Math.max(latest.t, plannedSeconds);
  const sold = Math.max(1, sale.sold, latest.sold);

  // The stock is left out if it is far above the units sold, because it would flatten the line of sales. It is always
  // shown while a sale of one product may still sell out.
  const maySellOut = !sale.verdict && sale.products === 1 && sale.stocked <= sale.buyers;
  const showStock = sale.stocked <= 10 * sold || maySellOut;
  // One labelled horizontal line gives the chart its scale. It marks the stock, or else the units sold.
  const labelledLineUnits = showStock ? sale.stocked : sold;
  const maxUnits = Math.max(labelledLineUnits * 1.15, sold);
  const x = (t) => left + (Math.min(t, seconds) / seconds) * (right - left);
  const y = (n) => bottom - (n / maxUnits) * (bottom - top);

  const label = showStock ? `stock ${formatCount(sale.stocked)}` : `${formatCount(sale.sold)} sold`;
  const progress = `${formatCount(sale.answered)} of ${formatCount(sale.buyers)} buyers answered`;
  const points = sale.timeline.map((p) => `${x(p.t)},${y(p.sold)}`).join(" ");
  return [
    ...eventElements(sale, frame, x),
    svgElement("path", { class: showStock ? "stock" : "axis", d: `M${left} ${y(labelledLineUnits)}H${right}` }),
    svgElement("text", { x: left + 6, y: y(labelledLineUnits) - 6 }, label),
    svgElement("polyline", { class: sale.oversold > 0 ? "failed" : "", points }),
    svgElement("text", { x: left, y: bottom + 16 }, progress),
    svgElement("text", { x: right, y: bottom + 16, "text-anchor": "end" }, `${seconds.toFixed(1)} s`),
  ];
}

// drawChart works in pixels, so that its text keeps its size on a narrow screen.
export function drawChart(svg, sale) {
  const frame = { left: 8, top: 22, right: svg.clientWidth - 8, bottom: svg.clientHeight - 20 };
  const axes = svgElement("path", { class: "axis", d: `M${frame.left} ${frame.top}V${frame.bottom}H${frame.right}` });
  const elements = sale ? saleElements(sale, frame) : [];
  svg.setAttribute("viewBox", `0 0 ${svg.clientWidth} ${svg.clientHeight}`); // so that it scales when printed
  svg.replaceChildren(axes, ...elements);
}
