// A request's figures on the cache, drafts and decoding, in plain words. docs/reference/explain.md defines them.

import { bytes, count, duration, percent, plural, rate } from "./format.js";

const TIERS = { live: "the live cache", ram: "RAM", disk: "disk" };

const CAUSES = {
  first_seen: () => "The prompt is like no earlier one.",
  extended: () => "The prompt goes on from an earlier one, or repeats it.",
  changed: ({ first_difference: place }) => `The prompt differs from an earlier one${place ? ` at ${place}` : ""}.`,
  evicted: () => "The prompt begins like an earlier one, which the engine no longer had.",
  reloaded: () => "The prompt begins like an earlier one, but the model has been loaded again since.",
  rerendered: ({ first_difference: place }) => `The last reply came back in another form at ${place}.`,
};

const REMEDIES = {
  changed: "Keep the start of a prompt fixed, and put what varies last.",
  evicted: "A larger kv_tokens, cache.ram or cache.disk would keep it, or on an upstream a larger cache of its own.",
  reloaded: "With cache.disk it would outlast the load.",
  rerendered: "Have the client send it back unchanged, or set a chat_template that writes it as the model does.",
};

// If a prefill was cut short, timings count only the tokens that were read. So the row's own prompt size is preferred.
function reuse({ cache_n: cached, prompt_n: computed, recomputed_n: again = 0 }, { tier, restore_ms: restore }, size) {
  if (cached === undefined) return "How much was reused is unknown.";
  if (cached === 0) return "Nothing was reused.";
  const total = size ?? cached + computed - again;
  const source = (tier in TIERS ? ` from ${TIERS[tier]}` : "") + (restore ? ` in ${duration(restore)}` : "");
  return `Reused ${count(cached)} of ${plural(total, "token")} (${percent(cached / total)})${source}.`;
}

function loss({ cause, lost_tokens: tokens, lost_ms: ms }) {
  if (!tokens) return "";
  return `${plural(tokens, "token")} had to be computed again${ms ? `, which took ${duration(ms)}` : ""}. ${REMEDIES[cause] ?? ""}`;
}

export const explainCache = ({ timings = {}, explain = {}, prompt_tokens: size }) =>
  [reuse(timings, explain, size), CAUSES[explain.cause]?.(explain), loss(explain)].filter(Boolean).join(" ");

const SOURCES = {
  ngram: "the prompt or the reply",
  history: "earlier replies",
  prediction: "the prediction",
  grammar: "the grammar",
  model: "the draft model",
  mtp: "the MTP head",
};

function accepted({ draft_n: drafted, draft_n_accepted: kept }, { draft_accepted_from: from = {} }) {
  if (!drafted) return "None were checked.";
  const sources = Object.entries(from).map(([source, n]) => `${count(n)} from ${SOURCES[source] ?? source}`).join(", ");
  return `Accepted ${count(kept)} of ${plural(drafted, "token")} (${percent(kept / drafted)})${sources && `: ${sources}`}.`;
}

const saving = ({ draft_saved_ms: ms }) => (ms ? `Drafting ${ms > 0 ? "saved" : "cost"} about ${duration(Math.abs(ms))}.` : "");

export const explainDrafts = ({ timings, explain = {} }) =>
  timings ? [accepted(timings, explain), saving(explain)].filter(Boolean).join(" ") : "Unknown.";

export const explainBatch = ({ explain: { batch_size: size } = {} }) =>
  size && (size < 1.05 ? "Decoded alone." : `${rate(size)} requests in a step, on average.`);

export const explainBandwidth = ({ explain: { bandwidth_share: share, bandwidth } = {} }) =>
  share && `Decoding reached ${percent(share)} of the memory's measured ${bandwidth ? `${bytes(bandwidth)}/s` : "speed"}.`;
