// The requests in flight.

import { find, html, keyedList, setText, sized } from "./dom.js";
import { count, duration, figure, plural, rate } from "./format.js";
import { modelCell } from "./request.js";
import { scope } from "./scope.js";

const MOST_ROWS = 50;
const PHASES = { load: "Load", queue: "Queue", prefill: "Prefill", decode: "Decode" };

const panel = find("#live");

function promptProgress({ phase, prompt_tokens: total, cached_tokens: cached, processed_tokens: processed }) {
  if (phase === "load") return { text: "waiting for the model" };
  if (phase === "queue") return { text: "waiting its turn" };
  if (!total) return { text: "size unknown" };
  const done = phase === "decode" ? total : (processed ?? cached);
  const text = phase === "decode" || done === undefined ? plural(total, "token") : `${count(done)} of ${count(total)}`;
  return { text, done: done / total, cached: cached / total };
}

function createRow(request) {
  const phase = html("span");
  const bar = html("div", { class: "track", role: "progressbar", "aria-label": "Prefill" }, html("i", { class: "prefill" }), html("i", { class: "cached" }));
  const progress = html("span");
  const [output, speed, elapsed] = ["number wide", "number wide", "number"].map((kind) => html("td", { class: kind }));
  const element = html("tr", {}, html("td", {}, phase), modelCell(request), html("td", { class: "progress" }, bar, progress), output, speed, elapsed);
  function update(request) {
    const { text, done, cached } = promptProgress(request);
    phase.className = `swatch ${request.phase}`;
    setText(phase, PHASES[request.phase]);
    setText(progress, text);
    sized(bar, { done: done || 0, "cached-share": cached || 0 });
    bar.ariaValueNow = Number.isFinite(done) ? Math.round(100 * done) : null;
    const decoding = request.phase === "decode";
    output.replaceChildren(decoding ? figure(count(request.completion_tokens)) : "");
    speed.replaceChildren(decoding ? figure(rate(request.timings?.predicted_per_second || undefined)) : "");
    setText(elapsed, duration(request.duration_ms));
  }
  return { element, update };
}

const showRows = keyedList(find("tbody", panel), createRow);

// With no list, what runs is unknown.
export function showLive(all) {
  const { model, key } = scope();
  const requests = (all ?? []).filter((request) => (!model || request.model === model) && (!key || request.key === key));
  const waiting = requests.filter(({ phase }) => phase === "load" || phase === "queue").length;
  const more = requests.length > MOST_ROWS ? `; the first ${MOST_ROWS} are listed` : "";
  showRows(requests.slice(0, MOST_ROWS));
  setText(find(".note", panel), all ? `${count(requests.length - waiting)} running, ${count(waiting)} waiting${more}` : "");
  setText(find(".empty", panel), !all ? "Unknown until the server answers." : requests.length ? "" : "Nothing is running.");
}
