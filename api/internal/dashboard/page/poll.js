// Keeping panels up to date.

import { setText } from "./dom.js";
import { Failure } from "./server.js";

// A panel whose poll has failed asks again within this time, however slow its usual pace.
const RETRY_MS = 3000;

const reconnections = [];
let suspended = false;

// Runs task(signal) now, and again pause() milliseconds after each run, but never in a hidden tab. Returns a function that
// runs it at once. That aborts the run before it, so an old answer never replaces a newer one.
export function poll(task, pause, onFailure) {
  let timer, running;
  async function run() {
    clearTimeout(timer);
    running?.abort();
    if (document.hidden) return;
    const { signal } = (running = new AbortController());
    try {
      await task(signal);
    } catch (error) {
      if (!(error instanceof Failure)) reportError(error);
      else if (!signal.aborted) onFailure(error);
    }
    if (!signal.aborted) timer = setTimeout(run, pause());
  }
  document.addEventListener("visibilitychange", run);
  run();
  return run;
}

// A poll that shows the server's refusals in alert. The page as a whole reports a lost connection or a refused key.
export function pollPanel(alert, task, pause) {
  let failing = false;
  const refresh = poll(
    async (signal) => {
      if (suspended) return;
      failing = true;
      await task(signal);
      failing = false;
      setText(alert, "");
    },
    () => (failing ? Math.min(pause(), RETRY_MS) : pause()),
    ({ status, message }) => setText(alert, status && status !== 401 ? message : ""),
  );
  onReconnect(refresh);
  return refresh;
}

// Runs act whenever the server answers again after an outage.
export const onReconnect = (act) => reconnections.push(act);

export function suspendPanels(suspend) {
  const back = suspended && !suspend;
  suspended = suspend;
  if (back) reconnections.forEach((act) => act());
}
