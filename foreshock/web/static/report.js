// The report: the API's answers are in the page, and are searched here.

import { mount } from "app";
import { folded, moment, tickTime } from "format";
import { kindName } from "incidents";

const MONTH = 30 * 86400;

/** Those that contain the text, an exact match of `nameOf` first. */
function search(items, q = "", nameOf, textOf = nameOf) {
  const wanted = folded(q);
  const exact = (item) => folded(nameOf(item)) === wanted;
  return wanted ? items.filter((item) => folded(textOf(item)).includes(wanted)).sort((a, b) => exact(b) - exact(a)) : items;
}

export function start(data) {
  const storyOf = (key, t) =>
    data.timelines.find(
      (story) => story.key === key && (t === undefined ? story.t === null : story.since <= t && t <= story.until),
    );
  const routes = {
    key: ({ name, t }) => storyOf(name, t),
    situation: ({ id }) => data.situation.find((each) => each.situation === id),
    group: ({ name }) => data.group.find((each) => each.name === name),
    keys({ q }) {
      const rows = new Map(data.keys.keys.map((row) => [row.key, row]));
      const kind = folded(q ?? "").replaceAll(" ", "_");
      const names = search(data.names, q, (name) => name, (name) => (rows.get(name)?.open.includes(kind) ? q : name));
      const keys = names.slice(0, 100).map((key) => rows.get(key) ?? { key, leftOut: true });
      return { keys, matching: q ? names.length : data.keys.matching, searched: data.names.length };
    },
    outlook: ({ q }) => ({ ...data.outlook, names: search(data.outlook.names, q, (name) => name) }),
    counts: ({ key, horizon }) => data.counts.find((each) => each.key === key && [undefined, `${each.horizon}`].includes(horizon)),
    groups({ q }) {
      const groups = search(data.groups.groups, q, (group) => group.name);
      return q ? { ...data.groups, groups, matching: groups.length, unsearched: data.groups.matching - data.groups.groups.length } : data.groups;
    },
    incidents({ q }) {
      if (!q) return data.incidents;
      const words = (each) => `${each.key} ${each.label ?? ""} ${each.kind} ${kindName(each.kind)} ${each.message} ${each.incident}`;
      const [open, resolved] = ["open", "resolved"].map((part) => search(data.incidents[part], q, (each) => each.key, words));
      const kept = data.incidents.open.length + data.incidents.resolved.length;
      return { open, resolved, matching: { open: open.length, resolved: resolved.length }, kept };
    },
    handover: ({ since, over }) => since === undefined && Object.hasOwn(data.handover, over) && data.handover[over],
  };
  mount({
    live: false,
    summary: data.summary,
    planted: data.planted,
    hasStory: (key, t) => storyOf(key, t) !== undefined,
    has: (route, name) => routes[route]({ id: name, name }) !== undefined,
    get: (route, query) => (route in routes ? routes[route](query) : data[route]),
    caption({ first, now, dated }) {
      const when = (t) => (now - first > MONTH ? tickTime(t, MONTH, dated) : moment(t, dated));
      return [first === null ? "Report" : `Report · ${when(first)} to ${when(now)}`];
    },
    failed: reportError,
  })();
}
