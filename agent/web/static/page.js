// Buttons, and wiring up the live parts.

import { askForToken, hasToken, post } from "./account.js";
import { keepFresh, refresh } from "./live.js";
import { LogView } from "./log.js";

const root = document.documentElement.dataset.root;
const byId = (id) => document.getElementById(id);

function toast(text) {
  const box = Object.assign(byId("toast"), { textContent: text, hidden: false });
  clearTimeout(box.timer);
  box.timer = setTimeout(() => (box.hidden = true), 3000 + 60 * text.length);
}

async function act(button, path, body) {
  const again = () => act(button, path, body);
  if (!hasToken()) return askForToken(again);
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    const answer = await post(path, body);
    if (answer.status === 401) return askForToken(again);
    const result = await answer.json();
    if (!answer.ok) return toast(result.error);
    if (Array.isArray(result) && byId("summary")) location.assign(`${root}/runs/${result[0].id}`);
    else if (Array.isArray(result)) toast(`Queued: ${result.map((run) => `run ${run.id}`).join(", ")}.`);
    else if (result.replayed === 0) toast("Nothing was sent: the notifier is no longer configured.");
    else if (result.state === "failed") toast(result.error);
    await refresh();
  } catch {
    toast("The daemon does not answer.");
  } finally {
    button.ariaBusy = null;
  }
}

async function copy(button) {
  const text = button.closest(".snippet").querySelector("pre");
  try {
    await navigator.clipboard.writeText(text.textContent);
  } catch {
    // Over plain http to another host, browsers offer no clipboard object.
    getSelection().selectAllChildren(text);
    if (!document.execCommand("copy")) return;
  }
  toast("Copied.");
}

function chooseLog(event, link) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  history.replaceState(null, "", `?log=${link.dataset.log}`);
  byId("logs").scrollIntoView({ block: "nearest" });
  refresh();
}

document.addEventListener("click", (event) => {
  const target = event.target.closest("button, a");
  if (!target || target.ariaDisabled) return;
  if (target.dataset.post) act(target, target.dataset.post, target.dataset.body);
  else if ("copy" in target.dataset) copy(target);
  else if (target.dataset.log && byId("logs")) chooseLog(event, target);
});

const viewer = byId("viewer") && new LogView();
const showChosenLog = () => viewer?.show(byId("log-choice").dataset);
showChosenLog();
if (document.body.dataset.events) {
  keepFresh(`${root}/api/events?${document.body.dataset.events}`, showChosenLog);
}
