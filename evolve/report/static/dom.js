// Helpers that build the page's elements and format its numbers.
// A text only ever becomes a text node, so nothing from a campaign can be taken for markup.

const SEED = 1;
const HUMAN = "human"; // This is the operator of a program that a person added.

const byId = (id) => document.getElementById(id);

// Returns a new element with these attributes and children.
function element(tag, attributes, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  return fill(node, ...children);
}

// Replaces a node's children, and returns the node. Nested lists are flattened, and null, false and
// the empty text are skipped, so a caller can write `condition && child`.
function fill(node, ...children) {
  node.replaceChildren();
  for (const child of children.flat(Infinity)) {
    if (child || child === 0) node.append(child);
  }
  return node;
}

const note = (text) => element("p", { class: "note" }, text);

// Returns whether any of an element is in the window, or within `margin` pixels of it.
function isInSight(node, margin = 0) {
  const { top, bottom } = node.getBoundingClientRect();
  return node.checkVisibility() && top < innerHeight + margin && bottom > -margin;
}

// Scrolls to an element, and gives the focus to it or to a control in it, so that the keyboard follows.
function jumpTo(place, control = place, block = "nearest", behavior = "auto") {
  const target = control ?? place;
  if (target.tabIndex < 0) target.tabIndex = -1;
  target.focus({ preventScroll: true });
  place.scrollIntoView({ block: place.offsetHeight > innerHeight - 60 ? "start" : block, behavior });
}

// Returns a link that shows a program or an attempt in the inspector. Its key is like "p7" or "a7".
const inspectorLink = (key, text) => element("button", { class: "link", "data-show": key }, text);

// Returns a number to so many significant digits, or the empty text if there is no number.
function formatNumber(value, digits = 7) {
  if (value == null) return "";
  return String(Number(value.toPrecision(digits)));
}

function formatSigned(value, digits) {
  const plus = value > 0 ? "+" : "";
  return plus + formatNumber(value, digits);
}

// Returns a number with its noun, such as "1 step" or "2,000 steps".
function counted(number, noun) {
  const plural = number === 1 ? "" : "s";
  return `${number.toLocaleString("en")} ${noun}${plural}`;
}

function table(headings, rows) {
  const tableRow = (tag, cells) => element("tr", {}, cells.map((cell) => element(tag, {}, cell)));
  const body = rows.map((cells) => tableRow("td", cells));
  return element("div", { class: "scroll" }, element("table", {}, tableRow("th", headings), body));
}

// Fills `holder` with a button for each option, of which one is pressed, and returns that one's key.
// `options` maps each key to its label. The holder remembers the user's choice for the next call.
function chooseAmong(holder, options, onChange, wanted = holder.dataset.chosen) {
  const chosen = wanted in options ? wanted : Object.keys(options)[0];
  const buttons = Object.entries(options).map(([key, label]) =>
    element("button", { "aria-pressed": key === chosen, "data-key": key }, label),
  );
  morph(holder, buttons.length > 1 && buttons);
  holder.onclick = ({ target }) => {
    if (!target.dataset.key) return;
    holder.dataset.chosen = target.dataset.key;
    onChange(target.dataset.key);
  };
  return chosen;
}
