// How a searched phrase is matched, in the overview and on a scenario's page.
"use strict";

// What may stand between two words. So `"cabin": "business"` also finds `cabin="business"`, and the page's spelling.
const GAP = /[\s"'\\:=,(){}[\]]+/;

// Null for an empty phrase.
function phrasePattern(text = "") {
  const phrase = text.trim();
  if (!phrase) return null;
  const words = phrase.split(GAP).filter(Boolean);
  const literal = (word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&");
  return new RegExp(words.length ? words.map(literal).join(GAP.source) : literal(phrase), "gi");
}

const holds = (text, pattern) => text.search(pattern) >= 0;

// A result is often JSON, in which "café" may be written with an escape.
function unescaped(text) {
  return text.replace(/\\u([0-9a-f]{4})|\\(["\\/])/gi, (_, code, sign) => sign ?? String.fromCharCode(parseInt(code, 16)));
}
