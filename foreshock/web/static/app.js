// The frame that the report and the live page share: tabs, a search box, and the view that the address names.

import { address, card, empty, h, masthead, show } from "dom";
import { sentence } from "format";
import { graphView } from "graph";
import { incidentsView } from "incidents";
import { keysView, keyView } from "keys";
import { healthView, modelsView, troubles } from "operations";
import { overviewView } from "overview";

// A view has `needs(parameters)`, the API's documents beyond status and models, and `draw(page, parameters)`.
const VIEWS = new Map(
  Object.entries({
    overview: overviewView,
    incidents: incidentsView,
    keys: keysView,
    key: keyView,
    graph: graphView,
    models: modelsView,
    health: healthView,
  }),
);

// Drawing again would take away what the reader is selecting or pointing at, so it waits for a while.
const HOLD = 10000;
const inUse = (content) => !getSelection().isCollapsed || content.querySelector("a:hover, svg:hover, :focus-visible");

function current() {
  const [name, query] = location.hash.slice(1).split("?");
  return [VIEWS.has(name) ? name : "overview", Object.fromEntries(new URLSearchParams(query))];
}

/** `source` has `get(route, query)`, `hasStory(key, t)`, `caption(status)` and `failed(error, frame)`. */
export function mount(source) {
  const tabs = [...VIEWS]
    .filter(([, view]) => !view.tab)
    .map(([name]) => h("a", { href: address(name) }, sentence(name)));
  const search = h("input", { type: "search", "aria-label": "Search", oninput: searched });
  const [subtitle, caption, notices, content] = [
    h("span"),
    h("div.caption"),
    h("div.notices", { role: "alert" }),
    h("div.view"),
  ];
  document.body.append(masthead(subtitle, h("nav", {}, tabs), caption), h("main", {}, notices, search, content));
  let latest = 0;
  let [drawn, drawnAt] = ["", 0];

  function searched() {
    history.replaceState(null, "", address(current()[0], { q: search.value || null }));
    refresh();
  }

  async function refresh() {
    const ticket = ++latest;
    const [name, parameters] = current();
    const view = VIEWS.get(name);
    tabs.forEach((tab) => tab.toggleAttribute("data-current", tab.hash === address(view.tab ?? name)));
    search.hidden = !view.search;
    search.placeholder = view.search ?? "";
    search.value = parameters.q ?? "";
    const needs = Object.entries({ status: {}, models: {}, ...view.needs(parameters) });
    let documents;
    try {
      documents = Object.fromEntries(
        await Promise.all(needs.map(async ([route, query]) => [route, await source.get(route, query)])),
      );
    } catch (error) {
      drawn = "";
      return ticket === latest && source.failed(error, { notices, content, caption, refresh });
    }
    if (ticket !== latest) return;
    const page = { ...source, ...documents };
    subtitle.textContent = page.status.name === "foreshock" ? "" : page.status.name;
    caption.replaceChildren(...source.caption(page.status));
    notices.replaceChildren(...troubles(page).map((text) => h("p", {}, text)));
    const signature = `${location.hash}\n${JSON.stringify(documents)}`;
    if (
      signature === drawn ||
      (drawn.startsWith(`${location.hash}\n`) && inUse(content) && Date.now() < drawnAt + HOLD)
    )
      return;
    [drawn, drawnAt] = [signature, Date.now()];
    show(
      content,
      page.status.state === "empty"
        ? card(
            "Waiting for the pipeline",
            null,
            empty("Nothing has reported to this store yet. The page fills by itself once events are streaming."),
          )
        : view.draw(page, parameters),
    );
  }

  let shown = current()[0];
  addEventListener("hashchange", async () => {
    await refresh();
    if (shown !== (shown = current()[0]) || shown !== "overview") scrollTo(0, 0);
  });
  return refresh;
}
