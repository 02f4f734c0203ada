// Asking for a key. A change of key loads the page anew, so that nothing of the last key's stays on it.

import { find, setText } from "./dom.js";
import { forgetKey, storeKey, storedKey } from "./server.js";

const form = find("#key");
const secret = find("#secret");
const forget = find("#forget-key");

export function askForKey() {
  setText(find(".error", form), storedKey() ? "The server does not accept that key." : "");
  forgetKey();
  secret.focus();
}

export function offerToForgetKey(offer) {
  forget.hidden = !offer || !storedKey();
}

form.addEventListener("submit", (event) => {
  event.preventDefault();
  storeKey(secret.value.trim());
  location.reload();
});

forget.addEventListener("click", () => {
  forgetKey();
  // Drop the filters from the URL, since the next key may not be allowed to use them.
  location.replace(location.pathname);
});
