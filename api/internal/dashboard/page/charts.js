// The four gauges: each a figure for the whole window, over a chart of its steps.

import { find, html, onPress, setText, sized } from "./dom.js";
import { UNKNOWN, brief, count, day, duration, durationTick, isToday, minute, moment, percent, plural, rate, second, tick } from "./format.js";
import { plot } from "./plot.js";
import { followPointer } from "./pointer.js";
import { pollPanel } from "./poll.js";
import { offerKeys, offerModels, onChartsChange, scope, showFailures, windowSeconds } from "./scope.js";
import { get, now } from "./server.js";

const STEPS = 60;
const IDLE = { requests: 0, outcomes: {} };

const failed = ({ requests, outcomes }) => requests - (outcomes.ok ?? 0) - (outcomes.cancelled ?? 0);
const cacheShare = (group) => group.cached_tokens / group.cache_known_tokens;

function reused({ cached_tokens: cached, cache_known_tokens: known, prompt_tokens: all }) {
  if (!known) return "";
  return `${count(cached)} of ${count(known)} reused${all > known ? `, ${count(all - known)} more unknown` : ""}`;
}

// A gauge reads a group of /v1/stats, which covers the whole window or one step of it, given its length in seconds.
// Its link, if it has one, comes before its remark.
const GAUGES = [
  {
    title: "Requests",
    tick,
    reading: (group) => [count(group.requests), "ended"],
    link: { text: (group) => (failed(group) ? `${count(failed(group))} failed` : ""), title: "List the failures", act: showFailures },
    remark: (group) => `${failed(group) ? "" : "0 failed"}, ${count(group.outcomes.cancelled ?? 0)} cancelled`,
    series: [
      { name: "all", shape: "bars", color: "queue", value: (group) => group.requests },
      { name: "failed", shape: "bars", color: "failed", value: failed },
    ],
  },
  {
    title: "Throughput",
    tick,
    reading: (group) => [rate(group.predicted_per_second?.p50), "tok/s, median request"],
    remark: ({ completion_tokens: tokens }, seconds) => `${plural(tokens, "token")}, ${rate(tokens / seconds)} tok/s overall`,
    series: [
      { name: "overall", shape: "bars", color: "decode faint", value: (group, seconds) => group.completion_tokens / seconds },
      { name: "median", shape: "dots", color: "decode", value: (group) => group.predicted_per_second?.p50 },
    ],
  },
  {
    title: "First token",
    tick: durationTick,
    reading: (group) => [duration(group.ttft_ms?.p50), "median"],
    remark: ({ ttft_ms: times }) => (times ? `p90 ${duration(times.p90)}, p99 ${duration(times.p99)}` : ""),
    series: [
      { name: "p90", shape: "bars", color: "prefill faint", value: (group) => group.ttft_ms?.p90 },
      { name: "median", shape: "dots", color: "prefill", value: (group) => group.ttft_ms?.p50 },
    ],
  },
  {
    title: "Cache share",
    tick: percent,
    top: 1,
    reading: (group) => [percent(cacheShare(group)), "of prompt tokens"],
    remark: reused,
    series: [{ shape: "bars", color: "cached", value: cacheShare }],
  },
];

function createGauge(gauge) {
  const [value, unit, remark, from, to] = [html("strong"), ...Array.from({ length: 4 }, () => html("span", { class: "note" }))];
  const drawing = html("div", { class: "drawing", "aria-hidden": true });
  const link = html("button", { class: "link", title: gauge.link?.title ?? "" });
  if (gauge.link) onPress(link, gauge.link.act);
  // An invisible slider over the drawing lets the keyboard and screen readers choose a step.
  const slider = html("input", { type: "range", min: 0, max: STEPS - 1, value: STEPS - 1, "aria-label": `${gauge.title} over time` });
  const chart = sized(html("div", { class: "chart" }, drawing, slider), { steps: STEPS });
  const legend = gauge.series.map(({ name, color }) => name && html("li", { class: color }, name));
  find("#charts").append(html("section", { class: "panel gauge", "aria-label": gauge.title },
    html("div", { class: "heading" }, html("h2", {}, gauge.title), html("ul", { class: "legend", "aria-hidden": true }, ...legend)),
    html("p", { class: "reading" }, value, " ", unit), html("p", { class: "remark" }, link, remark), chart, html("div", { class: "times" }, from, to)));

  let stats, pointed;
  function words(group, seconds) {
    const [figure, suffix] = gauge.reading(group);
    if (figure === UNKNOWN) return ["–", group.requests ? UNKNOWN : "no requests", "", ""];
    return [figure, suffix, gauge.link?.text(group) ?? "", gauge.remark(group, seconds)];
  }
  function read() {
    if (!stats) return;
    const { total, groups, since, step } = stats;
    const index = slider.valueAsNumber;
    const [start, ofStep] = [since + index * step, words(groups[index], step)];
    const pointing = pointed || slider.matches(":focus-visible");
    const shown = pointing ? ofStep : words(total, STEPS * step);
    const time = step < 60 ? second : step < 3600 ? minute : day;
    [value, unit, link, remark].forEach((element, i) => setText(element, shown[i]));
    setText(from, pointing ? `${brief(start)} to ${(isToday(start) ? second : minute)(start + step)}` : time(since));
    setText(to, pointing ? "" : "now");
    slider.ariaValueText = `${moment(start)}: ${ofStep.join(" ")}`;
    sized(chart, { index }).classList.toggle("pointing", pointing);
  }
  followPointer(chart, () => stats?.groups.map((group) => group.requests > 0) ?? [], (index) => {
    pointed = index !== undefined;
    if (pointed) slider.value = index;
    read();
  });
  for (const type of ["input", "focus", "blur"]) slider.addEventListener(type, read);

  return (latest) => {
    stats = latest;
    const series = gauge.series.map((one) => ({ ...one, values: stats.groups.map((group) => one.value(group, stats.step)) }));
    drawing.replaceChildren(...plot(series, gauge.tick, gauge.top));
    read();
  };
}

function offerNames({ models, keys }) {
  offerModels(models.map(({ model }) => model));
  offerKeys(keys.map(({ key }) => key));
}

export function startCharts() {
  const gauges = GAUGES.map(createGauge);

  async function load(signal) {
    const step = windowSeconds() / STEPS;
    // Steps begin at round times, so that the bars keep their heights as the window moves on.
    const since = (Math.floor(now() / step) + 1 - STEPS) * step;
    const { total, series, models, keys } = await get("v1/stats", { ...scope(), since, until: since + STEPS * step, step }, signal);
    const groups = Array(STEPS).fill(IDLE);
    for (const group of series) groups[Math.round((group.start - since) / step)] = group;
    gauges.forEach((show) => show({ total, groups, since, step }));
    offerNames({ models, keys });
  }

  // A long window costs the server more to sum, and changes less.
  onChartsChange(pollPanel(find("#charts > .error"), load, () => (windowSeconds() > 3600 ? 60_000 : 3000)));
  // The list goes further back than the window, so the filters offer every name in the history.
  pollPanel(html("p"), async (signal) => offerNames(await get("v1/stats", {}, signal)), () => 600_000);
}
