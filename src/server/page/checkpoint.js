import { byId, counted, make } from "./dom.js";

const bitsOf = ({ bytes, weights }) => (8 * bytes) / weights;

function describeBytes(bytes) {
  const [size, unit] = [[1e9, "GB"], [1e6, "MB"], [1e3, "kB"]].find(([least]) => bytes >= least) ?? [1, "B"];
  return `${(bytes / size).toFixed(1)} ${unit}`;
}

export function showCheckpoint({ name, family, format, width, layers, encodings, quantized_on_load: recipe }) {
  const sorted = Object.entries(encodings).sort(([, left], [, right]) => bitsOf(left) - bitsOf(right));
  const total = (key) => sorted.reduce((sum, [, encoding]) => sum + encoding[key], 0);
  // From red for the narrowest to violet for the widest.
  const hues = new Map(sorted.map(([encoding], rank) => [encoding, (280 * rank) / Math.max(sorted.length - 1, 1)]));
  const swatch = (encoding) => ({ class: "encoding", "--hue": hues.get(encoding) ?? 300 });
  const headings = (names) => make("thead", {}, make("tr", {}, ...names.map((text) => make("th", { scope: "col" }, text))));

  const whole = { bytes: total("bytes"), weights: total("weights") };
  const facts = [family, format, counted(layers.length, "layer"), `width ${width}`, describeBytes(whole.bytes), `${bitsOf(whole).toFixed(2)} bits a weight`];
  byId("checkpoint-title").textContent = name;
  byId("checkpoint-summary").textContent = facts.join(" · ") + (recipe ? `. This is how it is stored; it was quantized to ${recipe} as it loaded.` : "");
  const row = ([encoding, sizes]) =>
    make(
      "tr",
      {},
      make("td", swatch(encoding), encoding),
      ...[bitsOf(sizes).toFixed(2), sizes.weights.toLocaleString("en"), describeBytes(sizes.bytes)].map((text) => make("td", {}, text)),
    );
  byId("encodings").replaceChildren(headings(["Encoding", "Bits", "Weights", "Size"]), ...sorted.map(row));

  const roles = [...new Set(layers.flatMap(({ planes }) => planes.map(({ role }) => role)))];
  const cell = (planes, role) => {
    const found = planes.filter((plane) => plane.role === role).map(({ encoding }) => encoding);
    return make("td", found.length > 0 ? swatch(found[0]) : {}, found.join(", "));
  };
  const rows = layers.map(({ planes }, layer) => make("tr", {}, make("th", { scope: "row" }, `${layer}`), ...roles.map((role) => cell(planes, role))));
  byId("planes").replaceChildren(headings(["layer", ...roles]), make("tbody", {}, ...rows));
}
