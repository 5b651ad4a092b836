// Keeps the overview's filter in a scenario page's links: back to the grid, and to the previous and next scenario.
"use strict";

if (location.search) {
  const here = Number(byId("all").dataset.scenario);
  byId("all").hash = location.search.slice(1);
  withTexts(FILTER, () => {
    const found = CATALOGUE.map((_, number) => match(number, FILTER));
    const neighbours = { prev: found.slice(0, here).findLast(Boolean), next: found.slice(here + 1).find(Boolean) };
    for (const link of all("nav [rel]")) {
      if (neighbours[link.rel]) link.href = linkTo(neighbours[link.rel], FILTER);
      else link.removeAttribute("href");
    }
    const place = found.slice(0, here + 1).filter(Boolean).length;
    byId("place").textContent = found[here] ? `${place} of ${found.filter(Boolean).length} in the filter` : "";
  });
}
