// Views of one request that several panels share.

import { html } from "./dom.js";
import { explainBandwidth, explainBatch, explainCache, explainDrafts } from "./explain.js";
import { waterfall } from "./waterfall.js";

export const hasFailed = ({ outcome = "ok" }) => outcome !== "ok" && outcome !== "cancelled";

export function modelCell({ api, model, key, priority, outcome, explain }) {
  return html("td", { class: "who" },
    html("span", model ? { title: model } : { class: "note" }, model || api),
    key && html("span", { class: "note", title: `Key ${key}` }, key),
    priority && html("span", { class: "tag", title: "Priority" }, priority),
    outcome === "cancelled" && html("span", { class: "tag" }, outcome),
    explain?.lost_tokens && html("span", { class: "tag lossy narrow" }, "cache miss"));
}

// The summary, the waterfall, and under it the facts, to which a caller may add its own.
export function breakdown(request, more = {}) {
  const { timings, explain, outcome = "ok" } = request;
  const ran = timings || outcome === "ok";
  const facts = {
    Cache: ran && explainCache(request),
    Drafts: ran && timings?.predicted_n !== 0 && explainDrafts(request),
    Batch: explainBatch(request),
    Bandwidth: explainBandwidth(request),
    Clocks: timings?.source === "proxy" && "Taken from outside an upstream that reports none.",
    ...more,
  };
  const pairs = Object.entries(facts).filter(([, text]) => text);
  return html("div", { class: "breakdown" },
    explain?.summary && html("p", { class: "verdict" }, explain.summary),
    waterfall(request),
    html("dl", {}, ...pairs.flatMap(([name, text]) => [html("dt", {}, name), html("dd", {}, text)])));
}
