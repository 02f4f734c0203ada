// The requests that have ended, a page at a time.

import { find, html, keyedList, onPress, setText, setUsable, sized } from "./dom.js";
import { brief, count, duration, figure, isToday, moment, percent, plural, rate, sentence } from "./format.js";
import { pollPanel } from "./poll.js";
import { breakdown, hasFailed, modelCell } from "./request.js";
import { filters, onFiltersChange } from "./scope.js";
import { get } from "./server.js";
import { timeline } from "./waterfall.js";

const PAGE_ROWS = 12;
// How many new rows a paused list counts.
const MOST_NEW = 99;

const panel = find("#recent");
const [table, paused, newer, older] = ["table", "#paused", "#newer", "#older"].map((selector) => find(selector, panel));

// Rows that an earlier release stored have no error.
const reasonCell = ({ outcome, error = "the server's log has the reason, under this request's id" }) =>
  html("td", { class: "reason" }, html("span", { class: "tag bad" }, outcome), " ", sentence(error));

function details(request) {
  const facts = {
    Cancelled: request.outcome === "cancelled" && request.error && sentence(request.error),
    Reasoning: request.reasoning_tokens && `${plural(request.reasoning_tokens, "token")} of the output.`,
    Request: html("span", {}, html("code", {}, request.id), ` ${request.api}, ${moment(request.created)}`,
      request.key && `, key ${request.key}`, request.priority && `, ${request.priority} priority`),
  };
  return html("tr", { class: "details" }, html("td", { colspan: table.rows[0].cells.length }, breakdown(request, facts)));
}

function createRow(request, onToggle) {
  const number = (text, kind = "") => html("td", { class: `number wide ${kind}` }, figure(text));
  const toggle = html("button", { class: "toggle", "aria-expanded": false });
  const row = html("tr", { class: "summary" },
    html("td", {}, toggle),
    modelCell(request),
    number(count(request.prompt_tokens)),
    number(percent(request.cached_tokens / request.prompt_tokens), request.explain?.lost_tokens ? "lossy" : ""),
    number(count(request.completion_tokens)),
    number(duration(request.ttft_ms)),
    number(rate(request.timings?.predicted_per_second || undefined)),
    html("td", { class: "timeline" }, timeline(request)),
    html("td", { class: "number" }, duration(request.duration_ms)),
    hasFailed(request) && reasonCell(request));
  row.addEventListener("click", () => {
    const open = row.nextSibling;
    if (open) open.remove();
    else row.after(details(request));
    toggle.ariaExpanded = !open;
    onToggle();
  });
  // At midnight a row gains its day.
  function update({ created }) {
    setText(toggle, brief(created));
    toggle.classList.toggle("dated", !isToday(created));
  }
  return { element: html("tbody", {}, row), update };
}

// Rows are in the order of arrival, so one that has just ended can come anywhere above the last that is shown.
function countNew(shown, latest) {
  const ids = new Set(shown.map(({ id }) => id));
  const oldest = shown.length < PAGE_ROWS ? 0 : shown.at(-1).created;
  const n = latest.filter(({ id, created }) => !ids.has(id) && created >= oldest).length;
  return n > MOST_NEW ? `${MOST_NEW}+` : n;
}

export function startRecent() {
  // The last id of each page before this one.
  let cursors = [];
  // Undefined while the table shows another page than the one that is wanted.
  let shown;
  const showRows = keyedList(table, (request) => createRow(request, refresh));
  // The list pauses while a row is open or focused, since new rows would push it out.
  const held = () => shown && find(".details, :focus-visible", table);

  async function load(signal) {
    const chosen = filters();
    const page = await get("v1/requests", { ...chosen, limit: PAGE_ROWS + (held() ? MOST_NEW + 1 : 0), after: cursors.at(-1) }, signal);
    paused.hidden = !held();
    if (held()) return setText(find("span", paused), `Paused, ${countNew(shown, page.data)} new`);
    shown = page.data.slice(0, PAGE_ROWS);
    showRows(shown);
    sized(table, { longest: Math.max(1, ...shown.map((request) => request.duration_ms)) });
    const none = Object.values(chosen).some(Boolean) ? "No request matches these filters." : "No requests yet. Try a prompt, and it will be here.";
    setText(find(".empty", panel), shown.length ? "" : none);
    setUsable(older, page.has_more || page.data.length > PAGE_ROWS);
  }

  const refresh = pollPanel(find(".error", panel), load, () => 1000);
  function turnTo(pages) {
    [cursors, shown] = [pages, undefined];
    setText(find("nav .note", panel), cursors.length ? `Page ${cursors.length + 1}` : "");
    setUsable(newer, cursors.length > 0);
    setUsable(older, false);
    refresh();
  }
  onPress(newer, () => turnTo(cursors.slice(0, -1)));
  onPress(older, () => turnTo([...cursors, shown.at(-1).id]));
  onFiltersChange(() => turnTo([]));
  onPress(find("button", paused), () => {
    for (const toggle of table.querySelectorAll("[aria-expanded=true]")) toggle.click();
    // The button is about to disappear, so move the focus to the heading.
    find("h2", panel).focus();
  });
}
