// The models and their memory. Only an admin gets the memory and the buttons.

import { find, html, keyedList, onSinglePress, setText, setUsable, sized } from "./dom.js";
import { brief, bytes, count } from "./format.js";
import { onReconnect, pollPanel } from "./poll.js";
import { offerModels } from "./scope.js";
import { get, post } from "./server.js";
import { offerToAsk } from "./try.js";

const panel = find("#models");
const search = find("input", panel);
// A folder may hold thousands of models. The rest are reached by searching.
const MOST_ROWS = 50;
let listed = [];
let admin = true;
let refresh;
// Why each model's last load or unload was refused.
const refusals = new Map();

onReconnect(() => {
  refusals.clear();
  // Try the admin's route again, since a 403 during the outage may have come from a proxy.
  admin = true;
});

function createMeter({ id: name }) {
  const text = html("span", { class: "note" });
  const meter = html("div", { class: "track", role: "meter", "aria-label": name }, html("i"));
  function update({ used, budget }) {
    setText(text, budget ? `${bytes(used)} of ${bytes(budget)}` : `${bytes(used)}, budget unknown`);
    meter.hidden = !budget || used === undefined;
    meter.ariaValueNow = Math.min(Math.round((100 * used) / budget), 100);
    meter.ariaValueText = text.textContent;
    sized(meter, { done: Math.min(used / budget, 1) });
  }
  return { element: html("div", { class: "budget" }, html("span", {}, name), text, meter), update };
}

function describe({ engine, pinned, ram, vram, requests, status, last_used: lastUsed }) {
  const memory = [ram > 0 && `${bytes(ram)} RAM`, vram > 0 && `${bytes(vram)} VRAM`].filter(Boolean).join(" + ");
  const size = status === "loaded" ? memory || (admin && "memory unknown") : memory && `needs ${memory}`;
  const use = requests ? `${count(requests)} active` : lastUsed && `used ${brief(lastUsed)}`;
  return [engine, pinned && "pinned", size, use].filter(Boolean).join(" · ");
}

function createRow({ id }) {
  const [status, about, problem] = [html("span"), html("p", { class: "note" }), html("p", { class: "error", role: "alert" })];
  const button = html("button");
  let model, pending;

  const action = () => (model.status === "loaded" ? "Unload" : "Load");
  function update(latest) {
    if (latest.status !== model?.status && latest.status === "loaded") refusals.delete(id);
    model = latest;
    const state = pending ?? model.status;
    status.className = `state ${state}`;
    setText(status, state);
    setText(about, describe(model));
    setText(problem, refusals.get(id) ?? model.error ?? "");
    setText(button, action());
    button.ariaLabel = `${action()} ${id}`;
    button.hidden = !admin;
    setUsable(button, state === "loaded" || state === "unloaded");
  }
  onSinglePress(button, async () => {
    const verb = action().toLowerCase();
    pending = `${verb}ing`;
    refusals.delete(id);
    update(model);
    try {
      model = await post(`admin/models/${verb}`, { model: id });
    } catch (failure) {
      // The page as a whole reports a lost connection.
      if (failure.status) refusals.set(id, failure.message);
    }
    pending = undefined;
    update(model);
    refresh();
  });
  return { element: html("li", {}, html("div", {}, html("h3", {}, id), status), about, button, problem), update };
}

const showMeters = keyedList(find("#memory"), createMeter);
const showRows = keyedList(find("ul", panel), createRow);

async function list(signal) {
  try {
    if (admin) return await get("admin/models", {}, signal);
  } catch (failure) {
    if (failure.status !== 403) throw failure;
  }
  const answer = await get("v1/models", {}, signal);
  admin = false;
  // Presets and aliases are grouped under their model.
  const models = Map.groupBy(answer.data, ({ id, parent }) => parent ?? id);
  return { data: [...models].map(([id, [entry]]) => ({ ...entry, id })) };
}

// If there are more models than rows, those that are in use always get one.
function show() {
  search.hidden = listed.length <= MOST_ROWS;
  const wanted = search.hidden ? "" : search.value.trim().toLowerCase();
  const matches = listed.filter(({ id }) => id.toLowerCase().includes(wanted));
  const isIdle = ({ status }) => status === "unloaded";
  const shown = search.hidden ? matches : [...matches.filter((model) => !isIdle(model)), ...matches.filter(isIdle)].slice(0, MOST_ROWS);
  const more = matches.length - shown.length;
  showRows(shown);
  offerModels(shown.map(({ id }) => id));
  const none = listed.length ? "No model has that in its name." : "There are no models.";
  setText(find(".empty", panel), more ? `${count(more)} more` : shown.length ? "" : none);
}

async function load(signal) {
  const { data: models, memory: { ram, vram } = {} } = await list(signal);
  const names = models.map(({ id }) => id);
  showMeters([ram && { id: "RAM", ...ram }, (vram?.budget || vram?.used) && { id: "VRAM", ...vram }].filter(Boolean));
  listed = models;
  show();
  setText(find(".heading .note", panel), `${models.filter(({ status }) => status === "loaded").length} of ${models.length} loaded`);
  await offerToAsk(names, signal);
}

export function startModels() {
  search.addEventListener("input", show);
  refresh = pollPanel(find(".error", panel), load, () => Math.max(1000, listed.length));
}
