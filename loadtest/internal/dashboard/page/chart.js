export const count = (n) => Math.round(n).toLocaleString("en");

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
    const units = Math.max(sale.stock * 1.15, sale.sold, sale.timeline.at(-1).sold);
    const x = (t) => left + (Math.min(t, seconds) / seconds) * (right - left);
    const y = (n) => bottom - (n / units) * (bottom - top);
    for (const fault of sale.faults) {
      const width = Math.max(2, x(fault.end || now) - x(fault.start));
      shapes.push(
        shape("rect", { class: "fault", x: x(fault.start), y: top, width, height: bottom - top }),
        shape("text", { x: x(fault.start), y: top - 6 }, fault.kind),
      );
    }
    shapes.push(
      shape("path", { class: "stock", d: `M${left} ${y(sale.stock)}H${right}` }),
      shape("text", { x: left + 6, y: y(sale.stock) - 6 }, `stock ${count(sale.stock)}`),
      shape("polyline", { class: sale.sold > sale.stock ? "violated" : "", points: sale.timeline.map((p) => `${x(p.t)},${y(p.sold)}`).join(" ") }),
      shape("text", { x: left, y: bottom + 16 }, `${count(sale.answered)} answers to ${count(sale.buyers)} buyers`),
      shape("text", { x: right, y: bottom + 16, "text-anchor": "end" }, `${seconds.toFixed(1)} s`),
    );
  }
  svg.replaceChildren(...shapes);
}
