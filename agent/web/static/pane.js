// A window onto a log. Only the part around the reader is fetched and kept, whatever its size.

import { highlight, paint } from "./ansi.js";

const CHUNK = 32 * 1024, KEPT = 6 * CHUNK, LONGEST_LINE = 32 * CHUNK, NEAR_PX = 600, NEWLINE = 10;

export class Pane {
  constructor(box, read) {
    Object.assign(this, { box, read });
    this.reset();
    box.addEventListener("scroll", () => this.noticeScrolling());
  }

  reset() {
    this.box.replaceChildren();
    Object.assign(this, { start: 0, end: 0, size: 0, placed: 0, moved: false, pointed: null });
    this.marks = { first: null, errors: [], summaries: [] };
  }

  get below() {
    return this.box.scrollHeight - this.box.scrollTop - this.box.clientHeight;
  }

  get isAtEnd() {
    return this.end >= this.size && this.below < 8;
  }

  // Whether someone has scrolled, searched or selected, and not gone back to the end.
  get isBeingRead() {
    this.noticeScrolling();
    const selection = getSelection();
    return this.moved || (!selection.isCollapsed && this.box.contains(selection.anchorNode));
  }

  get isFollowing() {
    return this.isAtEnd && !this.isBeingRead;
  }

  // Where "next" starts: at the line that was pointed at while it is in view, else at the top.
  get here() {
    const { scrollTop, clientHeight } = this.box, offset = this.pointed ?? this.marks.first;
    const endsInView = (line) => line.offsetTop + line.offsetHeight > scrollTop;
    const line = offset !== null && this.lineAt(offset);
    if (line && endsInView(line) && line.offsetTop < scrollTop + clientHeight) return offset;
    const block = [...this.box.children].find(endsInView);
    return block ? block.starts[[...block.children].findIndex(endsInView)] - 1 : -1;
  }

  noticeScrolling() {
    if (Math.abs(this.box.scrollTop - this.placed) > 1) this.moved = !this.isAtEnd;
    this.placed = this.box.scrollTop;
  }

  scrollTo(top) {
    this.box.scrollTop = top;
    this.placed = this.box.scrollTop;
  }

  // To the line that holds `offset`, or to the end if that is null.
  async jump(offset) {
    const target = offset ?? this.size;
    if (!this.lineAt(target)) {
      const before = await this.linesBefore(target);
      this.box.replaceChildren();
      this.start = this.end = target - before.length;
      this.append(before);
    }
    const top = () => this.lineAt(target)?.offsetTop ?? this.box.scrollHeight;
    while (this.start > 0 && top() < NEAR_PX) await this.prepend();
    this.scrollTo(top());
    while (this.box.scrollHeight - top() < 2 * NEAR_PX && (await this.readOn()));
    this.scrollTo(offset === null ? this.box.scrollHeight : top() - this.box.clientHeight / 4);
    this.trim();
  }

  async extend(following) {
    if (following && this.size - this.end > CHUNK && !this.isBeingRead) return this.jump(null);
    if (this.start > 0 && this.box.scrollTop < NEAR_PX) await this.prepend();
    if (this.below < NEAR_PX) await this.readOn();
    if (following && !this.isBeingRead) this.scrollTo(this.box.scrollHeight);
    this.trim();
  }

  // Returns whether there was more.
  async readOn() {
    const limit = Math.min(this.size - this.end, CHUNK + (this.unfinished?.bytes.length ?? 0));
    const bytes = limit > 0 ? await this.read(this.end, limit) : [];
    this.append(bytes);
    return bytes.length > 0;
  }

  // A line that was cut is painted again with its ending, unless it is endless.
  get unfinished() {
    const last = this.box.lastElementChild;
    return last && last.bytes.at(-1) !== NEWLINE && last.bytes.length < LONGEST_LINE ? last : null;
  }

  append(fresh) {
    if (!fresh.length) return;
    const last = this.unfinished, known = last?.bytes ?? [];
    const bytes = new Uint8Array(known.length + fresh.length);
    bytes.set(known);
    bytes.set(fresh, known.length);
    this.end += fresh.length;
    const cut = bytes.lastIndexOf(NEWLINE) + 1, start = this.end - bytes.length;
    last?.remove();
    if (cut) this.box.append(this.block(bytes.subarray(0, cut), start));
    if (cut < bytes.length) this.box.append(this.block(bytes.subarray(cut), start + cut));
  }

  async prepend() {
    const bytes = await this.linesBefore(this.start);
    if (!bytes.length) throw new Error("The log has gone.");
    this.start -= bytes.length;
    this.holdingStill(() => this.box.prepend(this.block(bytes, this.start)));
  }

  async linesBefore(end) {
    for (let size = CHUNK; ; size *= 4) {
      const from = Math.max(0, end - size), bytes = end ? await this.read(from, end - from) : [];
      const skip = from ? bytes.subarray(0, -1).indexOf(NEWLINE) + 1 : 0;
      if (skip) return bytes.subarray(skip);
      if (!from || size >= LONGEST_LINE) return bytes;
    }
  }

  // Only what is far from the reader goes.
  trim() {
    const box = this.box, isFull = () => this.end - this.start > KEPT;
    while (isFull() && box.firstElementChild.offsetHeight < box.scrollTop - 2 * NEAR_PX) {
      this.holdingStill(() => (this.start += drop(box.firstElementChild)));
    }
    while (isFull() && box.lastElementChild.offsetHeight < this.below - 2 * NEAR_PX) {
      this.end -= drop(box.lastElementChild);
    }
  }

  // What is added or removed above the reader must not move what is being read.
  holdingStill(change) {
    this.noticeScrolling();
    const { scrollTop, scrollHeight } = this.box;
    change();
    this.scrollTo(scrollTop + this.box.scrollHeight - scrollHeight);
  }

  block(bytes, start) {
    const starts = [start];
    for (let at = 0; (at = bytes.indexOf(NEWLINE, at) + 1) && at < bytes.length; ) starts.push(start + at);
    const block = Object.assign(paint(new TextDecoder().decode(bytes), formatSize), { bytes, starts });
    this.colour(block);
    return block;
  }

  // The daemon says which lines are errors.
  mark(marks) {
    this.marks = marks;
    this.box.querySelector("#first-error")?.removeAttribute("id");
    for (const block of this.box.children) this.colour(block);
  }

  colour(block) {
    const { first, errors, summaries } = this.marks;
    for (const offset of [...errors, ...summaries]) lineIn(block, offset)?.classList.add("bad");
    if (first !== null) lineIn(block, first)?.setAttribute("id", "first-error");
  }

  point(offset, text) {
    const line = this.lineAt(offset);
    this.pointed = offset;
    this.box.querySelector(".current")?.classList.remove("current");
    line?.classList.add("current");
    const found = line && highlight(line, text);
    if (!found) return;
    const down = found.getBoundingClientRect().top - this.box.getBoundingClientRect().top;
    this.scrollTo(this.box.scrollTop + down - this.box.clientHeight / 4);
  }

  lineAt(offset) {
    return [...this.box.children].map((block) => lineIn(block, offset)).find(Boolean);
  }
}

export function formatSize(bytes) {
  if (bytes < 1e3) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function lineIn({ starts, bytes, children }, offset) {
  if (offset < starts[0] || offset >= starts[0] + bytes.length) return undefined;
  return children[starts.findLastIndex((start) => start <= offset)];
}

function drop(block) {
  block.remove();
  return block.bytes.length;
}
