// A key's events in lanes, above their counts and the band that the model expects.

import { svg } from "dom";
import { duration, moment, shorten } from "format";
import { kindName } from "incidents";
import { band, plot, selectable, steps, timeAxis } from "plot";

const [LANE, COUNT_HEIGHT, FLAG, BINS] = [30, 140, 80, 48];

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
  const [above, bin] = [lanes.length * LANE + 32, (until - since) / BINS];
  const observed = new Array(BINS).fill(0);
  for (const { t } of events) observed[Math.min(Math.floor((t - since) / bin), BINS - 1)]++;
  const ranges = story.rates ? resampled(story.rates, story, since, until, BINS).map((rate) => poissonRange(rate * bin)) : [];
  const axes = plot({
    width,
    height: COUNT_HEIGHT,
    left: Math.min(Math.max(24 + 7 * Math.max(...lanes.map((lane) => lane.label.length)), 60), 180, width / 3),
    x: timeAxis(since, until, page.status.dated),
    y: { max: 1.05 * Math.max(1, ...observed, ...ranges.map(([, high]) => high)), whole: true, title: `Events per ${duration(bin)}` },
  });
  const { root, x, y, bottom, left, right } = axes;
  root.setAttribute("height", COUNT_HEIGHT + above);
  root.setAttribute("viewBox", `0 ${-above} ${width} ${COUNT_HEIGHT + above}`);
  const shown = story.incidents.filter((incident) => incident.t <= until && (incident.resolved ?? until) >= since);
  const flags = [];
  for (const incident of shown.toSorted((a, b) => (b === marked) - (a === marked))) {
    const { kind, t, resolved } = incident;
    const [from, to] = [x(Math.max(t, since)), x(Math.min(resolved ?? until, until))];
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
      svg("text.label", { x: left - 10, y: base - 6, "text-anchor": "end" }, shorten(lane.label, Math.floor((left - 16) / 7)), svg("title", {}, lane.label)),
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
  selectable(axes, -above, (...shares) => zoom(...shares.map((share) => since + share * (until - since))));
  return root;
}
