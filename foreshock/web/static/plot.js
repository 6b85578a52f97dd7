// Axes, lines and legends in SVG.

import { h, svg } from "dom";
import { compact, tickTime } from "format";

const DAY_STEPS = [1, 2, 4, 7, 14, 30, 60, 120, 180, 365].map((days) => 86400 * days);
const CLOCK_STEPS = [1, 2, 5, 15, 30, 60, 120, 300, 900, 1800, 3600, 7200, 10800, 21600, 43200, ...DAY_STEPS];

function decimalStep(least) {
  const power = 10 ** Math.floor(Math.log10(least));
  return power * [1, 2, 5, 10].find((factor) => factor * power >= least * 0.999);
}

function clockStep(least) {
  if (least < 1) return decimalStep(least);
  return CLOCK_STEPS.find((step) => step >= least) ?? 86400 * decimalStep(least / 86400);
}

export const timeAxis = (min, max, dated) => ({
  min,
  max,
  step: dated ? clockStep : decimalStep,
  format: (t, step) => tickTime(t, step, dated),
});

/** The scale of an axis {min, max, format, step} from pixel `from` to `to`, with ticks about `apart` pixels apart. */
export function scale({ min = 0, max, format = compact, step = decimalStep, whole = false }, from, to, apart) {
  const span = max - min || 1;
  const place = (value) => from + ((value - min) / span) * (to - from);
  const size = Math.max(step((span * apart) / Math.max(Math.abs(to - from), apart)), whole ? 1 : 0);
  const first = Math.ceil(min / size - 1e-9);
  const values = Array.from(
    { length: Math.floor((min + span) / size + 1e-9) - first + 1 },
    (_, i) => (first + i) * size,
  );
  place.ticks = values.map((value) => ({
    at: place(value),
    text: format.length > 1 ? format(value, size) : format(value),
  }));
  return place;
}

/** Empty axes. Append to `root`, placing things with `x(value)` and `y(value)`. */
export function plot({ width, height, x: across, y: up, left = 48 }) {
  const [right, top, bottom] = [width - 18, up.title ? 24 : 10, height - (across.title ? 40 : 22)];
  const [x, y] = [scale(across, left, right, 90), scale(up, bottom, top, 32)];
  const root = svg(
    "svg.plot",
    { width, height },
    y.ticks.map(({ at, text }) => [
      svg("line.grid", { x1: left, x2: right, y1: at, y2: at }),
      svg("text", { x: left - 8, y: at + 4, "text-anchor": "end" }, text),
    ]),
    x.ticks.map(({ at, text }) => [
      svg("line.axis", { x1: at, x2: at, y1: bottom, y2: bottom + 4 }),
      at + 3.3 * text.length <= width && svg("text", { x: at, y: bottom + 17, "text-anchor": "middle" }, text),
    ]),
    svg("line.axis", { x1: left, x2: right, y1: bottom, y2: bottom }),
    across.title && svg("text", { x: (left + right) / 2, y: height - 4, "text-anchor": "middle" }, across.title),
    up.title && svg("text", { x: 0, y: 11 }, up.title),
  );
  return { root, x, y, top, bottom, left, right };
}

const trace = (points) => `M${points.map(([x, y]) => `${x.toFixed(1)},${y.toFixed(1)}`).join("L")}`;

/** Points are [x, y] in pixels. */
export const line = (points, className) => svg("path.line", { d: trace(points), class: className });

/** Equal steps from pixel `left` to `right`, each filled from `base` up to its height in pixels. */
export function steps(heights, left, right, base, className) {
  const edge = (index) => left + ((right - left) * index) / heights.length;
  const tops = heights.flatMap((y, index) => [
    [edge(index), y],
    [edge(index + 1), y],
  ]);
  return svg("path.area", { d: `${trace([[left, base], ...tops, [right, base]])}Z`, class: className });
}

/** As `steps`, between each pair of heights. */
export function band(pairs, left, right, className) {
  const edge = (index) => left + ((right - left) * index) / pairs.length;
  const side = (which) => pairs.flatMap((pair, index) => [[edge(index), pair[which]], [edge(index + 1), pair[which]]]);
  return svg("path.area", { d: `${trace([...side(1), ...side(0).reverse()])}Z`, class: className });
}

/** Dragging across the plot calls `chosen(from, to)`, as shares of its width. */
export function selectable({ root, left, right, bottom }, top, chosen) {
  const box = svg("rect.selection", { y: top, height: bottom - top, width: 0 });
  const at = (event) => Math.min(Math.max(event.clientX - root.getBoundingClientRect().left, left), right);
  let start = null;
  const range = (event) => [start, at(event)].sort((a, b) => a - b);
  root.append(box);
  root.classList.add("selectable");
  root.onpointerdown = (event) => {
    start = at(event);
    root.setPointerCapture(event.pointerId);
  };
  root.onpointermove = (event) => {
    if (start === null) return;
    box.setAttribute("x", range(event)[0]);
    box.setAttribute("width", range(event)[1] - range(event)[0]);
  };
  root.onpointerup = root.onpointercancel = (event) => {
    if (start !== null && event.type === "pointerup" && Math.abs(at(event) - start) > 3)
      chosen(...range(event).map((pixel) => (pixel - left) / (right - left)));
    start = null;
    box.setAttribute("width", 0);
  };
}

/** Entries are [text, className]. */
export const legend = (entries) =>
  h(
    "div.legend",
    {},
    entries.map(([text, className]) => h("span", {}, h("i", { class: className }), text)),
  );
