// examples/browser/page_test.mjs: uses the page in headless Chromium, and compares what it shows with the host's results.
//
//   node page_test.mjs NOFLOAT nofloat.wasm
import assert from "node:assert/strict";
import { execFileSync, spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";

const [program, wasm] = process.argv.slice(2);
const folder = mkdtempSync(join(tmpdir(), "nofloat-page-"));
const host = (...flags) => execFileSync(program, flags.map(String), { encoding: "utf8", stdio: "pipe" });

// A seeded model whose tokens "aa" to "za" become "<a" to "<z", so that it writes what would open tags.
function writeModel() {
  const path = join(folder, "tags.gguf");
  host("seed", "-o", path, ..."-s 3 --layers 2 --width 64 --hidden 96 --heads 4 --head-size 16 --vocabulary 400".split(" "));
  writeFileSync(path, readFileSync(path, "latin1").replace(/(\x02\0{7})([a-z])a/g, "$1<$2"), "latin1");
  return path;
}

async function servePage() {
  const files = { "/": ["text/html", new URL("index.html", import.meta.url)], "/nofloat.wasm": ["application/wasm", wasm] };
  for (const name of ["nofloat.mjs", "page.mjs", "worker.mjs"]) {
    files[`/${name}`] = ["text/javascript", new URL(name, import.meta.url)];
  }
  const server = createServer(({ url }, response) => {
    if (!files[url]) return response.writeHead(404).end();
    response.writeHead(200, { "Content-Type": files[url][0] }).end(readFileSync(files[url][1]));
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  return `http://127.0.0.1:${server.address().port}/`;
}

// Chromium resolves no names, so it reaches only the test's server. As root it has no sandbox.
const chromium = spawn(
  "chromium",
  [
    ...["--headless", "--remote-debugging-pipe", `--user-data-dir=${folder}/profile`, "--disable-gpu"],
    ...["--disable-background-networking", "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
    ...(process.getuid() === 0 ? ["--no-sandbox"] : []),
  ],
  { stdio: ["ignore", "ignore", "pipe", "pipe", "pipe"], timeout: 300_000 },
);
// Its children outlive it and write to the profile. They share its standard error, which closes after the last.
const ended = once(chromium.stderr.resume(), "close");

// The DevTools protocol: JSON messages, each ended by a zero byte.
const replies = (async function* () {
  let rest = "";
  for await (const piece of chromium.stdio[4].setEncoding("utf8")) {
    const messages = (rest + piece).split("\0");
    rest = messages.pop();
    yield* messages.map((message) => JSON.parse(message));
  }
})();
let sessionId;
let lastId = 0;

async function receive(wanted) {
  for (;;) {
    const { value, done } = await replies.next();
    assert(!done, "Chromium has ended");
    assert.notEqual(value.method, "Runtime.exceptionThrown", JSON.stringify(value.params));
    if (wanted(value)) return value;
  }
}

async function send(method, params = {}) {
  chromium.stdio[3].write(`${JSON.stringify({ id: ++lastId, sessionId, method, params })}\0`);
  const { result, error } = await receive(({ id }) => id === lastId);
  assert.equal(error ?? result.exceptionDetails, undefined);
  return result;
}

// Runs a function in the page, where `$` finds an element by its id.
async function inPage(body, argument) {
  const expression = `(${body})((id) => document.getElementById(id), ${JSON.stringify(argument)})`;
  return (await send("Runtime.evaluate", { expression, returnByValue: true })).result.value;
}

// What the page shows, once it meets the condition.
async function shown(condition) {
  for (;;) {
    const page = await inPage(($) => ({
      ...Object.fromEntries(["status", "echo", "reply", "digest"].map((id) => [id, $(id)?.textContent])),
      state: document.body?.dataset.state,
      elements: $("output")?.querySelectorAll("*").length,
      pieces: $("reply")?.childNodes.length,
    }));
    if (condition(page)) return page;
    await new Promise((resolve) => setTimeout(resolve, 20));
  }
}

async function choose(path) {
  const { result } = await send("Runtime.evaluate", { expression: "document.getElementById('file')" });
  await send("DOM.setFileInputFiles", { objectId: result.objectId, files: [path] });
  return shown(({ state, status }) => state !== "loading" && status.includes(path.split("/").pop()));
}

function start(fields) {
  return inPage(($, values) => {
    for (const [id, value] of Object.entries(values)) $(id).value = value;
    $("run").click();
  }, fields);
}

const finished = () => shown(({ state }) => state === "ready");

function assertLikeHost(page, model, { prompt, mode, tokens, temperature, seed }) {
  const flags = ["-p", prompt, "--mode", mode, "-n", tokens, "--temp", temperature, "-s", seed];
  const { text, digest } = JSON.parse(host("run", "-m", model, ...flags, "--json"));
  assert.deepEqual([page.echo, page.reply, page.digest], [prompt, text, digest]);
}

async function test(claim, body) {
  await body();
  console.log(`passed: ${claim}`);
}

try {
  const model = writeModel();
  const { targetId } = await send("Target.createTarget", { url: await servePage() });
  ({ sessionId } = await send("Target.attachToTarget", { targetId, flatten: true }));
  await send("Runtime.enable");
  await shown(({ state }) => state === "empty");
  const usual = { prompt: "<b>café</b> 🙂 ".repeat(8), mode: "lossless", tokens: 40, temperature: 0.8, seed: 2 ** 32 + 7 };

  await test("a file that is no model is refused, and another can be chosen", async () => {
    writeFileSync(join(folder, "words.gguf"), "These are words, and are not a model at all.");
    assert.match((await choose(join(folder, "words.gguf"))).status, /^Cannot load words.gguf: .*GGUF/);
    assert.equal((await choose(model)).state, "ready");
  });

  await test("each mode streams the host's text and digest, and markup stays text", async () => {
    for (const mode of ["lossless", "w8a8", "hybrid"]) {
      await start({ ...usual, mode });
      const page = await finished();
      assertLikeHost(page, model, { ...usual, mode });
      assert.match(page.status, /wasm-simd/);
      assert.match(page.reply, /<[a-z]/);
      assert.equal(page.elements, 2);
      assert(page.pieces > 2);
    }
  });

  await test("a run that is stopped shows the digest of the tokens so far", async () => {
    await start({ ...usual, tokens: 30000, temperature: 0 });
    await shown(({ digest }) => digest !== "");
    await inPage(($) => $("stop").click());
    const page = await finished();
    assert.match(page.status, /stopped/);
    const flags = ["-p", usual.prompt, "-n", parseInt(page.status)];
    assert.equal(page.digest, JSON.parse(host("run", "-m", model, ...flags, "--json")).digest);
  });

  await test("a bad setting gets one line, and the next run works", async () => {
    await start({ ...usual, tokens: 2 ** 32 + 1 });
    assert.match((await finished()).status, /^Cannot generate: the number of tokens must be/);
    await start(usual);
    assertLikeHost(await finished(), model, usual);
  });
} finally {
  chromium.kill();
  await ended;
  rmSync(folder, { recursive: true });
}
