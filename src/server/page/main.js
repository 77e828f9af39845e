import { call, useKey } from "./api.js";
import { lastReply, startChat } from "./chat.js";
import { showCheckpoint } from "./checkpoint.js";
import { byId } from "./dom.js";
import { showLens, startLens } from "./lens.js";

const tabs = [...document.querySelectorAll("nav button")];

/** @param {string} view The id of a section. */
function show(view) {
  for (const tab of tabs) {
    byId(tab.dataset.view).hidden = tab.dataset.view !== view;
    tab.ariaCurrent = tab.dataset.view === view ? "page" : null;
  }
  scrollTo(0, view === "chat" ? document.body.scrollHeight : 0);
}

async function openLens(reply) {
  show("lens");
  await showLens(reply);
  byId("tokens").querySelector("[tabindex='0']")?.focus({ preventScroll: true });
}

async function start(hasTriedKey) {
  let checkpoint;
  try {
    checkpoint = await call("v1/checkpoint");
  } catch (error) {
    const needsKey = error.status === 401;
    byId("notice").textContent = needsKey ? "That is not the key." : error.message;
    byId("notice").hidden = needsKey && !hasTriedKey;
    byId("key-form").hidden = !needsKey && !hasTriedKey;
    return byId("key").focus();
  }
  byId("notice").hidden = byId("key-form").hidden = true;
  byId("model-name").textContent = checkpoint.name;
  document.title = `${checkpoint.name} · bitlens`;
  startChat(checkpoint, openLens);
  startLens(checkpoint);
  showCheckpoint(checkpoint);
  for (const tab of tabs) {
    const { view } = tab.dataset;
    tab.onclick = () => (view === "lens" ? (show(view), showLens(lastReply())) : show(view));
  }
  show("chat");
  byId("message").focus();
}

byId("key-form").onsubmit = (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  start(true);
};
start(false);
