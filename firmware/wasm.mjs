// firmware/wasm.mjs: runs the WebAssembly build under Node.
//
//   node wasm.mjs nofloat.wasm                                 prints the self-test's digests
//   node wasm.mjs nofloat.wasm MODEL MODE PROMPT TOKENS SEED   prints the digest of a run at temperature 0.8, and
//                                                              on standard error the CPU time that it took
import { readFileSync } from "node:fs";

import { Nofloat } from "../examples/browser/nofloat.mjs";

const [image, model, mode, prompt, tokens, seed] = process.argv.slice(2);
const nofloat = await Nofloat.create(readFileSync(image));
const milliseconds = () => Math.round((process.cpuUsage().user + process.cpuUsage().system) / 1000);

if (model === undefined) {
  nofloat.selftest(({ name, kernel, digest }) => console.log(name, kernel, digest));
  console.log("pass");
} else {
  await nofloat.load(new Blob([readFileSync(model)]));
  const options = { mode, maxTokens: Number(tokens), temperature: 0.8, seed: Number(seed) };
  const start = milliseconds();
  let prompted;
  let last;
  for (last of nofloat.generate(prompt, options)) {
    if (last.tokens === 0) prompted = milliseconds();
  }
  console.log(last.digest);
  console.error(`${last.kernel}: ${prompted - start} ms for the prompt, ${milliseconds() - prompted} for ${last.tokens} tokens`);
}
