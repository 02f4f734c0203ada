// The page as a whole. The poll of live requests doubles as the check that the server is there and takes the key.

import { startCharts } from "./charts.js";
import { find, setText } from "./dom.js";
import { sentence } from "./format.js";
import { askForKey, offerToForgetKey } from "./key.js";
import { showLive } from "./live.js";
import { startModels } from "./models.js";
import { poll, suspendPanels } from "./poll.js";
import { startRecent } from "./recent.js";
import { get } from "./server.js";
import { startTry } from "./try.js";

// A server that takes longer than this to list its live requests counts as unreachable.
const PATIENCE_MS = 10_000;

let started = false;
let state;
// Counts the polls in a row that were refused.
let refusals = 0;
let inFlight = 0;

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
  [started, refusals, inFlight] = [true, 0, data.length];
  enter("connected", "Connected");
  showLive(data);
  if (first) [startCharts, startRecent, startModels, startTry].forEach((start) => start());
}

function failed({ status, message }) {
  showLive(undefined);
  if (status === 401) {
    enter("locked", "Needs a key");
    askForKey();
    return;
  }
  const trouble = `${sentence(message)} ${started ? "These figures are the last it gave. " : ""}Trying again…`;
  refusals = status < 500 ? refusals + 1 : 0;
  if (refusals) enter("refused", "Refused", trouble);
  else enter("gone", "Not connected", trouble);
}

// A row is 300 bytes, so a long list is fetched less often. The server logs each refusal, so those are repeated ever more slowly.
const pause = () => (state === "connected" ? 500 + inFlight : Math.min(1000 * 2 ** refusals, 30_000));

poll((signal) => state !== "locked" && check(signal), pause, failed);
