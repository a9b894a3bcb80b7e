// Bringing a part of the page up to date without replacing it, so that the reader's focus, selection and
// scroll position stay, and what the reader has unfolded stays open.

// Makes a node's children equal to the given ones, and keeps every node that can be kept. It takes what `fill` takes.
function morph(node, ...children) {
  morphChildren(node, fill(document.createElement("div"), ...children));
}

// Makes a node equal to `model`, which is a node of the same kind, and may lose its children.
function morphNode(node, model) {
  if (node.isEqualNode(model)) return;
  if (node.nodeType !== Node.ELEMENT_NODE) {
    morphText(node, model.data);
    return;
  }
  for (const name of node.getAttributeNames()) {
    const isReaders = name === "open" || name === "tabindex";
    if (!isReaders && !model.hasAttribute(name)) node.removeAttribute(name);
  }
  for (const { name, value } of model.attributes) node.setAttribute(name, value);
  morphChildren(node, model);
}

function morphChildren(node, model) {
  const present = [...node.childNodes];
  const wanted = [...model.childNodes];
  const pairs = present.length > 0 ? matchingPairs(present.map(identityOf), wanted.map(identityOf)) : [];
  const keptFor = new Map(pairs.map(([presentIndex, wantedIndex]) => [wanted[wantedIndex], present[presentIndex]]));
  const kept = new Set(keptFor.values());
  for (const child of present) {
    if (!kept.has(child)) child.remove();
  }
  let next = node.firstChild;
  for (const child of wanted) {
    if (keptFor.has(child)) {
      morphNode(next, child);
      next = next.nextSibling;
    } else {
      node.insertBefore(child, next);
    }
  }
}

// Returns a text that is equal for two nodes if one may be turned into the other.
// A control is never turned into one that does something else, since it may have the focus.
function identityOf(node) {
  if (node.nodeType !== Node.ELEMENT_NODE) return node.nodeName;
  if (node.classList.contains("row")) return `line ${node.lastChild?.textContent}`;
  const names = ["id", "href", "data-key", "data-show", "data-command"].map((name) => node.getAttribute(name));
  return [node.nodeName, ...names].join(" ");
}

// Replaces only the words that differ, so that a selection among the others stays.
function morphText(node, text) {
  const present = node.data.split(/(?<= )/);
  const wanted = text.split(/(?<= )/);
  let offset = 0;
  let presentDone = 0;
  let wantedDone = 0;
  for (const [presentIndex, wantedIndex] of [...matchingPairs(present, wanted), [present.length, wanted.length]]) {
    const removed = present.slice(presentDone, presentIndex).join("");
    const added = wanted.slice(wantedDone, wantedIndex).join("");
    if (removed || added) {
      // Inserting before deleting keeps a selection that begins just after these words from taking them in.
      node.insertData(offset, added);
      node.deleteData(offset + added.length, removed.length);
    }
    offset += added.length + (wanted[wantedIndex]?.length ?? 0);
    presentDone = presentIndex + 1;
    wantedDone = wantedIndex + 1;
  }
}

// Returns whether the reader's focus or selection is inside this element.
function isInUse(holder) {
  const selection = getSelection();
  return holder.contains(document.activeElement) || (!selection.isCollapsed && holder.contains(selection.anchorNode));
}
