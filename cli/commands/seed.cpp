// cli/commands/seed.cpp: nofloat seed.
#include "cli/commands.h"
#include "cli/terminal.h"
#include "gguf/keys.h"
#include "host/os/files.h"
#include "host/seeded_file.h"
#include "host/settings/configured_model.h"
#include "host/text/utf8.h"
#include "runtime/selftest/seeded_model.h"

namespace nf::cli {
namespace {

constexpr Flag kSeedOutput{"-o", "--output", "FILE", "the GGUF file to write, whole or not at all"};
constexpr Flag kType{"", "--type", "TYPE",
                     "any type that runs (default q8_0); rows that it does not fit take q8_0 or f16"};
constexpr Flag kSeed{"-s", "--seed", "N", "of the weights (default 0)"};
constexpr Flag kOutliers{"", "--outliers", "KIND", "none, usual (the default), or massive: a stream above 1e5"};
constexpr Flag kTokenizer{"", "--tokenizer", "FILE", "copy this GGUF file's vocabulary, in place of a made-up one"};
constexpr Flag kVocabulary{"", "--vocabulary", "N", "tokens; 259 or more give one for every byte"};
constexpr Flag kArchitecture{"", "--arch", "NAME",
                             "any that runs, such as llama, qwen2 (the default), qwen35, gemma4 or lfm2"};
constexpr Flag kRopeScaling{"", "--rope-scaling", "KIND", "none, or linear or yarn by a factor of 4"};
constexpr Flag kSeededPooling{"", "--pooling", "KIND", "mean, cls or last for an embedding model; rank for a reranker"};
constexpr Flag kSeparateHead{"", "--separate-head", "", "a head that is not the embedding"};

const struct {
  Flag flag;
  uint32_t Recipe::*field;
  uint32_t min_value;
} kSizes[] = {
    {{"", "--layers", "N", "layers"}, &Recipe::layers, 1},
    {{"", "--width", "N", "values in the residual stream"}, &Recipe::width, 1},
    {{"", "--hidden", "N", "values inside the feed-forward branch"}, &Recipe::hidden, 1},
    {{"", "--heads", "N", "query heads"}, &Recipe::heads, 1},
    {{"", "--kv-heads", "N", "key and value heads"}, &Recipe::kv_heads, 1},
    {{"", "--head-size", "N", "values in a head"}, &Recipe::head_size, 1},
    {kVocabulary, &Recipe::vocabulary, 3},
    {{"", "--context", "N", "the longest context"}, &Recipe::context_length, 1},
    {{"", "--window", "N", "the sliding window, in a family that has one"}, &Recipe::window, 0},
    {{"", "--soft-cap", "N", "gemma3's cap on the logits"}, &Recipe::logit_cap, 0},
    {{"", "--attention-period", "N", "one layer in N of lfm2 or qwen35 has attention (default 2)"},
     &Recipe::attention_period,
     1},
    {{"", "--shared-layers", "N", "gemma4's last layers, which read the cache of earlier ones"},
     &Recipe::shared_layers,
     0},
    {{"", "--layer-embedding", "N", "values in gemma4's embedding for each layer"}, &Recipe::layer_embedding, 0},
    {{"", "--state-size", "N", "values in cosmos's state"}, &Recipe::state_size, 1},
    {{"", "--experts", "N", "experts in a layer; they make a llama a Mixtral"}, &Recipe::experts, 1},
    {{"", "--experts-used", "N", "experts for each token"}, &Recipe::experts_used, 1},
    {{"", "--expert-hidden", "N", "values inside an expert; llama's have --hidden"}, &Recipe::expert_hidden, 1},
    {{"", "--latent", "N", "values in deepseek2's latent"}, &Recipe::latent, 1},
    {{"", "--query-rank", "N", "values in deepseek2's compressed query; 0 for a lite model"}, &Recipe::query_rank, 0},
    {{"", "--rotated-size", "N", "rotated values of a deepseek2 key, after --head-size"}, &Recipe::rotated_size, 2},
    {{"", "--value-size", "N", "values in a deepseek2 value head, if not --head-size"}, &Recipe::value_size, 1},
    {{"", "--dense-layers", "N", "deepseek2's leading layers without experts"}, &Recipe::dense_layers, 0},
    {{"", "--shared-experts", "N", "deepseek2's experts that every token uses"}, &Recipe::shared_experts, 0},
    {{"", "--groups", "N", "deepseek2's groups of experts"}, &Recipe::expert_groups, 1},
    {{"", "--groups-used", "N", "groups for each token"}, &Recipe::groups_used, 1},
    {{"", "--nextn-layers", "N", "deepseek2's further layers, which do not run"}, &Recipe::nextn_layers, 0},
};

const struct {
  Flag flag;
  Dyadic Recipe::*field;
} kFractions[] = {
    {{"", "--blend", "X", "cosmos's g, from 0 to 1 (default 0.375)"}, &Recipe::blend},
    {{"", "--yarn-multiplier", "X", "deepseek2's YaRN log multiplier, such as 0.1"}, &Recipe::yarn_log_multiplier},
};

const struct {
  Flag flag;
  bool Recipe::*field;
} kSwitches[] = {
    {{"", "--biases", "", "a bias on every matrix of the layers, but for experts and deepseek2"}, &Recipe::biases},
    {{"", "--joined-gates", "", "qwen35's newer layout, with attn_qkv_gate"}, &Recipe::joined_gates},
    {{"", "--joined-kv", "", "deepseek2's older layout, with attn_kv_b"}, &Recipe::joined_kv},
    {{"", "--sigmoid-routing", "", "deepseek2 routes as V3 does, with a selection bias"}, &Recipe::sigmoid_routing},
    {{"", "--fused-experts", "", "deepseek2's gate and up experts in one tensor"}, &Recipe::fused_experts},
};

// The flags that only one architecture reads.
const std::pair<std::string_view, std::vector<std::string_view>> kOwnFlags[] = {
    {"gemma4", {"--shared-layers", "--layer-embedding"}},
    {"qwen35", {"--joined-gates"}},
    {"cosmos", {"--state-size", "--blend"}},
    {"deepseek2",
     {"--latent", "--query-rank", "--rotated-size", "--value-size", "--dense-layers", "--shared-experts", "--groups",
      "--groups-used", "--nextn-layers", "--yarn-multiplier", "--joined-kv", "--sigmoid-routing", "--fused-experts"}}};

void check_own_flags(const Arguments& arguments, std::string_view architecture) {
  for (const auto& [owner, names] : kOwnFlags) {
    for (const std::string_view name : names) {
      if (architecture.starts_with(owner) || !arguments.has({"", name, "", ""})) continue;
      throw Error(std::string(name).append(" goes with --arch ").append(owner));
    }
  }
}

TensorType chosen_type(const Arguments& arguments) {
  std::vector<std::string> names;
  std::vector<TensorType> types;
  for (uint32_t id = 0; id <= UINT8_MAX; ++id) {
    if (!type_info(TensorType{id}).runs()) continue;
    types.push_back(TensorType{id});
    names.push_back(lower_case(type_info(types.back()).name));
  }
  std::vector<const char*> choices;
  choices.reserve(names.size());
  for (const std::string& name : names) choices.push_back(name.c_str());
  return arguments.has(kType) ? types[arguments.choice(kType, 0, choices)] : TensorType::kQ8_0;
}

Recipe chosen_shape(const Arguments& arguments) {
  constexpr const char* kOutlierNames[] = {"none", "usual", "massive"};
  constexpr const char* kScalingNames[] = {"none", "linear", "yarn"};
  std::vector<const char*> architectures;
  architectures.reserve(std::size(kArchitectures) + std::size(kEncoders));
  for (const Architecture& architecture : kArchitectures) architectures.push_back(architecture.name);
  for (const Architecture& encoder : kEncoders) architectures.push_back(encoder.name);

  Recipe recipe = kBenchmarkRecipe;
  if (arguments.has(kArchitecture))
    recipe.architecture = architectures[arguments.choice(kArchitecture, 0, architectures)];
  check_own_flags(arguments, view(recipe.architecture));
  for (const Recipe& own : {kExpertBenchmarkRecipe, kLatentBenchmarkRecipe}) {
    if (recipe.architecture == own.architecture) recipe = own;
  }
  if (arguments.has(kRopeScaling))
    recipe.rope_scaling = kScalingNames[arguments.choice(kRopeScaling, 0, kScalingNames)];
  recipe.pooling = static_cast<Pooling>(arguments.choice(kSeededPooling, 0, kPoolingNames));
  recipe.outliers =
      static_cast<Outliers>(arguments.choice(kOutliers, static_cast<size_t>(recipe.outliers), kOutlierNames));
  recipe.seed = arguments.integer<uint64_t>(kSeed, 0, 0, UINT64_MAX);
  recipe.tied_head = !arguments.has(kSeparateHead);
  for (const auto& [flag, field] : kSwitches) recipe.*field = arguments.has(flag);
  for (const auto& [flag, field] : kFractions) {
    if (arguments.has(flag)) recipe.*field = {(int64_t{arguments.millionths(flag, 0, 1)} << 40) / 1000000, -40};
  }
  for (const auto& [flag, field, min_value] : kSizes) {
    recipe.*field = arguments.integer(flag, recipe.*field, min_value, Config::kMaxContext);
  }
  return recipe;
}

int run_seed(const Arguments& arguments) {
  const std::string path = arguments.required(kSeedOutput);
  const TensorType type = chosen_type(arguments);
  Recipe recipe = chosen_shape(arguments);
  recipe.types = {&type, 1};
  std::optional<ModelFiles> donor;
  if (const auto source = arguments.text(kTokenizer)) {
    recipe.tokenizer = donor.emplace(*source).parts().data();
    for (const std::string& part : donor->paths()) check_distinct(path, part);
    recipe.vocabulary = gguf::Keys(*recipe.tokenizer, "tokenizer.ggml").find("tokens").count;
    if (arguments.has(kVocabulary)) throw Error("--tokenizer sets the vocabulary: leave out --vocabulary");
    if (recipe.vocabulary == 0) throw Error(printable(*source) + " holds no vocabulary");
  }

  const uint64_t size = write_seeded_file(recipe, path);
  if (arguments.has(kJson)) {
    print(JsonWriter().begin_object().member("output", path).member("bytes", size).end_object());
  } else {
    note("wrote " + printable(path) + ": " + std::to_string(size) + " bytes");
  }
  return kDone;
}

}  // namespace

Command seed_command() {
  FlagGroup shape{"Shape (default: that of Qwen2.5-0.5B; about 1 GB for qwen3moe and deepseek2)", {kArchitecture}};
  for (const auto& size : kSizes) shape.flags.push_back(size.flag);
  for (const auto& fraction : kFractions) shape.flags.push_back(fraction.flag);
  shape.flags.insert(shape.flags.end(), {kRopeScaling, kSeededPooling, kSeparateHead});
  for (const auto& option : kSwitches) shape.flags.push_back(option.flag);
  return {"seed",
          "Write a model with random weights, for benchmarks and tests",
          "-o FILE [flags]",
          {{"Options", {kSeedOutput, kType, kSeed, kOutliers, kTokenizer, kJson}}, shape},
          {"nofloat seed -o shape.gguf", "nofloat seed -o latent.gguf --arch deepseek2 --joined-kv",
           "nofloat seed -o small.gguf --arch gemma3 --layers 6 --vocabulary 1000 --window 512 --type q4_0"},
          run_seed};
}

}  // namespace nf::cli
