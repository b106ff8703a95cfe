// The log pane: which log it shows, its toolbar, and keeping the reader's place.

import { refresh } from "./live.js";
import { Pane, formatSize } from "./pane.js";

const POLL_MS = 400;
const byId = (id) => document.getElementById(id);

export class LogView {
  pane = new Pane(byId("log"), (offset, limit) => this.read(offset, limit));
  field = byId("log-text");
  work = Promise.resolve();

  constructor() {
    const on = (id, task) => (byId(id).onclick = () => this.act(task));
    on("log-top", () => this.goTo(0));
    on("log-end", () => this.goTo(null));
    on("log-error", () => this.toError(() => this.pane.marks.first));
    on("log-next", () => this.toError((errors, here) => errors.find((at) => at > here) ?? errors[0]));
    on("log-back", () => this.find(true));
    byId("log-search").onsubmit = (event) => (event.preventDefault(), this.act(() => this.find(false)));
    this.field.onkeydown = (event) => {
      if (event.key === "Enter" && event.shiftKey) event.preventDefault(), this.act(() => this.find(true));
    };
    this.field.oninput = () => this.field.value || this.say("");
    this.pane.box.addEventListener("scroll", () => this.tick());
    setInterval(() => this.tick(), POLL_MS);
  }

  // The server chooses a log at every refresh. Its choice gives way to someone who is reading.
  show({ url, name, attempt, asked, failed }) {
    const chosen = url && `${url}?attempt=${attempt}`, wasAsked = asked !== this.asked;
    this.asked = asked;
    if (chosen === this.chosen) return void (this.failed = failed);
    const isAtAnError = name !== this.name && this.failed;
    if (url && this.url && !wasAsked && (this.pane.isBeingRead || isAtAnError)) return this.stay();
    this.chosen = byId("log-raw").href = chosen;
    byId("log-download").href = `${chosen}&download=true`;
    byId("viewer").hidden = !url;
    this.enqueue(() => {
      Object.assign(this, { url, name, attempt, failed, opened: false, matches: null, marked: null, complete: false });
      this.pane.reset();
      this.say("");
      return url && this.open();
    });
  }

  stay() {
    if ((new URLSearchParams(location.search).get("log") ?? "") !== this.asked) return;
    history.replaceState(null, "", `?log=${this.name}.${this.attempt}`);
    refresh();
  }

  // One thing at a time, so that no reply lands in a window that has moved meanwhile.
  enqueue(task) {
    this.work = this.work.then(task).catch(() => {
      byId("log-state").textContent = "cannot be read just now";
    });
    return this.work;
  }

  async act(task) {
    await this.enqueue(task);
    byId("viewer").scrollIntoView({ block: "nearest" });
  }

  async tick() {
    if (this.ticking || !this.url || document.hidden) return;
    this.ticking = true;
    await this.enqueue(() => (this.opened ? this.update() : this.open()));
    this.ticking = false;
  }

  async open() {
    await this.read(0, 0);
    await this.markErrors();
    await this.pane.jump(this.pane.marks.first);
    this.opened = true;
  }

  async update() {
    const pane = this.pane, wasComplete = this.complete, following = pane.isFollowing;
    if (!wasComplete) await this.read(0, 0);
    await pane.extend(following);
    await this.markErrors();
    const hasJustFailed = this.complete && !wasComplete && pane.marks.first !== null;
    if (hasJustFailed && following && !pane.isBeingRead) await pane.jump(pane.marks.first);
  }

  async markErrors() {
    const state = `${this.pane.size} ${this.complete}`;
    if (state === this.marked) return;
    this.pane.mark(await (await this.get("/errors")).json());
    this.marked = state;
    byId("log-error").disabled = byId("log-next").disabled = this.pane.marks.first === null;
  }

  async goTo(offset) {
    this.say("");
    await this.pane.jump(offset);
    this.pane.moved = offset !== null;
  }

  async toError(choose) {
    const { errors } = this.pane.marks, offset = choose(errors, this.pane.here);
    if (offset === undefined || offset === null) return;
    await this.goTo(offset);
    this.pane.point(offset);
    this.say(`error ${errors.indexOf(offset) + 1} of ${errors.length}`);
  }

  async find(backwards) {
    const text = this.field.value, here = this.pane.here;
    if (!text) return this.field.focus();
    const ask = async (offset) => (await this.get("/search", { text, offset })).json();
    if (this.matches?.text !== text || this.matches.size !== this.pane.size) {
      this.say("searching…");
      this.matches = { text, size: this.pane.size, ...(await ask(0)) };
    }
    const found = this.matches;
    while (found.next !== null && found.offsets.at(-1) <= here) {
      const more = await ask(found.next);
      Object.assign(found, { offsets: found.offsets.concat(more.offsets), next: more.next });
    }
    const { offsets } = found;
    if (!offsets.length) return this.say("no match");
    const offset = backwards
      ? offsets.findLast((at) => at < here) ?? offsets.at(-1)
      : offsets.find((at) => at > here) ?? offsets[0];
    await this.goTo(offset);
    this.pane.point(offset, text);
    this.say(`match ${offsets.indexOf(offset) + 1} of ${offsets.length}${found.next === null ? "" : "+"}`);
  }

  say(text) {
    byId("log-found").textContent = text;
  }

  async get(path, query = {}) {
    const answer = await fetch(`${this.url}${path}?${new URLSearchParams({ attempt: this.attempt, ...query })}`);
    if (!answer.ok) throw new Error(answer.statusText);
    return answer;
  }

  async read(offset, limit) {
    const answer = await this.get("", { offset, limit });
    if (!limit) {
      // Only this question changes what is known, so that `update` sees every change.
      this.pane.size = Number(answer.headers.get("X-Log-Size"));
      this.complete = answer.headers.get("X-Log-Complete") === "true";
    }
    byId("log-state").textContent = `${this.complete ? "" : "live · "}${formatSize(this.pane.size)}`;
    return new Uint8Array(await answer.arrayBuffer());
  }
}
