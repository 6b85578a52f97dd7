// Events and incidents over time, for the whole fleet.

import { address, card, fitted, h, svg } from "dom";
import { count, duration, moment, plural } from "format";
import { kindName } from "incidents";
import { legend, plot, steps, timeAxis } from "plot";

const LANE = 20;

function draw(page, timeline, width) {
  const { start, events, incidents } = timeline;
  const { dated } = page.status;
  const end = start + events.length * timeline.width;
  const kinds = Object.keys(incidents).sort();
  const lanes = kinds.length * LANE + 6;
  const { root, x, y, bottom, left, right } = plot({
    width,
    height: 140,
    left: 88,
    x: timeAxis(start, end, dated),
    y: { max: Math.max(...events, 1) * 1.1, whole: true },
  });
  root.setAttribute("height", 140 + lanes);
  root.setAttribute("viewBox", `0 ${-lanes} ${width} ${140 + lanes}`);
  root.append(steps(events.map(y), left, right, bottom, "volume"));

  const first = page.models.changes.at(-1);
  const learned = first?.reason === "warm-up" ? Math.min(page.models.versions[first.version].until, end) : start;
  if (learned > start) {
    root.append(svg("rect.warmup", { x: left, y: -lanes, width: x(learned) - left, height: bottom + lanes }));
    if (x(learned) - left > 70)
      root.append(svg("text.halo", { x: (left + x(learned)) / 2, y: 8, "text-anchor": "middle" }, "warm-up"));
  }
  for (const { since: t } of page.models.changes.slice(0, -1)) {
    if (t !== null && t > start && t < end)
      root.append(svg("line.swap", { x1: x(t), x2: x(t), y1: -lanes, y2: bottom }));
  }

  const step = (right - left) / events.length;
  const most = Math.max(...Object.values(incidents).flat(), 1);
  kinds.forEach((kind, lane) => {
    const middle = -lanes + (lane + 0.5) * LANE;
    root.append(
      svg("line.grid", { x1: left, x2: right, y1: middle, y2: middle }),
      svg("text", { x: left - 8, y: middle + 4, "text-anchor": "end" }, kindName(kind)),
      ...incidents[kind].flatMap((n, bucket) =>
        n
          ? svg("circle.dot", {
              class: kind,
              cx: left + (bucket + 0.5) * step,
              cy: middle,
              r: most > 2 ? 2 + 5 * Math.sqrt(n / most) : 3.5 + n,
            })
          : [],
      ),
    );
  });
  events.forEach((n, bucket) => {
    const fired = kinds
      .filter((kind) => incidents[kind][bucket])
      .map((kind) => `${count(incidents[kind][bucket])} ${kindName(kind)}`);
    const words = [moment(start + bucket * timeline.width, dated), plural(n, "event"), ...fired].join("\n");
    root.append(
      svg(
        "rect.hover",
        { x: left + bucket * step, y: -lanes, width: step, height: bottom + lanes },
        svg("title", {}, words),
      ),
    );
  });
  return root;
}

export function timelineCard(page, range) {
  const { timelines, dated } = page.status;
  if (!timelines.length) return null;
  const recent = timelines.find((timeline) => timeline.events.length * timeline.width <= 3 * 86400) ?? timelines.at(-1);
  const chosen = timelines[range] ?? (page.status.state === "finished" ? timelines[0] : recent);
  const choices = timelines.map((timeline, index) =>
    h(
      "a",
      { href: address("overview", { range: index }), "aria-current": timeline === chosen },
      index ? duration(timeline.events.length * timeline.width) : "all",
    ),
  );
  const entries = [[`events per ${duration(chosen.width)}`, "volume"]];
  if (page.models.changes.length > 1) entries.push(["new model", "swap"]);
  return card(
    `Timeline (${dated ? "UTC" : "the log's own clock"})`,
    [legend(entries), h("div.choices", {}, choices)],
    fitted((width) => draw(page, chosen, width)),
  );
}
