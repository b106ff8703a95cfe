// Signing in and out, and the token that goes with every post.

const root = document.documentElement.dataset.root;
const byId = (id) => document.getElementById(id);
const TOKEN = `aar-agent token ${root}`;
const PATIENCE_MS = 15000, RETRY_MS = 1000, MARK_SECONDS = 30 * 86400;
const form = byId("sign-in"), mark = form?.dataset.signOutMark;
const otherTabs = new BroadcastChannel(TOKEN);
let afterSignIn = null, leaving = false;

export const hasToken = () => Boolean(localStorage.getItem(TOKEN));
const isSignedIn = () => hasToken() || "signedIn" in form.dataset;
const isMarked = () => document.cookie.split("; ").includes(`${mark}=1`);

export function post(path, body, token = localStorage.getItem(TOKEN), signal = null) {
  // A header holds bytes, and fetch throws on any character that is not one.
  const bytes = String.fromCharCode(...new TextEncoder().encode(token));
  return fetch(root + path, { method: "POST", body, signal, headers: { Authorization: `Bearer ${bytes}` } });
}

// The status, and the daemon's JSON. A proxy's own answer has none, and no answer has no status.
async function ask(path, token) {
  const answer = await post(path, null, token, AbortSignal.timeout(PATIENCE_MS)).catch(() => null);
  const said = await answer?.json().catch(() => null);
  return { status: answer?.status, ok: said?.ok === true, error: said?.error };
}

function showAccount() {
  const hidden = !byId("ask");
  Object.assign(byId("account"), { hidden, textContent: !hidden && isSignedIn() ? "Sign out" : "Sign in" });
}

export function askForToken(then) {
  afterSignIn = then;
  byId("ask").showModal();
}

function wrongToken(token) {
  const hint = /["'`‘-‟«»]/.test(token) ? " Paste it without the quotation marks."
    : /[^ -~]/.test(token) ? " It holds an unusual or invisible character, perhaps from copying." : "";
  return `That is not this daemon's token.${hint}`;
}

// Why the token was not accepted, or null if it was.
async function tryToken(token) {
  if (/[\0-\x1f\x7f]/.test(token)) return wrongToken(token);
  const { status, ok, error } = await ask("/sign-in", token);
  if (ok) return null;
  if (!status) return "The daemon does not answer, so the token was not checked.";
  if (status === 401 && error) return wrongToken(token);
  if (status === 403 && error) return error;
  return `A proxy answered HTTP ${status} in place of the daemon, so the token was not checked. Is the daemon running?`;
}

async function signIn(event) {
  event.preventDefault();
  const token = byId("token").value.trim();
  byId("refused").hidden = true;
  const refusal = await tryToken(token);
  if (refusal) return Object.assign(byId("refused"), { textContent: refusal, hidden: false });
  localStorage.setItem(TOKEN, token);
  if (!byId("ask")) return location.reload();
  byId("token").value = "";
  byId("ask").close();
  showAccount();
  afterSignIn?.();
}

// The mark makes the daemon end the session at any later request, even once this page is closed.
function signOut() {
  document.cookie = `${mark}=1; path=/; max-age=${MARK_SECONDS}; samesite=lax`;
  localStorage.removeItem(TOKEN);
  otherTabs.postMessage("signed out");
  leave();
}

async function leave() {
  if (leaving) return;
  leaving = true;
  const card = emptyPage();
  // The mark goes when any tab has signed out, or in again; that new session must stay.
  while (isMarked() && !(await ask("/sign-out", "")).ok) {
    card.querySelector("p").hidden = false;
    await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
  }
  location.reload();
}

function emptyPage() {
  window.stop();
  const main = byId("content"), card = byId("signed-out").content.firstElementChild;
  // The other scripts run on until the reload, and expect to find the page's fixed elements.
  const fixed = [...main.querySelectorAll("[id]:not([data-live] *)")];
  const blanks = fixed.map(({ id }) => Object.assign(document.createElement("div"), { id }));
  const hidden = Object.assign(document.createElement("div"), { hidden: true });
  hidden.append(...blanks);
  main.replaceChildren(card, hidden);
  document.title = "Signed out · aar-agent";
  Object.assign(byId("toast"), { textContent: "", hidden: true });
  byId("account").hidden = true;
  byId("ask").close();
  return card;
}

form?.addEventListener("submit", signIn);
form?.querySelector("button").removeAttribute("disabled");
byId("dismiss")?.addEventListener("click", () => byId("ask").close());
byId("account").addEventListener("click", () => (isSignedIn() ? signOut() : askForToken(null)));
showAccount();
if (byId("ask")) {
  otherTabs.onmessage = leave;
  // The Back button may bring a page out of the browser's memory, without asking the daemon.
  addEventListener("pageshow", ({ persisted }) => persisted && "signedIn" in form.dataset && !hasToken() && leave());
}
