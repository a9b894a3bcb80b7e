// The inspector, which shows one program or attempt in full. Its data comes from details.py.

const NOT_FOUND = IS_LIVE
  ? "There is no such program or attempt."
  : "This file does not hold that program or attempt. If it exists, the command evolve serve shows it.";
const OUTCOME_CLASSES = { scored: "good", seed: "" }; // Any other outcome has the class "doubtful".

const heading = (text) => element("h3", {}, text);
const preformatted = (text) => element("pre", {}, text);

// Returns the body of each item, under a heading if there are several.
function sections(items, titleOf, bodyOf) {
  return items.map((item) => [items.length > 1 && heading(titleOf(item)), bodyOf(item)]);
}

class Inspector {
  // Data takes time to arrive. These count the requests, so that an answer to an outdated one is dropped.
  showRequests = 0;
  tabRequests = 0;

  constructor(run) {
    this.run = run;
    this.page = run.page;
    this.heading = element("h2", {});
    this.buttons = element("span", { class: "buttons" });
    this.factLine = element("p", { class: "facts" });
    this.tabs = element("span", { class: "choice", id: "tabs" });
    this.tabContent = element("div", { id: "panel" });
    this.compareInput = element("input", { id: "against", type: "number", min: 1, placeholder: "parent" });
    this.compareInput.oninput = () => {
      run.remember(this.compareInput.value);
      this.tabs.dataset.chosen = "diff";
      this.showTab("diff");
    };
    this.compareField = element("label", { class: "note" }, "Compare with program ", this.compareInput);
    this.copyButton = element("button", { class: "action", id: "copy-link", "aria-live": "polite" });
    this.copyButton.onclick = () => this.copyLink();
    const head = element("div", { class: "head" }, this.heading, this.compareField, this.copyButton, this.buttons);
    fill(byId("inspector"), head, this.factLine, this.tabs, this.tabContent);
  }

  get label() {
    return this.run.data.label;
  }

  // This is true if the attempt that is shown is still in flight, so that there is more to come.
  get isUnfinished() {
    return Boolean(this.attempt) && !this.attempt.outcome;
  }

  async copyLink() {
    this.run.remember(this.compareInput.value);
    await navigator.clipboard.writeText(location.href);
    this.copyButton.textContent = IS_LIVE ? "Copied, with the secret token" : "Copied";
  }

  // Returns a program ("p"), an attempt ("a"), its agent's work ("w") or a text ("t"), or null if there is none.
  detail(kind, number) {
    return number == null ? null : source.get(this.page, kind + number);
  }

  // Returns the `program`, `attempt` and `parent` that go with a key, or null if it names nothing.
  // A seed has no attempt, and an attempt that failed early has no program.
  async load(key) {
    if (!/^[pa]\d+$/.test(key)) return null;
    const found = await source.get(this.page, key);
    if (!found) return null;
    const isProgram = key.startsWith("p");
    const program = isProgram ? found : await this.detail("p", found.program);
    const attempt = isProgram ? await this.detail("a", found.attempt) : found;
    const parent = await this.detail("p", attempt ? attempt.parents[0] : program.parent);
    return { program, attempt, parent };
  }

  // Shows the program or attempt with this key, compared with the program `against` or, if that is empty, with
  // its parent. It returns false if a later request came in the meantime.
  async show(key, against) {
    this.showRequests += 1;
    const request = this.showRequests;
    const loaded = await this.load(key);
    if (request !== this.showRequests) return false;
    const isNew = key !== this.key;
    this.key = key;
    this.program = loaded?.program;
    this.attempt = loaded?.attempt;
    this.parent = loaded?.parent;
    if (isNew || against != null) this.compareInput.value = against ?? "";
    if (isNew) this.copyButton.textContent = "Copy link";
    this.compareField.hidden = !this.program;
    this.copyButton.hidden = !loaded;

    const isProgram = key.startsWith("p");
    const facts = loaded ? this.facts(isProgram) : [NOT_FOUND];
    morph(this.heading, loaded && this.title(isProgram));
    morph(this.factLine, facts.map((fact, index) => [index > 0 && " · ", fact]));
    morph(this.buttons, this.steeringButtons());
    let tab = isNew && this.attempt?.error ? "error" : this.tabs.dataset.chosen;
    if (!isNew) tab = this.tab;
    await this.showTab(against ? "diff" : tab);
    return true;
  }

  title(isProgram) {
    const { program, attempt } = this;
    const name = isProgram ? `Program ${program.id} ` : `Attempt ${attempt.id} `;
    const outcome = attempt ? (attempt.outcome ?? "in flight") : (program.outcome ?? "seed");
    const tag = (text, tone) => element("span", { class: `tag ${tone}` }, text);
    return [
      name,
      tag(outcome, OUTCOME_CLASSES[outcome] ?? "doubtful"),
      program?.operator === HUMAN && [" ", tag("added by a person", "plain")],
      Boolean(program?.banned) && [" ", tag("banned", "doubtful")],
    ];
  }

  // Returns the buttons that open the live page's forms for this program.
  steeringButtons() {
    const { program } = this;
    if (!this.run.controls || !program || program.banned) return [];
    const button = (form, text) => element("button", { class: "action", "data-begin": form, "data-program": program.id }, text);
    return [button("add", "Edit…"), program.id !== SEED && button("ban", "Ban…")];
  }

  // Returns the short facts that go in the line under the title.
  facts(isProgram) {
    const { program, attempt } = this;
    const facts = this.scoreFacts();
    if (!attempt) {
      if (program.attempt) facts.push("its prompt and reply are left out of this file");
      return facts;
    }
    if (isProgram) facts.push(`attempt ${attempt.id}`);
    else if (program) facts.push(inspectorLink(`p${program.id}`, `program ${program.id}`));
    if (attempt.operator) facts.push(attempt.operator);
    if (attempt.model) facts.push(attempt.model);
    facts.push(`island ${attempt.island}`);
    if (attempt.parents.length > 0) {
      facts.push(attempt.parents.map((id, index) => [index === 0 ? "from " : " and ", inspectorLink(`p${id}`, id)]));
    }
    return facts;
  }

  // Returns the program's score, and how that differs from its parent's, as far as they are known.
  scoreFacts() {
    const { program, parent } = this;
    const { exact, sign } = this.run.data;
    if (program?.score == null) return program?.outcome === "scored" ? ["the present scorer has not scored it"] : [];
    const caveat = exact ? "" : " during the search, which is partly luck";
    const facts = [`${this.label} ${formatNumber(program.score, 10)}${caveat}`];
    if (parent?.score != null && parent.score !== program.score) {
      const gain = sign * (program.score - parent.score);
      const text = `${formatNumber(Math.abs(gain), 4)} ${gain > 0 ? "better" : "worse"} than its parent`;
      facts.push(element("span", { class: gain > 0 ? "up" : "down" }, text));
    }
    return facts;
  }

  // Returns, for each tab that has something to show, a function that makes its content.
  tabMakers() {
    const { program, attempt } = this;
    const calls = attempt?.calls ?? [];
    const evaluations = program?.evaluations ?? [];
    const withOutput = evaluations.filter((evaluation) => evaluation.output);
    const error = attempt?.error ?? evaluations.find((evaluation) => evaluation.error)?.error;
    const makers = {};
    if (program) {
      makers.diff = () => this.diff();
      makers.source = () => sourceView(program);
    }
    if (attempt?.account) makers.account = () => preformatted(attempt.account);
    if (attempt?.trial_count) {
      makers.trials = () => this.work(({ trials }) => trialsView(trials, this.parent, this.label));
    }
    if (attempt?.entry_count) makers.transcript = () => this.work(({ transcript }) => transcriptView(transcript));
    if (calls.length > 0) {
      makers.prompt = () => Promise.all(calls.map((call) => this.prompt(call)));
      makers.reply = () => sections(calls, (call) => `${call.model}, ${call.purpose}`, (call) => this.reply(call));
    }
    if (evaluations.length > 0) makers.metrics = () => evaluations.map((evaluation) => this.metrics(evaluation));
    if (withOutput.length > 0) {
      makers.output = () => sections(withOutput, ({ scorer }) => scorer, ({ output }) => preformatted(output));
    }
    if (error) makers.error = () => preformatted(error);
    return makers;
  }

  // Shows the wanted tab or, if that has nothing to show, the first that has.
  async showTab(wanted) {
    const makers = this.tabMakers();
    const labels = {};
    for (const name of Object.keys(makers)) labels[name] = name[0].toUpperCase() + name.slice(1);
    const tab = chooseAmong(this.tabs, labels, (name) => this.showTab(name), wanted);
    this.tab = tab;
    this.tabRequests += 1;
    const request = this.tabRequests;
    const content = await makers[tab]?.();
    if (request !== this.tabRequests) return;
    // If this tab is merely brought up to date, the reader keeps their place in it.
    const shown = `${this.key} ${tab}`;
    (shown === this.shown ? morph : fill)(this.tabContent, content);
    this.shown = shown;
  }

  // Returns the diff from the program whose number the user typed, or else from the parent.
  async diff() {
    const typed = this.compareInput.value;
    const other = typed ? await this.detail("p", Number(typed)) : this.parent;
    if (!other) return typed ? note(NOT_FOUND) : sourceView(this.program);
    const describe = ({ id, score }) =>
      score == null ? `program ${id}` : `program ${id} (${formatNumber(score, 10)})`;
    return [heading(`From ${describe(other)} to ${describe(this.program)}`), diffView(other, this.program).view];
  }

  // Returns what `view` makes of the work of the attempt's agent, which is fetched only now.
  async work(view) {
    const work = await this.detail("w", this.attempt.id);
    return work ? view(work) : note(WORK_LEFT_OUT);
  }

  // Returns a call's prompt. Its `system` is the id of a text, and its `user` is a list of such ids.
  async prompt({ purpose, system, user }) {
    const [systemText, ...userPieces] = await Promise.all([system, ...user].map((id) => this.detail("t", id)));
    return [
      heading(`User, to ${purpose}`),
      preformatted(userPieces.join("")),
      heading("System"),
      preformatted(systemText),
    ];
  }

  reply({ reply, error, input_tokens, output_tokens, cost_usd, turns }) {
    const cost = cost_usd == null ? "unknown" : `$${formatNumber(cost_usd, 3)}`;
    const bill = `Tokens: ${input_tokens ?? "unknown"} in, ${output_tokens ?? "unknown"} out. Cost: ${cost}.`;
    const withoutReply = error || "There was no reply.";
    const scope = turns > 1 ? `This is the last of ${turns} replies, and the bill is for all of them. ` : "";
    return [preformatted(reply || withoutReply), note(scope + bill)];
  }

  metrics({ scorer, outcome, verdict, score, seconds, metrics, tests, feedback }) {
    const testValues = Object.entries(tests).map(([name, value]) => [`test ${name}`, value]);
    const values = [[this.label, score], ...Object.entries(metrics), ...testValues];
    const rows = values.map(([name, value]) => [name, formatNumber(value, 10) || "none"]);
    const title = `${scorer}: ${verdict ?? outcome}, in ${formatNumber(seconds, 2)} s`;
    return [table([title, ""], rows), feedback && [heading("Feedback"), preformatted(feedback)]];
  }
}
