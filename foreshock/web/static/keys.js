// Keys ranked by risk, and one key's story.

import { address, card, empty, fitted, h, svg, table } from "dom";
import { count, duration, figure, moment, percent, plural, rateUnit, shorten } from "format";
import { causes, incidentList, keyLink, kindBadge, kindName, latestFirst } from "incidents";
import { legend, plot, steps, timeAxis } from "plot";

export const chance = (p, className = p >= 0.5 ? "burst" : "risk") =>
  h(
    "span.chance",
    {},
    h("span.track", {}, h("i", { class: className, style: { width: `${100 * p}%` } })),
    h("b", {}, percent(p)),
  );

export const riskName = (risk) => `${risk.target} within ${duration(risk.horizon)}`;

export const keysView = {
  needs: ({ q }) => ({ keys: { q } }),
  search: "Find a key",
  draw(page, { q = "" }) {
    const { keys, matching } = page.keys;
    const atRisk = keys.some((row) => row.risks.length);
    const rows = keys.map(({ key, open, risks: [risk], forecast }) => [
      keyLink(page, key),
      ...(atRisk
        ? [
            risk && chance(risk.p),
            risk && [h("span.muted", {}, riskName(risk)), h("div.chips", {}, causes(risk.because, risk.t))],
          ]
        : []),
      open.map(kindBadge),
      forecast?.next.length > 0 && [forecast.next[0].label, h("span.muted", {}, ` ${percent(forecast.next[0].p)}`)],
    ]);
    const exact = page.live && q && !keys.some((row) => row.key === q);
    return card(
      atRisk ? "Keys by risk" : "Keys",
      `${count(keys.length)} of ${count(q ? matching : Math.max(matching, page.status.keys))}`,
      rows.length
        ? table(["Key", ...(atRisk ? ["Risk", "Of"] : []), "Open incidents", "Likeliest next event"], rows)
        : empty("No key matches."),
      exact &&
        h("p.note", {}, "A very large fleet is not listed in full. Open the key named exactly ", keyLink(page, q), "."),
      !q && !atRisk && h("p.note", {}, "With --target and --horizon, keys are ranked by their risk of that event."),
    );
  },
};

const [LANE, RATE_HEIGHT, FLAG] = [30, 130, 80];

function drawStory(page, story, width) {
  const { since, until, rates } = story;
  const lanes = [...story.lanes, ...(story.others.length ? [{ label: "(others)", events: story.others }] : [])];
  const above = lanes.length * LANE + 32;
  const height = rates ? RATE_HEIGHT : 32;
  const highest = Math.max(...(rates ?? [0]));
  const [unit, unitName] = rateUnit(highest);
  const { root, x, y, bottom, left, right } = plot({
    width,
    height,
    left: Math.min(Math.max(24 + 7 * Math.max(...lanes.map((lane) => lane.label.length)), 60), 180),
    x: timeAxis(since, until, page.status.dated),
    y: rates
      ? { max: highest * unit * 1.05, title: `Expected events per ${unitName}, all labels` }
      : { max: 1, format: () => "" },
  });
  root.setAttribute("height", height + above);
  root.setAttribute("viewBox", `0 ${-above} ${width} ${height + above}`);
  const shown = story.incidents.filter((incident) => incident.t <= until && (incident.resolved ?? until) >= since);
  const flags = [];
  for (const { kind, t, resolved } of shown) {
    const [from, to] = [x(Math.max(t, since)), x(Math.min(resolved ?? until, until))];
    root.append(
      svg("rect.span", { class: kind, x: from - 1, y: -above + 16, width: to - from + 2, height: bottom + above - 16 }),
    );
    // Incidents come strongest first, and a weaker one goes unnamed where there is no room.
    const place = Math.min(from, width - FLAG / 2);
    if (flags.some((other) => Math.abs(other - place) < FLAG)) continue;
    flags.push(place);
    root.append(svg("text.flag", { class: kind, x: place, y: -above + 11, "text-anchor": "middle" }, kindName(kind)));
  }
  if (rates)
    root.append(
      steps(
        rates.map((rate) => y(rate * unit)),
        left,
        right,
        bottom,
        "expected",
      ),
    );
  lanes.forEach((lane, index) => {
    const base = -above + 16 + (index + 1) * LANE;
    root.append(
      svg("line.grid", { x1: left, x2: right, y1: base, y2: base }),
      svg(
        "text.label",
        { x: left - 10, y: base - 6, "text-anchor": "end" },
        shorten(lane.label, 22),
        svg("title", {}, lane.label),
      ),
    );
    if (lane.rates) {
      // A lane is full where one event is expected in a step, or at its own peak if that is higher.
      const full = Math.max(...lane.rates, lane.rates.length / (until - since));
      root.append(
        steps(
          lane.rates.map((rate) => base - (LANE - 5) * Math.sqrt(rate / full)),
          left,
          right,
          base,
          "expected",
        ),
      );
    }
    root.append(
      ...lane.events.map((t) =>
        svg(
          "line.event",
          { x1: x(t), x2: x(t), y1: base, y2: base - 16 },
          svg("title", {}, `${lane.label}\n${moment(t, page.status.dated)}`),
        ),
      ),
    );
  });
  return root;
}

function forecastCard(page, forecast) {
  if (!forecast) return null;
  const wait = (seconds) => (seconds === null ? "perhaps never" : duration(seconds));
  const { p10, p50, p90 } = forecast.wait;
  return card(
    "Next event",
    `as of ${moment(forecast.t, page.status.dated)}`,
    table(
      ["Label", "Chance"],
      forecast.next.map(({ label, p }) => [label, chance(p, "expected")]),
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
    `as of ${moment(risks[0].t, page.status.dated)}`,
    table(
      ["Of", "Chance"],
      risks.map((risk) => [[riskName(risk), h("div.chips", {}, causes(risk.because, risk.t))], chance(risk.p)]),
    ),
  );

export const keyView = {
  tab: "keys",
  needs: ({ name = "", t }) => ({ key: { name, t } }),
  draw(page, { name = "", t }) {
    const story = page.key;
    if (!story)
      return card(
        name,
        null,
        empty(
          page.live
            ? "Nothing is known of this key."
            : "The report does not hold this key. `foreshock serve` shows any key.",
        ),
      );
    const latest =
      t !== undefined && page.hasStory(name) && h("a", { href: address("key", { name }) }, "Go to its latest events");
    const events = story.lanes.reduce((sum, lane) => sum + lane.events.length, story.others.length);
    return [
      h("div.title", {}, h("h1", {}, name), story.open.map(kindBadge), latest),
      story.lanes.length
        ? card(
            `${plural(events, "event")} from ${moment(story.since, page.status.dated)}`,
            legend([["event", "event"], ...(story.rates ? [["rate that the model expects", "expected"]] : [])]),
            fitted((width) => drawStory(page, story, width)),
          )
        : card("Events", null, empty("The snapshots hold no events of this key near that time.")),
      h(
        "div.columns",
        {},
        card(
          "Incidents",
          null,
          story.incidents.length
            ? incidentList(page, latestFirst(story.incidents).slice(0, 20))
            : empty("None lately."),
        ),
        h("div.stack", {}, riskCard(page, story.risks), forecastCard(page, story.forecast)),
      ),
    ];
  },
};
