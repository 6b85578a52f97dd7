// The dependency graph and its rules.

import { address, card, cutNote, empty, fitted, h, svg, table } from "dom";
import { count, duration, figure, folded, plural, sentence, shortener } from "format";
import { forest, neighbourhood } from "layout";
import { legend } from "plot";

const [MOST_LABELS, MOST_EDGES, MOST_NEIGHBOURS, MOST_ROWS] = [120, 400, 40, 40];
const [FEW_LABELS, FEW_EDGES, FEW_ARCS] = [30, 30, 5];
const [ROOMY, TIGHT] = [
  { row: 56, gap: 84 },
  { row: 32, gap: 40 },
];
const [NODE_HEIGHT, MARGIN, NARROWEST] = [24, 24, 720];
const ALONG = Array.from({ length: 19 }, (_, index) => (index + 1) / 20);
const ruler = document.createElement("canvas").getContext("2d");

const tone = (edge) => (edge.sign < 0 ? "lowers" : "raises");
const effectOf = (edge) => (edge.ratio === null ? (edge.sign ? tone(edge) : "") : `×${figure(edge.ratio, 2)}`);
const labelLink = (label) => h("a", { href: address("graph", { label }) }, label);

/** Where the way from a node's centre towards a point leaves its box. */
function border(node, [x, y]) {
  const share = Math.min((node.width / 2 + 2) / Math.abs(x - node.x), (NODE_HEIGHT / 2 + 2) / Math.abs(y - node.y));
  return [node.x + share * (x - node.x), node.y + share * (y - node.y)];
}

function trunk(from, to) {
  const [start, end] = [from.x + from.width / 2, to.x - to.width / 2 - 2];
  return `M${start},${from.y}C${(start + end) / 2},${from.y} ${(start + end) / 2 - 6},${to.y} ${end - 6},${to.y}H${end}`;
}

const loop = ({ x, y }) => `M${x + 8},${y - NODE_HEIGHT / 2}c6,-17 -22,-17 -16,-1`;

/** Of a few arcs, the first that passes behind the fewest other labels. None is straight, so the way back differs. */
function arc(from, to, nodes) {
  const [dx, dy] = [to.x - from.x, to.y - from.y];
  const bow = Math.min(0.35, 70 / Math.hypot(dx, dy));
  const controls = [1, -1.3, 1.8, -2, 2.6].map((k) => [
    (from.x + to.x) / 2 + k * bow * dy,
    (from.y + to.y) / 2 - k * bow * dx,
  ]);
  const hidden = ([x, y]) =>
    ALONG.filter((s) => {
      const at = (a, b, c) => (1 - s) ** 2 * a + 2 * s * (1 - s) * b + s ** 2 * c;
      const [px, py] = [at(from.x, x, to.x), at(from.y, y, to.y)];
      return (
        py < -MARGIN ||
        nodes.some(
          (node) =>
            node !== from &&
            node !== to &&
            Math.abs(py - node.y) < NODE_HEIGHT * 0.7 &&
            Math.abs(px - node.x) < node.width / 2 + 4,
        )
      );
    }).length;
  const counts = controls.map(hidden);
  const control = controls[counts.indexOf(Math.min(...counts))];
  return `M${border(from, control)}Q${control} ${border(to, control)}`;
}

function draw(edges, focus, room) {
  const width = Math.max(room, NARROWEST);
  ruler.font = `12px ${getComputedStyle(document.body).fontFamily}`;
  const labels = [...new Set(edges.flatMap((edge) => [edge.cause, edge.effect]))];
  const few = focus !== undefined || edges.length <= FEW_EDGES;
  const name = shortener([...new Set([...labels, ...(focus === undefined ? [] : [focus])])], few ? 36 : 26);
  const widthOf = (label) => Math.max(ruler.measureText(name(label)).width + 20, 36);
  const { nodes, trunks, height } =
    focus === undefined
      ? forest(labels, edges, widthOf, width - 4, labels.length <= FEW_LABELS ? ROOMY : TIGHT)
      : neighbourhood(focus, edges, widthOf, width);
  const at = new Map(nodes.map((node) => [node.label, node]));
  const crossing = edges.filter((edge) => !trunks.has(edge) && edge.cause !== edge.effect).length;
  const faintness = focus !== undefined || crossing <= FEW_ARCS ? "" : few ? "minor" : "faint";
  const paths = edges.map((edge) => {
    const [from, to] = [at.get(edge.cause), at.get(edge.effect)];
    const [d, weight] =
      from === to
        ? [loop(from), few ? "" : "minor"]
        : trunks.has(edge)
          ? [trunk(from, to), ""]
          : [arc(from, to, few ? nodes : []), faintness];
    return svg(
      "path.edge",
      { d, class: `${tone(edge)} ${weight}` },
      svg("title", {}, `${edge.cause} → ${edge.effect} ${effectOf(edge)}`),
    );
  });
  const lags = [...trunks]
    .filter((edge) => (focus !== undefined || labels.length <= FEW_LABELS) && edge.lag && edge.cause !== edge.effect)
    .map((edge) => {
      const [from, to] = [at.get(edge.cause), at.get(edge.effect)];
      const place =
        edge.effect === focus
          ? { x: from.x + from.width / 2 + 8, y: from.y - 6 }
          : { x: to.x - to.width / 2 - 12, y: to.y + (to.y > from.y ? 15 : -6), "text-anchor": "end" };
      return svg("text.lag", place, duration(edge.lag));
    });
  const light = (label) => {
    const near = edges.filter((edge, index) =>
      paths[index].classList.toggle("lit", edge.cause === label || edge.effect === label),
    );
    boxes.forEach((box, index) =>
      box.classList.toggle(
        "lit",
        near.some((edge) => [edge.cause, edge.effect].includes(nodes[index].label)),
      ),
    );
    root.classList.toggle("dimmed", label !== null);
  };
  const boxes = nodes.map(({ label, x, y, width }) =>
    svg(
      "a.node",
      {
        href: address("graph", { label }),
        "aria-current": label === focus,
        onmouseenter: () => light(label),
        onmouseleave: () => light(null),
      },
      svg("rect", { x: x - width / 2, y: y - NODE_HEIGHT / 2, width, height: NODE_HEIGHT, rx: 6 }),
      svg("text", { x, y: y + 4, "text-anchor": "middle" }, name(label)),
      svg("title", {}, label),
    ),
  );
  const heads = ["raises", "lowers"].map((id) =>
    svg(
      "marker",
      {
        id,
        class: id,
        viewBox: "0 0 8 8",
        refX: 7,
        refY: 4,
        markerWidth: 8,
        markerHeight: 8,
        markerUnits: "userSpaceOnUse",
        orient: "auto",
      },
      svg("path", { d: "M0,0L8,4L0,8Z" }),
    ),
  );
  const root = svg(
    "svg.graph",
    { width, height: height + 2 * MARGIN, viewBox: `-2 ${-MARGIN} ${width} ${height + 2 * MARGIN}` },
    svg("defs", {}, heads),
    paths,
    lags,
    boxes,
  );
  return h("div.scroll", {}, root);
}

/** As many of the strongest edges as can be read. */
function drawable(edges) {
  const labels = new Set();
  const chosen = edges.filter(({ cause, effect }) => {
    const fits = labels.size + !labels.has(cause) + !labels.has(effect) <= MOST_LABELS;
    if (fits) labels.add(cause).add(effect);
    return fits;
  });
  return chosen.slice(0, MOST_EDGES);
}

export function graphCard(graph) {
  if (graph.remark) return card("Dependency graph", null, empty(`${sentence(graph.remark)}.`));
  const edges = drawable(graph.edges);
  if (!edges.length) return card("Dependency graph", null, empty("No label was found to change the rate of another."));
  return card(
    "Dependency graph",
    legend([
      ["raises the rate of", "raises"],
      ["lowers it", "lowers"],
    ]),
    fitted((width) => draw(edges, undefined, width)),
    h(
      "p.note",
      {},
      edges.length < graph.total_edges ? `The strongest ${count(edges.length)} of ` : "",
      `${plural(graph.total_edges, "dependency", "dependencies")} among ${plural(graph.total_labels - graph.linked_labels, "label")}`,
      graph.linked_labels ? `, and ${count(graph.linked_labels)} of linked keys. ` : ". ",
      edges.length > FEW_EDGES ? "A label hangs from its strongest other cause, or from none where that would close a loop or lacks room. Point at one to see the rest. " : "",
      "The time beside an arrow is how long the cause acts. ",
      "They show what predicts what, and are no proof of cause.",
    ),
  );
}

const edgeTable = (edges) =>
  table(
    ["Cause", "Effect", "#Factor on the rate", "#Within", "#Evidence (the model's score)"],
    edges.map((edge) => [
      labelLink(edge.cause),
      labelLink(edge.effect),
      effectOf(edge),
      edge.lag && duration(edge.lag),
      edge.score && figure(edge.score),
    ]),
  );

function rulesCard(graph, labels, most) {
  const rows = labels.slice(0, MOST_ROWS).map(({ label, events, rules, total_rules: total }) =>
    h(
      "li",
      {},
      labelLink(label),
      h("span.muted", {}, ` ${plural(events, "event")} in training`),
      rules.slice(0, most).map((rule) => h("p", {}, rule)),
      total > most
        ? h("small", {}, h("a", { href: address("graph", { label }) }, `${count(total - most)} more`))
        : cutNote(rules.length, total, "`foreshock models show` prints them all."),
    ),
  );
  const none =
    graph.labels.length < graph.total_labels
      ? `No such label is among the ${count(graph.labels.length)} of ${count(graph.total_labels)} that the page has.`
      : "The model has no such label. One that came after its training appears here once it is retrained.";
  return card("Rules", firstOf(labels), rows.length ? h("ul.rules", {}, rows) : empty(none));
}

const firstOf = (rows) => rows.length > MOST_ROWS && `${MOST_ROWS} of ${count(rows.length)}`;

export const graphView = {
  needs: () => ({ graph: {} }),
  search: "Find a label",
  draw({ graph }, { q = "", ...chosen }) {
    const label = q ? undefined : chosen.label;
    if (!graph.labels.length) return graphCard(graph);
    const wanted = (name) => (label === undefined ? folded(name).includes(folded(q)) : name === label);
    const edges = graph.edges.filter((edge) => wanted(edge.cause) || wanted(edge.effect));
    const labels = graph.labels.filter((entry) => wanted(entry.label));
    const leftOut = graph.edges.length < graph.total_edges;
    const picture =
      label === undefined
        ? !q && graphCard(graph)
        : card(
            label,
            h("a", { href: address("graph") }, "Back to the whole graph"),
            fitted((width) => draw(edges.slice(0, MOST_NEIGHBOURS), label, width)),
            cutNote(Math.min(edges.length, MOST_NEIGHBOURS), edges.length, "These are the strongest."),
          );
    return [
      picture,
      h(
        "div.columns.even",
        {},
        rulesCard(graph, labels, label === undefined ? 2 : Infinity),
        card(
          "Strongest dependencies",
          firstOf(edges),
          edges.length ? edgeTable(edges.slice(0, MOST_ROWS)) : empty(leftOut ? "None among those at hand." : "None."),
          leftOut && h("p.note", {}, `The page has the strongest ${count(graph.edges.length)} of ${count(graph.total_edges)}. \`foreshock graph\` prints them all.`),
        ),
      ),
    ];
  },
};
