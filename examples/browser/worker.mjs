// examples/browser/worker.mjs: runs the model off the page's thread.
//
// It takes {file}, {prompt, options} or {stop}. The first two end with {done} or {error}; a prompt first sends {progress}.
import { Nofloat } from "./nofloat.mjs";

let nofloat;
let stopped = false;

async function load(file) {
  const response = await fetch("nofloat.wasm");
  if (!response.ok) throw new Error("nofloat.wasm is not beside this page");
  nofloat = await Nofloat.create(await response.arrayBuffer());
  await nofloat.load(file);
}

// Lets a waiting message in. Unlike a timer, it has no least delay.
function nextTask() {
  const { port1, port2 } = new MessageChannel();
  return new Promise((resolve) => {
    port1.onmessage = () => resolve(port1.close());
    port2.postMessage(null);
  });
}

async function generate(prompt, options) {
  stopped = false;
  for (const progress of nofloat.generate(prompt, options)) {
    postMessage({ progress });
    await nextTask();
    if (stopped) break;
  }
}

onmessage = async ({ data }) => {
  if (data.stop) {
    stopped = true;
    return;
  }
  try {
    await (data.file ? load(data.file) : generate(data.prompt, data.options));
    postMessage({ done: true });
  } catch (error) {
    postMessage({ error: error.message });
  }
};
