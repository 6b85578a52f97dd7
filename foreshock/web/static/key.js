// One key's story: its timeline, the events in view, its incidents, its risk and its forecast.

import { muteControls } from "actions";
import { address, card, cutNote, empty, fitted, h, table } from "dom";
import { asOf, count, duration, figure, moment, plural } from "format";
import { causes, incidentList, kindBadges, latestFirst } from "incidents";
import { drawStory, expectedIn } from "key_plot";
import { chance, riskName } from "keys";
import { linesCard } from "lines";
import { legend } from "plot";

const [LISTED_EVENTS, LISTED_INCIDENTS, SHORTEST] = [300, 20, 0.001];

function forecastCard(page, forecast) {
  if (!forecast) return null;
  const wait = (seconds) => (seconds === null ? "perhaps never" : duration(seconds));
  const { p10, p50, p90 } = forecast.wait;
  const ending = forecast.p_end >= 0.01 ? [{ label: "(nothing more)", p: forecast.p_end }] : [];
  return card(
    "Next event",
    asOf(forecast.t, page.status),
    table(
      ["Label", "Chance"],
      [...forecast.next, ...ending].map(({ label, p }) => [label, chance(p, "expected")]),
    ),
    h(
      "p.note",
      {},
      "Typical wait: ",
      h("b", {}, wait(p50)),
      `. Four times in five it is between ${wait(p10)} and ${wait(p90)}.`,
    ),
    forecast.counts &&
      table(
        [`In the next ${duration(forecast.horizon)}`, "#Expected", "#Likely range"],
        forecast.counts
          .slice(0, 5)
          .map((entry) => [entry.label, figure(entry.mean, 2), `${count(entry.p10)} to ${count(entry.p90)}`]),
      ),
  );
}

const riskCard = (page, risks) =>
  risks.length > 0 &&
  card(
    "Risk",
    asOf(risks[0].t, page.status),
    table(
      ["Of", "Chance"],
      risks.map((risk) => [[riskName(risk), h("div.chips", {}, causes(risk.because, risk.t))], chance(risk.p)]),
    ),
  );

function eventsCard(page, events) {
  const { dated } = page.status;
  const gap = (index) => (index ? `+${duration(events[index].t - events[index - 1].t)}` : "");
  const rows = events.slice(0, LISTED_EVENTS).map(({ t, label }, index) => [moment(t, dated), gap(index), label]);
  return card("Events in view", null, rows.length ? h("div.tall", {}, table(["Time", "#After", "Label"], rows)) : empty("None."),
    cutNote(rows.length, events.length, "Zoom in to see the rest."));
}

const stretchOf = (story, parameters) => [Number(parameters.since ?? story.since), Number(parameters.until ?? story.until)];

const addressOf = (parameters, from, until) =>
  address("key", { ...parameters, since: from?.toFixed(4), until: from === undefined ? null : Math.max(until, from + SHORTEST).toFixed(4) });

/** No step leads further past the present than a tenth of the view. */
function moves({ status: { now } }, parameters, [since, until], marked) {
  const span = until - since;
  const centre = marked && since < marked.t && marked.t < until ? marked.t : since + span / 2;
  const to = (from, length) => {
    const start = Math.min(from, now - 0.9 * length);
    return addressOf(parameters, start, start + length);
  };
  const places = {
    Earlier: to(since - span / 2, span),
    "Zoom in": to(centre - span / 8, span / 4),
    "Zoom out": to(since - 1.5 * span, 4 * span),
    Later: to(since + span / 2, span),
    Reset: addressOf(parameters),
  };
  return h("div.choices", {}, Object.entries(places).map(([text, href]) => h("a", { href, "data-id": text }, text)));
}

function timelineCards(page, story, parameters) {
  const [since, until] = stretchOf(story, parameters);
  const lanes = [...story.lanes, ...(story.others.length ? [{ label: "(others)", events: story.others }] : [])]
    .map((lane) => ({ ...lane, events: lane.events.filter((t) => since <= t && t <= until) }));
  const events = lanes.flatMap(({ label, events }) => events.map((t) => ({ t, label }))).sort((a, b) => a.t - b.t);
  const marked = story.incidents.find((each) => each.incident === parameters.incident);
  const expected = story.rates ? `; the model expected ${figure(expectedIn(story, since, Math.min(until, story.known_until)), 2)}` : "";
  const zoom = (...range) => (location.hash = addressOf(parameters, ...range));
  return [
    card(
      `${plural(events.length, "event")} in ${duration(until - since)} from ${moment(since, page.status.dated)}${expected}`,
      [
        legend([["events", "event"], ...(story.rates ? [["expected, 19 times in 20", "expected"]] : [])]),
        moves(page, parameters, [since, until], marked),
      ],
      fitted((width) => drawStory(page, story, { since, until, lanes, events, marked, width, zoom })),
      h("p.note", {}, "Drag across the plot to zoom in. ",
        story.rates && story.incidents.some((each) => each.kind === "burst") && "What is expected leaves out what a burst itself would bring about. ",
        story.since > since + SHORTEST && page.live && "Only the latest events of so long a time are shown."),
    ),
    eventsCard(page, events),
    linesCard(page, story, since, until, parameters.q),
  ];
}

export const keyView = {
  tab: "keys",
  needs: ({ name = "", t, since, until, q }) => ({ key: { name, t, since, until, q } }),
  search: "Filter its lines",
  searchable: (page) => Boolean(page.key?.text),
  draw(page, parameters) {
    const [story, { name = "", t, since }] = [page.key, parameters];
    const latest = (t ?? since) !== undefined && page.hasStory(name) && h("a", { href: address("key", { name }) }, "Go to its latest events");
    const back = since !== undefined && moves(page, parameters, stretchOf(story, parameters));
    if (!story)
      return card(name, [latest, back], empty(page.live ? "Nothing is known of this key." : "The report does not hold this key. `foreshock serve` shows any key."));
    const [timeline, events, lines] =
      story.until === null ? [card("Events", back, empty("The snapshots hold no events of this key up to that time."))] : timelineCards(page, story, parameters);
    const clicked = (each) => each.incident === parameters.incident;
    const incidents = latestFirst(story.incidents).sort((a, b) => clicked(b) - clicked(a)).slice(0, LISTED_INCIDENTS);
    return [
      h("div.title", {}, h("h1", {}, name), kindBadges(story.open), muteControls(page, name, story.mutes, name), latest),
      timeline,
      parameters.q && lines,
      h("div.columns", {},
        h("div.stack", {},
          card("Incidents", null, incidents.length ? incidentList(page, incidents) : empty("None."),
            cutNote(incidents.length, story.total_incidents, "Search for the key under Incidents.")),
          !parameters.q && lines,
          events),
        h("div.stack", {}, riskCard(page, story.risks), forecastCard(page, story.forecast))),
    ];
  },
};
