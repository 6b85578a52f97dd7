// Places a graph's labels. Each hangs from its strongest cause, in trees that grow to the right and never cross.

const ROW = 40;

/** For each label, the edge from its strongest other cause, unless that closes a loop. Edges come strongest first. */
function branches(edges) {
  const [parents, met] = [new Map(), new Set()];
  for (const edge of edges) {
    if (edge.cause === edge.effect || met.has(edge.effect)) continue;
    met.add(edge.effect);
    let above = edge.cause;
    while (above !== edge.effect && parents.has(above)) above = parents.get(above).cause;
    if (above !== edge.effect) parents.set(edge.effect, edge);
  }
  return parents;
}

/** One tree, no wider than `room`. A label that does not fit is added to `roots`, to start a tree of its own. */
function grow(root, children, widthOf, room, { row, gap }, roots) {
  const levels = [[root]];
  const lefts = [0];
  const widest = (labels) => Math.max(...labels.map(widthOf));
  for (;;) {
    const next = levels.at(-1).flatMap((label) => children.get(label) ?? []);
    const left = lefts.at(-1) + widest(levels.at(-1)) + gap;
    if (!next.length || left + widest(next) > room) {
      roots.push(...next);
      break;
    }
    levels.push(next);
    lefts.push(left);
  }
  const nodes = [];
  let leaves = 0;
  const place = (label, depth) => {
    const below = depth + 1 < levels.length ? (children.get(label) ?? []).map((child) => place(child, depth + 1)) : [];
    const y = below.length ? (below[0] + below.at(-1)) / 2 : (leaves++ + 0.5) * row;
    nodes.push({ label, x: lefts[depth] + widthOf(label) / 2, y, width: widthOf(label), attached: depth > 0 });
    return y;
  };
  place(root, 0);
  return { nodes, width: lefts.at(-1) + widest(levels.at(-1)), height: leaves * row };
}

/** Gives {nodes, trunks, height}: each label's centre and width, and the edges that the trees are made of. */
export function forest(labels, edges, widthOf, room, spacing) {
  const { row, gap } = spacing;
  const parents = branches(edges);
  const children = new Map();
  for (const [label, { cause }] of parents) children.set(cause, [...(children.get(cause) ?? []), label]);
  const roots = labels.filter((label) => !parents.has(label));
  const trees = [];
  for (const root of roots) trees.push(grow(root, children, widthOf, room, spacing, roots));
  trees.sort((a, b) => b.height - a.height || b.width - a.width);

  // Each tree goes to the highest place, and then the leftmost, where it touches none of those before it.
  const placed = [];
  for (const tree of trees) {
    const free = ({ x, y }) =>
      (x === 0 || x + tree.width <= room) &&
      placed.every(
        (other) =>
          x >= other.right || x + tree.width + gap <= other.x || y >= other.bottom || y + tree.height <= other.y,
      );
    const corners = [
      { x: 0, y: 0 },
      ...placed.flatMap(({ x, y, right, bottom }) => [
        { x: right, y },
        { x, y: bottom },
        { x: 0, y: bottom },
      ]),
    ];
    const { x, y } = corners.sort((a, b) => a.y - b.y || a.x - b.x).find(free);
    placed.push({ x, y, right: x + tree.width + gap, bottom: y + tree.height + row / 3, nodes: tree.nodes });
  }
  const margin = Math.max((room + gap - Math.max(...placed.map((tree) => tree.right))) / 2, 0);
  const nodes = placed.flatMap((tree) =>
    tree.nodes.map((node) => ({ ...node, x: margin + tree.x + node.x, y: tree.y + node.y })),
  );
  return {
    nodes,
    trunks: new Set(nodes.filter((node) => node.attached).map((node) => parents.get(node.label))),
    height: Math.max(...placed.map((tree) => tree.bottom)) - row / 3,
  };
}

/** One label in the middle, its causes to the left and its effects to the right. */
export function neighbourhood(label, edges, widthOf, room) {
  const causes = edges.filter((edge) => edge.effect === label && edge.cause !== label).map((edge) => edge.cause);
  const effects = edges
    .filter((edge) => edge.cause === label && edge.effect !== label && !causes.includes(edge.effect))
    .map((edge) => edge.effect);
  const height = Math.max(causes.length, effects.length, 2) * ROW;
  const column = (labels, x) =>
    labels.map((name, index) => ({
      label: name,
      x,
      y: height / 2 + (index - (labels.length - 1) / 2) * ROW,
      width: widthOf(name),
    }));
  const reach = Math.min(room / 3, 300);
  return {
    nodes: [...column(causes, room / 2 - reach), ...column([label], room / 2), ...column(effects, room / 2 + reach)],
    trunks: new Set(edges.filter((edge) => edge.effect === label || effects.includes(edge.effect))),
    height,
  };
}
