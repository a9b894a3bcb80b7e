// The chart of a campaign's family tree. tree.py chooses its programs, and gives each a row.

const MANY_NODES = 200; // Above this number, dots and lines are drawn smaller.
const VERY_MANY_NODES = 1200;
const RING_RADIUS = 12; // This is in pixels.

// One drawing of the tree. `shape` is "descent" for a row for each program, or "score" to place each
// at its score. `colourBy` is "island", "operator" or "model".
class TreeChart {
  constructor(data, shape, colourBy) {
    this.data = data;
    this.shape = shape;
    this.colourBy = colourBy;
    this.isByScore = shape === "score";
    this.nodes = this.isByScore ? data.nodes.filter((node) => node.score != null) : data.nodes;
    this.nodesById = new Map(this.nodes.map((node) => [node.id, node]));
    this.winnersPath = data.steps.map((step) => this.nodesById.get(step.id)).filter(Boolean);
    this.migrationTexts = new Map();
    for (const { program, origin, island } of data.migrations) {
      const earlier = this.migrationTexts.get(program) ?? "";
      this.migrationTexts.set(program, `${earlier}<br>migrated from island ${origin} to ${island}`);
    }
  }

  xOf = (node) => node.attempt ?? 0;
  yOf = (node) => (this.isByScore ? node.score : node.row);

  // Draws the tree, with a ring around the program that is being inspected.
  draw(inspected, onChoose) {
    const count = this.nodes.length;
    const lastAttempt = largest(this.nodes.map(this.xOf));
    const x = { ...spendingAxis("attempts", lastAttempt, 0.06), title: "attempt" };
    const y = this.isByScore
      ? { title: this.data.label, range: rangeAround(column(this.winnersPath, "score")) }
      : { visible: false, range: [-1 - count / 25, 1.04 * count] };
    drawChart(byId("tree"), this.traces(), { x, y, viewName: this.shape, onChoose, shapes: [this.ring(inspected)] });
  }

  // Moves the ring to another program, or hides it if that is not in the tree.
  // Plotly draws the whole chart again for this.
  moveRing(program) {
    const node = this.nodesById.get(program);
    const changes = { "shapes[0].opacity": node ? 1 : 0 };
    if (node) {
      changes["shapes[0].xanchor"] = this.xOf(node);
      changes["shapes[0].yanchor"] = this.yOf(node);
    }
    Plotly.relayout(byId("tree"), changes);
  }

  // Returns the ring. If the program is not in the tree, the ring waits unseen at the best program.
  ring(program) {
    const node = this.nodesById.get(program);
    const anchor = node ?? this.nodesById.get(this.data.best);
    return {
      type: "circle",
      xsizemode: "pixel",
      ysizemode: "pixel",
      x0: -RING_RADIUS,
      x1: RING_RADIUS,
      y0: -RING_RADIUS,
      y1: RING_RADIUS,
      opacity: node ? 1 : 0,
      xanchor: this.xOf(anchor),
      yanchor: this.yOf(anchor),
      line: { width: 2, color: themeColour("accent") },
    };
  }

  // Returns the traces, each of which is drawn over those before it.
  traces() {
    const ink = themeColour("ink");
    const mist = themeColour("mist");
    const size = this.dotSize();
    const seeds = this.nodes.filter((node) => !node.attempt);
    const unscored = this.nodes.filter((node) => node.attempt && node.score == null && !node.banned);
    const banned = this.nodes.filter((node) => node.banned);
    const added = this.nodes.filter((node) => node.operator === HUMAN);
    const migrated = this.nodes.filter((node) => this.migrationTexts.has(node.id));
    const best = this.nodesById.get(this.data.best);
    const colouredDots = this.colourGroups().map(([name, nodes], index) =>
      this.dots(shortLabel(name), nodes, { size, color: paletteColour(index) }),
    );
    return [
      this.edges("", this.nodes, "parent", { width: this.nodes.length > MANY_NODES ? 0.6 : 1, color: `${mist}cc` }),
      this.edges("second parent", this.nodes, "mate", { width: 0.7, color: `${mist}99`, dash: "dot", shape: "linear" }),
      this.dots("no score", unscored, { size: size - 1, symbol: "x-thin", line: { width: 1, color: mist } }),
      this.edges("winner's path", this.winnersPath, "parent", { width: 2.5, color: ink }),
      ...colouredDots,
      this.dots("banned", banned, { size, symbol: "x", color: themeColour("bad") }),
      this.dots("added by a person", added, { size: size + 9, symbol: "triangle-up-open", color: paletteColour(3) }),
      this.dots("migrated", migrated, { size: size + 7, symbol: "diamond-open", color: ink }),
      this.dots("seed", seeds, { size: 11, symbol: "square", color: ink }),
      this.dots("best", [best], { size: 17, symbol: "star", color: "#f5b80b", line: { width: 1, color: ink } }),
    ];
  }

  dotSize() {
    if (this.nodes.length > VERY_MANY_NODES) return 5;
    if (this.nodes.length > MANY_NODES) return 7;
    return 10;
  }

  // Returns the scored children as pairs of a name and the nodes that share a colour, in order of name.
  colourGroups() {
    const groups = new Map();
    for (const node of this.nodes) {
      if (!node.attempt || node.score == null || node.banned) continue;
      const name = this.colourBy === "island" ? `island ${node.island}` : (node[this.colourBy] ?? "no model");
      if (!groups.has(name)) groups.set(name, []);
      groups.get(name).push(node);
    }
    const collator = new Intl.Collator("en", { numeric: true });
    return [...groups].sort(([first], [second]) => collator.compare(first, second));
  }

  // Returns a trace with a line to each child from the parent that its field `parentField` names.
  edges(name, children, parentField, line) {
    const x = [];
    const y = [];
    for (const child of children) {
      const parent = this.nodesById.get(child[parentField]);
      if (!parent) continue;
      // A null makes Plotly break the line.
      x.push(this.xOf(parent), this.xOf(child), null);
      y.push(this.yOf(parent), this.yOf(child), null);
    }
    const shape = this.isByScore ? "linear" : "vh";
    return { name, x, y, mode: "lines", line: { shape, ...line }, hoverinfo: "skip", showlegend: Boolean(name) };
  }

  dots(name, nodes, marker) {
    return {
      name,
      x: nodes.map(this.xOf),
      y: nodes.map(this.yOf),
      customdata: column(nodes, "id"),
      text: nodes.map((node) => this.hoverText(node)),
      hoverinfo: "text",
      mode: "markers",
      marker,
    };
  }

  hoverText(node) {
    const result = node.score == null
      ? escapeLabel(node.outcome ?? "in flight")
      : `${this.data.label} ${formatNumber(node.score, 10)}`;
    const origin = node.attempt
      ? `attempt ${node.attempt}, ${shortLabel(node.operator)}, island ${node.island}`
      : "seed";
    const migrations = this.migrationTexts.get(node.id) ?? "";
    return `<b>program ${node.id}</b>${node.banned ? ", banned" : ""}<br>${result}<br>${origin}${migrations}`;
  }
}
