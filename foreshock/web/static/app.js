// The frame that the report and the live page share: tabs, a search box, and the view that the address names.

import { actionsView } from "action_list";
import { address, card, empty, h, masthead, show } from "dom";
import { sentence } from "format";
import { forecastsView } from "forecasts";
import { graphView } from "graph";
import { groupsView, groupView } from "groups";
import { handoverView } from "handover";
import { incidentsView } from "incidents";
import { keyView } from "key";
import { keysView } from "keys";
import { healthView, modelsView, troubles } from "operations";
import { overviewView } from "overview";
import { situationsView, situationView } from "situations";

// A view has `needs(parameters)`, the API's documents beyond status and models, and `draw(page, parameters)`.
const VIEWS = new Map(
  Object.entries({
    overview: overviewView,
    situations: situationsView,
    situation: situationView,
    incidents: incidentsView,
    groups: groupsView,
    group: groupView,
    keys: keysView,
    key: keyView,
    handover: handoverView,
    actions: actionsView,
    forecasts: forecastsView,
    graph: graphView,
    models: modelsView,
    health: healthView,
  }),
);

// Drawing again would take away what the reader is selecting or pointing at, so it waits for a while. It waits for typing.
const HOLD = 10000;
const inUse = (content) => !getSelection().isCollapsed || content.querySelector("a:hover, button:hover, svg:hover, select:focus");

function current() {
  const [name, query] = location.hash.slice(1).split("?");
  return [VIEWS.has(name) ? name : "overview", Object.fromEntries(new URLSearchParams(query))];
}

/** `source` has `get(route, query)`, `hasStory(key, t)`, `has(route, name)`, `caption(status)` and `failed(error, frame)`. */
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
    history.replaceState(null, "", address(current()[0], { ...current()[1], q: search.value || null }));
    refresh();
  }

  async function refresh() {
    const ticket = ++latest;
    const [name, parameters] = current();
    const view = VIEWS.get(name);
    tabs.forEach((tab) => tab.toggleAttribute("data-current", tab.hash === address(view.tab ?? name)));
    search.hidden ||= !view.search;
    search.placeholder = view.search ?? "";
    search.value = parameters.q ?? "";
    const needs = Object.entries({ status: {}, models: {}, ...view.needs(parameters) });
    let documents;
    try {
      documents = Object.fromEntries(
        await Promise.all(needs.map(async ([route, query]) => [route, await source.get(route, query)])),
      );
    } catch (error) {
      if (ticket !== latest) return;
      // What was drawn for another address must not pass for this one.
      const same = drawn.startsWith(`${location.hash}\n`);
      drawn = same ? `${location.hash}\n` : "";
      content.classList.toggle("outdated", same);
      return source.failed(error, { notices, content, caption, refresh, same });
    }
    if (ticket !== latest) return;
    content.classList.remove("outdated");
    const page = { ...source, ...documents, refresh: () => ((drawn = ""), refresh()) };
    search.hidden = !view.search || view.searchable?.(page) === false;
    subtitle.textContent = page.status.name === "foreshock" ? "" : page.status.name;
    caption.replaceChildren(...source.caption(page.status));
    notices.replaceChildren(...troubles(page).map((text) => h("p", {}, text)));
    const signature = `${location.hash}\n${JSON.stringify(documents)}`;
    const held = (inUse(content) && Date.now() < drawnAt + HOLD) || content.querySelector("input:focus");
    if (signature === drawn || (drawn.startsWith(`${location.hash}\n`) && held)) return;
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

  const subject = ([name, { id, name: named, label }] = current()) => JSON.stringify([name, id, named, label]);
  let shown = subject();
  addEventListener("hashchange", async () => {
    await refresh();
    if (shown !== (shown = subject())) scrollTo(0, 0);
  });
  return refresh;
}
