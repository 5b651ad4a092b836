// Keeps the reader's place and open folds while the page changes. A block's `data-place` names it in any pair of runs.
"use strict";

const byId = (id) => document.getElementById(id);
const all = (selector) => [...document.querySelectorAll(selector)];
const topOf = (element) => element.getBoundingClientRect().top;
const isFolded = (element) => element.matches("details:not([open]) > .step");
const openFolds = new Map(); // by the name of each fold that has been on the page: whether it is open

function isInView(element) {
  const edge = byId("pickers").getBoundingClientRect().bottom;
  return !isFolded(element) && element.getBoundingClientRect().bottom > edge && topOf(element) < innerHeight;
}

// Each fold of the runs, with a name that is the same after the page is drawn again.
function namedFolds() {
  return all("[data-place]").flatMap((block) => {
    const own = block.matches(".loop") ? [block] : [...block.querySelectorAll("details")];
    return own.map((fold, n) => [`${block.dataset.place} ${n}`, fold]);
  });
}

// Draws the page again. A fold that is new opens only if `opensByDefault` is set.
function keepingFolds(draw, opensByDefault) {
  for (const [name, fold] of namedFolds()) openFolds.set(name, fold.open);
  draw();
  for (const [name, fold] of namedFolds()) fold.open = openFolds.get(name) ?? (opensByDefault && !fold.matches(".record"));
}

function setAllFolds(isOpen) {
  openFolds.clear();
  for (const fold of all("#turns details")) fold.open = isOpen;
}

// Keeps what the reader is looking at in its place, while the page grows or shrinks around it.
function inPlace(change) {
  const edge = byId("pickers").getBoundingClientRect().bottom;
  const focused = document.activeElement.dataset.place;
  const rank = (block) => (block.dataset.place === focused ? 0 : topOf(block) >= edge ? 1 : 2);
  const inView = all("[data-place]").filter(isInView).sort((one, other) => rank(one) - rank(other));
  const tops = inView.map((block) => [block.dataset.place, topOf(block)]);
  change();

  const blocks = new Map(all("[data-place]").map((block) => [block.dataset.place, block]));
  blocks.get(focused)?.focus({ preventScroll: true });
  const [place, top] = tops.find(([name]) => blocks.has(name)) ?? [];
  const held = blocks.get(place);
  if (held) scrollBy(0, topOf(isFolded(held) ? held.parentElement : held) - top);
}
