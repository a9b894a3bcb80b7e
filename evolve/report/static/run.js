// The parts of one campaign's page that scripts draw. Their data comes from run.py and whole_run.py.

class RunView {
  isClosed = false; // This becomes true when the user goes to another page.
  data = null; // This is the data of the result.
  whole = null; // This is the data of the charts. On a live page it comes later, and less often.
  tree = null;
  chosenKey = null; // This names the program or attempt that the user chose, if any.
  inspectedKey = null;

  constructor(page) {
    this.page = page;
    this.inspector = new Inspector(this);
    this.list = new ProgramList(this);
    this.controls = byId("controls") && new Controls(this);
  }

  // Takes in the campaign's latest result, and redraws what that changes.
  async update(data) {
    const earlier = this.data;
    const differs = (name) => JSON.stringify(data[name]) !== JSON.stringify(earlier?.[name]);
    this.data = data;
    const updates = [];
    if (differs("best")) updates.push(this.showWinner());
    if (differs("steps") && this.list.showsWinnersPath) updates.push(this.list.show());
    if (earlier) {
      // The inspector follows the best program until the user chooses another, or works in it.
      const follows = !this.chosenKey && !isInUse(byId("inspector"));
      const key = follows ? `p${data.best}` : this.inspectedKey;
      if (key !== this.inspectedKey || differs("steered") || this.inspector.isUnfinished) updates.push(this.inspect(key));
    }
    await Promise.all(updates);
  }

  // Takes in the data of the parts that cover every attempt.
  async updateWhole(data) {
    const bestChanged = data.best !== this.whole?.best;
    const toNode = (values) => Object.fromEntries(data.columns.map((name, index) => [name, values[index]]));
    this.whole = { ...data, nodes: data.nodes.map(toNode) };
    const winner = bestChanged && (await source.get(this.page, `p${data.best}`));
    // Let the browser paint the words first, since the charts take longer.
    await new Promise((resolve) => setTimeout(resolve));
    if (this.isClosed) return;
    if (winner) morph(byId("authors"), authorsView(winner, data));
    byId("hybrid").hidden = !data.hybrid;
    this.drawCharts();
  }

  drawCharts() {
    if (!this.whole) return;
    this.tree = null; // The tree is to be drawn again, so there is no need to move its ring.
    byId("tree").style.height = `${Math.min(420, 170 + 10 * this.whole.nodes.length)}px`;
    whenNear(byId("curve"), () => this.drawCurve());
    whenNear(byId("tree"), () => this.drawTree());
    if (this.whole.hybrid) whenNear(byId("hybrid-chart"), () => drawHybrid(this.whole.hybrid));
  }

  drawCurve() {
    const redraw = () => this.drawCurve();
    const { curve } = this.whole;
    const versions = [curve, ...curve.earlier.toReversed()];
    const versionOptions = Object.fromEntries(versions.map(({ version }) => [`v${version}`, `Scorer ${version}`]));
    const version = chooseAmong(byId("curve-version"), versionOptions, redraw);
    const scores = versions.find((one) => `v${one.version}` === version);
    const axis = chooseAmong(byId("curve-axis"), axisOptions(Object.keys(scores.ends)), redraw);
    const range = chooseAmong(byId("curve-range"), { near: "Seed to best", all: "All scores" }, redraw);
    drawCurve(this.whole, scores, axis, range === "all", (key) => this.choose(key));
  }

  drawTree() {
    const redraw = () => this.drawTree();
    const colourOptions = { island: "Island", operator: "Operator" };
    const models = new Set(column(this.whole.nodes, "model").filter(Boolean));
    if (models.size > 1) colourOptions.model = "Model";
    const shape = chooseAmong(byId("tree-shape"), { descent: "Tree", score: "By score" }, redraw);
    const colourBy = chooseAmong(byId("tree-colour"), colourOptions, redraw);
    this.tree = new TreeChart(this.whole, shape, colourBy);
    this.tree.draw(this.inspector.program?.id, (key) => this.choose(key));
  }

  // Shows the diff from the seed to the best program.
  async showWinner() {
    const data = this.data;
    const [seed, winner] = await Promise.all([SEED, data.best].map((id) => source.get(this.page, `p${id}`)));
    if (this.isClosed || data.best !== this.data.best) return;
    if (data.best === SEED) {
      fill(byId("winning-diff"), note("The best program is still the seed."));
      fill(byId("winning-size"));
      return;
    }
    const { added, removed, view } = diffView(seed, winner);
    morph(byId("winning-diff"), view);
    morph(
      byId("winning-size"),
      element("span", { class: "up" }, `+${added} `),
      element("span", { class: "down" }, `−${removed}`),
      ` lines, in ${counted(data.steps.length - 1, "step")}`,
    );
  }

  // Lists all the attempts of the failure that has one attempt of this number.
  async listFailure(attempt) {
    await this.list.begin(this.whole.failures.find((failure) => failure.attempts.includes(attempt)));
    jumpTo(byId("browser"), byId("list").firstChild);
  }

  // Shows what the page's address names: a program or an attempt, and the program to compare it with.
  async open(address) {
    this.chosenKey = address.get("show");
    await this.inspect(this.chosenKey ?? `p${this.data.best}`, address.get("against") ?? "");
    // A smooth scroll would miss its place, since the parts above may still be growing.
    if (this.chosenKey && !this.isClosed) jumpTo(byId("inspector"), null, "nearest", "instant");
  }

  // Inspects what the user chose, as a new entry in the browser's history, so that Back undoes it.
  async choose(key, { jumps = true } = {}) {
    const isNew = key !== this.chosenKey;
    this.chosenKey = key;
    history[isNew ? "pushState" : "replaceState"](null, "", this.addressOf(key));
    await this.inspect(key, "");
    if (jumps && !this.isClosed) jumpTo(byId("inspector"));
  }

  // Puts what the inspector shows into the page's address.
  remember(against) {
    this.chosenKey = this.inspectedKey;
    history.replaceState(null, "", this.addressOf(this.chosenKey, against));
  }

  addressOf(key, against) {
    const parts = Object.entries({ page: this.page, show: key, against }).filter(([, value]) => value);
    return `#${new URLSearchParams(parts)}`;
  }

  // Shows a program or an attempt in the inspector, and marks it in the tree and in the list.
  // Without `against`, any comparison stays as it is.
  async inspect(key, against) {
    this.inspectedKey = key;
    const isShown = await this.inspector.show(key, against);
    if (!isShown || this.isClosed) return;
    const programId = this.inspector.program?.id;
    this.tree?.moveRing(programId);
    this.list.highlight([key, `p${programId}`]);
  }
}

// Returns the best program's listing, with the attempt that wrote each line in its margin.
function authorsView(winner, { authors, writers }) {
  const authorsByFile = new Map(authors);
  const nodesById = new Map(writers.map((node) => [node.id, node]));
  return sourceView(winner, (file, index) => {
    const lineAuthors = authorsByFile.get(file);
    const { id, attempt, operator } = nodesById.get(lineAuthors[index]);
    const name = attempt ? `attempt ${attempt}, ${operator}` : "seed";
    // Of several lines in a row by one author, only the first is labelled, and reached with the Tab key.
    const isFirst = id !== lineAuthors[index - 1];
    const attributes = { class: "author", "data-show": `p${id}`, title: `program ${id}`, tabindex: isFirst ? 0 : -1 };
    return { className: attempt ? "written" : "", cell: element("button", attributes, isFirst && name) };
  });
}
