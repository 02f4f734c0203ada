// The header's choice of model, key and window.

import { find } from "./dom.js";

const { model, key, window: span } = find("#scope").elements;

export const scope = () => ({ model: model.value, key: key.value });
export const windowSeconds = () => Number(span.value);
export const onWindowChange = (act) => span.forEach((radio) => radio.addEventListener("change", act));
export const onScopeChange = (act) => [model, key].forEach((select) => select.addEventListener("change", act));

// Names are only added, since a filtered answer lacks the others.
function offer(select, names) {
  const offered = new Set([...select.options].map((option) => option.value));
  for (const name of names) if (name && !offered.has(name)) select.add(new Option(name, name));
}

export const offerModels = (names) => offer(model, names);

export function offerKeys(names) {
  offer(key, names);
  key.hidden = key.length <= 2;
}
