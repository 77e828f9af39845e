import { emptyReply, streamReply } from "./api.js";
import { byId, counted, make } from "./dom.js";
import { renderMarkdown } from "./markdown.js";

/** Drawing more often would take a core from the model. */
const MILLISECONDS_BETWEEN_DRAWS = 80;
const TOKENS_OF_A_CONTINUATION = 128;

/** @type {{text: string, pictures: string[], reply?: import("./api.js").Reply, node?: HTMLElement}[]} */
let exchanges = [];
/** @type {string[]} Data URLs, for the next message. */
let pictures = [];
/** @type {AbortController | undefined} Set while a reply is written. */
let writing;
let checkpoint;
let openLens;

/** The last reply that has tokens, if any. */
export const lastReply = () => exchanges.findLast(({ reply }) => reply.ids.length > 0)?.reply;

function settings() {
  const chosen = { seed: Math.floor(Math.random() * 2 ** 31) };
  for (const input of byId("settings").querySelectorAll("input")) {
    if (input.value !== "") chosen[input.name] = input.valueAsNumber;
  }
  const thinks = byId("thinking").value === "on";
  if (byId("thinking").value) chosen.chat_template_kwargs = { enable_thinking: thinks, thinking: thinks };
  return chosen;
}

/** The request for the reply to the last message. */
function request() {
  if (!checkpoint.can_chat) return { max_tokens: TOKENS_OF_A_CONTINUATION, ...settings(), prompt: exchanges.at(-1).text };
  const messages = byId("system").value ? [{ role: "system", content: byId("system").value }] : [];
  for (const { text, pictures, reply } of exchanges) {
    const parts = pictures.map((url) => ({ type: "image_url", image_url: { url } }));
    messages.push({ role: "user", content: parts.length > 0 ? [...parts, { type: "text", text }] : text });
    if (reply) messages.push({ role: "assistant", content: reply.text, reasoning_content: reply.thought || undefined });
  }
  return { ...settings(), messages };
}

function describeSpeed({ ids, tokensPerSecond, firstSeconds, finishReason }) {
  const facts = [counted(ids.length, "token")];
  if (tokensPerSecond) facts.push(`${tokensPerSecond.toFixed(1)} a second`);
  if (firstSeconds) facts.push(`first after ${firstSeconds.toFixed(2)} s`);
  if (finishReason === "length") facts.push("length limit reached");
  return facts.join(" · ");
}

/** Adds a reply's elements to `article`, and returns the function that brings them up to date. */
function showReply(reply, article) {
  const [thought, text, speed] = [make("div"), make("div", { class: "markdown" }), make("span", { class: "muted" })];
  const folded = make("details", { hidden: "" }, make("summary", {}, "Thoughts"), thought);
  article.append(folded, text, make("footer", { class: "row" }, speed));
  return () => {
    const followsEnd = innerHeight + scrollY >= document.body.scrollHeight - 60;
    folded.hidden = !reply.thought;
    thought.textContent = reply.thought;
    text.replaceChildren(...renderMarkdown(reply.text));
    speed.textContent = describeSpeed(reply);
    if (followsEnd && !byId("chat").hidden) scrollTo(0, document.body.scrollHeight);
  };
}

function setWriting(controller) {
  writing = controller;
  byId("send").hidden = Boolean(writing);
  byId("stop").hidden = !writing;
  byId("messages").ariaBusy = Boolean(writing);
}

/** Writes the reply to the last message, in place of any that it has. */
async function answer() {
  const exchange = exchanges.at(-1);
  exchange.reply = undefined;
  const reply = (exchange.reply = emptyReply(request()));
  const article = make("article", { class: "assistant" });
  exchange.node.querySelector(".assistant")?.remove();
  byId("retry")?.remove();
  exchange.node.append(article);
  const draw = showReply(reply, article);
  const footer = article.querySelector("footer");
  scrollTo(0, document.body.scrollHeight);

  let timer;
  const drawSoon = () => (timer ??= setTimeout(() => ((timer = undefined), draw()), MILLISECONDS_BETWEEN_DRAWS));
  setWriting(new AbortController());
  try {
    await streamReply(reply, writing.signal, drawSoon);
  } catch (error) {
    if (error.name === "AbortError") footer.append(make("span", { class: "muted" }, "· stopped"));
    else footer.before(make("p", { class: "error", role: "alert" }, error.message));
  }
  setWriting(undefined);
  if (reply.ids.length > 0) footer.append(make("button", { class: "small", onclick: () => openLens(reply) }, "Look inside"));
  footer.append(make("button", { id: "retry", class: "small", onclick: () => (byId("message").focus(), answer()) }, "Retry"));
  draw();
}

function submit(event) {
  event.preventDefault();
  const text = byId("message").value;
  if (writing || (!text.trim() && pictures.length === 0)) return;
  // A message that got no reply would be refused again in every later turn.
  if (exchanges.at(-1)?.reply.ids.length === 0) exchanges.pop().node.remove();
  const shown = pictures.map((src) => make("img", { src, alt: "Your picture" }));
  const node = make("div", {}, make("article", { class: "user" }, ...shown, text));
  exchanges.push({ text, pictures, node });
  byId("messages").append(node);
  byId("welcome").hidden = true;
  byId("message").value = "";
  byId("message").focus();
  setPictures([]);
  answer();
}

function setPictures(urls) {
  pictures = urls;
  const thumbnail = (src, index) =>
    make(
      "button",
      { type: "button", title: "Remove this picture", onclick: () => setPictures(urls.toSpliced(index, 1)) },
      make("img", { src, alt: "Remove this picture" }),
    );
  byId("attachments").replaceChildren(...urls.map(thumbnail));
}

/** @param {FileList} files */
function attach(files) {
  for (const file of checkpoint.can_see ? files : []) {
    const reader = new FileReader();
    reader.onload = () => setPictures([...pictures, reader.result]);
    reader.readAsDataURL(file);
  }
}

function startAfresh() {
  writing?.abort();
  exchanges = [];
  byId("messages").replaceChildren();
  byId("welcome").hidden = false;
  byId("message").focus();
}

/** @type {(served: object, onLens: (reply: import("./api.js").Reply) => void) => void} */
export function startChat(served, onLens) {
  [checkpoint, openLens] = [served, onLens];
  const form = byId("composer");
  for (const [name, value] of Object.entries(served.sampling)) form.elements[name].value = +value.toPrecision(6);
  byId("attach").hidden = !served.can_see;
  byId("thinking-setting").hidden = !served.can_think;
  byId("system").parentElement.hidden = !served.can_chat;
  if (!served.can_chat) byId("message").placeholder = "A text to continue, as this model has no chat template";

  const showSettings = (isShown) => {
    byId("settings").hidden = !isShown;
    byId("toggle-settings").ariaExpanded = isShown;
  };
  form.onsubmit = submit;
  form.addEventListener("invalid", () => showSettings(true), true);
  form.onkeydown = (event) => {
    if (event.key === "Escape") writing?.abort();
  };
  form.onpaste = (event) => attach(event.clipboardData.files);
  byId("message").onkeydown = (event) => {
    if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
    event.preventDefault();
    form.requestSubmit();
  };
  byId("stop").onclick = () => (writing?.abort(), byId("message").focus());
  byId("new-chat").onclick = startAfresh;
  byId("toggle-settings").onclick = () => showSettings(byId("settings").hidden);
  byId("attach").onclick = () => byId("files").click();
  byId("files").onchange = ({ target }) => (attach(target.files), (target.value = ""));
}
