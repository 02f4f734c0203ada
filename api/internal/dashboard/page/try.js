// The box that sends a prompt, and shows the reply with its timings.

import { find, keyedList, setText } from "./dom.js";
import { percent, plural } from "./format.js";
import { breakdown } from "./request.js";
import { Failure, get, stream } from "./server.js";

const panel = find("#try");
const [form, button, status, problem, answer, reasoning, timings] =
  ["form", "button", "[role=status]", ".error", "#answer", "#reasoning", "#answer-timings"].map((selector) => find(selector, panel));
const thoughts = find(".reply", reasoning);

const showOptions = keyedList(form.elements.model, ({ id }) => ({ element: new Option(id, id) }));
let offered;

// Offers those of the models that may be able to chat. Asking can start engines, so it waits for the names to change.
export async function offerToAsk(names, signal) {
  if (JSON.stringify(names) === offered) return;
  const { data } = await get("v1/models", {}, signal);
  const models = data.filter(({ abilities }) => abilities?.chat !== false);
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

async function ask(signal) {
  const body = {
    model: form.elements.model.value,
    messages: [{ role: "user", content: form.elements.prompt.value }],
    stream: true,
    explain: true,
    return_progress: true,
    // So that a reply which is stopped has figures too.
    timings_per_token: true,
  };
  const request = {};
  let ending = "Done";
  try {
    for await (const chunk of stream("v1/chat/completions", body, signal)) {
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
    if (!signal.aborted) setText(problem, error.message);
    ending = signal.aborted ? "Stopped" : "Failed";
  }
  setText(status, ending);
  if (request.timings) timings.append(breakdown({ ...request, load_ms: request.explain?.load_ms }));
}

export function startTry() {
  let running;
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (running) return;
    running = new AbortController();
    for (const element of [thoughts, answer, problem, timings]) element.replaceChildren();
    reasoning.hidden = true;
    setText(status, "Waiting");
    setText(button, "Stop");
    await ask(running.signal);
    running = undefined;
    setText(button, "Send");
  });
  button.addEventListener("click", (event) => {
    if (!running) return;
    event.preventDefault();
    running.abort();
  });
  form.addEventListener("keydown", ({ key, ctrlKey, metaKey }) => {
    if (key === "Enter" && (ctrlKey || metaKey)) form.requestSubmit();
    if (key === "Escape") running?.abort();
  });
}
