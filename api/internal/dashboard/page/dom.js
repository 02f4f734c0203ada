// Building and updating elements. Strings only ever become text nodes and attribute values.

export const find = (selector, root = document) => root.querySelector(selector);

function build(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.append(...children.filter(Boolean));
  return element;
}

export const html = (tag, attributes = {}, ...children) => build(document.createElement(tag), attributes, children);

export const svg = (tag, attributes = {}, ...children) =>
  build(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

// Leaves equal text alone, so that a selection survives and a screen reader does not repeat an alert.
export function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// The Content-Security-Policy forbids style attributes, so sizes reach the style sheets as variables.
export function sized(element, variables) {
  for (const [name, value] of Object.entries(variables)) element.style.setProperty(`--${name}`, value);
  return element;
}

// Sets aria-disabled, since a button with the disabled attribute would lose the focus.
export const setUsable = (button, usable) => button.setAttribute("aria-disabled", !usable);

export function onPress(button, act) {
  button.addEventListener("click", (event) => button.ariaDisabled !== "true" && act(event));
}

// The second click of a double click would repeat or undo the first, or fall on what has taken the button's place.
export const onSinglePress = (button, act) => onPress(button, ({ detail: clicks }) => clicks < 2 && act());

// Returns a function that shows a list of items in parent. An item keeps its element, and so its focus and state, for as
// long as its id is listed. create(item) returns {element, update?}.
export function keyedList(parent, create) {
  const views = new Map();
  return (items) => {
    const listed = new Set(items.map((item) => item.id));
    for (const [id, view] of views) {
      if (listed.has(id)) continue;
      view.element.remove();
      views.delete(id);
    }
    let next = null;
    for (const item of items.toReversed()) {
      if (!views.has(item.id)) views.set(item.id, create(item));
      const { element, update } = views.get(item.id);
      update?.(item);
      if (!element.isConnected || element.nextSibling !== next) parent.insertBefore(element, next);
      next = element;
    }
  };
}
