// Where each head of a layer looked, from the position that chose the selected token.

import { floatsOf } from "./api.js";
import { byId, make, percent } from "./dom.js";
import { isSilenced, toggleSilence } from "./edits.js";
import { label, shade, textOf } from "./tokens.js";

/** By layer: `[heads, positions, keys]`, or nothing for a layer with no attention. */
let patterns = [];
let context = [];
let shownHead = 0;

/** @returns {Float32Array[]} Each head's attention from the last position. */
function headsOf(pattern) {
  const [heads, positions, keys] = pattern.shape;
  const values = floatsOf(pattern);
  return Array.from({ length: heads }, (_, head) => values.subarray(((head + 1) * positions - 1) * keys, (head + 1) * positions * keys));
}

/** Most heads rest on the first token, so it counts only if it is the only one. */
const strongest = (weights) => weights.reduce((best, weight, key) => (key > 0 && (best === 0 || weight > weights[best]) ? key : best), 0);

function draw() {
  const layer = byId("head-layer").valueAsNumber;
  const heads = patterns[layer] ? headsOf(patterns[layer]) : [];
  byId("head-layer-name").value = heads.length > 0 ? layer : `${layer} has no attention`;
  const button = (id, text, isPressed, act) =>
    make("button", { id, "aria-pressed": isPressed, onclick: () => (act(), draw(), byId(id).focus()) }, text);
  const row = (weights, head) => {
    const key = strongest(weights);
    return make(
      "tr",
      {},
      make("td", { class: "action" }, button(`show-${head}`, `Head ${head}`, head === shownHead, () => (shownHead = head))),
      make("td", { class: "bar", "--share": weights[key] }, label(context[key].token)),
      make("td", { class: "number", "data-weight": weights[key] }, percent(weights[key])),
      make("td", { class: "action" }, button(`silence-${head}`, "Silence", isSilenced(layer, head), () => toggleSilence(layer, head))),
    );
  };
  byId("heads").replaceChildren(...heads.map(row));

  const weights = heads[shownHead] ?? heads[0] ?? [];
  const texts = textOf(context);
  const most = weights[strongest(weights)] || 1;
  const span = (weight, key) => make("span", { ...shade(Math.min(weight / most, 1)), title: percent(weight) }, texts[key]);
  byId("looked-at").replaceChildren(...Array.from(weights, span));
  byId("looked-at").scrollTop = byId("looked-at").scrollHeight;
}

export function showAttention(found, tokens) {
  [patterns, context] = [found, tokens];
  draw();
}

export function startAttention({ layers }) {
  const middle = layers.findIndex(({ heads }, layer) => heads > 0 && layer >= layers.length >> 1);
  Object.assign(byId("head-layer"), { max: layers.length - 1, value: Math.max(middle, 0), oninput: draw });
  addEventListener("edits-changed", draw);
}
