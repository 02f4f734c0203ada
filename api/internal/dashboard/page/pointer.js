// Choosing a step of a chart with a mouse or a finger.

// How far from a bar a finger may land, in pixels. On a phone a step is two wide.
const REACH = 12;

// Calls choose(index) as the pointer moves over chart, and choose() once it has left. A finger's choice stays until the
// next touch elsewhere. filled() says of each step whether it has a bar.
export function followPointer(chart, filled, choose) {
  function point({ clientX, pointerType }) {
    const steps = filled();
    const { left, width } = chart.getBoundingClientRect();
    const under = Math.max(Math.min(Math.floor((steps.length * (clientX - left)) / width), steps.length - 1), 0);
    const reach = pointerType === "touch" ? (REACH * steps.length) / width : 0;
    const away = (index) => Math.abs(index - under);
    const near = [...steps.keys()].filter((index) => steps[index] && away(index) <= reach);
    choose(near.sort((a, b) => away(a) - away(b))[0] ?? under);
  }
  chart.addEventListener("pointerdown", point);
  chart.addEventListener("pointermove", point);
  chart.addEventListener("pointerleave", ({ pointerType }) => pointerType !== "touch" && choose());
  // The finger was scrolling the page.
  chart.addEventListener("pointercancel", () => choose());
  document.addEventListener("pointerdown", ({ target }) => !chart.contains(target) && choose());
}
