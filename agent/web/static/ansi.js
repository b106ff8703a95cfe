// Terminal output as elements. It only ever becomes text nodes, never markup.

const ESCAPE = /\x1b\[([0-9;?]*)([@-~])|\x1b\][^\x07\x1b]*(?:\x07|\x1b\\)?|\x1b.?/g;
const PALETTE = [
  "#7d8799", "#ff7b72", "#56d364", "#e3b341", "#79b8ff", "#d2a8ff", "#56d4dd", "#d5dae3",
  "#8f99ab", "#ffa198", "#7ee787", "#f2cc60", "#a5d6ff", "#e2c5ff", "#b3f0ff", "#ffffff",
];

const LONG = 2000, FOLDED = 300; // characters

// One child for each line. A very long one, mostly a command, is folded until it is asked for.
export function paint(text, formatSize) {
  const block = document.createElement("div");
  let style = {};
  for (const raw of text.replace(/\n$/, "").split("\n")) {
    const line = block.appendChild(document.createElement("div"));
    const shown = raw.replace(/\r$/, "").split("\r").findLast(Boolean) ?? ""; // progress bars overwrite themselves
    if (shown.length <= LONG) style = fill(line, shown, style);
    else {
      const start = { ...style };
      fill(line, shown.slice(0, FOLDED), { ...start });
      const button = line.appendChild(document.createElement("button"));
      button.textContent = `Show all ${formatSize(shown.length)}`;
      button.onclick = () => (line.replaceChildren(), fill(line, shown, start));
      style = {};
    }
    // Compilers print no colours into a pipe. Which lines are errors, the daemon says.
    if (shown.startsWith("$ ")) line.className = "command";
    else if (/(^|\s)(warning:|CMake Warning)/.test(line.textContent)) line.className = "odd";
  }
  return block;
}

// Marks the text in that line, and nothing else. Returns its range.
export function highlight(line, text) {
  CSS.highlights?.delete("match");
  if (!text) return null;
  const find = () => line.textContent.toLowerCase().indexOf(text.toLowerCase());
  if (find() < 0) line.querySelector("button")?.click();
  const from = find(), range = new Range();
  if (from < 0) return null;
  let passed = 0;
  for (const { firstChild: node } of line.children) {
    if (passed <= from) range.setStart(node, Math.min(from - passed, node.length));
    if (passed < from + text.length) range.setEnd(node, Math.min(from + text.length - passed, node.length));
    passed += node.length;
  }
  CSS.highlights?.set("match", new Highlight(range));
  return range;
}

function fill(line, text, style) {
  let from = 0;
  for (const match of text.matchAll(ESCAPE)) {
    write(line, text.slice(from, match.index), style);
    if (match[2] === "m") style = restyle(style, match[1].split(";").map(Number));
    from = match.index + match[0].length;
  }
  write(line, text.slice(from), style);
  return style;
}

function write(line, text, style) {
  if (!text) return;
  const span = line.appendChild(document.createElement("span"));
  Object.assign(span.style, style);
  span.textContent = text;
}

function restyle(style, codes) {
  while (codes.length) {
    const code = codes.shift();
    if (code === 0) style = {};
    else if (code === 1 || code === 22) style.fontWeight = code === 1 ? "bold" : "";
    else if (code === 4 || code === 24) style.textDecoration = code === 4 ? "underline" : "";
    else if (code >= 30 && code <= 37) style.color = PALETTE[code - 30];
    else if (code >= 90 && code <= 97) style.color = PALETTE[code - 82];
    else if (code === 38) style.color = extended(codes);
    else if (code === 48) extended(codes); // backgrounds could hide text
    else if (code === 39) style.color = "";
  }
  return style;
}

function extended(codes) {
  if (codes.shift() === 2) return `rgb(${codes.splice(0, 3)})`;
  const index = codes.shift();
  if (index < 16) return PALETTE[index];
  if (index >= 232) return `rgb(${Array(3).fill(8 + 10 * (index - 232))})`;
  return `rgb(${[36, 6, 1].map((place) => 51 * (Math.floor((index - 16) / place) % 6))})`;
}
