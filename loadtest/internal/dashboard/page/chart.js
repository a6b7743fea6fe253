import { count } from "./dom.js";

function shape(name, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", name);
  for (const [key, value] of Object.entries(attributes)) node.setAttribute(key, value);
  node.textContent = text;
  return node;
}

// drawChart works in pixels, so that its text keeps its size on a narrow screen.
export function drawChart(svg, sale) {
  const [left, top, right, bottom] = [8, 22, svg.clientWidth - 8, svg.clientHeight - 20];
  const shapes = [shape("path", { class: "axis", d: `M${left} ${top}V${bottom}H${right}` })];
  if (sale) {
    const now = sale.timeline.at(-1).t;
    const seconds = Math.max(now, !sale.verdict && sale.rate ? sale.buyers / sale.rate : 0.1);
    const sold = Math.max(1, sale.sold, sale.timeline.at(-1).sold);
    // A stock far above what has sold, or can still sell, would flatten the line.
    const maySellOut = !sale.verdict && sale.products === 1 && sale.stocked <= sale.buyers;
    const showStock = sale.stocked <= 10 * sold || maySellOut;
    const units = Math.max(showStock ? sale.stocked * 1.15 : sold * 1.15, sold);
    const x = (t) => left + (Math.min(t, seconds) / seconds) * (right - left);
    const y = (n) => bottom - (n / units) * (bottom - top);
    const labelWidth = 50;
    let labelsEnd = 0;
    for (const fault of sale.faults.filter(({ start, end }) => end !== start)) { // a token reset takes no time
      const width = Math.max(2, x(fault.end || now) - x(fault.start));
      shapes.push(
        shape("rect", { class: `fault ${fault.kind}`, x: x(fault.start), y: top, width, height: bottom - top }),
      );
      const labelAt = Math.min(x(fault.start), right - labelWidth);
      if (labelAt < labelsEnd) continue;
      shapes.push(shape("text", { x: labelAt, y: top - 6 }, fault.kind));
      labelsEnd = labelAt + labelWidth;
    }
    const level = showStock ? sale.stocked : sold;
    const label = showStock ? `stock ${count(sale.stocked)}` : `${count(sale.sold)} sold`;
    const points = sale.timeline.map((p) => `${x(p.t)},${y(p.sold)}`).join(" ");
    shapes.push(
      shape("path", { class: showStock ? "stock" : "axis", d: `M${left} ${y(level)}H${right}` }),
      shape("text", { x: left + 6, y: y(level) - 6 }, label),
      shape("polyline", { class: sale.oversold > 0 ? "failed" : "", points }),
      shape("text", { x: left, y: bottom + 16 }, `${count(sale.answered)} of ${count(sale.buyers)} buyers answered`),
      shape("text", { x: right, y: bottom + 16, "text-anchor": "end" }, `${seconds.toFixed(1)} s`),
    );
  }
  svg.setAttribute("viewBox", `0 0 ${svg.clientWidth} ${svg.clientHeight}`); // so that it scales to paper
  svg.replaceChildren(...shapes);
}
