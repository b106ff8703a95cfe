// Keeps the [data-live] regions as the server would render them now.

const EVENTS = [
  "run.updated", "run.queued", "run.started", "run.succeeded", "run.failed", "run.cancelled",
  "run.superseded", "abi.retrying", "settings.invalid", "source.failed",
];
// Clocks and health change without an event.
const BUSY_MS = 1000, IDLE_MS = 5000, GAP_MS = 250;
const SECOND_CLICK_MS = 1500;

let stale = false, fetching = false, timer, onRefresh, pointer;
for (const type of ["pointermove", "pointerdown"]) addEventListener(type, (event) => (pointer = event));

export function keepFresh(url, callback) {
  onRefresh = callback;
  let source;
  // A hidden tab lets go, since a browser allows only six connections to one server.
  const listen = () => {
    source?.close();
    if (document.hidden) return;
    source = new EventSource(url);
    for (const type of ["open", "error", ...EVENTS]) source.addEventListener(type, refresh);
    source.addEventListener("error", () => {
      if (source.readyState === EventSource.CLOSED) setTimeout(listen, IDLE_MS);
    });
  };
  document.addEventListener("visibilitychange", listen);
  listen();
}

export async function refresh() {
  stale = true;
  if (fetching) return;
  fetching = true;
  clearTimeout(timer);
  while (stale && !document.hidden) {
    stale = false;
    document.getElementById("offline").hidden = await load().then(() => true, () => false);
    await new Promise((resolve) => setTimeout(resolve, GAP_MS));
  }
  fetching = false;
  timer = setTimeout(refresh, document.querySelector("[data-busy]") ? BUSY_MS : IDLE_MS);
}

async function load() {
  const answer = await fetch(location.href, { signal: AbortSignal.timeout(20000) });
  if ([401, 404].includes(answer.status)) return location.reload();
  if (!answer.ok) throw new Error(answer.statusText);
  const fresh = new DOMParser().parseFromString(await answer.text(), "text/html");
  document.title = fresh.title;
  const aimedAt = underPointer();
  for (const region of document.querySelectorAll("[data-live]")) {
    morph(region, fresh.getElementById(region.id));
  }
  if (underPointer() !== aimedAt) disableBriefly(underPointer());
  onRefresh?.();
}

function underPointer() {
  return pointer && document.elementFromPoint(pointer.clientX, pointer.clientY)?.closest("[data-post]");
}

// A button that has slid under a resting pointer is not the one that the next click was meant for.
function disableBriefly(button) {
  if (!button) return;
  button.disabled = true;
  setTimeout(() => (button.disabled = false), SECOND_CLICK_MS);
}

// An element keeps its identity by its id, and a button by what it does.
const keyOf = (node) => node.id || (node.dataset?.post && node.dataset.post + node.dataset.body) || "";

// Changes only what differs, so that focus, selections and open <details> survive.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  const ours = ["open", "aria-busy", "disabled"];
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !ours.includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) if (!ours.includes(name)) old.setAttribute(name, value);
  const news = [...fresh.childNodes], wanted = new Set(news.map(keyOf)), known = new Map();
  for (const node of [...old.childNodes]) {
    if (!wanted.has(keyOf(node))) node.remove();
    else if (keyOf(node)) known.set(keyOf(node), node);
  }
  let next = old.firstChild;
  for (const node of news) {
    const key = keyOf(node), same = key ? known.get(key) : next && !keyOf(next) && next;
    known.delete(key);
    // What has no key gives way, since moving an element would take its focus.
    while (same && next !== same && !keyOf(next)) next = dropped(next);
    if (same === next && same) next = next.nextSibling;
    else old.insertBefore(same || node, next);
    if (same) morph(same, node);
  }
  while (next) next = dropped(next);
}

// Removes a node, and returns the one after it.
function dropped(node) {
  const next = node.nextSibling;
  node.remove();
  return next;
}
