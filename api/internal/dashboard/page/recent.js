// The requests that have ended, a page at a time.

import { find, html, keyedList, onPress, setText, setUsable, sized } from "./dom.js";
import { brief, count, duration, figure, moment, percent, plural, rate } from "./format.js";
import { pollPanel } from "./poll.js";
import { breakdown, modelCell } from "./request.js";
import { onScopeChange, scope } from "./scope.js";
import { get } from "./server.js";
import { timeline } from "./waterfall.js";

const PAGE_ROWS = 12;

const panel = find("#recent");
const [table, form, newer, older] = ["table", "form", "#newer", "#older"].map((selector) => find(selector, panel));

function details(request) {
  const facts = {
    Reasoning: request.reasoning_tokens && `${plural(request.reasoning_tokens, "token")} of the output.`,
    Outcome: request.outcome !== "ok" && `${request.outcome}. The server's log has the message, under this id.`,
    Request: html("span", {}, html("code", {}, request.id), ` ${request.api}, ${moment(request.created)}`, request.key && `, key ${request.key}`),
  };
  return html("tr", { class: "details" }, html("td", { colspan: table.rows[0].cells.length }, breakdown(request, facts)));
}

function createRow(request) {
  const number = (text, kind = "") => html("td", { class: `number wide ${kind}` }, figure(text));
  const toggle = html("button", { class: "toggle", "aria-expanded": false }, brief(request.created));
  const row = html("tr", { class: "summary" },
    html("td", {}, toggle),
    modelCell(request),
    number(count(request.prompt_tokens)),
    number(percent(request.cached_tokens / request.prompt_tokens), request.explain?.lost_tokens ? "lossy" : ""),
    number(count(request.completion_tokens)),
    number(duration(request.ttft_ms)),
    number(rate(request.timings?.predicted_per_second || undefined)),
    html("td", { class: "timeline" }, timeline(request)),
    html("td", { class: "number" }, duration(request.duration_ms)));
  row.addEventListener("click", () => {
    const open = row.nextSibling;
    if (open) open.remove();
    else row.after(details(request));
    toggle.ariaExpanded = !open;
  });
  return { element: html("tbody", {}, row) };
}

const showRows = keyedList(table, createRow);

export function startRecent() {
  // The last id of each page before this one.
  let cursors = [];
  let lastID, shownQuery;

  async function load(signal) {
    const filters = { ...scope(), id: form.elements.request.value.trim(), outcome: form.elements.outcome.value };
    const query = { ...filters, limit: PAGE_ROWS, after: cursors.at(-1) };
    const page = await get("v1/requests", query, signal);
    // New rows would push out the one that is being read.
    const held = JSON.stringify(query) === shownQuery && find(".details, :focus-visible", table);
    setText(find("nav .note", panel), held ? "Paused" : cursors.length ? `Page ${cursors.length + 1}` : "");
    if (held) return;
    [lastID, shownQuery] = [page.last_id, JSON.stringify(query)];
    showRows(page.data);
    sized(table, { longest: Math.max(1, ...page.data.map((request) => request.duration_ms)) });
    const none = Object.values(filters).some(Boolean) ? "No request matches these filters." : "No requests yet. Try a prompt, and it will be here.";
    setText(find(".empty", panel), page.data.length ? "" : none);
    setUsable(older, page.has_more);
  }

  const refresh = pollPanel(find(".error", panel), load, () => 1000);
  function turnTo(pages) {
    cursors = pages;
    setUsable(newer, cursors.length > 0);
    setUsable(older, false);
    shownQuery = undefined;
    refresh();
  }
  onPress(newer, () => turnTo(cursors.slice(0, -1)));
  onPress(older, () => turnTo([...cursors, lastID]));
  onScopeChange(() => turnTo([]));
  form.addEventListener("input", () => turnTo([]));
  form.addEventListener("submit", (event) => event.preventDefault());
}
