// cli/commands/info.cpp: nofloat info.
#include <map>

#include "cli/commands.h"
#include "cli/terminal.h"
#include "gates/bench/slow_matrices.h"
#include "host/settings/configured_model.h"

namespace nf::cli {
namespace {

constexpr Flag kPlannedSize{"-c", "--ctx-size", "N",
                            "tokens of context to size the arena for (default: the model's limit)"};
constexpr Flag kMetadata{"", "--metadata", "", "list every metadata key too"};

// Gathers each fact as a line of text and as a member of a JSON object.
class Facts {
 public:
  Facts() { json_.begin_object(); }

  void add(const std::string& key, const std::string& label, const std::string& shown, const std::string& json) {
    if (!label.empty()) text_ += padded(indent_ + label, 28) + shown + "\n";
    json_.key(key).raw(json);
  }
  void text(const std::string& key, const std::string& label, std::string_view value) {
    add(key, label, printable(value), json_string(value));
  }
  void number(const std::string& key, const std::string& label, uint64_t value) {
    add(key, label, std::to_string(value), std::to_string(value));
  }
  void bytes(const std::string& key, const std::string& label, uint64_t value) {
    const bool large = value >> 20 != 0;
    add(key, label,
        padded(std::to_string(value) + " bytes", 20) + to_places(static_cast<int64_t>(value), large ? 20 : 10, 1) +
            (large ? " MiB" : " KiB"),
        std::to_string(value));
  }
  // `reason` is empty for a yes.
  void ability(const std::string& key, const std::string& label, const std::string& reason) {
    add("can_" + key, label, reason.empty() ? styled("yes", Style::kGreen) : styled("no", Style::kRed) + ": " + reason,
        reason.empty() ? "true" : "false");
    if (!reason.empty()) json_.member("why_not_" + key, reason);
  }
  void open(const std::string& key, const std::string& title) {
    text_ += heading(title);
    json_.key(key).begin_object();
    indent_ = "  ";
  }
  void close() {
    json_.end_object();
    indent_.clear();
  }
  void show(bool as_json) { as_json ? print(json_.end_object()) : print(text_); }

 private:
  std::string text_;
  std::string indent_;
  JsonWriter json_;
};

// As JSON. An array gives only its length.
std::string value_of(const gguf::Entry& entry) {
  if (entry.is_array) return "{\"length\": " + std::to_string(entry.count) + "}";
  const uint8_t* at = entry.values.data();
  if (entry.type == gguf::ValueType::kString) return json_string(view(gguf::next_string(at)));
  if (entry.type == gguf::ValueType::kBool) return entry.bits() != 0 ? "true" : "false";
  if (entry.type == gguf::ValueType::kU64) return std::to_string(entry.bits());
  if (entry.is_integer()) return std::to_string(entry.integer());
  return entry.float_format().is_finite(entry.bits()) ? to_shortest(entry.float_format(), entry.bits()).c_str()
                                                      : "null";
}

void add_file(Facts& facts, const ModelFiles& files) {
  const gguf::File& first = files.parts()[0];
  facts.text("file", "file", files.paths()[0]);
  uint64_t size = 0;
  for (const gguf::File& part : files.parts()) size += part.bytes().size();
  facts.bytes("file_bytes", "size", size);
  facts.number("parts", files.parts().size() > 1 ? "parts" : "", files.parts().size());
  facts.number("gguf_version", "GGUF version", first.version());
  const std::map<std::string_view, std::string> labels = {{"general.name", "name"},
                                                          {"general.architecture", "architecture"},
                                                          {"tokenizer.ggml.model", "tokenizer"},
                                                          {"tokenizer.ggml.pre", "pre_tokenizer"}};
  for (const gguf::Entry& entry : first.entries()) {
    const auto label = labels.find(view(entry.key));
    if (label == labels.end() || entry.is_array || entry.type != gguf::ValueType::kString) continue;
    const uint8_t* at = entry.values.data();
    facts.text(label->second, label->second, view(gguf::next_string(at)));
  }
}

void add_tensors(Facts& facts, const ModelFiles& files) {
  std::map<TensorType, std::pair<uint64_t, uint64_t>> counts;
  for (const gguf::File& part : files.parts()) {
    for (const gguf::Tensor& tensor : part.tensors()) {
      ++counts[tensor.type].first;
      counts[tensor.type].second += tensor.values();
    }
  }
  facts.open("tensor_types", counts.empty() ? "No tensors" : "Tensors");
  for (const auto& [type, count] : counts) {
    std::string name = type_info(type).name;
    if (!type_info(type).runs()) name += " (type " + std::to_string(static_cast<uint32_t>(type)) + ")";
    const std::string tensors = std::to_string(count.first);
    const std::string weights = std::to_string(count.second);
    facts.add(
        name, name, padded(tensors + " tensors", 20).append(weights).append(" weights"),
        JsonWriter().begin_object().member("tensors", count.first).member("weights", count.second).end_object().text());
  }
  facts.close();
}

void add_shape(Facts& facts, const Config& config) {
  facts.open("shape", "Shape");
  facts.number("layers", "layers", config.layers);
  facts.number("width", "width", config.width);
  facts.number("feed_forward", "feed-forward width", config.layer.hidden);
  facts.number("heads", "query heads", config.layer.heads);
  facts.number("kv_heads", "key and value heads", config.layer.kv_heads);
  facts.number("head_size", "head size", config.layer.key_size);
  facts.number("vocabulary", "vocabulary", config.vocabulary);
  facts.number("context_length", "context length", config.context_length);
  facts.close();
}

uint64_t kv_cache_bytes(const Config& config, const nf_context_options& options) {
  Arena measured;
  SequenceMemory().plan(config, {.mode = static_cast<Mode>(options.mode)}, options.capacity, measured);
  return measured.needed();
}

void open_arenas(Facts& facts, const LoadedModel& model, const nf_context_options& options) {
  facts.open("arenas", std::string("Arenas for ") + kModeNames[options.mode] + ", -c " +
                           std::to_string(options.capacity) + ", -b " + std::to_string(options.batch) + ", -t " +
                           std::to_string(options.platform.workers));
  facts.bytes("model", "model", model.arena_bytes());
}

// The last part of a context is what the others leave, so they always add up to it.
void add_arenas(Facts& facts, const LoadedModel& model, const nf_context_options& options) {
  const auto size_for = [&](uint32_t batch) {
    nf_context_options changed = options;
    changed.batch = batch;
    size_t size = 0;
    call_api(nf_context_size, &model.handle(), &changed, &size);
    return uint64_t{size};
  };
  const uint64_t context = size_for(options.batch);
  const uint64_t unbatched = size_for(1);
  const uint64_t cache = kv_cache_bytes(model.handle().weights.config, options);
  open_arenas(facts, model, options);
  facts.bytes("context", "each context", context);
  facts.bytes("cache", "  KV cache", cache);
  facts.bytes("batch", "  batch buffers", context - unbatched);
  facts.bytes("step", "  step, sampler, history", unbatched - cache);
  facts.close();
  facts.bytes("arena_bytes", "  total", model.arena_bytes() + context);
}

void add_embedding(Facts& facts, const nf_embedding_info& info) {
  facts.open("embedding", info.pooling == NF_POOL_RANK ? "Reranking" : "Embedding");
  facts.text("pooling", "pooling", kPoolingNames[info.pooling]);
  if (info.pooling != NF_POOL_RANK) facts.number("dimensions", "dimensions", info.dimensions);
  facts.number("max_tokens", "most tokens in a text", info.max_tokens);
  facts.close();
}

void add_embedder_arenas(Facts& facts, const LoadedModel& model, const nf_context_options& options) {
  size_t embedder = 0;
  call_api(nf_embedder_size, &model.handle(), &options, &embedder);
  open_arenas(facts, model, options);
  facts.bytes("embedder", "each embedder", embedder);
  facts.close();
  facts.bytes("arena_bytes", "  total", model.arena_bytes() + embedder);
}

void add_slow_matrices(Facts& facts, const nf_model& model, const nf_context_options& given) {
  ContextOptions options;
  check(read_options(model, given, options));
  const std::vector<SlowMatrix> matrices = slow_matrices(model.weights, options);
  if (matrices.empty()) return;
  facts.open("slow_matrices", "Slow matrices");
  for (const SlowMatrix& slow : matrices) {
    facts.add(
        slow.name, slow.name, slow.describe(),
        JsonWriter().begin_object().member("slow_rows", slow.slow_rows).member("rows", slow.rows).end_object().text());
  }
  facts.close();
}

std::string reason_of(const Status& status) {
  nf_error error{};
  report(status, &error);
  return error.message;
}

int run_info(const Arguments& arguments) {
  RuntimeOptions runtime(arguments);
  for (const Flag& flag : model_flags().flags) {
    if (arguments.has_operand() && arguments.has(flag)) throw Error("two models: give either FILE or " + flag.name());
  }
  const std::string path = arguments.has_operand() ? arguments.operand() : model_path(arguments, runtime.pool());
  const ModelFiles files(path);
  // Tries each half alone if the two do not load together.
  const auto load = [&](uint32_t skip, std::string& failure) -> std::unique_ptr<LoadedModel> {
    try {
      return std::make_unique<LoadedModel>(path, runtime.model_options(skip));
    } catch (const ApiError& error) {
      failure = error.error().message;
      return nullptr;
    }
  };
  std::string cannot_run;
  std::string cannot_tokenize;
  std::unique_ptr<LoadedModel> model = load(0, cannot_run);
  if (model) cannot_run = reason_of(model->handle().weights_status);
  if (!model) model = load(NF_SKIP_WEIGHTS, cannot_tokenize);
  if (model) cannot_tokenize = reason_of(model->handle().tokenizer_status);

  Facts facts;
  add_file(facts, files);
  facts.ability("run", "runs", cannot_run);
  facts.ability("tokenize", "tokenizes", cannot_tokenize);
  nf_embedding_info embedding{};
  if (cannot_run.empty()) {
    const nf_model& handle = model->handle();
    call_api(nf_model_describe_embedding, &handle, &embedding);
    facts.ability("generate", "generates", embedding.is_encoder == 0 ? "" : "it is an encoder");
    facts.ability("use_eight_bits", "has an 8-bit path",
                  handle.weights.quantised_matrices != 0 ? "" : "no matrix is quantised; see nofloat convert");
    add_shape(facts, handle.weights.config);
    if (embedding.is_encoder != 0 || embedding.pooling != NF_POOL_NONE) add_embedding(facts, embedding);
  }
  add_tensors(facts, files);
  if (cannot_run.empty()) {
    const nf_context_options options = runtime.context_options(model->handle(), UINT32_MAX, UINT32_MAX);
    add_slow_matrices(facts, model->handle(), options);
    (embedding.is_encoder != 0 ? add_embedder_arenas : add_arenas)(facts, *model, options);
  } else {
    facts.add("arena_bytes", "", "", "null");
  }
  if (arguments.has(kMetadata) || arguments.has(kJson)) {
    facts.open("metadata", "Metadata");
    for (const gguf::Entry& entry : files.parts()[0].entries()) {
      const std::string value = value_of(entry);
      facts.add(std::string(view(entry.key)), padded(printable(view(entry.key)), 44),
                entry.is_array ? std::to_string(entry.count) + " values" : printable(value), value);
    }
    facts.close();
  }
  facts.show(arguments.has(kJson));
  return kDone;
}

}  // namespace

Command info_command() {
  return {
      "info",
      "Say what a file is, whether it runs, and how much memory it needs",
      "(FILE | -m FILE | -hf OWNER/NAME) [flags]",
      {model_flags(), {"Output", {kMetadata, kJson}}, {"The context to size", engine_flags(kMode, kPlannedSize).flags}},
      {"nofloat info model.gguf", "nofloat info -m model.gguf --mode w8a8 -c 256 -b 1 -t 1 --kernel portable --json"},
      run_info,
      "FILE"};
}

}  // namespace nf::cli
