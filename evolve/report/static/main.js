// Opening the page that the address names, and keeping a live page up to date.
//
// A campaign's live page has two views, which are asked for separately. Its "page" is quick at any size, so the
// result is always fresh. Its "whole" adds the parts that cover every attempt, which are marked data-whole.

const SHORTEST_PAUSE_MS = { page: 400, whole: 1500 }; // This is the least time between two questions.
// The pause is also this many times as long as the server worked on the last view. So a large campaign is
// asked about less often, and watching it takes little from the search.
const PAUSE_PER_WORK = 3;

let currentPage = null;

// Shows a message at the foot of the window. The empty text hides it again.
function showTrouble(message) {
  byId("trouble").textContent = message;
  byId("trouble").hidden = !message;
}

// Returns the nodes of a page's HTML. It is safe, since our templates escape every text.
function parsed(html) {
  const template = document.createElement("template");
  template.innerHTML = html;
  return template.content;
}

function updateParts(content, selector) {
  for (const part of content.querySelectorAll(selector)) morphNode(byId(part.id), part);
}

class Page {
  stamps = { page: "", whole: "" }; // These tell the server which version of each view we have.
  data = null;
  runView = null;

  // `follows` says whether the user came here from another page of the report.
  constructor(address, follows) {
    this.name = address.get("page") ?? "";
    this.follows = follows;
  }

  // Shows a view. If the page is live, this goes on refreshing it until the user goes to another.
  async watch(key) {
    while (currentPage === this) {
      let view = null;
      if (!document.hidden || !this.stamps[key]) {
        view = await this.refresh(key).catch((error) => showTrouble(error.message));
      }
      if (!IS_LIVE) return;
      const pause = Math.max(SHORTEST_PAUSE_MS[key], PAUSE_PER_WORK * 1000 * (view?.seconds ?? 0));
      await new Promise((resolve) => setTimeout(resolve, pause));
    }
  }

  // Asks for a view, shows it, and returns it. It is null if nothing has changed.
  async refresh(key) {
    const view = await source.get(this.name, key, { since: this.stamps[key] });
    if (currentPage !== this) return null;
    if (!view && !this.data) throw new Error("There is no such page here.");
    showTrouble("");
    if (!view) return null;
    this.stamps[key] = view.stamp;
    // The next question about the result does not wait for the programs that this one still has to fetch.
    if (key === "page") this.showPage(view);
    else await this.showWhole(view);
    return view;
  }

  async showPage(view) {
    const isFirst = !this.data;
    this.showHtml(parsed(view.html));
    this.data = view.data;
    if (isFirst && this.follows) jumpTo(document.querySelector("h1"));
    if (this.data.kind !== "run") {
      this.drawCharts();
      this.markReady();
      return;
    }
    this.runView ??= new RunView(this.name);
    await this.runView.update(this.data);
    if (!isFirst || currentPage !== this) return;
    if (IS_LIVE) {
      await this.runView.open(presentAddress());
      this.watch("whole");
    } else {
      // The charts come first, because they move the inspector down.
      await this.runView.updateWhole(this.data);
      if (currentPage === this) await this.runView.open(presentAddress());
      this.markReady();
    }
  }

  async showWhole(view) {
    // The first of these views makes the page much longer, which must not push a linked program out of sight.
    const inspector = byId("inspector");
    const isFirst = !this.runView.whole;
    const holdsInspector = isFirst && document.activeElement === inspector && isInSight(inspector);
    updateParts(parsed(view.html), "[data-whole]");
    await this.runView.updateWhole(view.data);
    if (holdsInspector && currentPage === this) jumpTo(inspector, null, "nearest", "instant");
    this.markReady();
  }

  // Records when the page was first drawn.
  markReady() {
    if (currentPage === this) document.body.dataset.ready ??= performance.now();
  }

  // Puts the page's nodes in the document. After the first time, only the parts that are marked data-live are
  // brought up to date, unless a chart has come or gone.
  showHtml(content) {
    const chartIds = (root) => [...root.querySelectorAll(".chart")].map((chart) => chart.id).join();
    if (this.data && chartIds(content) === chartIds(document)) {
      updateParts(content, "[data-live]");
      return;
    }
    forgetCharts();
    byId("page").replaceChildren(content);
    document.querySelector(".live").hidden = !IS_LIVE;
    document.title = `${document.querySelector("h1").textContent} · evolve`;
  }

  drawCharts() {
    if (this.runView) this.runView.drawCharts();
    else this.data?.charts.forEach(drawComparison);
  }
}

const presentAddress = () => new URLSearchParams(location.hash.slice(1));

// Shows what the address names after its #, which may be on the present page or on another.
function navigate() {
  const address = presentAddress();
  if (currentPage?.runView && currentPage.name === (address.get("page") ?? "")) {
    currentPage.runView.open(address);
    return;
  }
  if (currentPage) {
    if (currentPage.runView) currentPage.runView.isClosed = true;
    scrollTo({ top: 0, behavior: "instant" });
  }
  delete document.body.dataset.ready;
  currentPage = new Page(address, currentPage !== null);
  currentPage.watch("page");
}

// Does what the data attributes of a clicked button ask for. Any other click closes the menu.
function onClick({ target }) {
  const menu = byId("menu");
  if (menu) menu.ariaExpanded = target === menu && menu.ariaExpanded !== "true";
  const button = target.closest("button");
  const { show, go, failure, command, begin, program } = button?.dataset ?? {};
  const run = currentPage.runView;
  if (go) jumpTo(byId(go), byId(go), "start");
  if (show) run?.choose(show);
  if (failure) run?.listFailure(Number(failure));
  if (command) run?.controls.press(button);
  if (begin) run?.controls.begin(begin, Number(program));
}

addEventListener("hashchange", navigate);
addEventListener("click", onClick);
addEventListener("unhandledrejection", (event) => showTrouble(event.reason.message));
addEventListener("beforeprint", drawWaitingCharts);
for (const query of [matchMedia("(prefers-color-scheme: dark)"), IS_HANDHELD]) {
  query.addEventListener("change", () => currentPage.drawCharts());
}
navigate();
