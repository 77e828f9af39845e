// Looks inside one reply. Nothing is computed until it is opened.

import { call, routeOf } from "./api.js";
import { showAttention, startAttention } from "./attention.js";
import { byId, make, percent } from "./dom.js";
import { editReply, startEdits } from "./edits.js";
import { label, shade, textOf } from "./tokens.js";

const RIVALS = 6;
const COLUMNS = 7;
/** Of attention patterns in one request. A long chat gets fewer columns. */
const MOST_VALUES = 2_000_000;

let checkpoint;
/** @type {import("./api.js").Reply | undefined} */
let reply;
/** The whole sequence, how much of it is the prompt, and the last layer's scores from its end on. */
let sequence;
let loading = new AbortController();

/** The internals of the reply. Nothing if a later request has taken its place, or if it fails. */
async function load(wish) {
  loading.abort();
  const { signal } = (loading = new AbortController());
  byId("lens-status").textContent = "Running the exchange again…";
  try {
    const body = { ...reply.request, max_tokens: 0, reply_tokens: reply.fed, ...wish };
    const { internals } = await call(routeOf(body), body, signal);
    byId("lens-status").textContent = "";
    return internals;
  } catch (error) {
    if (!signal.aborted) byId("lens-status").replaceChildren(make("span", { class: "error" }, error.message));
  }
}

function showRivals(scored) {
  const isListed = scored.top_logprobs.some(({ id }) => id === scored.id);
  const row = ({ id, token, logprob }) =>
    make(
      "tr",
      { class: id === scored.id ? "agrees" : "" },
      make("td", { class: "bar", "--share": Math.exp(logprob) }, label(token)),
      make("td", { class: "number", "data-logprob": logprob }, percent(Math.exp(logprob))),
    );
  byId("rivals").replaceChildren(...[...scored.top_logprobs, ...(isListed ? [] : [scored])].map(row));
}

/** Each column is headed by the token that came, and the last layer is on top. */
function showLayers(lens) {
  const cell = ({ id, logprob, top_logprobs: [best] }) =>
    make(
      "td",
      {
        ...shade(Math.exp(best.logprob), best.id === id ? "agrees" : ""),
        "data-logprob": best.logprob,
        title: `${label(best.token)} ${percent(Math.exp(best.logprob))}; the token that came, ${percent(Math.exp(logprob))}`,
      },
      label(best.token),
    );
  const heads = lens[0].map(({ token }) => make("th", { scope: "col" }, label(token)));
  const rows = lens.map((row, layer) => make("tr", {}, make("th", { scope: "row" }, `${layer}`), ...row.map(cell)));
  byId("layers").replaceChildren(
    make("thead", {}, make("tr", {}, make("th", {}, "layer"), ...heads)),
    make("tbody", {}, ...rows.reverse()),
  );
  byId("layers").parentElement.scrollLeft = byId("layers").offsetWidth;
}

/** @param {number} index Of a token in the reply. */
async function select(index) {
  const spans = [...byId("tokens").children];
  if (!spans[index]) return;
  spans.forEach((span, each) => {
    span.ariaSelected = each === index;
    span.tabIndex = each === index ? 0 : -1;
  });
  showRivals(sequence.scores[index]);

  const end = sequence.promptTokens + index; // The position before this one chose the token.
  const heads = checkpoint.layers.reduce((sum, layer) => sum + layer.heads, 0);
  const columns = Math.max(1, Math.min(COLUMNS, end, Math.floor(MOST_VALUES / (heads * end))));
  const names = checkpoint.layers.map(({ heads }, layer) => heads > 0 && `blocks.${layer}.attn.hook_pattern`);
  const found = await load({ logit_lens: 1, activations: names.filter(Boolean), positions: [end - columns, end] });
  if (!found) return;
  showLayers(found.logit_lens);
  showAttention(names.map((name) => found.activations?.[name]), sequence.tokens.slice(0, end));
}

function moveSelection(event) {
  const spans = [...byId("tokens").children];
  const at = spans.indexOf(event.target);
  const to = { ArrowLeft: at - 1, ArrowRight: at + 1, Home: 0, End: spans.length - 1 }[event.key];
  if (!spans[to]) return;
  event.preventDefault();
  select(to);
  spans[to].focus();
}

/** @param {import("./api.js").Reply | undefined} chosen */
export async function showLens(chosen) {
  if (chosen && chosen.request === reply?.request && chosen.ids.length === reply.ids.length && sequence) return;
  byId("lens-body").hidden = true;
  byId("lens-status").textContent = "There is no reply to look inside yet. Ask something in the chat.";
  if (!chosen) return;
  // A reply that filled the context has one token more than fits.
  const hasOverflowed = chosen.finishReason === "length" && chosen.ids.length !== chosen.request.max_tokens;
  const fed = chosen.ids.slice(0, hasOverflowed ? -1 : undefined);
  [reply, sequence] = [{ ...chosen, ids: [...chosen.ids], fed }, undefined];
  const listed = await load({ activations: [] });
  if (!listed) return;
  const positions = [listed.prompt_tokens - 1, listed.tokens.length - 1];
  const found = await load({ logit_lens: RIVALS, lens_first_layer: checkpoint.layers.length - 1, positions });
  if (!found) return;

  const [scores] = found.logit_lens;
  sequence = { tokens: found.tokens, promptTokens: found.prompt_tokens, scores };
  const texts = textOf(scores);
  const span = ({ logprob }, index) =>
    make(
      "span",
      { ...shade(1 - Math.exp(logprob)), role: "option", title: percent(Math.exp(logprob)), onclick: () => select(index) },
      texts[index].replaceAll("\n", "↵\n"),
    );
  byId("tokens").replaceChildren(...scores.map(span));
  byId("lens-body").hidden = false;
  editReply(reply);
  await select(Math.min(COLUMNS, scores.length) - 1);
}

export function startLens(served) {
  checkpoint = served;
  byId("tokens").onkeydown = moveSelection;
  startAttention(served);
  startEdits(served);
}
