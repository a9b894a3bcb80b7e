// The list beside the inspector. It holds the winner's path, what the search box finds, or a failure's attempts.

const MOST_STEPS_LISTED = 500;
const ENTRIES_AT_A_TIME = 100;
const TYPING_PAUSE_MS = 250; // A search begins once the user has not typed for this long.
const KEY_LETTERS = { "#": "p", "@": "a" }; // In the search box, #12 is program 12 and @12 is attempt 12.

class ProgramList {
  most = ENTRIES_AT_A_TIME;
  failure = null; // This is the failure whose attempts are listed, if any.
  currentKeys = []; // These name what the inspector shows.

  constructor(run) {
    this.run = run;
    byId("search").oninput = () => {
      clearTimeout(this.searchTimer);
      this.searchTimer = setTimeout(() => this.begin(null), TYPING_PAUSE_MS);
    };
    byId("list-more").onclick = async () => {
      const firstNew = this.most;
      this.most *= 3;
      await this.show();
      byId("list").children[firstNew]?.focus();
    };
    byId("list-reset").onclick = () => {
      byId("search").value = "";
      this.begin(null);
      byId("search").focus();
    };
  }

  get words() {
    return byId("search").value.trim();
  }

  get showsWinnersPath() {
    return !this.failure && !this.words;
  }

  // Begins a new list: that of a failure's attempts, or else that which the search box asks for.
  begin(failure) {
    this.failure = failure;
    this.most = ENTRIES_AT_A_TIME;
    if (failure) byId("search").value = "";
    return this.run.isClosed ? null : this.show();
  }

  async show() {
    const numbered = /^([#@])(\d+)$/.exec(this.words);
    if (this.failure) {
      const { outcome, cause, attempts } = this.failure;
      const entries = attempts.slice(0, this.most).map((id) => ({ kind: "a", id, outcome }));
      this.fill(`${counted(attempts.length, "attempt")}: ${cause}`, entries, attempts.length);
    } else if (numbered) {
      const [, symbol, number] = numbered;
      await this.run.choose(KEY_LETTERS[symbol] + Number(number), { jumps: false });
    } else if (this.words) {
      await this.search(this.words);
    } else {
      const { steps } = this.run.data;
      let title = `The winner's path: ${counted(steps.length - 1, "step")}`;
      if (steps.length > MOST_STEPS_LISTED) title += `; here are the last ${MOST_STEPS_LISTED}`;
      this.fill(title, steps.slice(-MOST_STEPS_LISTED));
    }
  }

  async search(words) {
    byId("list-title").textContent = "Searching…";
    const { count, found } = await source.search(this.run.page, words, this.run.data.sign, this.most);
    const isOutdated = this.run.isClosed || words !== this.words;
    if (!isOutdated) this.fill(count ? `Found ${count.toLocaleString("en")}` : "Nothing was found.", found, count);
  }

  fill(title, entries, count = entries.length) {
    morph(byId("list-title"), title);
    morph(byId("list"), entries.map(listEntry));
    byId("list-more").hidden = count <= entries.length;
    byId("list-reset").hidden = this.showsWinnersPath;
    this.highlight(this.currentKeys);
  }

  highlight(keys) {
    this.currentKeys = keys;
    for (const button of byId("list").children) button.setAttribute("aria-current", keys.includes(button.dataset.show));
  }
}

// Returns the button that stands for one program or, if its `kind` is "a", for one attempt.
function listEntry({ kind = "p", id, operator, score, outcome, gain, banned }) {
  const maker = operator === HUMAN ? "a person" : (operator ?? (kind === "p" ? "seed" : ""));
  const change = gain ? formatSigned(gain, 2) : "";
  return element(
    "button",
    { "data-show": kind + id },
    element("b", {}, kind === "p" ? id : `attempt ${id}`),
    element("span", { class: "note" }, maker),
    element("span", { class: "number" }, formatNumber(score) || outcome),
    element("span", { class: `number ${gain > 0 && !banned ? "up" : "down"}` }, banned ? "banned" : change),
  );
}
