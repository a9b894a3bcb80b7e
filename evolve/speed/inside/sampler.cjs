// Sample a Node process with V8's own profiler, and report its stacks as sampler.py does.
const fs = require("fs");
const path = require("path");
const { fileURLToPath } = require("url");
const session = new (require("inspector").Session)();

session.connect();
session.post("Profiler.enable");
session.post("Profiler.start");
process.on("exit", () => session.post("Profiler.stop", (error, result) => error || report(result.profile)));

function report(profile) {
  const byId = new Map(profile.nodes.map((node) => [node.id, node]));
  for (const node of profile.nodes) {
    for (const child of node.children || []) byId.get(child).parent = node;
  }
  const stacks = profile.nodes.filter((node) => node.hitCount).map((node) => [stackOf(node), node.hitCount]);
  fs.appendFileSync(path.join(__dirname, "_evolve_report"), JSON.stringify({ stacks }) + "\n");
}

function stackOf(node) {
  const stack = [];
  for (; node; node = node.parent) {
    const { url, lineNumber, functionName } = node.callFrame;
    const file = url.startsWith("file:") ? fileURLToPath(url) : url;
    if (path.isAbsolute(file)) {
      stack.push([path.relative(__dirname, file), lineNumber + 1, functionName || "<anonymous>"]);
    }
  }
  return stack;
}
