// Where a request's time went.

import { html, sized } from "./dom.js";
import { count, duration, plural, rate } from "./format.js";

// The parts of queue_ms, in the order in which they come.
const WAITS = [
  { field: "swap_ms", name: "Swap", color: "others", note: "for another model to go" },
  { field: "load_ms", name: "Load", color: "load", note: "for the model to load" },
  { field: "prepare_ms", name: "Prepare", color: "queue", note: "template, tokenizer, grammar" },
  { field: "busy_ms", name: "Busy", color: "others", note: "for room, or for its turn" },
  { field: "prefix_ms", name: "Prefix", color: "others", note: "for a neighbour's prefill" },
  { field: "restore_ms", name: "Restore", color: "load", note: "the cache, from RAM or disk" },
];
const IN_PREFILL = [{ field: "prompt_wait_ms", name: "Others", color: "others", note: "went to other requests" }];
const IN_DECODE = [
  { field: "others_prefill_ms", name: "Others", color: "others", note: "went to others' prefills" },
  { field: "preempted_ms", name: "Preempted", color: "others", note: "paused for other requests" },
];

// A shorter time would be shown as 0 ms.
const LEAST_MS = 0.05;

// Lays those of the parts that took any time end to end.
function lay(parts, figures, start) {
  return parts.filter(({ field }) => figures[field] >= LEAST_MS).map((part) => {
    const ms = figures[part.field];
    start += ms;
    return { ...part, start: start - ms, ms };
  });
}

const withRate = (tokens, perSecond) => plural(tokens, "token") + (perSecond ? `, ${rate(perSecond)} tok/s` : "");

function prefillNote({ timings, prompt_tokens: total, processed_tokens: processed }) {
  return processed < total ? `stopped at ${count(processed)} of ${count(total)}` : withRate(timings.prompt_n, timings.prompt_per_second);
}

// Each phase has a start and, if known, a length. Its parts came at unknown times within it, and are drawn at its start.
function phasesOf(request) {
  const { duration_ms: total = 0, timings, explain, outcome = "ok" } = request;
  const { queue_ms: queue, prompt_ms: prefill, predicted_ms: decode } = timings ?? {};
  // A row has its swap and load even without an explanation.
  const figures = { ...request, ...explain };
  const waits = lay(WAITS, figures, 0);
  if (!timings && outcome !== "ok") return waits;

  const named = waits.reduce((sum, { ms }) => sum + ms, 0);
  const unnamed = queue === undefined ? undefined : Math.max(queue - named, 0);
  // Where an upstream hides its queue, the later phases are laid back from the end.
  const begun = queue ?? Math.max(named, total - (prefill ?? 0) - (decode ?? 0));
  // With several sequences the phases overlap, so decoding may have begun before the prefill ended.
  const decoding = Math.max(Math.min(begun + (prefill ?? 0), (total || Infinity) - (decode ?? 0)), begun);
  return [
    ...waits,
    // A tiny remainder comes from rounding, and is not shown as a wait.
    !(waits.length && unnamed < 0.5) && { name: "Queue", color: "queue", start: named, ms: unnamed },
    { name: "Prefill", color: "prefill", start: begun, ms: prefill, note: timings && prefillNote(request), parts: lay(IN_PREFILL, figures, begun) },
    timings?.predicted_n !== 0 && {
      name: "Decode", color: "decode", start: decoding, ms: decode,
      note: timings && withRate(timings.predicted_n, timings.predicted_per_second), parts: lay(IN_DECODE, figures, decoding),
    },
  ].filter(Boolean);
}

// A reply, unlike a row, has no duration.
const lengthOf = (request, phases) => Math.max(request.duration_ms ?? 0, ...phases.map(({ start, ms }) => start + (ms ?? 0))) || 1;

const bar = ({ color, start, ms }, length) =>
  ms >= length / 1000 && sized(html("i", { class: color }), { start: start / length, length: ms / length });

const bars = (phase, length) => [phase, ...(phase.parts ?? [])].map((one) => bar(one, length));

// All phases on one line, as long as the request is against the --longest of its list.
export function timeline(request) {
  const phases = phasesOf(request);
  if (!phases.length) return undefined;
  const length = lengthOf(request, phases);
  const label = phases.map(({ name, ms }) => `${name} ${duration(ms)}`).join(", ");
  const line = html("div", { class: "phases", role: "img", "aria-label": label, title: label }, ...phases.flatMap((phase) => bars(phase, length)));
  return sized(line, { ms: request.duration_ms });
}

// A line for each phase, and under it one for each of its parts.
export function waterfall(request) {
  const phases = phasesOf(request);
  if (!phases.length) return undefined;
  const length = lengthOf(request, phases);
  const line = (phase, kind) =>
    html("li", { class: kind },
      html("span", {}, phase.name),
      html("div", { class: "phases" }, ...bars(phase, length)),
      html("span", { class: phase.ms === undefined ? "number note" : "number" }, duration(phase.ms)),
      html("span", { class: "note" }, phase.note));
  return html("ol", { class: "waterfall", "aria-label": "Waterfall" },
    ...phases.flatMap((phase) => [line(phase, "phase"), ...(phase.parts ?? []).map((part) => line(part, "part"))]));
}
