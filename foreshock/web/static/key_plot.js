// A key's events in lanes, above their counts and the band that the model expects.

import { svg } from "dom";
import { duration, moment, shortener } from "format";
import { kindName } from "incidents";
import { band, plot, selectable, steps, timeAxis } from "plot";

const [LANE, COUNT_HEIGHT, FLAG] = [30, 140, 80];
// With one event in a bin, even the fastest burst would lie within a band of 0 to 1.
const [FEWEST_BINS, MOST_BINS, EVENTS_A_BIN] = [3, 48, 4];

/** Means, per second, of the story's equal steps over `count` equal parts of the view. */
function resampled(rates, story, since, until, count) {
  const step = (story.until - story.since) / rates.length;
  return Array.from({ length: count }, (_, part) => {
    const [from, to] = [part, part + 1].map((edge) => (since + ((until - since) * edge) / count - story.since) / step);
    let sum = 0;
    for (let index = Math.max(Math.floor(from), 0); index < Math.min(to, rates.length); index++)
      sum += rates[index] * (Math.min(to, index + 1) - Math.max(from, index));
    return sum / (to - from);
  });
}

export const expectedIn = (story, since, until) => (until > since ? resampled(story.rates, story, since, until, 1)[0] * (until - since) : 0);

/** Shades a stretch of which nothing is known, so that it does not pass for a silence. */
function unknown({ x, bottom }, top, from, to, text) {
  const width = x(to) - x(from);
  return width < 2 ? [] : [
    svg("rect.unknown", { x: x(from), y: top, width, height: bottom - top }, svg("title", {}, text)),
    svg("text", { x: x(from) + width / 2, y: bottom - 8, "text-anchor": "middle" }, width > 6 * text.length && text),
  ];
}

function poissonRange(mean) {
  if (mean > 100) return [-2, 2].map((deviations) => mean + deviations * Math.sqrt(mean));
  const quantile = (level) => {
    let [count, term, sum] = [0, Math.exp(-mean), Math.exp(-mean)];
    while (sum < level) sum += term *= mean / ++count;
    return count;
  };
  return [quantile(0.025), quantile(0.975)];
}

export function drawStory(page, story, { since, until, lanes, events, marked, width, zoom }) {
  const busy = Math.max((events.at(-1)?.t - events[0]?.t) / (until - since) || 0, 1 / MOST_BINS);
  const bins = Math.min(Math.max(Math.floor(events.length / EVENTS_A_BIN / busy), FEWEST_BINS), MOST_BINS);
  const [above, bin] = [lanes.length * LANE + 32, (until - since) / bins];
  const observed = new Array(bins).fill(0);
  for (const { t } of events) observed[Math.min(Math.floor((t - since) / bin), bins - 1)]++;
  const ranges = story.rates ? resampled(story.rates, story, since, until, bins).map((rate) => poissonRange(rate * bin)) : [];
  const axes = plot({
    width,
    height: COUNT_HEIGHT,
    left: Math.min(Math.max(24 + 7 * Math.max(...lanes.map((lane) => lane.label.length)), 60), 280, 0.4 * width),
    x: timeAxis(since, until, page.status.dated),
    y: { max: 1.05 * Math.max(1, ...observed, ...ranges.map(([, high]) => high)), whole: true, title: `Events per ${duration(bin)}` },
  });
  const { root, x, y, bottom, left, right } = axes;
  root.setAttribute("height", COUNT_HEIGHT + above);
  root.setAttribute("viewBox", `0 ${-above} ${width} ${COUNT_HEIGHT + above}`);
  const within = (t) => Math.min(Math.max(t, since), until);
  const [first, last, now] = [story.since, Math.min(story.until, story.known_until), page.status.now].map(within);
  const short = shortener(lanes.map((lane) => lane.label), Math.floor((left - 16) / 7));
  const shown = story.incidents.filter((incident) => incident.t <= until && (incident.resolved ?? until) >= since);
  const flags = [];
  for (const incident of shown.toSorted((a, b) => (b === marked) - (a === marked))) {
    const { kind, t, resolved } = incident;
    const [from, to] = [x(Math.max(t, since)), x(Math.min(resolved ?? now, until))];
    const box = { class: kind, x: from - 1, y: -above + 16, width: to - from + 2, height: bottom + above - 16 };
    root.append(svg("rect.span", box), ...(incident === marked ? [svg("rect.marked", box)] : []));
    // Incidents come strongest first, and a weaker one goes unnamed where there is no room.
    const place = Math.min(from, width - FLAG / 2);
    if (flags.some((other) => Math.abs(other - place) < FLAG)) continue;
    flags.push(place);
    root.append(svg("text.flag", { class: kind, x: place, y: -above + 11, "text-anchor": "middle" }, kindName(kind)));
  }
  if (ranges.length) root.append(band(ranges.map((range) => range.map(y)), left, right, "expected"));
  observed.forEach((n, index) => n && root.append(svg("circle.dot.event", { cx: x(since + (index + 0.5) * bin), cy: y(n), r: 2.5 })));
  lanes.forEach((lane, index) => {
    const base = -above + 16 + (index + 1) * LANE;
    root.append(
      svg("line.grid", { x1: left, x2: right, y1: base, y2: base }),
      svg("text.label", { x: left - 10, y: base - 6, "text-anchor": "end" }, short(lane.label), svg("title", {}, lane.label)),
    );
    if (lane.rates) {
      // A lane is full where one event is expected in a step, or at its own peak if that is higher.
      const rates = resampled(lane.rates, story, since, until, lane.rates.length);
      const full = Math.max(...rates, rates.length / (until - since));
      root.append(steps(rates.map((rate) => base - (LANE - 5) * Math.sqrt(rate / full)), left, right, base, "expected"));
    }
    const title = (t) => svg("title", {}, `${lane.label}\n${moment(t, page.status.dated)}`);
    root.append(...lane.events.map((t) => svg("line.event", { x1: x(t), x2: x(t), y1: base, y2: base - 16 }, title(t))));
  });
  const lacking = page.live ? "not at hand" : "not in this report";
  const gaps = [[since, first, lacking], [Math.min(last, now), now, lacking], [now, until, page.status.state === "finished" ? "after the log" : "to come"]];
  root.append(...gaps.flatMap((gap) => unknown(axes, -above + 16, ...gap)));
  if (now < until && now > since)
    root.append(svg("line.now", { x1: x(now), x2: x(now), y1: -above + 16, y2: bottom }), svg("text.halo", { x: x(now) + 4, y: 11 }, page.status.state === "finished" ? "end" : "now"));
  selectable(axes, -above, (...shares) => zoom(...shares.map((share) => since + share * (until - since))));
  return root;
}
