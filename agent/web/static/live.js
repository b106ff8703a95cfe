// Keeps the [data-live] regions as the server would render them now.

const EVENTS = [
  "run.updated", "run.queued", "run.started", "run.succeeded", "run.failed", "run.cancelled",
  "run.superseded", "abi.retrying", "settings.invalid", "source.failed",
];
// Clocks and health change without an event.
const BUSY_MS = 1000, IDLE_MS = 5000, GAP_MS = 250;

let stale = false, fetching = false, timer, onRefresh;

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
  for (const region of document.querySelectorAll("[data-live]")) {
    morph(region, fresh.getElementById(region.id));
  }
  onRefresh?.();
}

// Changes only what differs, so that focus, selections and open <details> survive.
function morph(old, fresh) {
  if (old.isEqualNode(fresh)) return;
  if (old.nodeName !== fresh.nodeName || old.id !== fresh.id) return old.replaceWith(fresh);
  if (old.nodeType !== Node.ELEMENT_NODE) return void (old.nodeValue = fresh.nodeValue);
  for (const name of old.getAttributeNames()) {
    if (!fresh.hasAttribute(name) && !["open", "aria-busy"].includes(name)) old.removeAttribute(name);
  }
  for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  const olds = [...old.childNodes], news = [...fresh.childNodes];
  news.forEach((node, index) => (olds[index] ? morph(olds[index], node) : old.append(node)));
  olds.slice(news.length).forEach((node) => node.remove());
}
