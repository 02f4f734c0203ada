// The box that sends a prompt, and shows the reply with its timings.

import { find, keyedList, onPress, onSinglePress, setText, setUsable } from "./dom.js";
import { percent, plural } from "./format.js";
import { onReconnect } from "./poll.js";
import { breakdown } from "./request.js";
import { Failure, get, stream } from "./server.js";

const panel = find("#try");
const [form, send, stop, status, output, problem, answer, reasoning, timings] =
  ["form", "#send", "#stop", "[role=status]", "#output", ".error", "#answer", "#reasoning", "#answer-timings"].map((selector) => find(selector, panel));
const thoughts = find(".reply", reasoning);

const showOptions = keyedList(form.elements.model, ({ id }) => ({ element: new Option(id, id) }));
let offered;

// Offers those of the models that may be able to chat. Asking can start engines, so it waits for the names to change.
export async function offerToAsk(names, signal) {
  if (JSON.stringify(names) === offered) return;
  const { data } = await get("v1/models", {}, signal);
  const models = data.filter(({ abilities, error }) => abilities?.chat !== false && !error);
  const chosen = form.elements.model.value;
  showOptions(models);
  form.elements.model.value = (models.find(({ id }) => id === chosen) ?? models.find((model) => model.status === "loaded") ?? models[0])?.id;
  if (!models.length) setText(status, "No model here can chat");
  offered = JSON.stringify(names);
}

// Follows the end of the text, unless the reader has scrolled away from it.
function extend(box, text) {
  const following = box.scrollHeight - box.scrollTop - box.clientHeight < 24;
  box.append(text);
  if (following) box.scrollTop = box.scrollHeight;
}

// Returns the request, with as much as the reply told of it.
async function ask(signal) {
  const body = {
    model: form.elements.model.value,
    messages: [{ role: "user", content: form.elements.prompt.value }],
    stream: true,
    explain: true,
    return_progress: true,
  };
  const request = {};
  let ending = "Done";
  try {
    const { id, chunks } = await stream("v1/chat/completions", body, signal);
    request.id = id;
    for await (const chunk of chunks) {
      const { delta = {}, finish_reason: finish } = chunk.choices?.[0] ?? {};
      const progress = chunk.prompt_progress;
      if (progress) setText(status, `Reading the prompt, ${percent(progress.processed / progress.total)}`);
      if (delta.reasoning_content) {
        reasoning.hidden = false;
        extend(thoughts, delta.reasoning_content);
        setText(status, "Reasoning");
      }
      if (delta.content) {
        extend(answer, delta.content);
        setText(status, "Answering");
      }
      request.timings = chunk.timings ?? request.timings;
      request.explain = chunk.explain ?? request.explain;
      if (finish === "length") ending = request.timings ? `Cut off at ${plural(request.timings.predicted_n, "token")}` : "Cut off";
    }
  } catch (error) {
    if (!(error instanceof Failure)) reportError(error);
    if (signal.aborted) ending = "Stopped";
    else if (error.code === "request_cancelled") ending = "Cancelled";
    else ending = error.status ? "Failed" : "Connection lost";
    if (ending === "Failed") setText(problem, error.message);
  }
  setText(status, ending);
  return request;
}

// A reply that was stopped or failed has no figures. Its row has them, once the engine has let go of it.
async function rowOf(id) {
  for (let pause = 50; pause < 10_000; pause *= 2) {
    await new Promise((resolve) => setTimeout(resolve, pause));
    const { data } = await get("v1/requests", { id }).catch(() => ({ data: [] }));
    if (data.length) return data[0];
  }
}

export function startTry() {
  let running;
  function setRunning(controller) {
    running = controller;
    setUsable(send, !running);
    setUsable(stop, Boolean(running));
  }
  // The latest request, whose figures the box waits for.
  let latest;

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (running) return;
    setRunning(new AbortController());
    const { signal } = (latest = running);
    for (const element of [thoughts, answer, problem, timings]) element.replaceChildren();
    [reasoning.hidden, output.hidden] = [true, false];
    output.scrollIntoView({ block: "nearest" });
    setText(status, "Waiting");
    const told = await ask(signal);
    setRunning(undefined);
    const request = told.timings ? told : told.id && (await rowOf(told.id));
    if (request && signal === latest.signal) timings.append(breakdown(request));
  });
  onSinglePress(send, () => form.requestSubmit());
  onPress(stop, () => running.abort());
  onReconnect(() => setText(problem, ""));
  form.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
    if (key === "Escape") running?.abort();
  });
}
