// runtime/selftest/selftest.cpp: runs a seeded model for each architecture and tensor type, and checks the hash of
// every logit, vector or score.
#include "gguf/blocks.h"
#include "runtime/embed/embedder.h"
#include "runtime/handles.h"
#include "runtime/selftest/seeded_model.h"
#include "runtime/selftest/selftest_digests.h"

namespace nf {
namespace {

constexpr size_t kArchitectureCases = Span(kArchitectures).size();
constexpr size_t kVariantCases = 2;
constexpr size_t kGraphCases = kArchitectureCases + kVariantCases;
constexpr size_t kGeneratingCases = kGraphCases + Span(blocks::Types::kIds).size();
constexpr const char* kRankingCases[] = {"bert-rank", "qwen3-rank"};
constexpr Text kRankEnding = "-rank";
constexpr size_t kTextCases = kPoolingBuilt ? Span(kEncoders).size() + Span(kRankingCases).size() : 0;
constexpr size_t kCases = kGeneratingCases + kTextCases;
constexpr uint32_t kVocabulary = 40;
constexpr uint32_t kBatch = 5;
constexpr uint32_t kGenerated = 3;

struct Case {
  PinnedCase pinned;
  Recipe recipe;
  uint32_t prompt;  // tokens
  bool built;
};

constexpr Text without_ending(Text name) {
  return name.ends_with(kRankEnding) ? name.first(name.size() - kRankEnding.size()) : name;
}

// Firmware does not hold the pins of the architectures that it leaves out.
constexpr bool is_held(const PinnedCase& pinned) {
  return !any_architecture(
      [&pinned](const Architecture& row) { return without_ending(pinned.name) == row.name && !is_built(row); });
}
constexpr size_t kHeldCount = [] {
  size_t count = 0;
  for (const PinnedCase& pinned : kPinnedCases) count += is_held(pinned) ? 1U : 0U;
  return count;
}();
constexpr auto kHeld = [] {
  struct {
    PinnedCase pins[kHeldCount];
  } held{};
  size_t count = 0;
  for (const PinnedCase& pinned : kPinnedCases) {
    if (is_held(pinned)) held.pins[count++] = pinned;
  }
  return held;
}();

// The prompt passes a whole chunk of the KV cache.
Case named_case(const char* name, bool built) {
  const PinnedCase pinned = pinned_case(name);
  Recipe recipe{.seed = pinned.seed, .width = 32, .hidden = 64, .heads = 2, .kv_heads = 1, .context_length = 40};
  recipe.vocabulary = kVocabulary;
  return {pinned, recipe, KvHead::kPadding, built};
}

Case architecture_case(const Architecture& architecture) {
  Case result = named_case(architecture.name, is_built(architecture));
  Recipe& recipe = result.recipe;
  recipe.architecture = architecture.name;
  if (architecture.has(kSlidingWindow)) recipe.window = 12, recipe.window_period = 2;
  if (architecture.has(kOwnWindowRope)) recipe.logit_cap = 30;
  if (architecture.has(kSharedCache))
    recipe.layers = 3, recipe.shared_layers = 1, recipe.head_size = 8, recipe.experts = 3;
  if (architecture.has(kQueryTemperature)) recipe.rope_scaling = "yarn";
  if (architecture.has(kLongRope)) recipe.rope_freqs = true;
  if (architecture.has(kGatedSharedExpert)) recipe.joined_gates = true, recipe.head_size = 8;
  recipe.layers = max(recipe.layers, architecture.nope_period);
  if (architecture.experts == Experts::kAlways) recipe.experts = 4;
  if (architecture.mixer == MixerKind::kMla) {
    recipe.rope_scaling = "yarn";
    recipe.yarn_log_multiplier = {1, -3};
    recipe.experts = 6, recipe.expert_groups = 3, recipe.groups_used = 2, recipe.sigmoid_routing = true;
  }
  if (recipe.architecture == "llama") recipe.rope_freqs = true, recipe.tied_head = false;
  const bool odd = recipe.seed % 2 == 1;
  if (architecture.positions == Positions::kSplitHalves && !architecture.has(kLongRope))
    recipe.rope_scaling = odd && !architecture.has(kUntruncatedYarn) ? "linear" : "yarn";
  if (odd) recipe.outliers = Outliers::kMassive;
  return result;
}

// The graphs that an architecture's own case leaves out: experts in a llama, and DeepSeek V2-Lite in its older layout.
Case variant_case(size_t index) {
  Case result = index == 0 ? named_case("llama-experts", kExpertsBuilt && is_built("llama"))
                           : named_case("deepseek2-lite", kMlaBuilt);
  Recipe& recipe = result.recipe;
  recipe.experts = 3;
  recipe.layers = 1;
  if (index == 0) return result;
  recipe.architecture = "deepseek2";
  recipe.rope_scaling = "yarn";
  recipe.head_size = 32;
  recipe.query_rank = recipe.dense_layers = 0;
  recipe.joined_kv = recipe.fused_experts = true;
  return result;
}

// A row holds several blocks, or an odd number of floats.
Case type_case(const TensorType& id) {
  const TypeInfo type = type_info(id);
  Case result = named_case(type.name, type.runs() && is_built("llama"));
  result.recipe.types = {&id, 1};
  result.recipe.layers = 1;
  result.recipe.hidden = type.quantised() ? 2 * type.block_values : 45;
  result.prompt = kBatch + 1;
  return result;
}

// Each encoder, and then each kind of ranking head. The longest text passes a whole chunk of positions.
Case text_case(size_t index) {
  const bool ranks = index >= Span(kEncoders).size();
  const char* name = ranks ? kRankingCases[index - Span(kEncoders).size()] : kEncoders[index].name;
  Case result = named_case(name, is_built(without_ending(name)));
  Recipe& recipe = result.recipe;
  recipe.architecture = without_ending(name);
  recipe.hidden = 32;  // to fit a microcontroller's NF_SELFTEST_BYTES
  recipe.pooling = ranks ? Pooling::kRank : Pooling::kMean;
  if (!ranks && kEncoders[index].has(kSlidingWindow)) recipe.window = 12, recipe.window_period = 2;
  result.prompt = KvHead::kPadding + 1;
  return result;
}

Case case_at(size_t index) {
  if (kPoolingBuilt && index >= kGeneratingCases) return text_case(index - kGeneratingCases);
  if (index < kArchitectureCases) return architecture_case(kArchitectures[index]);
  if (index < kGraphCases) return variant_case(index - kArchitectureCases);
  return type_case(blocks::Types::kIds[index - kGraphCases]);
}

// Takes its arena by value, so that each run reuses the same memory.
Status hash_run(const Model& model, const ContextOptions& options, uint32_t prompt, Arena arena, Sha256& hash) {
  const Span<Forward> forwards = arena.take<Forward>(1);
  const Span<Sequence> sequences = arena.take<Sequence>(1);
  const Span<Sampler> samplers = arena.take<Sampler>(1);
  const Span<Token> tokens = arena.take<Token>(prompt);
  const Span<int32_t> rows = arena.take<int32_t>(uint64_t{prompt} * kVocabulary);
  NF_TRY(arena.check());
  Sequence& sequence = sequences[0];
  NF_TRY(forwards[0].plan(model, options, arena));
  sequence.plan(forwards[0], options.capacity, arena);
  NF_TRY(arena.check());

  for (uint32_t i = 0; i < prompt; ++i) tokens[i] = static_cast<Token>(draw(0, i) % kVocabulary);
  NF_TRY(sequence.evaluate(tokens, Origin::kPrompt, rows));
  hash.add_numbers<int32_t>(rows);
  const nf_sampling sampling{0, 1100000, 30, 950000, 10000, 1500000, 7, 0, 0, 0, nullptr, 0, nullptr};
  const Span<int32_t> last = rows.from(rows.size() - kVocabulary);
  for (uint32_t i = 0; i < kGenerated; ++i) {
    const Token token = samplers[0].pick(*options.kernels, last, sequence.tokens(), sampling);
    NF_TRY(sequence.evaluate({&token, 1}, Origin::kGenerated, last));
    hash.add_numbers<int32_t>(last);
  }
  hash.add(sequence.digest().bytes);
  return {};
}

// The same for a model that pools: a long pair alone, and then two short texts that share a pass.
Status hash_texts(const Model& model, const ContextOptions& shared, uint32_t longest, Arena arena, Sha256& hash) {
  constexpr size_t kTexts = 3;
  const Span<Embedder> embedders = arena.take<Embedder>(1);
  const Span<Token> tokens = arena.take<Token>(longest);
  const Span<int32_t> values = arena.take<int32_t>(kTexts * model.dimensions());
  const Span<Digest> digests = arena.take<Digest>(kTexts);
  NF_TRY(arena.check());
  ContextOptions options = shared;
  options.capacity = longest;
  options.batch *= 2;
  NF_TRY(embedders[0].plan(model, options, arena));
  NF_TRY(arena.check());

  for (uint32_t i = 0; i < longest; ++i) tokens[i] = static_cast<Token>(draw(0, i) % kVocabulary);
  const TokenText texts[kTexts] = {{tokens, longest / 2}, {tokens.slice(1, 3)}, {tokens.slice(4, 6)}};
  NF_TRY(model.pooling() == Pooling::kRank ? embedders[0].rerank(texts, values, digests)
                                           : embedders[0].embed(texts, {}, values, digests));
  for (const Digest& digest : digests) hash.add(digest.bytes);
  return {};
}

// Flips the sign of the last weight of the last norm, which every result depends on.
void spoil(const Model& model) {
  const Layer& last = model.layers[model.layers.size() - 1];
  const Matrix& norm = model.config.has(kNormedSums) ? last.ffn_norm.weight : model.output_norm.weight;
  const_cast<uint8_t*>(norm.row(norm.rows))[-1] ^= 0x80;
}

Status run_case(const Case& chosen, const nf_selftest_options& options, Span<const Kernels* const> sets, Arena arena,
                Status& verdict) {
  const Executor executor{.poll = {options.poll, options.user}};
  const Span<uint8_t> bytes = arena.take<uint8_t>(seeded_size(chosen.recipe));
  const Span<Model> models = arena.take<Model>(1);
  NF_TRY(arena.check());
  NF_TRY(write_seeded(chosen.recipe, bytes));
  gguf::File file;
  NF_TRY(file.open(bytes, executor.poll));
  Model& model = models[0];
  NF_TRY(model.plan({&file, 1}, arena));
  NF_TRY(arena.check());
  NF_TRY(model.load({&file, 1}, executor));
  if ((options.flags & NF_CANARY) != 0) spoil(model);

  const uint32_t batch = (options.flags & NF_POWER_ON) != 0 ? 1 : kBatch;
  const CpuFeatures cpu = detect_cpu();
  for (const Kernels* kernels : sets) {
    if (!runs_on(*kernels, cpu)) continue;
    Sha256 hash;
    for (uint8_t mode = 0; mode <= NF_HYBRID; ++mode) {
      const ContextOptions run{Mode{mode}, chosen.prompt + kGenerated, batch, kernels, executor};
      const bool pools = kPoolingBuilt && chosen.recipe.pooling != Pooling::kNone;
      NF_TRY((pools ? hash_texts : hash_run)(model, run, chosen.prompt, arena, hash));
    }
    const Digest digest = hash.finish();
    const bool passed = __builtin_bswap64(load_le<uint64_t>(digest.bytes)) == chosen.pinned.digest;
    nf_selftest_case result{chosen.pinned.name, kernels->name, {}, passed};
    copy(digest.bytes, NF_DIGEST_BYTES, result.digest);
    if (options.on_case != nullptr) options.on_case(options.user, &result);
    if (passed || !verdict.ok()) continue;
    verdict = {Code{NF_MISMATCH}, "the self-test's {name} case has a wrong digest with the {detail} kernels",
               chosen.pinned.name, kernels->name};
  }
  return {};
}

}  // namespace

Status selftest(const nf_selftest_options& options, Span<const Kernels* const> sets, void* memory, size_t size) {
  if (options.flags > (NF_POWER_ON | NF_CANARY))
    return {Code::kBadArgument, "`flags` may hold only NF_POWER_ON and NF_CANARY"};
  const bool power_on = (options.flags & NF_POWER_ON) != 0;
  const uint64_t needed = power_on ? NF_POWER_ON_BYTES : NF_SELFTEST_BYTES;
  if (size < needed)
    return {.code = Code::kArenaTooSmall, .what = "the self-test needs {a} bytes and has {b}", .a = needed, .b = size};
  NF_TRY(require(memory != nullptr, "arena"));

  Status verdict;
  size_t ran = 0;
  for (size_t index = 0; index < kCases && !(power_on && ran != 0); ++index) {
    const Case chosen = case_at(index);
    if (!chosen.built) continue;
    NF_TRY(run_case(chosen, options, sets, {memory, size}, verdict));
    ++ran;
  }
  return ran != 0 ? verdict : Status{Code::kUnsupported, "this build holds no architecture to test"};
}

PinnedCase pinned_case(const char* name) {
  for (const PinnedCase& pinned : kHeld.pins) {
    if (Text(name) == pinned.name) return pinned;
  }
  uint32_t seed = 0;
  for (const char letter : Text(name)) seed = seed * 31 + static_cast<uint8_t>(letter);
  return {name, seed, 0};
}

}  // namespace nf

nf_code nf_selftest(const nf_selftest_options* options, void* arena, size_t arena_size, nf_error* error) {
  return nf::report(nf::selftest(nf::or_defaults(options), nf::all_kernels(), arena, arena_size), error);
}
