// The fleet and its groups: events observed against those expected.

import { muteControls } from "actions";
import { address, card, cutNote, empty, fitted, h, svg, table } from "dom";
import { count, duration, figure, plural } from "format";
import { groupLink, groupName, incidentList, latestFirst } from "incidents";
import { legend, line, plot, selectable, timeAxis } from "plot";

export const groupsView = {
  needs: ({ q }) => ({ groups: { q } }),
  search: "Find a group",
  draw(page, { q }) {
    const { groups, matching, over, unsearched } = page.groups;
    if (over === null) return card("Groups", null, empty("No counts have been judged since the pipeline started."));
    const rows = groups.map(({ name, keys, observed, expected }) => [
      groupLink(page, name),
      count(keys || page.status.keys),
      observed !== null && count(observed),
      expected === null ? "not known yet" : figure(expected),
    ]);
    return card("Groups", `events in the latest ${duration(over)}, the most unusual first`,
      rows.length ? table(["Group", "#Keys", "#Observed", "#Expected"], rows) : empty("No group matches."),
      cutNote(rows.length, matching, "Search to find others."),
      unsearched > 0 && h("p.note", {}, `The report leaves out ${plural(unsearched, "group")}. \`foreshock serve\` finds any.`),
      !q && matching === 1 && h("p.note", {}, "With --key-table and --group, each site or rack is listed too."));
  },
};

function draw(page, group, since, until, width) {
  const inView = [...group.times.keys()].filter((index) => since <= group.times[index] && group.times[index] < until);
  // Buckets are added up, from the latest back, until there is room to see each point.
  const size = Math.max(Math.ceil((4 * inView.length) / width), 1);
  const runs = inView.flatMap((_, place) => ((inView.length - place) % size ? [] : [inView.slice(place, place + size)]));
  const points = (values) =>
    runs
      .filter((run) => run.every((index) => values[index] !== null))
      .map((run) => [group.times[run[0]] + (size * group.width) / 2, run.reduce((sum, index) => sum + values[index], 0)]);
  const [observed, expected] = [points(group.observed), points(group.expected)];
  const max = 1.08 * Math.max(1, ...[...observed, ...expected].map(([, n]) => n));
  const axes = plot({ width, height: 260, x: timeAxis(since, until, page.status.dated), y: { max, whole: true, title: `Events per ${duration(size * group.width)}` } });
  const { root, x, y, top, bottom } = axes;
  const spans = root.appendChild(svg("g.spans"));
  for (const { kind, t, resolved } of group.incidents.filter((each) => each.t <= until && (each.resolved ?? until) >= since)) {
    const from = x(Math.max(t, since));
    spans.append(svg("rect.span", { class: kind, x: from - 1, y: top, width: x(Math.min(resolved ?? until, until)) - from + 2, height: bottom - top }));
  }
  for (const [series, tone] of [[observed, "event thin"], [expected, "expected"]])
    if (series.length) root.append(line(series.map(([t, n]) => [x(t), y(n)]), tone));
  selectable(axes, top, (...shares) => {
    const [from, to] = shares.map((share) => (since + share * (until - since)).toFixed(3));
    location.hash = address("group", { name: group.name, since: from, until: to });
  });
  return root;
}

export const groupView = {
  tab: "groups",
  needs: ({ name = "" }) => ({ group: { name } }),
  draw(page, { name = "", since, until }) {
    const { group } = page;
    if (!group) return card(groupName(name), null, empty(page.live ? "No counts of this group are at hand." : "The report does not hold this group. `foreshock serve` shows any group."));
    const keys = plural(group.keys || page.status.keys, "key");
    const range = [Number(since ?? group.times[0]), Number(until ?? group.times.at(-1) + group.width)];
    return [
      h("div.title", {}, h("h1", {}, groupName(name)), h("span.muted", {}, keys),
        muteControls(page, name, group.mutes, `${name === "*" ? "the whole fleet" : name}, with its ${keys}`)),
      card("Observed against expected", [legend([["observed", "line-of event"], ["expected", "tone-0"]]), since && h("a", { href: address("group", { name }) }, "Reset")],
        fitted((width) => draw(page, group, ...range, width)),
        h("p.note", {}, "Drag across the plot to zoom in. One key adds only a few events to a count, so that its flood is no surge.")),
      card("Incidents", null, group.incidents.length ? incidentList(page, latestFirst(group.incidents)) : empty("None."),
        cutNote(group.incidents.length, group.total_incidents, "Search for the group under Incidents.")),
    ];
  },
};
