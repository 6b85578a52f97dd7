// All that has been acknowledged, dismissed and muted.

import { undoButton } from "actions";
import { address, card, cutNote, empty, h } from "dom";
import { duration, folded, moment } from "format";

const SHOWN = 200;
const TONES = { acknowledged: "good", dismissed: "quiet", muted: "warn" };

/** When it was done, by the wall clock, and why. */
export const whenAndWhy = ({ made, reason }) => [made !== null && `${moment(made)} UTC`, reason ? [made !== null && " · ", h("q", {}, reason)] : null];

function what(page, action) {
  const { about, message, subject, start, length, every } = action;
  if (about) {
    const href = about !== action.page ? address("incidents", { q: about }) : page.has("situation", about) && address("situation", { id: about });
    return h(href ? "a" : "span", { href }, message ?? subject);
  }
  const stops = [action.stops_alerts && "alerts", action.stops_learning && "learning"].filter(Boolean).join(" and ");
  return [h("b", {}, subject), `: stops ${stops} for ${duration(length)} from ${moment(start, page.status.dated)}`, every && `, every ${duration(every)}`];
}

export const actionList = (page, actions) =>
  h("ul.incidents", {}, actions.map((action) =>
    h("li.incident.action", {},
      h("div", {}, h("span.badge", { class: TONES[action.action] }, action.action)),
      h("div.what", {}, h("p", {}, what(page, action)), h("small", {}, h("code", {}, action.id), " · ", whenAndWhy(action))),
      h("div", {}, undoButton(page, [action.id], action.state === "over" ? "Remove" : "Undo")))));

export const actionsView = {
  needs: () => ({ actions: {} }),
  search: "Filter by key, id or reason",
  draw(page, { q = "" }) {
    const words = ({ id, action, subject, message, reason }) => folded([id, action, subject, message, reason].join(" "));
    const matching = page.actions.actions.filter((action) => words(action).includes(folded(q)));
    const section = (state, title, aside) => {
      const actions = matching.filter((action) => action.state === state);
      return (actions.length > 0 || state === "in force") &&
        card(title, aside, actions.length ? actionList(page, actions.slice(0, SHOWN)) : empty(q ? "None matches." : "Nothing is acknowledged, dismissed or muted."),
          cutNote(Math.min(actions.length, SHOWN), actions.length, "Search to find others."));
    };
    return [
      section("in force", "In force", page.canAct ? "latest first" : "`foreshock mute remove ID` undoes one"),
      section("to come", "Mutes to come", "by the log's time"),
      section("over", "Mutes that are over", "one that stops learning keeps its time out of retraining"),
    ];
  },
};
