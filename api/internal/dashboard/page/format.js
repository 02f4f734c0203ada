// Figures as text. A figure that the server left out is unknown, and never shown as 0.

import { html } from "./dom.js";

export const UNKNOWN = "unknown";

const known = (format) => (value) => (Number.isFinite(value) ? format(value) : UNKNOWN);
const decimals = (value, places) => value.toLocaleString("en", { minimumFractionDigits: places, maximumFractionDigits: places });

export const count = known((n) => decimals(n, 0));
export const rate = known((n) => (n > 0 && n < 0.05 ? "<0.1" : decimals(n, n < 1000 ? 1 : 0)));
// Never rounds to 0% or to 100%.
export const percent = known((share) => (share > 0 && share < 0.005 ? "<1%" : `${decimals(share < 1 ? Math.min(100 * share, 99) : 100 * share, 0)}%`));
export const plural = (n, noun) => `${count(n)} ${noun}${n === 1 ? "" : "s"}`;

export const duration = known((ms) => {
  if (ms < 999.5) return `${decimals(ms, ms >= 0.05 && ms < 10 ? 1 : 0)} ms`;
  if (ms < 100_000) return `${decimals(ms / 1000, ms < 10_000 ? 2 : 1)} s`;
  return `${decimals(ms / 60_000, 1)} min`;
});

export const bytes = known((n) => (n < 999.5e6 ? `${decimals(n / 1e6, 0)} MB` : `${decimals(n / 1e9, 1)} GB`));

// The round numbers of a chart's scale.
export const tick = (n) => n.toLocaleString("en", { notation: "compact", maximumSignificantDigits: 2 });
export const durationTick = (ms) => (ms < 1000 ? `${tick(ms)} ms` : `${tick(ms / 1000)} s`);

const dateOf = (seconds) => new Date(1000 * seconds);
const clock = (seconds, timeStyle) => dateOf(seconds).toLocaleTimeString("en", { timeStyle, hourCycle: "h23" });

export const minute = (seconds) => clock(seconds, "short");
export const second = (seconds) => clock(seconds, "medium");
export const day = (seconds) => dateOf(seconds).toLocaleDateString("en", { month: "short", day: "numeric" });
export const moment = (seconds) => `${day(seconds)}, ${second(seconds)}`;

export const isToday = (seconds) => dateOf(seconds).toDateString() === new Date().toDateString();
export const brief = (seconds) => (isToday(seconds) ? second(seconds) : `${day(seconds)}, ${minute(seconds)}`);

// The server's messages are clauses. A first word that may be a field's name, as in "n must be", keeps its case.
export const sentence = (text) => text.replace(/^[a-z](?=[a-z]* (?!must ))/, (first) => first.toUpperCase()).replace(/[^.?!…]$/, "$&.");

// Where space is short, unknown is a dash that is still read out as the word.
export const figure = (text) => (text === UNKNOWN ? html("span", { role: "img", "aria-label": UNKNOWN, title: UNKNOWN }, "–") : text);
