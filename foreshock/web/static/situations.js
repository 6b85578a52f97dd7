// Situations: what is open, and how one of them began and spread.

import { verdictControls } from "actions";
import { address, card, cutNote, empty, fitted, h, svg, tile } from "dom";
import { count, duration, figure, moment, percent, plural, shortener } from "format";
import { groupLink, incidentList, keyLink, kindName, severityBadge } from "incidents";
import { quoted } from "lines";
import { legend, plot, timeAxis } from "plot";

const [ROW, NODE_ROW, LISTED, LABELS] = [18, 36, 50, 12];
const isOpen = (situation) => situation.status !== "resolved";

function lasting(situation, { now, dated }) {
  const since = ` · since ${moment(situation.since, dated)} `;
  return isOpen(situation)
    ? [h("b.open", {}, `open for ${duration(Math.max(now - situation.since, 0))}`), since]
    : [`ended ${duration(situation.t - situation.since)} after its first alert`, since];
}

const situationLink = (page, id, text) => (page.has("situation", id) ? h("a", { href: address("situation", { id }) }, text) : text);

/** Where to go on from a situation. A runbook is the user's text, and is a link only if it is a web address. */
const leads = (page, { joined, runbook, logs }) => [
  joined && ["· joined ", situationLink(page, joined, joined.slice(0, 8)), " "],
  runbook && ["· ", /^https?:\/\//i.test(runbook) ? h("a", { href: runbook, target: "_blank", rel: "noopener noreferrer" }, "Runbook") : `runbook: ${runbook}`, " "],
  logs && ["· ", h("a", { href: logs, target: "_blank", rel: "noopener noreferrer" }, "Logs"), " "],
];

const pages = (n) => (n < 10 ? figure(n, 2) : count(n));

/** There is no budget until a model serves. */
export function budgetTile({ budget }) {
  if (!budget?.allowed_a_day) return null;
  return tile("Pages", count(budget.pages), `budget: ${count(budget.budgeted)} of ${pages(budget.allowed)} spent`);
}

function budgetNote({ budget }) {
  if (!budget?.allowed_a_day) return null;
  const free = budget.pages - budget.budgeted;
  return h("p.note", {},
    `The budget of ${pages(budget.allowed_a_day)} a day has allowed ${pages(budget.allowed)} so far, and ${plural(budget.budgeted, "page has", "pages have")} counted against it.`,
    free > 0 && ` ${plural(free, "more page has", "more pages have")} not: rules, errors, risks, overwhelming evidence and acknowledged pages are free.`);
}

export const situationList = (page, situations, more = () => null) =>
  h("ul.incidents", {}, situations.map((each) =>
    h("li.incident.situation", {},
      h("div", {}, severityBadge(each.severity)),
      h("div.what", {},
        h("p", {}, situationLink(page, each.situation, each.message)),
        quoted(each, page.status, false),
        h("small", {}, lasting(each, page.status), leads(page, each), verdictControls(page, each, isOpen(each))),
        more(each)),
      each.size > 0 && h("div.score", {}, h("b", {}, count(each.size)), h("small", {}, each.size === 1 ? "key" : "keys")))));

export const situationsView = {
  needs: () => ({ situations: {} }),
  draw(page) {
    const { open, resolved } = page.situations;
    const section = (title, aside, situations) =>
      card(title, aside, situations.length ? situationList(page, situations) : empty("None."),
        situations.length >= 100 && h("p.note", {}, "The latest 100 are shown. The situation records have them all."));
    return [budgetNote(page.situations), section(page.status.state === "finished" ? "Open at the end" : "Open", "worst first", open), section("Resolved", "latest first", resolved)];
  },
};

/** A link to a key's story, where there is one. */
const linked = (page, key, t, incident, ...content) =>
  svg(page.hasStory(key, t) ? "a" : "g", { href: address("key", { name: key, t, incident }) }, ...content);

function drawOnsets(page, { members, incidents }, end, width) {
  const above = members.length * ROW + 4;
  const left = Math.min(24 + 7 * Math.max(...members.map(({ key }) => key.length)), width > 600 ? 300 : 0.45 * width);
  const short = shortener(members.map(({ key }) => key), Math.floor((left - 16) / 7));
  // An onset long before any alert would squeeze all else into a corner, so it is only pointed to.
  const alerted = Math.min(end - 1, ...incidents.map(({ t }) => t));
  const onsets = members.map(({ onset }) => onset).filter((onset) => onset >= alerted - (end - alerted));
  const start = Math.min(alerted, ...onsets);
  const { root, x, right } = plot({ width, height: 34, left, x: timeAxis(start, end, page.status.dated), y: { max: 1, format: () => "" } });
  root.setAttribute("height", 34 + above);
  root.setAttribute("viewBox", `0 ${-above} ${width} ${34 + above}`);
  members.forEach(({ key, onset }, index) => {
    const [middle, own] = [-above + (index + 0.5) * ROW, incidents.filter((each) => each.key === key && !each.group)];
    const bar = ({ kind, t, resolved, message, incident }) =>
      linked(page, key, t, incident,
        svg("rect.bar", { class: kind, x: x(t), y: middle - 5, height: 10, rx: 2, width: Math.max(x(Math.min(resolved ?? end, end)) - x(t), 3) }, svg("title", {}, message)));
    root.append(
      svg("line.grid", { x1: left, x2: right, y1: middle, y2: middle }),
      linked(page, key, own[0]?.t, own[0]?.incident, svg("text.label", { x: left - 10, y: middle + 4, "text-anchor": "end" }, short(key), svg("title", {}, key))),
      ...own.map(bar),
      onset >= start
        ? svg("circle.dot.event", { cx: x(onset), cy: middle, r: 3 })
        : svg("text.halo", { x: left, y: middle + 4 }, `‹ ${duration(start - onset)}`, svg("title", {}, `Onset at ${moment(onset, page.status.dated)}`)),
    );
  });
  return root;
}

/** Keys stand in rows by their number of links from the origin. */
function drawTopology(page, { members, links, origin }, width) {
  const depths = new Map();
  for (const start of [origin[0]?.key, ...members.map(({ key }) => key)].filter((key) => links.flat().includes(key))) {
    if (depths.has(start)) continue;
    const queue = [start];
    depths.set(start, 0);
    for (const key of queue)
      for (const other of links.filter((link) => link.includes(key)).flat())
        if (!depths.has(other)) queue.push(depths.set(other, depths.get(key) + 1) && other);
  }
  const [places, across] = [new Map(), Math.max(Math.floor(width / 96), 1)];
  let rows = 0;
  for (let depth = 0; places.size < depths.size; depth++) {
    const level = [...depths.keys()].filter((key) => depths.get(key) === depth);
    for (let first = 0; first < level.length; first += across, rows++)
      level.slice(first, first + across).forEach((key, index, row) => places.set(key, [(width * (index + 0.5)) / row.length, 12 + rows * (NODE_ROW + 8)]));
  }
  const onsets = new Map(members.map(({ key, onset }) => [key, onset]));
  const short = shortener([...places.keys()], 13);
  const tone = (key) => (key === origin[0]?.key ? "critical" : onsets.has(key) ? "warning" : "quiet");
  return svg("svg.plot.topology", { width, height: rows * (NODE_ROW + 8) },
    links.map((link) => link.map((key) => places.get(key))).map(([[x1, y1], [x2, y2]]) => svg("line.axis", { x1, y1, x2, y2 })),
    [...places].map(([key, [x, y]]) =>
      linked(page, key, onsets.get(key), null,
        svg("circle.dot", { class: tone(key), cx: x, cy: y, r: onsets.has(key) ? 7 : 4 }),
        svg("text.halo", { x, y: y + 19, "text-anchor": "middle" }, short(key), svg("title", {}, key)))));
}

export const situationView = {
  tab: "situations",
  needs: ({ id = "" }) => ({ situation: { id } }),
  draw(page) {
    const found = page.situation;
    if (!found) return card("Situation", null, empty(page.live
      ? "This situation is not among the latest, or has not been reported yet."
      : "The report holds only the widest situations. `foreshock serve` shows any."));
    const { members, incidents, origin, links } = found;
    const end = Math.max(isOpen(found) ? page.status.now : found.t, (members[0]?.onset ?? 0) + 1);
    const likely = origin.map(({ key, t, share }, rank) => [rank ? ", " : "", keyLink(page, key, t), ` ${percent(share)}`]);
    return [
      h("div.summary.wordy", {},
        h("section.verdict", { class: isOpen(found) ? found.severity : "good" }, h("h1", {}, found.message),
          h("p", {}, severityBadge(found.severity), lasting(found, page.status), leads(page, found), verdictControls(page, found, isOpen(found))),
          h("div.chips", {}, found.labels.slice(0, LABELS).map((label) => h("span.chip.cut", { title: label }, h("b", {}, label))),
            found.labels.length > LABELS && h("span.chip", {}, `${count(found.labels.length - LABELS)} more`))),
        h("div.tiles", {},
          tile("Keys", count(found.size), found.group ? ["all in ", groupLink(page, found.group)] : found.kinds.map(kindName).join(", ")),
          origin.length > 0 && tile("Likely origin", origin[0].key, likely.slice(0, 3)))),
      found.lines?.length > 0 && card("Lines", null, quoted(found, page.status)),
      members.length > 0 &&
        h(links.length ? "div.columns" : "div.stack", {},
          card("Keys as they alerted", legend([["onset", "event point"], ...found.kinds.map((kind) => [kindName(kind), kind])]),
            fitted((width) => drawOnsets(page, found, end, width)), cutNote(members.length, found.size, "These are the earliest.")),
          links.length > 0 &&
            card("Its part of the topology", legend([["origin", "critical"], ["in trouble", "warning"], ["linked", "quiet"]]),
              fitted((width) => drawTopology(page, found, width)))),
      card(plural(incidents.length, "incident"), "earliest first", incidentList(page, incidents.slice(0, LISTED), 0),
        cutNote(Math.min(incidents.length, LISTED), incidents.length, "Each bar above opens one.")),
    ];
  },
};
