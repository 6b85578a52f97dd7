// Counts to come for the fleet, a group or a key: past windows beside what was said of them, and the fan ahead.

import { address, card, cutNote, empty, fitted, h, svg, table } from "dom";
import { asOf, count, duration, figure, moment, percent, sentence } from "format";
import { groupName } from "incidents";
import { legend, line, plot, timeAxis } from "plot";

const [HEIGHT, PIXELS_A_WINDOW] = [240, 7];
const range = ({ p10, p90 }) => (p10 === p90 ? count(p10) : `${count(p10)} to ${count(p90)}`);
const top = (values) => 1.08 * Math.max(1, ...values);
const supposedIn = (given) => (given ? given.split("\n") : []);

function drawPast({ past, counts: [next], t, horizon }, dated, width) {
  const shown = past.slice(-Math.floor(width / PIXELS_A_WINDOW));
  const windows = [...shown, { ...next, end: t + horizon, ahead: true }];
  const max = top(windows.flatMap(({ observed, p90 }) => [observed ?? 0, p90 ?? 0]));
  const across = timeAxis(windows[0].end - horizon, t + horizon, dated);
  const { root, x, y, ...axes } = plot({ width, height: HEIGHT, x: across, y: { max, whole: true, title: `Events in ${duration(horizon)}` } });
  root.append(svg("line.swap", { x1: x(t), x2: x(t), y1: axes.top, y2: axes.bottom }));
  for (const each of windows) {
    const [from, to] = [x(each.end - horizon) + 0.5, x(each.end) - 0.5];
    const missed = each.p10 !== null && (each.observed < each.p10 || each.observed > each.p90);
    const words = [!each.ahead && `${count(each.observed)} came`, each.p10 !== null && `${range(each)} expected`].filter(Boolean);
    root.append(svg("g", { class: each.ahead ? "tone-2" : "tone-0" },
      svg("title", {}, `Until ${moment(each.end, dated)}: ${words.join(", ")}`),
      each.p10 !== null && [
        svg("rect.area", { x: from, width: to - from, y: y(each.p90) - 1, height: y(each.p10) - y(each.p90) + 2 }),
        line([[from, y(each.p50)], [to, y(each.p50)]], "thin"),
      ],
      !each.ahead && svg("circle.dot", { class: missed ? "bad" : "event", cx: (from + to) / 2, cy: y(each.observed), r: 2.5 })));
  }
  return root;
}

function drawFan({ fan, t }, dated, width) {
  // Each point is a forecast of its own, and a running total never falls.
  const points = [{ horizon: 0, p10: 0, p50: 0, p90: 0 }, ...fan];
  const most = (name, place) => Math.max(...points.slice(0, place + 1).map((point) => point[name]));
  const across = timeAxis(t, t + points.at(-1).horizon, dated);
  const { root, x, y } = plot({ width, height: HEIGHT, x: across, y: { max: top(fan.map(({ p90 }) => p90)), whole: true, title: "Events from now on" } });
  const edge = (name) => points.map((point, place) => [x(t + point.horizon), y(most(name, place))]);
  root.append(svg("polygon.area.tone-2", { points: [...edge("p90"), ...edge("p10").reverse()].join(" ") }), line(edge("p50"), "tone-2"));
  return root;
}

function pastNote({ past }) {
  const judged = past.filter(({ p10 }) => p10 !== null);
  const held = judged.filter(({ p10, p90, observed }) => p10 <= observed && observed <= p90).length;
  return h("p.note", {}, judged.length ? `The range held what came in ${held} of the latest ${judged.length} windows.` : "No earlier forecast is at hand.");
}

function labelsCard(page, story, parameters) {
  const given = supposedIn(parameters.given);
  const to = (labels) => address("forecasts", { ...parameters, given: labels.join("\n") || null });
  const usual = new Map(story.counts.map((row) => [row.label, row]));
  const rows = (story.supposed ?? story.counts).map((row) => [
    row.label ?? h("b", {}, "All"),
    story.supposed ? figure(usual.get(row.label)?.mean ?? 0) : null,
    figure(row.mean),
    range(row),
  ].filter((cell) => cell !== null));
  const suppose = h("select", { "aria-label": "Suppose an event", style: { maxWidth: "200px" }, onchange: ({ target }) => (location.hash = to([...given, target.value])) },
    h("option", { value: "" }, "What if…"), story.labels.map((label) => h("option", { value: label }, label)));
  return card(`In the next ${duration(story.horizon)}`,
    page.live && story.labels.length > 0 && h("span.controls", {}, suppose, given.length > 0 && h("a", { href: to([]) }, "Reset")),
    story.supposed && h("p", {}, "Supposing that these happened now: ", h("b", {}, given.join(", "))),
    h("div.tall", {}, table(story.supposed ? ["Label", "#Otherwise", "#Then", "#Likely range"] : ["Label", "#Expected", "#Likely range"], rows)));
}

const scoresCard = (scores) =>
  card("How the totals have done", null,
    scores.length
      ? table(["Of", "#Loss", "#Held", "#Bias"], scores.map(({ scope, horizon, loss, baseline_loss, coverage, bias }) =>
          [`${sentence(scope)}, ${duration(horizon)}`, baseline_loss ? (loss / baseline_loss).toFixed(2) : "", percent(coverage), bias?.toFixed(2)]))
      : empty("No horizon has passed yet."),
    h("p.note", {}, "Loss is against a smoothed rate's, so below 1 is better. The range should hold 80% or more. Bias is what was expected over what came."));

export const forecastsView = {
  needs: ({ q, name = "*", horizon, given }) => ({ outlook: { q }, counts: { key: name, horizon, given } }),
  search: "Find a group or a key",
  searchable: (page) => page.outlook.horizons.length > 0,
  draw(page, parameters) {
    const [{ horizons, scores, names, matching }, story, { name = "*", horizon }] = [page.outlook, page.counts, parameters];
    if (page.status.state === "warming") return card("Forecasts", null, empty("Forecasts begin when the warm-up ends."));
    if (!horizons.length) return card("Forecasts", null, empty("With --count-over 1d, this shows how many events to expect in the next day."));
    const { dated } = page.status;
    const choice = (text, chosen, changes) => h("a", { href: address("forecasts", { horizon, ...changes }), "aria-current": chosen && "true" }, text);
    const chooser = card("Forecast for", null,
      names.length ? h("div.chips", {}, names.map((each) => h("span.chip.cut", {}, choice(groupName(each), each === name, { name: each })))) : empty("Nothing matches."),
      cutNote(names.length, matching, page.live ? "Search to find others." : "`foreshock serve` shows any."));
    const title = h("div.title", {}, h("h1", {}, groupName(name)), story && h("span.muted", {}, asOf(story.t, page.status)),
      horizons.length > 1 && h("div.choices", {}, horizons.map((each) => choice(duration(each), each === story?.horizon, { ...parameters, horizon: each }))));
    if (!story) return [title, card("Forecasts", null, empty("No counts of it are at hand.")), chooser];
    return [
      parameters.q && chooser,
      title,
      h("div.columns.level", {},
        card("Past windows, and the next", legend([["came", "event point"], ["expected, 4 times in 5", "expected"]]), fitted((width) => drawPast(story, dated, width)), pastNote(story)),
        card("What comes", null, fitted((width) => drawFan(story, dated, width)), h("p.note", {}, "The running total, 4 times in 5."))),
      h("div.columns.even", {}, labelsCard(page, story, parameters), h("div.stack", {}, scoresCard(scores), !parameters.q && chooser)),
    ];
  },
};
