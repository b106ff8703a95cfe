// A window onto a log. Only the part around the reader is fetched and kept, whatever its size.

import { paint } from "./ansi.js";

const CHUNK = 32 * 1024, KEPT = 6 * CHUNK, POLL_MS = 400, NEAR_PX = 600, NEWLINE = 10;
const byId = (id) => document.getElementById(id);

export class LogView {
  box = byId("log");
  work = Promise.resolve();

  constructor() {
    byId("log-top").onclick = () => this.enqueue(() => this.jump(0));
    byId("log-end").onclick = () => this.enqueue(() => this.jump(null));
    byId("log-error").onclick = () => this.enqueue(() => this.open());
    byId("viewer").firstElementChild.onclick = () => this.box.scrollIntoView({ block: "nearest" });
    this.box.onscroll = () => this.tick();
    setInterval(() => this.tick(), POLL_MS);
  }

  show({ url, attempt }) {
    const chosen = url && `${url}?attempt=${attempt}`;
    if (chosen === this.chosen) return;
    this.chosen = byId("log-raw").href = chosen;
    byId("viewer").hidden = !url;
    this.enqueue(() => {
      Object.assign(this, { url, attempt, opened: false, error: null });
      return url && this.open();
    });
  }

  // One thing at a time, so that no reply lands in a window that has moved meanwhile.
  enqueue(task) {
    this.work = this.work.then(task).catch(() => {
      byId("log-state").textContent = "cannot be read just now";
    });
    return this.work;
  }

  async tick() {
    if (this.ticking || !this.url || document.hidden) return;
    this.ticking = true;
    await this.enqueue(() => (this.opened ? this.extend() : this.open()));
    this.ticking = false;
  }

  async open() {
    await this.findError();
    await this.jump(this.error);
    this.opened = true;
  }

  async findError() {
    const answer = await fetch(`${this.url}/first-error?attempt=${this.attempt}`);
    this.error = (await answer.json()).offset ?? null;
    byId("log-error").hidden = this.error === null;
  }

  // To the line that starts at `offset`, or to the end if that is null.
  async jump(offset) {
    const { bytes, start } = await this.read(offset ?? -CHUNK, CHUNK);
    const skip = offset === null && start ? wholeLinesFrom(bytes) : 0;
    this.box.replaceChildren();
    this.start = this.end = start + skip;
    this.append(bytes.subarray(skip));
    const first = this.box.firstElementChild;
    if (offset && this.start) await this.prepend();
    if (offset === null) this.box.scrollTop = this.box.scrollHeight;
    else this.box.scrollTop = (first?.offsetTop ?? 0) - this.box.clientHeight / 4;
  }

  async extend() {
    const box = this.box, below = () => box.scrollHeight - box.scrollTop - box.clientHeight;
    if (this.start > 0 && box.scrollTop < NEAR_PX) await this.prepend();
    if (below() > NEAR_PX || (this.complete && this.end >= this.size)) return;
    const caughtUp = this.end >= this.size;
    const { bytes } = await this.read(this.end, CHUNK);
    const following = caughtUp && below() < 8;
    if (following && this.size - this.end > CHUNK) await this.jump(null);
    else this.append(bytes);
    if (following) box.scrollTop = box.scrollHeight;
    if (this.complete && this.error === null && caughtUp) {
      await this.findError();
      if (following && this.error !== null) await this.jump(this.error);
    }
  }

  async read(offset, limit) {
    const answer = await fetch(`${this.url}?attempt=${this.attempt}&offset=${offset}&limit=${limit}`);
    if (!answer.ok) throw new Error(answer.statusText);
    this.size = Number(answer.headers.get("X-Log-Size"));
    this.complete = answer.headers.get("X-Log-Complete") === "true";
    const size = formatSize(this.size);
    byId("log-state").textContent = this.complete ? size : `live · ${size}`;
    const bytes = new Uint8Array(await answer.arrayBuffer());
    return { bytes, start: Number(answer.headers.get("X-Log-Offset")) };
  }

  append(bytes) {
    if (!bytes.length) return;
    this.end += bytes.length;
    const last = this.box.lastElementChild;
    // A line that was cut is painted again with its ending, unless it is endless.
    if (last && last.bytes.at(-1) !== NEWLINE && last.bytes.length < CHUNK) {
      bytes = new Uint8Array([...last.bytes, ...bytes]);
      last.remove();
    }
    const cut = bytes.lastIndexOf(NEWLINE) + 1, start = this.end - bytes.length;
    if (cut) this.box.append(this.block(bytes.subarray(0, cut), start));
    if (cut < bytes.length) this.box.append(this.block(bytes.subarray(cut), start + cut));
    this.holdingStill(() => {
      while (this.end - this.start > KEPT) this.start += drop(this.box.firstElementChild);
    });
  }

  async prepend() {
    const from = Math.max(0, this.start - CHUNK);
    const { bytes } = await this.read(from, this.start - from);
    const whole = bytes.subarray(from ? wholeLinesFrom(bytes) : 0);
    this.start -= whole.length;
    this.holdingStill(() => this.box.prepend(this.block(whole, this.start)));
    while (this.end - this.start > KEPT) this.end -= drop(this.box.lastElementChild);
  }

  // What is added or removed above the reader must not move what is being read.
  holdingStill(change) {
    const { scrollTop, scrollHeight } = this.box;
    change();
    const grown = this.box.scrollHeight - scrollHeight;
    if (grown) this.box.scrollTop = scrollTop + grown;
  }

  block(bytes, start) {
    const block = Object.assign(paint(new TextDecoder().decode(bytes)), { bytes });
    const at = (this.error ?? -1) - start;
    if (at >= 0 && at < bytes.length) {
      const line = bytes.subarray(0, at).filter((byte) => byte === NEWLINE).length;
      block.children[line].id = "first-error";
    }
    return block;
  }
}

function formatSize(bytes) {
  if (bytes < 1e3) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function wholeLinesFrom(bytes) {
  return bytes.subarray(0, -1).indexOf(NEWLINE) + 1;
}

function drop(block) {
  block.remove();
  return block.bytes.length;
}
