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
    // The stock of thousands of products would flatten the line of sales.
    const showStock = sale.products === 1 || sale.stocked <= 10 * sold;
    const units = Math.max(showStock ? sale.stocked * 1.15 : sold * 1.15, sold);
    const x = (t) => left + (Math.min(t, seconds) / seconds) * (right - left);
    const y = (n) => bottom - (n / units) * (bottom - top);
    for (const fault of sale.faults) {
      const width = Math.max(2, x(fault.end || now) - x(fault.start));
      shapes.push(
        shape("rect", { class: `fault ${fault.kind}`, x: x(fault.start), y: top, width, height: bottom - top }),
        shape("text", { x: Math.min(x(fault.start), right - 45), y: top - 6 }, fault.kind),
      );
    }
    if (showStock) {
      shapes.push(
        shape("path", { class: "stock", d: `M${left} ${y(sale.stocked)}H${right}` }),
        shape("text", { x: left + 6, y: y(sale.stocked) - 6 }, `stock ${count(sale.stocked)}`),
      );
    }
    shapes.push(
      shape("polyline", { class: sale.oversold > 0 ? "violated" : "", points: sale.timeline.map((p) => `${x(p.t)},${y(p.sold)}`).join(" ") }),
      shape("text", { x: left, y: bottom + 16 }, `${count(sale.answered)} of ${count(sale.buyers)} buyers answered`),
      shape("text", { x: right, y: bottom + 16, "text-anchor": "end" }, `${seconds.toFixed(1)} s`),
    );
  }
  svg.replaceChildren(...shapes);
}
