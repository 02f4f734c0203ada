// Drawing series over time. The drawing is stretched to its box, so its labels are HTML.

import { html, svg } from "./dom.js";

const HEIGHT = 100;

// The least round number that the values fit under.
function ceiling(values) {
  const most = Math.max(0, ...values.filter(Number.isFinite));
  const unit = 10 ** Math.floor(Math.log10(most));
  return most ? unit * [1, 2, 3, 4, 6, 8, 10].find((n) => n * unit >= most) : undefined;
}

const bars = (ys) => ys.map((y, x) => (y < HEIGHT ? `M${x + 0.14} ${HEIGHT}V${Math.min(y, HEIGHT - 1.5)}h0.72V${HEIGHT}z` : "")).join("");

// A line breaks where a value is unknown. Each piece begins with a step of no length, which shows as a dot.
const line = (ys) => ys.map((y, x) => (Number.isNaN(y) ? "" : Number.isFinite(ys[x - 1]) ? `L${x + 0.5} ${y}` : `M${x + 0.5} ${y}h0`)).join("");
const dots = (ys) => ys.map((y, x) => (Number.isNaN(y) ? "" : `M${x + 0.5} ${y}h0`)).join("");

const SHAPES = { bars: { bars }, line: { line, dots } };

// Each series is {shape, color, values}, with a value for each step. Without a top, the values decide it.
export function plot(series, format, top = ceiling(series.flatMap(({ values }) => values))) {
  const steps = series[0].values.length;
  const paths = series.flatMap(({ shape, color, values }) => {
    const ys = values.map((value) => HEIGHT * (1 - value / top));
    return Object.entries(SHAPES[shape]).map(([name, path]) => svg("path", { class: `${name} ${color}`, d: path(ys) }));
  });
  const grid = svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${steps}`).join("") });
  return [
    svg("svg", { viewBox: `0 0 ${steps} ${HEIGHT}`, preserveAspectRatio: "none" }, grid, ...paths),
    html("div", { class: "scale" }, ...(top ? [top, top / 2, 0].map((value) => html("span", {}, value ? format(value) : "0")) : [])),
  ];
}
