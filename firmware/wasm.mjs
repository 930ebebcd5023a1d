// firmware/wasm.mjs: drives the WebAssembly build through the C API, under Node.
//
//   node wasm.mjs nofloat.wasm                                 prints the self-test's digests
//   node wasm.mjs nofloat.wasm MODEL MODE PROMPT TOKENS SEED   prints the digest of a run at temperature 0.8
import { readFileSync } from "node:fs";

const [image, modelPath, mode, prompt, tokens, seed] = process.argv.slice(2);
const nf = new WebAssembly.Instance(new WebAssembly.Module(readFileSync(image))).exports;
const bytes = (at, size) => Buffer.from(nf.memory.buffer, at, size);
const word = (at) => bytes(at, 4).readUInt32LE();
const text = (at) => bytes(at, 240).toString().split("\0")[0];

// Fresh pages, which are zeroed.
const allocate = (size) => nf.memory.grow(Math.ceil(size / 65536)) * 65536;
function place(data) {
  const at = allocate(data.byteLength);
  bytes(at, data.byteLength).set(new Uint8Array(data.buffer, data.byteOffset, data.byteLength));
  return at;
}
const struct = (...fields) => place(Uint32Array.of(...fields));

// Calls a function whose last argument is an nf_error.
const error = allocate(256);
const out = allocate(256);
function call(name, ...parameters) {
  if (nf[name](...parameters, error) !== 0) throw new Error(text(error + 16));
}

// A table holds only WebAssembly functions, so a module that exports its one import, (i32, i32) -> (), makes one.
function callback(body) {
  const [header, type] = [[0, 97, 115, 109, 1, 0, 0, 0], [1, 6, 1, 96, 2, 127, 127, 0]];
  const [imports, exports] = [[2, 7, 1, 1, 109, 1, 102, 0, 0], [7, 5, 1, 1, 102, 0, 0]];
  const module = new WebAssembly.Module(Uint8Array.of(...header, ...type, ...imports, ...exports));
  const index = nf.__indirect_function_table.grow(1);
  nf.__indirect_function_table.set(index, new WebAssembly.Instance(module, { m: { f: body } }).exports.f);
  return index;
}

function selftest() {
  const show = callback((_, result) => console.log(text(word(result)), bytes(result + 8, 32).toString("hex")));
  call("nf_selftest", struct(0, 0, show, 0), allocate(1 << 20), 1 << 20);
  console.log("pass");
}

function run() {
  const file = readFileSync(modelPath);
  const fileAt = place(file);
  call("nf_model_size", fileAt, file.length, 0, out);
  call("nf_model_open", fileAt, file.length, 0, allocate(word(out)), word(out), out);
  const model = word(out);

  const input = Buffer.from(prompt);
  const [scratch, room] = [nf.nf_tokenize_scratch(input.length), 2 * input.length + 3];
  const ids = allocate(4 * room);
  call("nf_tokenize", model, place(input), input.length, 0, allocate(scratch), scratch, ids, room, out);
  const count = word(out);

  const options = struct(["lossless", "w8a8", "hybrid"].indexOf(mode), count + Number(tokens));
  call("nf_context_size", model, options, out);
  call("nf_context_open", model, options, allocate(word(out)), word(out), out);
  const context = word(out);
  call("nf_evaluate", context, ids, count, 0, 0, 0);
  call("nf_generate", context, struct(tokens, 0, 0, 0, 40, 950000, 50000, 800000, seed), 0);
  call("nf_context_describe", context, out);
  console.log(bytes(out + 16, 32).toString("hex"));
}

modelPath === undefined ? selftest() : run();
