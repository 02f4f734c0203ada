// Calls to the server. Paths are relative, so the page also works under a proxy's prefix.

const STORED_KEY = "tacho-key";

export const storedKey = () => sessionStorage.getItem(STORED_KEY);
export const storeKey = (secret) => sessionStorage.setItem(STORED_KEY, secret);
export const forgetKey = () => sessionStorage.removeItem(STORED_KEY);

// A Failure with no status means that Tacho did not answer.
export class Failure extends Error {
  constructor({ message = "The server does not answer.", code } = {}, status) {
    super(message);
    Object.assign(this, { code, status });
  }
}

let clockOffset = 0;

// The server's time in seconds, since records bear its clock and not the browser's.
export const now = () => (Date.now() + clockOffset) / 1000;

async function call(path, { body, signal } = {}) {
  const headers = {};
  // A header is bytes, and a secret may be any text.
  if (storedKey()) headers.Authorization = `Bearer ${String.fromCharCode(...new TextEncoder().encode(storedKey()))}`;
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { method: body ? "POST" : "GET", headers, body: JSON.stringify(body), signal, cache: "no-store" });
  if (!response.ok) throw new Failure((await response.json()).error, response.status);
  if (response.headers.has("Date")) clockOffset = Date.parse(response.headers.get("Date")) - Date.now();
  return response;
}

// Treats a broken connection and a proxy's own error page alike.
function fail(error) {
  throw error instanceof Failure ? error : new Failure();
}

const json = (path, options) => call(path, options).then((response) => response.json()).catch(fail);

export function get(path, query = {}, signal) {
  const given = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  return json(given.size ? `${path}?${given}` : path, { signal });
}

export const post = (path, body) => json(path, { body });

// Begins a streamed chat, and returns the request's id and its chunks.
export async function stream(path, body, signal) {
  const response = await call(path, { body, signal }).catch(fail);
  return { id: response.headers.get("X-Request-Id"), chunks: chunksOf(response) };
}

async function* chunksOf(response) {
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let pending = ""; ; ) {
    const { value, done } = await reader.read().catch(fail);
    if (done) throw new Failure();
    const lines = (pending + value).split("\n");
    pending = lines.pop();
    for (const line of lines) {
      if (line === "data: [DONE]") return;
      if (!line.startsWith("data: ")) continue;
      const chunk = JSON.parse(line.slice("data: ".length));
      if (chunk.error) throw new Failure(chunk.error, response.status);
      yield chunk;
    }
  }
}
