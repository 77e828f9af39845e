// The server's routes, which docs/serving.md describes.

const KEY = "bitlens-key";

/** @param {string} key It is kept for as long as the tab. */
export const useKey = (key) => sessionStorage.setItem(KEY, key);

/**
 * Throws an Error with the server's message and `status` unless it succeeds.
 * @type {(path: string, body?: object, signal?: AbortSignal) => Promise<Response>}
 */
async function send(path, body, signal) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.getItem(KEY)) headers.Authorization = `Bearer ${sessionStorage.getItem(KEY)}`;
  const method = body ? "POST" : "GET";
  const response = await fetch(path, { method, headers, signal, body: JSON.stringify(body) });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error.message), { status: response.status });
}

/** @type {(path: string, body?: object, signal?: AbortSignal) => Promise<any>} */
export const call = async (path, body, signal) => (await send(path, body, signal)).json();

/** @type {(request: object) => string} A model with no chat template is sent a prompt. */
export const routeOf = (request) => (request.messages ? "v1/chat/completions" : "v1/completions");

/**
 * @typedef {object} Reply
 * @property {object} request What was sent for it, with a seed.
 * @property {string} thought
 * @property {string} text
 * @property {number[]} ids
 * @property {string} [finishReason]
 * @property {number} [firstSeconds] Until its first token.
 * @property {number} [tokensPerSecond]
 */

/** @type {(request: object) => Reply} */
export const emptyReply = (request) => ({ request, thought: "", text: "", ids: [] });

/**
 * Fills in a reply as it streams, and calls `onChange` after each piece.
 * @type {(reply: Reply, signal: AbortSignal, onChange: () => void) => Promise<void>}
 */
export async function streamReply(reply, signal, onChange) {
  const start = performance.now();
  const body = { ...reply.request, stream: true, return_token_ids: true };
  const response = await send(routeOf(body), body, signal);
  const reader = response.body.pipeThrough(new TextDecoderStream()).getReader();
  for (let unread = ""; ; onChange()) {
    const { done, value } = await reader.read();
    if (done) throw new Error("The server broke off the reply.");
    const events = (unread + value).split("\n\n");
    unread = events.pop();
    for (const event of events) {
      if (event === "data: [DONE]") return;
      const { error, choices: [choice] = [] } = JSON.parse(event.slice("data: ".length));
      if (error) throw new Error(error.message);
      reply.thought += choice.delta?.reasoning_content ?? "";
      reply.text += choice.delta?.content ?? choice.text ?? "";
      reply.ids.push(...choice.token_ids);
      reply.finishReason = choice.finish_reason;
      const seconds = (performance.now() - start) / 1000;
      reply.firstSeconds ??= seconds;
      if (seconds - reply.firstSeconds > 0.01)
        reply.tokensPerSecond = (reply.ids.length - 1) / (seconds - reply.firstSeconds);
    }
  }
}

/** @type {(activation: {data: string}) => Float32Array} */
export const floatsOf = ({ data }) =>
  new Float32Array(Uint8Array.from(atob(data), (byte) => byte.charCodeAt(0)).buffer);
