// Where the page's data comes from: the packs in this file, or the server.
// Both sources have `get` and `search`, and both answer null for what does not exist.

// These are the packs that come before this script in the file. The browser is still reading the others.
const EARLY_PACKS = new Set([...document.querySelectorAll('[id^="pack-"]')].map((pack) => pack.id));
const WHOLE_FILE_READ = new Promise((resolve) => addEventListener("DOMContentLoaded", resolve));
const IS_LIVE = EARLY_PACKS.size === 0;

// Returns a pack's items as a map. The file holds them as JSON, compressed and in base64.
async function unpack(name) {
  const id = `pack-${name}`;
  if (!EARLY_PACKS.has(id)) await WHOLE_FILE_READ;
  const binary = atob(byId(id).textContent);
  const bytes = new Uint8Array(binary.length);
  for (let i = 0; i < binary.length; i++) bytes[i] = binary.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Map(await new Response(stream).json());
}

// The data of a report that is one file.
class FileSource {
  contents = unpack("contents");
  openedPacks = new Map();

  // Returns the number of the pack that holds each key of a page. An empty name means the first page.
  async packNumbers(page) {
    const contents = await this.contents;
    const numbers = page ? contents.get(page) : contents.values().next().value;
    return numbers ?? {};
  }

  async get(page, key) {
    const numbers = await this.packNumbers(page);
    const number = numbers[key];
    if (!Number.isInteger(number)) return null;
    if (!this.openedPacks.has(number)) this.openedPacks.set(number, unpack(number));
    const pack = await this.openedPacks.get(number);
    return pack.get(key);
  }

  // Returns how many of the file's programs and attempts match these words, and the first `most` of them.
  // It follows the rules of `search` in evolve/store/history.py.
  async search(page, words, sign, most) {
    const wanted = words.toLowerCase();
    const number = /^\d+$/.test(words) ? Number(words) : null;
    const isDescribed = ({ operator, model, outcome, error }) =>
      [operator, model, outcome, error].join(" ").toLowerCase().includes(wanted);
    const found = [];
    for (const key of Object.keys(await this.packNumbers(page)).filter((key) => /^[pa]\d/.test(key))) {
      const item = await this.get(page, key);
      const kind = key[0];
      let matches;
      if (kind === "p") {
        item.searchText ??= item.files.map(([, tokens]) => textOf(tokens)).join("\n").toLowerCase();
        const attempt = (await this.get(page, `a${item.attempt}`)) ?? item;
        matches = item.searchText.includes(wanted) || isDescribed(attempt) || (item.banned && wanted === "banned");
      } else {
        matches = isDescribed(item) && (await this.get(page, `p${item.program}`))?.attempt !== item.id;
      }
      const { id, operator, outcome, score, banned = 0 } = item;
      if (matches || id === number) found.push({ kind, id, operator, outcome, score, banned });
    }
    const rank = ({ kind, id, score, banned }) => [id !== number, kind === "a", banned, score == null, -sign * (score ?? 0), id];
    found.sort((first, second) => {
      const theirs = rank(second);
      return rank(first).map((value, index) => value - theirs[index]).find(Boolean) ?? 0;
    });
    return { count: found.length, found: found.slice(0, most) };
  }
}

// The data of a live report, which `evolve serve` gives to those who have the token in the page's address.
class ServerSource {
  token = new URLSearchParams(location.search).get("token");

  async ask(path, parameters, options) {
    const query = new URLSearchParams({ ...parameters, token: this.token });
    const response = await fetch(`${path}?${query}`, options).catch(() => null);
    if (response?.status === 403) throw new Error(await response.text());
    if (!response?.ok) throw new Error("The server does not answer. Is `evolve serve` still running?");
    const value = await response.json();
    if (value?.fault) throw new Error(value.fault);
    return value;
  }

  get(page, key, parameters = {}) {
    return this.ask("item", { page, key, ...parameters });
  }

  search(page, words, sign, most) {
    return this.get(page, "search", { words, most });
  }

  // Sends a command, and returns the sentence that says what became of it.
  async send(page, command) {
    const { said } = await this.ask("command", { page }, { method: "POST", body: JSON.stringify(command) });
    return said;
  }
}

const source = IS_LIVE ? new ServerSource() : new FileSource();
