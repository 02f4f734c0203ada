// Views of one request that several panels share.

import { html } from "./dom.js";
import { explainCache, explainDrafts } from "./explain.js";
import { waterfall } from "./waterfall.js";

export function modelCell({ api, model, key, outcome = "ok" }) {
  return html("td", { class: "who" },
    html("span", model ? { title: model } : { class: "note" }, model || api),
    key && html("span", { class: "note wide", title: `Key ${key}` }, key),
    outcome !== "ok" && html("span", { class: outcome === "cancelled" ? "tag" : "tag bad" }, outcome));
}

// The waterfall, and under it the facts, to which a caller may add its own.
export function breakdown(request, more = {}) {
  const facts = {
    Cache: explainCache(request),
    Drafts: explainDrafts(request),
    Clocks: request.timings?.source === "proxy" && "Taken from outside an upstream that reports none.",
    ...more,
  };
  const pairs = Object.entries(facts).filter(([, text]) => text);
  return html("div", { class: "breakdown" },
    waterfall(request),
    html("dl", {}, ...pairs.flatMap(([name, text]) => [html("dt", {}, name), html("dd", {}, text)])));
}
