// Keeping panels up to date.

import { setText } from "./dom.js";
import { Failure } from "./server.js";

const polls = [];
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
    if (!signal.aborted && Number.isFinite(pause())) timer = setTimeout(run, pause());
  }
  document.addEventListener("visibilitychange", run);
  run();
  return run;
}

// A poll that shows the server's refusals in alert. Lost connections and keys are the whole page's matter.
export function pollPanel(alert, task, pause) {
  const refresh = poll(
    async (signal) => {
      if (suspended) return;
      await task(signal);
      setText(alert, "");
    },
    pause,
    ({ status, message }) => setText(alert, status && status !== 401 ? message : ""),
  );
  polls.push(refresh);
  return refresh;
}

export function suspendPanels(suspend) {
  if (suspended === suspend) return;
  suspended = suspend;
  polls.forEach((refresh) => refresh());
}
