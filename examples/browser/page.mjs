// examples/browser/page.mjs: joins the form to the worker. What the model or its file says is only ever set as text.
const element = (id) => document.getElementById(id);

let worker;

// `state` is empty, loading, ready or running.
function show(state, status, failed = false) {
  document.body.dataset.state = state;
  element("run").disabled = state !== "ready";
  element("stop").disabled = state !== "running";
  element("status").textContent = status;
  element("status").classList.toggle("error", failed);
}

function clearResult() {
  for (const id of ["echo", "reply", "digest"]) element(id).textContent = "";
}

// Sends the worker a request, and waits for its end.
function ask(request, onProgress) {
  return new Promise((resolve, reject) => {
    worker.onerror = (event) => reject(new Error(event.message ?? "the worker did not start"));
    worker.onmessage = ({ data }) => {
      if (data.progress) onProgress(data.progress);
      else if (data.done) resolve();
      else reject(new Error(data.error));
    };
    worker.postMessage(request);
  });
}

element("file").onchange = async () => {
  const [file] = element("file").files;
  worker?.terminate(); // which frees the last model
  clearResult();
  if (!file) return show("empty", "Choose a model.");
  worker = new Worker("worker.mjs", { type: "module" });
  show("loading", `Loading ${file.name}…`);
  try {
    await ask({ file });
    show("ready", `Loaded ${file.name}.`);
  } catch (error) {
    show("empty", `Cannot load ${file.name}: ${error.message}`, true);
  }
};

element("form").onsubmit = async (event) => {
  event.preventDefault();
  const prompt = element("prompt").value;
  const options = {
    mode: element("mode").value,
    maxTokens: element("tokens").valueAsNumber,
    temperature: element("temperature").valueAsNumber,
    seed: element("seed").valueAsNumber,
  };
  clearResult();
  element("echo").textContent = prompt;
  show("running", "Reading the prompt…");
  let started;
  let summary = "0 tokens";
  let ending;
  try {
    await ask({ prompt, options }, ({ text, tokens, digest, kernel, stopReason }) => {
      if (tokens === 0 && !stopReason) {
        started = performance.now();
        return;
      }
      const rate = (1000 * tokens) / Math.max(performance.now() - started, 1);
      summary = `${tokens} tokens at ${rate.toFixed(1)}/s with the ${kernel} kernels`;
      ending = stopReason;
      element("reply").append(text);
      element("digest").textContent = digest;
      show("running", summary);
    });
    show("ready", `${summary} (${ending ?? "stopped"}).`);
  } catch (error) {
    show("ready", `Cannot generate: ${error.message}`, true);
  }
};

element("stop").onclick = () => worker.postMessage({ stop: true });

show("empty", "Choose a model.");
