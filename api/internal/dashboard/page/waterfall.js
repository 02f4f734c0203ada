// Where a request's time went.

import { html, sized } from "./dom.js";
import { duration, plural, rate } from "./format.js";

const withRate = (tokens, perSecond) => plural(tokens, "token") + (perSecond ? `, ${rate(perSecond)} tok/s` : "");

// The four phases, each with its start and, if known, its length.
function phasesOf({ load_ms: load, duration_ms: total = 0, timings }) {
  const { queue_ms: queue, prompt_ms: prefill, predicted_ms: decode } = timings ?? {};
  // queue_ms includes the load. Where an upstream hides its queue, the later phases are laid back from the end.
  const begun = queue ?? Math.max(load ?? 0, total - (prefill ?? 0) - (decode ?? 0));
  return [
    { name: "Load", start: 0, ms: load },
    { name: "Queue", start: load ?? 0, ms: queue === undefined ? undefined : Math.max(queue - (load ?? 0), 0) },
    { name: "Prefill", start: begun, ms: prefill, work: prefill !== undefined && withRate(timings.prompt_n, timings.prompt_per_second) },
    { name: "Decode", start: begun + (prefill ?? 0), ms: decode, work: decode !== undefined && withRate(timings.predicted_n, timings.predicted_per_second) },
  ];
}

// The phases of several sequences overlap, and can add up to more than the request took.
const lengthOf = (request, phases) => Math.max(request.duration_ms ?? 0, ...phases.map(({ start, ms }) => start + (ms ?? 0))) || 1;

const bar = ({ name, start, ms }, length) =>
  ms >= length / 1000 && sized(html("i", { class: name.toLowerCase() }), { start: start / length, length: ms / length });

// All phases on one line, as long as the request is against the --longest of its list.
export function timeline(request) {
  const phases = phasesOf(request);
  const length = lengthOf(request, phases);
  const label = phases.map(({ name, ms }) => `${name} ${duration(ms)}`).join(", ");
  const line = html("div", { class: "phases", role: "img", "aria-label": label, title: label }, ...phases.map((phase) => bar(phase, length)));
  return sized(line, { ms: request.duration_ms });
}

// A line for each phase.
export function waterfall(request) {
  const phases = phasesOf(request);
  const length = lengthOf(request, phases);
  return html("ol", { class: "waterfall", "aria-label": "Waterfall" }, ...phases.map((phase) =>
    html("li", {},
      html("span", {}, phase.name),
      html("div", { class: "phases" }, bar(phase, length)),
      html("span", { class: phase.ms === undefined ? "number note" : "number" }, duration(phase.ms)),
      html("span", { class: "note" }, phase.work))));
}
