// The places in two runs that the overview's filter asks for: which they are, and how they are highlighted.
"use strict";

const FILTER = Object.fromEntries(new URLSearchParams(location.search));
const PATTERN = phrasePattern(FILTER.text);

const holdsPhrase = (text) => PATTERN !== null && holds(unescaped(text), PATTERN);

// The filters that a call meets, and those that its result meets, by their names.
function filtersMet(call, result) {
  const met = (tests) => Object.keys(tests).filter((name) => tests[name]);
  const ofCall = call && {
    text: holdsPhrase([call.name, ...call.arguments.map(([name, value]) => `${name} ${value}`)].join("\n")),
    tool: [call.name, ...call.codeCalls].includes(FILTER.tool),
    error: FILTER.error_in === call.name && result?.isError,
    signal: (FILTER.signal === "unknown tool" && call.isUnknown) || (FILTER.signal === "unparsable arguments" && call.isBroken),
  };
  const ofResult = result && { text: holdsPhrase(result.text), signal: FILTER.signal === "tool error" && result.isError };
  return [met(ofCall ?? {}), met(ofResult ?? {})];
}

// Gives the test for a call and its result. They are hits if no others in the run meet more filters. The phrase breaks a tie.
function hitFinder(run) {
  const weight = (met) => new Set(met.flat()).size + 0.5 * met.flat().includes("text");
  const exchanges = (run.trace?.turns ?? []).flatMap((turn) => turn.steps).flatMap(exchangesOf);
  const most = exchanges.reduce((best, exchange) => Math.max(best, weight(filtersMet(...exchange))), 0);
  return (call, result) => {
    const met = filtersMet(call, result);
    return met.map((names) => names.length > 0 && weight(met) === most);
  };
}

// Each call of a step with its result. Either may be missing.
function exchangesOf(step) {
  if (!step.calls) return [[undefined, step]];
  return Array.from({ length: Math.max(step.calls.length, step.results.length) }, (_, n) => [step.calls[n], step.results[n]]);
}

const isLoopHit = () => FILTER.signal === "loop" || FILTER.failure === "loop";

function isStepHit(step, run) {
  const isLast = () => step === run.trace.turns.flatMap((turn) => turn.steps).findLast((each) => each.calls);
  return FILTER.signal === "no final answer" && run.signals.includes(FILTER.signal) && isLast();
}

// Marks an element as a hit, if it is one, and returns it.
function asHit(element, isHit) {
  if (isHit) element.classList.add("hit");
  return element;
}

// The ranges of the searched phrase in the whole text of an element. A phrase may span a name and its value.
function phraseRanges(element) {
  if (PATTERN === null) return [];
  const walker = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  const pieces = [];
  let text = "";
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (node.parentElement.closest(".fold > summary, .label, .tag")) continue;
    if (pieces.at(-1)?.node.parentElement.closest(".text, dt, code") !== node.parentElement.closest(".text, dt, code")) text += " ";
    pieces.push({ node, start: text.length });
    text += node.data;
  }
  return [...text.matchAll(PATTERN)].map((found) => {
    const end = found.index + found[0].length;
    const first = pieces.findLast(({ start }) => start <= found.index) ?? pieces[0];
    const last = pieces.findLast(({ start }) => start < end) ?? first;
    const offset = ({ node, start }, position) => Math.min(Math.max(position - start, 0), node.length);
    const range = new Range();
    range.setStart(first.node, offset(first, found.index));
    range.setEnd(last.node, offset(last, end));
    return range;
  });
}

function highlightPhrase(hits) {
  if (!CSS.highlights) return; // an older browser still frames each hit
  const highlight = new Highlight();
  for (const range of hits.flatMap(phraseRanges)) highlight.add(range);
  CSS.highlights.set("phrase", highlight);
}

// Unfolds a hit, and brings its phrase, or else its top, to the upper part of the window.
function revealHit(hit) {
  for (const earlier of document.querySelectorAll(".hit.current")) earlier.classList.remove("current");
  hit.classList.add("current");
  for (const fold of [hit.parentElement.closest("details.loop"), ...hit.querySelectorAll("details.fold")]) {
    if (fold && !hit.matches(".loop")) fold.open = true;
  }
  hit.closest(".step[id]")?.focus({ preventScroll: true });
  const place = phraseRanges(hit)[0] ?? hit;
  scrollBy(0, place.getBoundingClientRect().top - innerHeight / 3);
}
