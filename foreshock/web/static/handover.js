// The handover: what paged in a stretch of time, what was done about it, what is open, and what else was unusual.

import { actionList, whenAndWhy } from "action_list";
import { address, card, cutNote, dialog, empty, h } from "dom";
import { count, moment, plural, sentence } from "format";
import { incidentList } from "incidents";
import { situationList } from "situations";

const STRETCHES = { "8h": "8 h", "12h": "12 h", "1d": "a day", "7d": "a week" };

function stretchForm({ since, until, dated }) {
  const field = (text, name, t) =>
    h("label", {}, text, h("input", {
      name, required: "", type: dated ? "datetime-local" : "number", step: dated ? 1 : "any",
      value: dated ? new Date(1000 * t).toISOString().slice(0, 19) : Math.floor(t),
    }));
  const onsubmit = (event) => {
    event.preventDefault();
    const seconds = ([name, value]) => [name, dated ? Date.parse(`${value}Z`) / 1000 : value];
    location.hash = address("handover", Object.fromEntries([...new FormData(event.target)].map(seconds)));
  };
  return h("form.stretch", { onsubmit }, field(dated ? "From (UTC)" : "From (s)", "since", since), field("Until", "until", Math.ceil(until)), h("button", {}, "Show"));
}

function showMarkdown({ markdown }) {
  const text = h("textarea", { readonly: "", rows: 16, "aria-label": "Markdown" }, markdown);
  dialog("The handover as Markdown", null, text);
  text.select();
  text.scrollTop = 0;
}

const done = (situation) =>
  h("ul.done", {}, situation.done.map((action) =>
    h("li", {}, h("b", {}, sentence(action.action)), action.about !== situation.situation && " one of its incidents", " ", whenAndWhy(action))));

export const handoverView = {
  needs: ({ since, until, over = "12h" }) => ({ handover: { since, until, over } }),
  draw(page, { since, over = since === undefined && "12h" }) {
    const { handover } = page;
    if (!handover) return card("Handover", null, empty(page.live ? "No event has come yet." : "The report does not hold this stretch. `foreshock handover` prints any."));
    const { open, ended, mutes, unpaged, dated } = handover;
    const choices = Object.entries(STRETCHES).map(([each, text]) => h("a", { href: address("handover", { over: each }), "aria-current": each === over }, text));
    const section = (title, aside, total, listed, draw, advice) =>
      card(title, aside, total ? draw(listed) : empty("None."), cutNote(listed.length, total, advice));
    const pages = (title, { total, situations }) =>
      section(title, "earliest first", total, situations, (listed) => situationList(page, listed, done), "These are the worst and widest.");
    return [
      h("section.verdict", { class: open.total ? "warn" : "good" },
        h("h1", {}, `${plural(handover.pages, "page")} in this time, and ${count(open.total)} open at its end`),
        h("p", {}, `From ${moment(handover.since, dated)} to ${moment(handover.until, dated)}${dated ? " UTC" : ""}.`,
          handover.known_since !== null && ` The store no longer holds the pages that ended before ${moment(handover.known_since, dated)}.`)),
      h("div.tools", {}, h("div.choices", {}, choices), page.live && stretchForm(handover), h("button", { onclick: () => showMarkdown(handover) }, "As Markdown")),
      pages("Still open", open),
      pages("Paged, and ended", ended),
      section("Muted", null, mutes.total, mutes.actions, (listed) => actionList(page, listed), "Actions has them all."),
      section("Unusual, but did not page", "strongest first", unpaged.total, unpaged.incidents, (listed) => incidentList(page, listed, 0), "Incidents has the others."),
    ];
  },
};
