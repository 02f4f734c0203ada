// What the page shows: the choice of model, key and window, and the filters of the list. The URL keeps them.

import { find } from "./dom.js";

const forms = [find("#scope"), find("#filters")];
const { model, key, window: span } = forms[0].elements;
const { request, outcome } = forms[1].elements;

const FIELDS = { model, key, window: span, request, outcome };
const DEFAULTS = { window: span.value };

export const scope = () => ({ model: model.value, key: key.value });
export const filters = () => ({ ...scope(), id: request.value.trim(), outcome: outcome.value });
export const windowSeconds = () => Number(span.value);

const listen = (fields) => (act) => fields.forEach((field) => field.addEventListener("input", act));

export const onChartsChange = listen([model, key, ...span]);
export const onFiltersChange = listen([model, key, request, outcome]);

// Names are only added, since a filtered answer lacks the others.
function offer(select, names) {
  const offered = new Set([...select.options].map((option) => option.value));
  for (const name of new Set(names)) if (name && !offered.has(name)) select.add(new Option(name, name));
}

export const offerModels = (names) => offer(model, names);

export function offerKeys(names) {
  offer(key, names);
  if (key.length > 2) key.hidden = false;
}

export function showFailures() {
  [request.value, outcome.value] = ["", "failed"];
  outcome.dispatchEvent(new Event("input", { bubbles: true }));
  outcome.focus({ preventScroll: true });
  find("#recent").scrollIntoView({ block: "nearest" });
}

function writeURL() {
  const chosen = Object.entries(FIELDS).map(([name, field]) => [name, field.value.trim()]);
  const query = new URLSearchParams(chosen.filter(([name, value]) => value && value !== DEFAULTS[name]));
  history.replaceState(null, "", query.size ? `?${query}` : location.pathname);
}

function readURL() {
  const query = new URLSearchParams(location.search);
  offerModels([query.get("model")]);
  offerKeys([query.get("key")]);
  for (const [name, field] of Object.entries(FIELDS)) if (query.has(name)) field.value = query.get(name);
  if (outcome.selectedIndex < 0) outcome.value = "";
  key.hidden = !key.value;
}

readURL();
for (const form of forms) {
  form.addEventListener("input", writeURL);
  form.addEventListener("submit", (event) => event.preventDefault());
}
