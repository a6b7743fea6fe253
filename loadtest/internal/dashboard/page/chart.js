import { count } from "./dom.js";

function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

// faultShapes shades the time of each fault. It leaves out a label that would overlap the one before.
function faultShapes(sale, { top, right, bottom }, x) {
  const labelWidth = 50;
  const now = sale.timeline.at(-1).t;
  const lasting = sale.faults.filter(({ start, end }) => end !== start); // a token reset takes no time
  const shapes = [];
  let labelsEnd = 0;
  for (const fault of lasting) {
    const left = x(fault.start);
    const width = Math.max(2, x(fault.end || now) - left);
    shapes.push(shape("rect", { class: `fault ${fault.kind}`, x: left, y: top, width, height: bottom - top }));

    const labelAt = Math.min(left, right - labelWidth);
    if (labelAt < labelsEnd) continue;
    shapes.push(shape("text", { x: labelAt, y: top - 6 }, fault.kind));
    labelsEnd = labelAt + labelWidth;
  }
  return shapes;
}

// saleShapes draws the units sold over time, with the stock and the faults.
function saleShapes(sale, frame) {
  const { left, top, right, bottom } = frame;
  const latest = sale.timeline.at(-1);
  const plannedSeconds = !sale.verdict && sale.rate ? sale.buyers / sale.rate : 0.1;
  const seconds = Math.max(latest.t, plannedSeconds);
  const sold = Math.max(1, sale.sold, latest.sold);

  // A stock far above what has sold, or can still sell, would flatten the line.
  const maySellOut = !sale.verdict && sale.products === 1 && sale.stocked <= sale.buyers;
  const showStock = sale.stocked <= 10 * sold || maySellOut;
  const level = showStock ? sale.stocked : sold;
  const units = Math.max(level * 1.15, sold);
  const x = (t) => left + (Math.min(t, seconds) / seconds) * (right - left);
  const y = (n) => bottom - (n / units) * (bottom - top);

  const label = showStock ? `stock ${count(sale.stocked)}` : `${count(sale.sold)} sold`;
  const points = sale.timeline.map((p) => `${x(p.t)},${y(p.sold)}`).join(" ");
  return [
    ...faultShapes(sale, frame, x),
    shape("path", { class: showStock ? "stock" : "axis", d: `M${left} ${y(level)}H${right}` }),
    shape("text", { x: left + 6, y: y(level) - 6 }, label),
    shape("polyline", { class: sale.oversold > 0 ? "failed" : "", points }),
    shape("text", { x: left, y: bottom + 16 }, `${count(sale.answered)} of ${count(sale.buyers)} buyers answered`),
    shape("text", { x: right, y: bottom + 16, "text-anchor": "end" }, `${seconds.toFixed(1)} s`),
  ];
}

// drawChart works in pixels, so that its text keeps its size on a narrow screen.
export function drawChart(svg, sale) {
  const frame = { left: 8, top: 22, right: svg.clientWidth - 8, bottom: svg.clientHeight - 20 };
  const axes = shape("path", { class: "axis", d: `M${frame.left} ${frame.top}V${frame.bottom}H${frame.right}` });
  const shapes = sale ? saleShapes(sale, frame) : [];
  svg.setAttribute("viewBox", `0 0 ${svg.clientWidth} ${svg.clientHeight}`); // so that it scales to paper
  svg.replaceChildren(axes, ...shapes);
}
