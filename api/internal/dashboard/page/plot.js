// Drawing series over time. The drawing is stretched to its box, so its labels are HTML.

import { html, svg } from "./dom.js";

const HEIGHT = 100;

// The least round number that the values fit under.
function ceiling(values) {
  const most = Math.max(0, ...values.filter(Number.isFinite));
  const unit = 10 ** Math.floor(Math.log10(most));
  return most ? unit * [1, 2, 4, 6, 8, 10].find((n) => n * unit >= most) : undefined;
}

const bars = (ys) => ys.map((y, x) => (y < HEIGHT ? `M${x + 0.14} ${HEIGHT}V${Math.min(y, HEIGHT - 1.5)}h0.72V${HEIGHT}z` : "")).join("");
// A step of no length is drawn as its round cap, which stretching leaves round.
const dots = (ys) => ys.map((y, x) => (Number.isNaN(y) ? "" : `M${x + 0.5} ${y}h0`)).join("");

const SHAPES = { bars, dots };

// Each series is {shape, color, values}, with a value for each step. Without a top, the values decide it.
export function plot(series, tick, top = ceiling(series.flatMap(({ values }) => values))) {
  const steps = series[0].values.length;
  const paths = series.map(({ shape, color, values }) => {
    const ys = values.map((value) => HEIGHT * (1 - value / top));
    return svg("path", { class: `${shape} ${color}`, d: SHAPES[shape](ys) });
  });
  const grid = svg("path", { class: "grid", d: [0, HEIGHT / 2, HEIGHT].map((y) => `M0 ${y}H${steps}`).join("") });
  return [
    svg("svg", { viewBox: `0 0 ${steps} ${HEIGHT}`, preserveAspectRatio: "none" }, grid, ...paths),
    html("div", { class: "scale" }, ...(top ? [top, top / 2, 0].map((value) => html("span", {}, value ? tick(value) : "0")) : [])),
  ];
}
