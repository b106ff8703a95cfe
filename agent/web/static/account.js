// Signing in and out, and the token that goes with every post.

const root = document.documentElement.dataset.root;
const byId = (id) => document.getElementById(id);
const TOKEN = `aar-agent token ${root}`;
let afterSignIn = null;

export const hasToken = () => Boolean(localStorage.getItem(TOKEN));

export function post(path, body, token = localStorage.getItem(TOKEN)) {
  return fetch(root + path, { method: "POST", body, headers: { Authorization: `Bearer ${token}` } });
}

function showAccount() {
  const textContent = localStorage.getItem(TOKEN) ? "Sign out" : "Sign in";
  Object.assign(byId("account"), { textContent, hidden: !byId("ask") });
}

export function askForToken(then) {
  afterSignIn = then;
  byId("ask").showModal();
}

async function signIn(event) {
  event.preventDefault();
  const token = byId("token").value.trim();
  const answer = await post("/sign-in", null, token).catch(() => null);
  byId("refused").hidden = Boolean(answer?.ok);
  byId("refused").textContent = answer ? "That is not this daemon's token." : "The daemon does not answer.";
  if (!answer?.ok) return;
  localStorage.setItem(TOKEN, token);
  if (!byId("ask")) return location.reload();
  byId("token").value = "";
  byId("ask").close();
  showAccount();
  afterSignIn?.();
}

async function signOut() {
  await post("/sign-out");
  localStorage.removeItem(TOKEN);
  location.reload();
}

byId("sign-in")?.addEventListener("submit", signIn);
byId("dismiss")?.addEventListener("click", () => byId("ask").close());
byId("account").addEventListener("click", () => (hasToken() ? signOut() : askForToken(null)));
showAccount();
