// Elements for text. A string only ever becomes a text node, so no trace can write markup.
"use strict";

const FOLD = {
  result: { characters: 200, lines: 4 },
  reasoning: { characters: 280, lines: 4 },
  prose: { characters: 800, lines: 12 },
};
const LEAST_TO_FOLD = 80; // characters

// make("p.note", "text", child): empty children are left out, and lists are flattened.
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

// Long text as its beginning, which unfolds to the whole.
function folded(text, limit, layOut = (same) => same) {
  const start = beginning(text, limit);
  if (text.length - start.length < LEAST_TO_FOLD) return make("div.text", text);
  return fold(text, `${start.trimEnd()}… `, make("div.text", layOut(text)));
}

// Text with the place [start, end] highlighted. If it is long, it is folded to the lines around that place.
function foldedAround(text, [start, end], limit) {
  const excerpt = (from, to) => [text.slice(from, start), make("mark", text.slice(start, Math.min(end, to))), text.slice(end, to)];
  const whole = make("div.text", excerpt(0, text.length));
  const linesBefore = text.slice(Math.max(0, start - limit.characters / 4), start).split("\n").slice(-3).join("\n");
  const from = start - linesBefore.length;
  const to = from + beginning(text.slice(from), limit).length;
  if (text.length - (to - from) < LEAST_TO_FOLD) return whole;
  return fold(text, [from > 0 && "…", excerpt(from, to), to < text.length ? "… " : " "], whole);
}

const beginning = (text, limit) => text.slice(0, limit.characters).split("\n").slice(0, limit.lines).join("\n");

function fold(text, preview, whole) {
  const size = make("span.more", `${text.length.toLocaleString("en")} characters`);
  return make("details.fold", make("summary", make("span.text.preview", preview), size), whole);
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

// Printed output arrives as one JSON string, and reads better without its escapes.
function unquoted(text) {
  return (text.startsWith('"') && parsed(text)) || text;
}

// Works on the tokens, since parsing and writing again would round large numbers.
function indented(text) {
  if (text.length > 200000 || typeof parsed(text) !== "object") return text;
  let depth = 0;
  const newline = (change) => `\n${"  ".repeat(Math.min((depth += change), 20))}`;
  return text.replace(/"(?:[^"\\]|\\.)*"|\[\]|\{\}|[[\]{},:]|\s+/g, (token) => {
    if (token === "{" || token === "[") return token + newline(1);
    if (token === "}" || token === "]") return newline(-1) + token;
    return token === "," ? token + newline(0) : token === ":" ? ": " : token.trim();
  });
}

function pairs(entries, selector = "dl.pairs") {
  return make(selector, entries.map(([name, value]) => [make("dt", name), make("dd", value)]));
}
