// The controls with which a person steers a campaign from its live page. controls.py carries out their commands.

class Controls {
  parentFiles = new Map(); // These are the texts that were loaded into the editor, by name.

  constructor(run) {
    this.run = run;
    for (const form of byId("controls").querySelectorAll("form")) {
      form.onsubmit = (event) => {
        event.preventDefault();
        this.submit(form);
      };
    }
    byId("load-parent").onclick = () => this.load(byId("add").elements.program.valueAsNumber);
    byId("add").parentElement.ontoggle = () => {
      if (!byId("add").elements.program.value) this.load(this.run.data.best);
    };
  }

  // Sends what a form holds. The form's id is the kind of command. If that fails, the form keeps its text.
  async submit(form) {
    const { text, hours, program } = form.elements;
    const command = { kind: form.id, text: text?.value, hours: hours?.valueAsNumber, program: program?.valueAsNumber };
    if (form.id === "add") command.files = this.editedFiles();
    const succeeded = await this.send(command, form, form.querySelector("output"));
    if (succeeded && form.id !== "add") form.reset();
    if (succeeded && hours) hours.value = "";
  }

  // Sends the command of a button that has one, such as Pause.
  async press(button) {
    const output = byId(button.dataset.output);
    await this.send(JSON.parse(button.dataset.command), button, output);
    jumpTo(output); // The button is about to go.
  }

  // Sends a command, says in `output` what became of it, and returns whether it was taken.
  // The `control` is busy until then, so that a double click sends one command.
  async send(command, control, output) {
    if (control.ariaBusy === "true") return false;
    control.ariaBusy = "true";
    output.className = "";
    output.value = command.kind === "add" ? "Scoring the program…" : "Sending…";
    try {
      output.value = await source.send(this.run.page, command);
      return true;
    } catch (error) {
      output.className = "down";
      output.value = error.message;
      return false;
    } finally {
      control.ariaBusy = null;
    }
  }

  // Opens the form of this name for a program, as the inspector's buttons ask.
  async begin(name, program) {
    const form = byId(name);
    form.elements.program.value = program;
    form.parentElement.open = true;
    if (name === "add") await this.load(program);
    jumpTo(form, form.querySelector("textarea"));
  }

  // Fills the editor with a program's files. It asks first if that would throw away the user's edits.
  async load(program) {
    const form = byId("add");
    form.elements.program.value = program;
    const files = await source.get(this.run.page, `f${program}`);
    form.querySelector("output").value = files ? "" : "There is no such program.";
    if (!files) return;
    const hasEdits = this.changedEditors().length > 0;
    if (hasEdits && !confirm(`Replace your edits with the code of program ${program}?`)) return;
    const attributes = { class: "editor", rows: 14, spellcheck: false, wrap: "off" };
    const editors = files.map(([name]) => element("textarea", { ...attributes, "data-file": name }));
    for (const [index, editor] of editors.entries()) editor.value = files[index][1];
    this.parentFiles = new Map(editors.map((editor) => [editor.dataset.file, editor.value]));
    fill(byId("editors"), editors.map((editor) => element("label", {}, editor.dataset.file, editor)));
  }

  editors() {
    return [...byId("editors").querySelectorAll("textarea")];
  }

  changedEditors() {
    return this.editors().filter((editor) => editor.value !== this.parentFiles.get(editor.dataset.file));
  }

  // Returns the files that were edited, by name. The others stay exactly as the parent has them.
  editedFiles() {
    const changed = this.changedEditors();
    const editors = changed.length > 0 ? changed : this.editors();
    return Object.fromEntries(editors.map((editor) => [editor.dataset.file, editor.value]));
  }
}
