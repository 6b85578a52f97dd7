// Incidents with their explanations.

import { verdictControls } from "actions";
import { address, card, cutNote, empty, h } from "dom";
import { count, duration, figure, folded, moment, percent, plural } from "format";
import { quoted } from "lines";

const LIKELY_ROOT = 0.3;

export const kindName = (kind) => kind.replace("_", " ");
export const kindBadge = (kind) => h("span.badge", { class: kind }, kindName(kind));
export const kindBadges = (kinds) => [...new Set(kinds)].map(kindBadge);

/** A report holds the timelines of some keys only. */
export const keyLink = (page, key, t, incident) =>
  page.hasStory(key, t) ? h("a.key", { href: address("key", { name: key, t, incident }) }, key) : h("span.key", {}, key);

export const groupName = (name) => (name === "*" ? "The whole fleet" : name);
export const groupLink = (page, name) =>
  h(page.has("group", name) ? "a.key" : "span.key", { href: address("group", { name }) }, groupName(name));
export const severityBadge = (severity) => severity && h("span.badge", { class: severity }, severity);

/** What the key table says of a key has no age. */
const earlier = (event, t) =>
  event.label.endsWith(" in the key table") ? "" : t > event.t ? ` · ${duration(t - event.t)} before` : " · at that instant";

export const causes = (because, t) =>
  because
    .slice(0, 3)
    .map((cause) => h("span.chip", {}, h("b", {}, cause.label), earlier(cause, t), `, ×${figure(cause.ratio, 2)}`));

function strength({ kind, score }) {
  if (kind === "source_stalled") return null;
  const [title, value, unit] =
    kind === "risk"
      ? ["The highest risk that it reached", percent(1 - 10 ** -score), "risk"]
      : ["Peak score: evidence that scores 4 comes once in 10,000 events, and each point more is ten times rarer", score.toFixed(1), "score"];
  return h("div.score", { title }, h("b", {}, value), h("small", {}, unit));
}

function incidentRow(page, incident, unfolded) {
  const { kind, key, t, resolved, message } = incident;
  const { now, dated } = page.status;
  const named = key && [key, `'${key}'`].find((name) => message.startsWith(`${name} `));
  const roots = incident.roots
    .slice(0, 1)
    .filter((root) => root.t < t && root.share >= LIKELY_ROOT)
    .map((root) =>
      h("span.chip.root", {}, "likely root ", h("b", {}, root.label), earlier(root, t), `, ${percent(root.share)}`),
    );
  const reasons = [...roots, ...causes(incident.because, t)];
  return h(
    "li.incident",
    { class: kind },
    h("div", {}, kindBadge(kind), incident.severity !== "warning" && severityBadge(incident.severity)),
    h(
      "div.what",
      {},
      h("p", {}, ...(key && !incident.group ? [keyLink(page, key, t, incident.incident), named ? message.slice(named.length) : ` ${message}`] : [message])),
      reasons.length > 0 && h("div.chips", {}, reasons),
      quoted(incident, page.status, unfolded),
      h(
        "small",
        {},
        resolved === null
          ? h("b.open", {}, `open for ${duration(Math.max(now - t, 0))}`)
          : `lasted ${duration(resolved - t)}`,
        ` · ${moment(t, dated)} `,
        incident.group && [groupLink(page, incident.group), " "],
        incident.situation && incident.situation !== page.situation?.situation && page.has("situation", incident.situation) &&
          ["· ", h("a", { href: address("situation", { id: incident.situation }) }, "its situation"), " "],
        verdictControls(page, incident, resolved === null),
      ),
    ),
    strength(incident),
  );
}

/** The first few show all their lines, and the others one each. */
export const incidentList = (page, incidents, unfolded = 1) =>
  h(
    "ul.incidents",
    {},
    incidents.map((incident, place) => incidentRow(page, incident, place < unfolded)),
  );

export const firedInAll = (status) => Object.values(status.fired).reduce((sum, n) => sum + n, 0);
export const strongestFirst = (incidents) => incidents.toSorted((a, b) => b.score - a.score);
export const latestFirst = (incidents) => incidents.toSorted((a, b) => b.t - a.t);

const SHOWN = 100;

export const incidentsView = {
  needs: ({ q }) => ({ incidents: { q } }),
  search: "Filter by key, label or kind",
  draw(page, { q = "", order = page.live ? "latest" : "strongest" }) {
    const { open, resolved, matching, kept } = page.incidents;
    const exactFirst = (all) => all.toSorted((a, b) => (folded(b.key) === folded(q)) - (folded(a.key) === folded(q)));
    const orders = h(
      "div.choices",
      {},
      ["latest", "strongest"].map((name) =>
        h("a", { href: address("incidents", { q: q || null, order: name }), "aria-current": name === order }, name),
      ),
    );
    const fired = firedInAll(page.status);
    const section = (title, aside, incidents, total) =>
      card(
        title,
        aside,
        incidents.length ? incidentList(page, (q ? exactFirst(incidents) : incidents).slice(0, SHOWN)) : empty(q ? "None matches." : "None."),
        cutNote(Math.min(incidents.length, SHOWN), total, "Search to find others."),
      );
    return [
      section(page.status.state === "finished" ? "Open at the end" : "Open", "strongest first", open, matching.open),
      section("Resolved", orders, (order === "latest" ? latestFirst : strongestFirst)(resolved), matching.resolved),
      kept < fired && h("p.note", {}, `${count(kept)} of ${plural(fired, "incident")} can be searched here. The alert records have them all.`),
    ];
  },
};
