// The requests in flight, and cancelling them.

import { find, html, keyedList, onSinglePress, setText, setUsable, sized } from "./dom.js";
import { count, duration, figure, plural, rate } from "./format.js";
import { onReconnect } from "./poll.js";
import { modelCell } from "./request.js";
import { offerKeys, scope } from "./scope.js";
import { post } from "./server.js";

const MOST_ROWS = 50;
const SILENT_MS = 2000;
const PHASES = { swap: "Swap", load: "Load", queue: "Queue", prefill: "Prefill", decode: "Decode", ended: "Ended" };
const WAITS = { swap: "waiting for room", load: "waiting for the model", queue: "waiting its turn" };

const panel = find("#live");
const [body, problem] = ["tbody", ".error"].map((selector) => find(selector, panel));

onReconnect(() => setText(problem, ""));

// A preempted request stays in its phase, with the figures of its last token.
function silence({ phase, duration_ms: total, timings: { queue_ms: queue, prompt_ms: prefill, predicted_ms: decode } = {} }) {
  const ms = total - queue - prefill - decode;
  return phase === "decode" && ms >= SILENT_MS && `no token for ${duration(ms)}`;
}

function promptProgress({ phase, prompt_tokens: total, cached_tokens: cached, processed_tokens: processed }) {
  if (phase === "ended") return { text: "" };
  if (phase in WAITS) return { text: WAITS[phase] };
  if (!total) return { text: "size unknown" };
  const done = phase === "decode" ? total : (processed ?? cached);
  const text = phase === "decode" || done === undefined ? plural(total, "token") : `${count(done)} of ${count(total)}`;
  return { text, done: done / total, cached: cached / total };
}

// A finger gives no warning of where it will land, and the rows may move just before it does. So its first tap only arms
// a button, which holds the row in place, and a touch anywhere else takes that back.
let touching = false;

function arm(button, armed) {
  button.classList.toggle("armed", armed);
  setText(button, armed ? "Confirm" : "Cancel");
}

document.addEventListener("pointerdown", ({ pointerType, target }) => {
  touching = pointerType === "touch";
  const armed = find(".armed", body);
  if (armed && armed !== target) arm(armed, false);
});

function cancelButton({ id }) {
  const button = html("button", { title: `Cancel request ${id}` }, "Cancel");
  onSinglePress(button, async () => {
    const first = touching && !button.matches(".armed");
    arm(button, first);
    if (first) return;
    setUsable(button, false);
    setText(problem, "");
    try {
      await post(`v1/requests/${id}/cancel`, {});
    } catch ({ status, message }) {
      // A 404 is a request that has just ended.
      if (status === 404) return;
      setUsable(button, true);
      setText(problem, `The request was not cancelled. ${message}`);
    }
  });
  return button;
}

function createRow(request) {
  const phase = html("span");
  const bar = html("div", { class: "track", role: "progressbar", "aria-label": "Prefill" }, html("i", { class: "prefill" }), html("i", { class: "cached" }));
  const progress = html("span");
  const [output, speed, elapsed] = ["number wide", "number wide", "number"].map((kind) => html("td", { class: kind }));
  const cancel = cancelButton(request);
  const element = html("tr", {},
    html("td", {}, phase), modelCell(request), html("td", { class: "progress" }, bar, progress), output, speed, elapsed, html("td", { class: "action" }, cancel));
  function update(request) {
    const { text, done, cached } = promptProgress(request);
    phase.className = `swatch ${request.phase}`;
    setText(phase, PHASES[request.phase]);
    setText(progress, silence(request) || text);
    sized(bar, { done: done || 0, "cached-share": cached || 0 });
    bar.ariaValueNow = Number.isFinite(done) ? Math.round(100 * done) : null;
    const decoding = request.phase === "decode";
    output.replaceChildren(decoding ? figure(count(request.completion_tokens)) : "");
    speed.replaceChildren(decoding ? figure(rate(request.timings?.predicted_per_second || undefined)) : "");
    setText(elapsed, duration(request.duration_ms));
    if (request.phase === "ended") setUsable(cancel, false);
  }
  return { element, update };
}

const showRows = keyedList(body, createRow);
let shown = [];

// Rows keep their places down to the button that is aimed at, so that a click cannot fall on another request.
function steady(requests) {
  // On a touch screen, :hover stays on what was tapped last.
  const aimed = matchMedia("(hover: hover)").matches ? ".action:hover, :focus-visible, .armed" : ":focus-visible, .armed";
  const last = [...body.rows].findLastIndex((row) => find(aimed, row));
  const held = shown.slice(0, last + 1).map((old) => requests.find(({ id }) => id === old.id) ?? { ...old, phase: "ended" });
  return [...held, ...requests.filter((request) => !held.includes(request))];
}

// Call it without a list when the requests in flight are unknown.
export function showLive(all) {
  offerKeys((all ?? []).map((request) => request.key));
  const { model, key } = scope();
  const requests = (all ?? []).filter((request) => (!model || request.model === model) && (!key || request.key === key));
  const { running = [], waiting = [] } = Object.groupBy(requests, ({ phase }) => (phase in WAITS ? "waiting" : "running"));
  const more = requests.length > MOST_ROWS ? `; the first ${MOST_ROWS} are listed` : "";
  shown = all ? steady([...running, ...waiting]).slice(0, MOST_ROWS) : [];
  showRows(shown);
  setText(find(".heading .note", panel), all ? `${count(running.length)} running, ${count(waiting.length)} waiting${more}` : "");
  setText(find(".empty", panel), !all ? "Unknown until the server answers." : shown.length ? "" : "Nothing is running.");
}
