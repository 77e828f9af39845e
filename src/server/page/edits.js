// Silences heads and steers, and answers again with the same request and seed.

import { call, emptyReply, floatsOf, streamReply } from "./api.js";
import { byId, make } from "./dom.js";

/** At a strength of 1, a vector has this share of the residual's length. */
const SHARE_OF_RESIDUAL = 0.25;
/** An edit can keep a model from ever ending its reply. */
const MORE_TOKENS = 64;

/** @type {import("./api.js").Reply} */
let original;
/** @type {[number, number][]} */
let silenced = [];
let writing = new AbortController();

const wholeText = ({ thought, text }) => [thought, text].filter(Boolean).join("\n\n");
const lengthOf = (vector) => Math.sqrt(vector.reduce((sum, value) => sum + value * value, 0));

/** The mean residual of a text. A first token's dwarfs the rest, so a full stop takes that place. */
async function meanResidual(text, layer, signal) {
  const name = `blocks.${layer}.hook_resid_post`;
  const body = { prompt: `. ${text}`, max_tokens: 0, activations: [name], positions: [1, 512] };
  const residual = (await call("v1/completions", body, signal)).internals.activations[name];
  const [tokens, width] = residual.shape;
  const mean = new Array(width).fill(0);
  floatsOf(residual).forEach((value, index) => (mean[index % width] += value / tokens));
  return mean;
}

async function steering(signal) {
  const strength = byId("strength").valueAsNumber;
  if (strength === 0) return {};
  if (byId("vector").value) return { steering: { [byId("vector").value]: strength } };
  const layer = byId("steer-layer").valueAsNumber || 0;
  const [towards, away] = await Promise.all(["towards", "away"].map((id) => meanResidual(byId(id).value, layer, signal)));
  const difference = towards.map((value, index) => value - away[index]);
  const scale = (strength * SHARE_OF_RESIDUAL * lengthOf(towards)) / (lengthOf(difference) || 1);
  return { steering_vectors: [{ layer, vector: difference.map((value) => value * scale) }] };
}

/** Marks the edited reply from where it first differs. */
function showEdited(reply) {
  const [before, after] = [[...wholeText(original)], [...wholeText(reply)]];
  const differs = after.findIndex((character, index) => character !== before[index]);
  const rest = differs < 0 ? "" : after.splice(differs).join("");
  byId("after").replaceChildren(after.join(""), make("mark", {}, rest));
}

async function answerAgain() {
  writing.abort();
  const { signal } = (writing = new AbortController());
  const chip = ([layer, head]) =>
    make("button", { class: "small", title: "Restore this head", onclick: () => toggleSilence(layer, head) }, `Layer ${layer}, head ${head} ×`);
  byId("silenced").replaceChildren(silenced.length > 0 ? "Silenced:" : "No head is silenced.", ...silenced.map(chip));
  const isEdited = silenced.length > 0 || byId("strength").valueAsNumber !== 0;
  const note = (text) => make("span", { class: "muted" }, text);
  byId("after").replaceChildren(note(isEdited ? "…" : "Silence a head above, or move the slider."));
  byId("after").ariaBusy = isEdited;
  if (!isEdited) return;
  try {
    const edits = { silenced_heads: silenced, ...(await steering(signal)) };
    const reply = emptyReply({ max_tokens: original.ids.length + MORE_TOKENS, ...original.request, ...edits });
    await streamReply(reply, signal, () => showEdited(reply));
    showEdited(reply);
    if (wholeText(reply) === wholeText(original)) byId("after").append(note("\n\nThe edit changed nothing."));
  } catch (error) {
    if (signal.aborted) return;
    byId("after").replaceChildren(make("span", { class: "error" }, error.message));
  }
  byId("after").ariaBusy = false;
}

export const isSilenced = (layer, head) => silenced.some((pair) => pair[0] === layer && pair[1] === head);

export function toggleSilence(layer, head) {
  const others = silenced.filter((pair) => pair[0] !== layer || pair[1] !== head);
  silenced = isSilenced(layer, head) ? others : [...others, [layer, head]];
  dispatchEvent(new Event("edits-changed"));
  answerAgain();
}

/** Starts on another reply, with no edit. */
export function editReply(reply) {
  [original, silenced] = [reply, []];
  byId("strength").value = byId("strength-name").value = 0;
  byId("before").textContent = wholeText(reply);
  answerAgain();
}

export async function startEdits({ layers }) {
  Object.assign(byId("steer-layer"), { max: layers.length - 1, value: layers.length >> 1 });
  for (const id of ["towards", "away", "steer-layer", "strength"]) byId(id).onchange = answerAgain;
  byId("strength").oninput = ({ target }) => (byId("strength-name").value = target.value);
  byId("vector").onchange = ({ target }) => {
    for (const field of document.querySelectorAll(".contrast")) field.hidden = Boolean(target.value);
    answerAgain();
  };
  const [{ steering: names }] = (await call("v1/models")).data;
  byId("vector").append(...names.map((name) => make("option", { value: name }, name)));
  byId("vector-setting").hidden = names.length === 0;
}
