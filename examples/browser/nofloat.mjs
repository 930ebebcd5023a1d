// examples/browser/nofloat.mjs: nofloat's C API from JavaScript, in a browser or in Node. Offsets follow nofloat.h.

const MODES = ["lossless", "w8a8", "hybrid"];
const GOING = -1;
const STOP_REASONS = ["end of text", "length", "stop string", "context full", "caller"];
const PROMPT_BATCH = 64;
const PAGE_BYTES = 65536;
const MEMORY_BYTES = 2 ** 32;

// One instance of nofloat.wasm, which holds one model. Its memory never shrinks: to free it, drop the instance.
export class Nofloat {
  #api;
  #used;
  #error;
  #out; // receives what a call returns through a pointer
  #model;
  #afterModel;
  #onText;
  #text = "";

  static async create(wasm) {
    return new Nofloat((await WebAssembly.instantiate(wasm)).instance);
  }

  constructor(instance) {
    this.#api = instance.exports;
    this.#used = this.#api.memory.buffer.byteLength;
    this.#error = this.#allocate(256);
    this.#out = this.#allocate(64);
    this.#onText = this.#callback(3, true, (_, at, size) => {
      this.#text += this.#decode(at, size);
      return 0;
    });
  }

  // `file` is a Blob or File with a GGUF model. It is copied piece by piece, so that it is never in memory twice.
  async load(file) {
    const start = this.#allocate(file.size);
    const reader = file.stream().getReader();
    for (let at = start, piece; (piece = (await reader.read()).value); at += piece.length) {
      this.#bytes(at, piece.length).set(piece);
    }
    this.#model = this.#open("nf_model", start, file.size, 0);
    this.#afterModel = this.#used;
  }

  // Yields {text, tokens, digest, kernel} after each piece of work: the new text, and how many tokens have been
  // generated. The last also has `stopReason`. Leaving the loop stops the work.
  *generate(prompt, { mode = "lossless", maxTokens = 256, temperature = 0, seed = 0 } = {}) {
    if (this.#model === undefined) throw new Error("no model is loaded");
    if (!MODES.includes(mode)) throw new Error(`the mode must be one of ${MODES.join(", ")}`);
    requireWhole(maxTokens, 1, 2 ** 24, "the number of tokens");
    requireWhole(seed, 0, Number.MAX_SAFE_INTEGER, "the seed");
    if (!(temperature >= 0 && temperature <= 1000)) throw new Error("the temperature must be from 0 to 1000");
    this.#used = this.#afterModel;
    this.#text = "";

    const { ids, count } = this.#tokenize(prompt);
    if (count === 0) throw new Error("the prompt is empty, and this model has no BOS to start from");
    this.#call("nf_model_describe", this.#model, this.#out);
    const capacity = Math.min(count + maxTokens, this.#word(this.#out + 4));
    const options = this.#struct(36, MODES.indexOf(mode), capacity, PROMPT_BATCH);
    const context = this.#open("nf_context", this.#model, options);
    for (let done = 0; done < count; done += PROMPT_BATCH) {
      this.#call("nf_evaluate", context, ids + 4 * done, Math.min(count - done, PROMPT_BATCH), 0, 0, 0);
      yield this.#progress(context, count);
    }

    const sampling = [0, 0, 40, 950000, 50000, Math.round(temperature * 1e6), seed, seed / 2 ** 32, 0, 0, 0, 0, 0, 0];
    this.#call("nf_start", context, this.#struct(96, maxTokens, 0, ...sampling, 0, 0, 0, 0, 0, this.#onText));
    const contexts = this.#struct(4, context);
    for (let reason = GOING; reason === GOING; ) {
      this.#call("nf_step", contexts, 1);
      this.#call("nf_outcome", context, this.#out);
      reason = this.#word(this.#out) | 0;
      yield { ...this.#progress(context, count), stopReason: STOP_REASONS[reason] };
    }
  }

  // Calls onCase({name, kernel, digest}) for each case of the self-test, and throws if a digest is wrong.
  selftest(onCase) {
    const report = this.#callback(2, false, (_, at) => {
      const [name, kernel] = [at, at + 4].map((field) => this.#string(this.#word(field)));
      onCase({ name, kernel, digest: this.#digest(at + 8) });
    });
    const size = 1 << 20;
    this.#call("nf_selftest", this.#struct(16, 0, 0, report), this.#allocate(size), size);
  }

  #tokenize(prompt) {
    const input = new TextEncoder().encode(prompt);
    const text = this.#allocate(input.length);
    this.#bytes(text, input.length).set(input);
    const scratchBytes = this.#api.nf_tokenize_scratch(input.length) >>> 0;
    const scratch = this.#allocate(scratchBytes);
    const room = 3 * input.length + 4;
    const ids = this.#allocate(4 * room);
    this.#call("nf_tokenize", this.#model, text, input.length, 0, scratch, scratchBytes, ids, room, this.#out);
    return { ids, count: this.#word(this.#out) };
  }

  #progress(context, promptTokens) {
    this.#call("nf_context_describe", context, this.#out);
    const text = this.#text;
    this.#text = "";
    return {
      text,
      tokens: Math.max(this.#word(this.#out + 4) - promptTokens, 0),
      kernel: this.#string(this.#word(this.#out + 12)),
      digest: this.#digest(this.#out + 16),
    };
  }

  // Asks for the size of a model's or a context's arena, and opens the handle in one of that size.
  #open(kind, ...parameters) {
    this.#call(`${kind}_size`, ...parameters, this.#out);
    const size = this.#word(this.#out);
    this.#call(`${kind}_open`, ...parameters, this.#allocate(size), size, this.#out);
    return this.#word(this.#out);
  }

  // Calls a function whose last argument is an nf_error.
  #call(name, ...parameters) {
    if (this.#api[name](...parameters, this.#error) !== 0) throw new Error(this.#string(this.#error + 16));
  }

  // The bytes are not cleared.
  #allocate(size) {
    const at = Math.ceil(this.#used / 64) * 64;
    if (at + size >= MEMORY_BYTES) throw new Error("the model and its context do not fit WebAssembly's 4 GiB");
    const { memory } = this.#api;
    memory.grow(Math.max(Math.ceil((at + size - memory.buffer.byteLength) / PAGE_BYTES), 0));
    this.#used = at + size;
    return at;
  }

  // A struct of this many bytes, which starts with these 32-bit fields and has zeros after them.
  #struct(size, ...fields) {
    const at = this.#allocate(size);
    new Uint32Array(this.#api.memory.buffer, at, size / 4).fill(0).set(fields);
    return at;
  }

  // A function pointer. A table holds only WebAssembly functions, so a module that exports its one import makes one.
  #callback(parameters, returns, body) {
    const I32 = 0x7f;
    const section = (id, ...content) => [id, content.length, ...content];
    const type = section(1, 1, 0x60, parameters, ...Array(parameters).fill(I32), ...(returns ? [1, I32] : [0]));
    const [imports, exports] = [section(2, 1, 1, 109, 1, 102, 0, 0), section(7, 1, 1, 102, 0, 0)]; // m.f, and f
    const module = new WebAssembly.Module(Uint8Array.of(0, 97, 115, 109, 1, 0, 0, 0, ...type, ...imports, ...exports));
    const table = this.#api.__indirect_function_table;
    const index = table.grow(1);
    table.set(index, new WebAssembly.Instance(module, { m: { f: body } }).exports.f);
    return index;
  }

  // A pointer past 2 GiB comes from WebAssembly as a negative number.
  #bytes(at, size) {
    return new Uint8Array(this.#api.memory.buffer, at >>> 0, size);
  }

  #word(at) {
    return new DataView(this.#api.memory.buffer).getUint32(at >>> 0, true);
  }

  #decode(at, size) {
    return new TextDecoder("utf-8", { ignoreBOM: true }).decode(this.#bytes(at, size).slice());
  }

  #string(at) {
    return this.#decode(at, this.#bytes(at, 240).indexOf(0));
  }

  #digest(at) {
    return Array.from(this.#bytes(at, 32), (byte) => byte.toString(16).padStart(2, "0")).join("");
  }
}

function requireWhole(value, least, most, what) {
  if (!Number.isInteger(value) || value < least || value > most) {
    throw new Error(`${what} must be a whole number from ${least} to ${most}`);
  }
}
