// The page as a whole. The poll of live requests doubles as the check that the server is there and takes the key.

import { startCharts } from "./charts.js";
import { find, setText } from "./dom.js";
import { askForKey, offerToForgetKey } from "./key.js";
import { showLive } from "./live.js";
import { startModels } from "./models.js";
import { poll, suspendPanels } from "./poll.js";
import { startRecent } from "./recent.js";
import { get } from "./server.js";
import { startTry } from "./try.js";

// A server that takes longer over its quickest route counts as gone.
const PATIENCE_MS = 10_000;

let started = false;
let state;

function enter(next, label, trouble = "") {
  state = document.body.dataset.state = next;
  setText(find("#connection"), label);
  setText(find("#trouble"), trouble);
  find("#panels").hidden = find("#scope").hidden = !started || state === "locked";
  find("#key").hidden = state !== "locked";
  offerToForgetKey(state !== "locked");
  suspendPanels(state !== "connected");
}

async function check(signal) {
  const { data } = await get("v1/requests/live", {}, AbortSignal.any([signal, AbortSignal.timeout(PATIENCE_MS)]));
  const first = !started;
  started = true;
  enter("connected", "Connected");
  showLive(data);
  if (first) [startCharts, startRecent, startModels, startTry].forEach((start) => start());
}

function failed({ status, message }) {
  showLive(undefined);
  if (status === 401) {
    enter("locked", "Needs a key");
    askForKey();
  } else if (status < 500) {
    enter("refused", "Refused", message);
  } else {
    enter("gone", "Not connected", `${message} ${started ? "These figures are the last it gave. " : ""}Trying again…`);
  }
}

// The server records each refusal, so one is not repeated until the user acts.
const pauses = { connected: 500, gone: 1000 };

poll((signal) => state !== "locked" && check(signal), () => pauses[state], failed);
