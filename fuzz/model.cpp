// fuzz/model.cpp: GGUF files and saved states, through to a few tokens or a vector. The portable kernels and the best
// ones must give the same result, or the same error.
#include <deque>

#include "fixedpoint/checksum.h"
#include "fuzz/targets.h"
#include "testing/session.h"

namespace nf::fuzz {
namespace {

constexpr uint32_t kCapacity = 40;  // past the first checkpoint
constexpr size_t kModes = std::size(kAllModes);

// Between them, every architecture, layout and tensor type.
const std::vector<FileBytes>& models() {
  static const std::vector<FileBytes> files = [] {
    std::vector<FileBytes> made;
    const auto add = [&made](Recipe recipe) {
      if (recipe.vocabulary == Recipe{}.vocabulary) recipe.vocabulary = 6;
      recipe.context_length = kCapacity;
      made.push_back(seeded_file(recipe));
    };
    const auto add_tiny = [&add](Recipe recipe, uint32_t layers = 1) {
      recipe.layers = layers;
      recipe.width = recipe.hidden = 32;
      recipe.heads = 2;
      recipe.kv_heads = 1;
      add(recipe);
    };
    add_tiny({.tied_head = false, .rope_freqs = true, .rope_scaling = "linear"});
    add_tiny({.architecture = "deepseek2",
              .rope_scaling = "yarn",
              .experts = 4,
              .yarn_log_multiplier = {1, -3},
              .expert_groups = 2,
              .groups_used = 1,
              .sigmoid_routing = true,
              .fused_experts = true},
             2);
    add_tiny({.architecture = "deepseek2", .experts = 3, .query_rank = 0, .joined_kv = true, .nextn_layers = 1}, 2);
    add_tiny({.architecture = "cosmos", .state_size = 6});
    add_tiny({.architecture = "gemma3", .window = 3, .window_period = 2, .logit_cap = 30}, 2);
    add_tiny({.architecture = "qwen35moe", .head_size = 8, .experts = 3}, 2);
    add_tiny({.architecture = "lfm2moe", .experts = 3}, 2);
    add_tiny({.architecture = "gemma4", .window = 3, .window_period = 2, .shared_layers = 2}, 4);
    add_tiny({.architecture = "gemma4", .experts = 3}, 2);
    add_tiny({.architecture = "qwen35", .head_size = 8, .joined_gates = true}, 2);
    add_tiny({.architecture = "gpt-oss", .window = 3, .experts = 3}, 2);
    for (const Text name : {"smollm3", "granite", "mistral3", "phi3", "qwen3vl", "nomic-bert"})
      add_tiny({.architecture = name});
    add_tiny({.architecture = "bert", .pooling = Pooling::kRank});
    add_tiny({.architecture = "gemma-embedding", .window = 4, .window_period = 2}, 2);
    add_tiny({.architecture = "qwen2", .outliers = Outliers::kMassive, .rope_scaling = "yarn"});
    add_tiny({.architecture = "qwen3", .types = kOnlyF32});
    add_tiny({.architecture = "gpt2", .fused_qkv = true});
    add_tiny({.architecture = "qwen3moe", .experts = 3});
    add_tiny({.experts = 3});
    add_tiny({.vocabulary = 4096});  // enough for the approximate head
    const std::vector<TensorType> types = all_tensor_types();
    for (size_t first = 0; first < types.size(); first += 4) {  // four matrices have rows of 256
      const Span<const TensorType> some = Span<const TensorType>(types).from(first);
      add({.layers = 1, .width = 256, .hidden = 32, .heads = 1, .kv_heads = 1, .head_size = 32, .types = some});
    }
    return made;
  }();
  return files;
}

class OpenModel {
 public:
  explicit OpenModel(FileBytes file) : file_(std::move(file)) {
    size_t size = 0;
    call_api(nf_model_size, file_.data(), file_.size(), nullptr, &size);
    expect(size < (1 << 20) + 16 * file_.size(), "a model's arena is in proportion to its file");
    memory_ = allocate(size);
    call_api(nf_model_open, file_.data(), file_.size(), nullptr, memory_.get(), size, &handle_);
  }

  // `use` gives the context its first tokens. Two more are then generated. An encoder pools a text instead.
  void run(int32_t mode, const std::function<void(const Session&)>& use) const {
    nf_embedding_info info;
    call_api(nf_model_describe_embedding, handle_, &info);
    std::string results[2];
    std::string errors[2];
    for (const size_t best : {0U, 1U}) {
      errors[best] = error_of([&] {
        nf_context_options options = context_options(mode, kCapacity, best != 0 ? kCapacity : 2);
        if (best == 0) options.kernel = "portable";
        results[best] = info.is_encoder != 0 ? pooled_digest(options, info) : final_state(options, use);
      });
    }
    expect(errors[0] == errors[1], "the kernels agree: " + errors[0] + "; " + errors[1]);
    expect(results[0] == results[1], "the kernels give the same bits");
    if (results[0].empty()) throw Error(errors[0]);
  }

 private:
  std::string final_state(const nf_context_options& options, const std::function<void(const Session&)>& use) const {
    const Session session(*handle_, options);
    use(session);
    nf_generation generation{};
    generation.max_tokens = 2;
    generation.sampling = {1, 1100000, 4, 950000, 50000, 800000, 1, 3, 500000, -200000, nullptr, 0, nullptr};
    call_api(nf_generate, session.handle(), &generation, nullptr);
    return session.save();
  }

  std::string pooled_digest(const nf_context_options& options, const nf_embedding_info& info) const {
    size_t size = 0;
    call_api(nf_embedder_size, handle_, &options, &size);
    const Memory arena = allocate(size);
    nf_embedder* embedder = nullptr;
    call_api(nf_embedder_open, handle_, &options, arena.get(), size, &embedder);
    const auto tokens = random_tokens(5, 4);
    const nf_text text{tokens.data(), tokens.size(), info.pooling == NF_POOL_RANK ? 3U : 0U};
    std::vector<int32_t> values(info.dimensions + 1);
    uint8_t digest[NF_DIGEST_BYTES];
    if (info.pooling == NF_POOL_RANK) {
      call_api(nf_rerank, embedder, &text, 1U, values.data(), digest, nullptr);
    } else {
      call_api(nf_embed, embedder, &text, 1U, nullptr, values.data(), values.size(), digest, nullptr);
    }
    return std::string(view(Bytes(digest)));
  }

  FileBytes file_;
  Memory memory_;
  nf_model* handle_ = nullptr;
};

void prompt(const Session& session) { check(session.sequence().evaluate(random_tokens(5, 4), Origin::kPrompt)); }

size_t header_size(Bytes bytes) {
  gguf::File file;
  check(file.open(bytes));
  return static_cast<size_t>((*file.tensors()).data.data() - bytes.data());
}

// Weights would absorb nearly every mutation, so an input may take them from a built-in model. Its first part is a
// file, a header or nothing. Then come a byte for the mode, a byte that picks the built-in model, and edits to its
// weights, each an offset and four bytes.
Inputs gguf_seeds() {
  Inputs inputs;
  for (size_t i = 0; i < kModes * models().size(); ++i) {
    const Bytes file = models()[i / kModes];
    const size_t header = header_size(file);
    std::string rest(kSeparator);
    rest.append({static_cast<char>(i % kModes), static_cast<char>(i / kModes)}).append(4, '\0');
    inputs.push_back(rest.append(view(file.slice(header, 4))));
    if (header < 8192) inputs.push_back(std::string(view(file.first(header))) + rest);
  }
  return inputs;
}

void run_gguf(const std::string& input) {
  const Inputs parts = parts_of(input);
  FileBytes file(parts[0].begin(), parts[0].end());
  const Bytes choices = parts.size() > 1 ? bytes_of(parts[1]) : Bytes{};
  if (choices.size() >= 2) {
    const Bytes lender = models()[choices[1] % models().size()];
    const Bytes weights = lender.from(header_size(lender));
    if (file.empty()) file.assign(lender.begin(), weights.begin());
    const size_t start = round_up<size_t>(file.size(), gguf::Writer::kAlignment);
    file.resize(start + weights.size());
    std::ranges::copy(weights, &file[start]);
    for (Bytes edit = choices.from(2); edit.size() >= 8; edit = edit.from(8)) {
      std::ranges::copy(edit.slice(4, 4), &file[start + load_le<uint32_t>(edit.data()) % (weights.size() - 3)]);
    }
  }
  OpenModel({file.begin(), file.end()}).run(static_cast<int32_t>(choices.empty() ? 0 : choices[0] % kModes), prompt);
}

// An input is a byte that picks the model and the mode, and a state that lacks its checksum.
constexpr size_t kChecksumBytes = 8;
constexpr size_t kKindsOfCache = 8;  // the first few models

const OpenModel& model_of_state(size_t choice) {
  static std::deque<OpenModel> opened;
  while (opened.size() < kKindsOfCache) opened.emplace_back(models()[opened.size()]);
  return opened[choice / kModes % kKindsOfCache];
}

Inputs state_seeds() {
  Inputs inputs(kModes * kKindsOfCache);
  for (size_t choice = 0; choice < inputs.size(); ++choice) {
    model_of_state(choice).run(static_cast<int32_t>(choice % kModes), [&](const Session& session) {
      check(session.sequence().evaluate(random_tokens(choice % 2 == 0 ? 5 : kCapacity - 6, 4), Origin::kPrompt));
      inputs[choice] = static_cast<char>(choice) + session.save();
    });
    inputs[choice].resize(inputs[choice].size() - kChecksumBytes);
  }
  return inputs;
}

void run_state(const std::string& input) {
  if (input.empty()) throw Error("there is no state");
  const size_t choice = bytes_of(input)[0];
  const Bytes body = bytes_of(input).from(1);
  FileBytes state(body.size() + kChecksumBytes);
  std::ranges::copy(body, state.begin());
  uint64_t sum = 0;
  check(add_to_checksum(body, {}, sum));
  store_le(&state[body.size()], sum);
  const auto most_tokens = static_cast<uint32_t>(choice / 32);
  model_of_state(choice).run(static_cast<int32_t>(choice % kModes), [&](const Session& session) {
    call_api(nf_restore, session.handle(), state.data(), state.size(), most_tokens);
    expect(most_tokens != 0 || session.save() == view(Bytes(state)), "a restored state saves as it was");
  });
}

}  // namespace

const Target kGguf{"gguf", gguf_seeds, run_gguf};
const Target kState{"state", state_seeds, run_state};

}  // namespace nf::fuzz
