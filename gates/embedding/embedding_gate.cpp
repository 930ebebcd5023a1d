// gates/embedding/embedding_gate.cpp: the embeddings gate from its settings to its report.
#include <algorithm>
#include <numeric>

#include "gates/accuracy/npy.h"
#include "gates/embedding/sample_texts.h"
#include "gates/embedding/vector_comparison.h"
#include "gates/gates.h"
#include "gates/inspect/cosines.h"
#include "gates/report/page.h"
#include "host/embed/embedding_settings.h"
#include "host/os/progress.h"
#include "host/timing.h"

namespace nf {
namespace {

constexpr Flag kTestedMode{"", "--mode", "MODE", "the mode under test (default: w8a8, or lossless with --reference)"};
constexpr Flag kReference{"", "--reference", "FILE", "another file of the same model, to compare with"};
constexpr Flag kPeerVectors{"", "--vectors", "FILE", "test these instead: a .npy file of [texts, dimensions]"};
constexpr Flag kMaxError{"", "--max-error", "X", "fail above this mean of 1 - cosine (default 0.001)"};
constexpr Flag kMaxWorstError{"", "--max-worst-error", "X", "fail if any text's is above this (default 0.01)"};
constexpr Flag kMinRecall{"", "--min-recall", "X", "fail below this share of equal neighbours (default 0.9)"};
constexpr Flag kNeighbours{"", "--neighbours", "N", "how many nearest neighbours are compared (default 10)"};
constexpr Flag kMinTexts{"", "--min-texts", "N", "fewer texts never pass (default 16)"};

VectorLimits read_vector_limits(const Settings& settings) {
  const VectorLimits usual;
  return {settings.real(kMaxError, usual.max_error, 2), settings.real(kMaxWorstError, usual.max_worst_error, 2),
          settings.real(kMinRecall, usual.min_recall, 1), settings.integer(kNeighbours, usual.neighbours, 1U, 1000U),
          settings.integer(kMinTexts, usual.min_texts, 2U, UINT32_MAX)};
}

std::vector<SourceText> read_all_texts(const Settings& settings) {
  std::vector<SourceText> texts;
  if (kEmbeddedTexts.count_given(settings) == 0) {
    if (settings.has(kPeerVectors))
      throw Error("--vectors needs the texts that they were made from: add --prompts FILE");
    for (const char* text : kSampleTexts)
      texts.push_back({std::string("built-in text ").append(std::to_string(texts.size() + 1)), text});
    return texts;
  }
  TextSource source(settings, kEmbeddedTexts);
  for (SourceText text; source.next(text);) {
    if (!text.skipped) texts.push_back(std::move(text));
  }
  return texts;
}

// One side of the comparison, computed here.
class EmbeddedSide {
 public:
  EmbeddedSide(const nf_model& model, const nf_context_options& options, const Settings& settings,
               std::vector<SourceText>& texts)
      : embedder_(model, options), options_(read_embed_options(settings)) {
    embedder_.check_embed(options_);
    const Framing framing(settings, false);
    for (SourceText& text : texts) {
      framed_.push_back(framing.frame(embedder_, text));
      if (!text.error.empty()) throw Error(text.error);
    }
  }

  const TextEmbedder& embedder() const { return embedder_; }
  uint32_t dimensions() const { return embedder_.dimensions(options_); }
  const Timing& timing() const { return timing_; }

  UnitVectors run(std::string_view label, const std::vector<SourceText>& texts) {
    const size_t step = size_t{64} * embedder_.options().executor.workers;
    ProgressLine progress(label);
    UnitVectors units;
    while (units.size() < framed_.size()) {
      const Span<const FramedText> some{&framed_[units.size()], min(step, framed_.size() - units.size())};
      std::vector<Embedding> vectors;
      try {
        timing_.add(0, [&] { vectors = embedder_.embed(some, options_); });
      } catch (const InputError& error) {
        throw Error(texts[units.size() + error.index()].place + ": " + error.what(), error.code());
      }
      for (const FramedText& text : some) timing_.tokens += text.ids.size();
      for (const Embedding& vector : vectors)
        units.push_back(unit_vector({vector.values.begin(), vector.values.end()}));
      progress.update(units.size(), framed_.size());
    }
    return units;
  }

 private:
  TextEmbedder embedder_;
  EmbedOptions options_;
  std::vector<FramedText> framed_;
  Timing timing_;
};

// A row that holds an infinity or a NaN has no direction.
UnitVectors read_peer_vectors(const std::string& path, size_t texts, size_t dimensions) {
  constexpr int kMaxBits = 54;
  const MappedFile file(path);
  const NpyArray array = read_npy(file.bytes(), printable(path));
  if (array.shape != Shape{texts, dimensions}) {
    throw Error(printable(path) + " has the shape " + shape_text(array.shape) + ", and these texts need " +
                shape_text({texts, dimensions}));
  }
  UnitVectors units;
  std::vector<int64_t> row(dimensions);
  while (units.size() < texts) {
    array.read(units.size() * dimensions, array.is_float() ? 38 : 0, kMaxBits, row);
    const bool is_finite = std::ranges::all_of(row, [](int64_t value) { return abs(value) < int64_t{1} << kMaxBits; });
    units.push_back(is_finite ? unit_vector(row) : std::vector<int32_t>{});
  }
  return units;
}

// Empty if the path under test ran, and was not the reference's own.
std::string why_untested(const ConfiguredModel& loaded, const TextEmbedder& tested, const LoadedModel* other) {
  if (loaded.mode() == Mode::kLossless) {
    if (other == nullptr) return "the mode under test is lossless itself";
    return model_hash(other->files()) == model_hash(loaded.files()) ? "the reference is the same file" : "";
  }
  if (tested.eight_bit_products() != 0) return {};
  if (loaded.mode() == Mode::kHybrid) return "hybrid embeds losslessly: test w8a8";
  return loaded.model().weights.quantised_matrices == 0
             ? "the file has no quantised matrix; make one with `nofloat convert MODEL -o q8_0.gguf --type q8_0`"
             : "no 8-bit product ran";
}

struct VectorReport {
  const VectorLimits& limits;
  const std::vector<SourceText>& texts;
  bool built_in;
  VectorComparison comparison;
  std::string candidate;  // "w8a8", "peer"
  std::string reference;
  uint32_t dimensions;
  uint64_t eight_bit_products = 0;

  Statistic worst_error() const { return texts.empty() ? Statistic{} : comparison.errors[comparison.worst]; }

  Table figures() const {
    const auto share = [this](Statistic value) -> std::string {
      return comparison.queries != 0 ? value.places(4).c_str() : "too few texts";
    };
    return {{"", "measured", "limit"},
            {"texts", std::to_string(texts.size()), std::string("at least ") + std::to_string(limits.min_texts)},
            {"mean 1 - cosine", comparison.mean_error.digits(3).c_str(),
             std::string("at most ") + limits.max_error.digits(4)},
            {"worst 1 - cosine", worst_error().digits(3).c_str(),
             std::string("at most ") + limits.max_worst_error.digits(4)},
            {std::string("recall at ") + std::to_string(comparison.neighbours), share(comparison.recall),
             std::string("at least ") + limits.min_recall.digits(4)},
            {"recall at 1", share(comparison.nearest_recall), ""},
            {"mean for the wrong texts", comparison.control_error.digits(3).c_str(), "must fail"},
            {"8-bit products", std::to_string(eight_bit_products), ""}};
  }

  Table worst_texts() const {
    constexpr size_t kShown = 10;
    std::vector<size_t> order(texts.size());
    std::iota(order.begin(), order.end(), size_t{0});
    std::ranges::stable_sort(order, [this](size_t a, size_t b) { return comparison.errors[b] < comparison.errors[a]; });
    order.resize(min(order.size(), kShown));
    Table table{{"text", "1 - cosine", "which starts"}};
    for (const size_t i : order) {
      table.push_back({std::to_string(i + 1), comparison.errors[i].digits(3).c_str(),
                       texts[i].ids ? "(ids)" : printable(texts[i].text)});
    }
    return table;
  }

  std::string json() const {
    JsonWriter out;
    out.begin_object().member("verdict", comparison.verdict.name()).key("reasons").array(comparison.verdict.reasons);
    out.member("candidate", candidate).member("reference", reference).member("arithmetic_version", kArithmeticVersion);
    out.member("texts", texts.size()).member("dimensions", dimensions);
    out.member("mean_error", comparison.mean_error.digits()).member("worst_error", worst_error().digits());
    out.member("neighbours", comparison.neighbours).member("queries", comparison.queries);
    out.member("recall", comparison.recall.digits()).member("nearest_recall", comparison.nearest_recall.digits());
    out.member("control_error", comparison.control_error.digits()).member("eight_bit_products", eight_bit_products);
    out.key("limits").begin_object().member("max_error", limits.max_error.digits());
    out.member("max_worst_error", limits.max_worst_error.digits()).member("min_recall", limits.min_recall.digits());
    out.member("min_texts", limits.min_texts).end_object().key("errors").begin_array();
    for (const Statistic error : comparison.errors) out.value(error.digits(4));
    return out.end_array().end_object().text();
  }

  GateResult result() const {
    Page page(std::string("The vectors of ") + candidate + " against " + reference, comparison.verdict);
    page.paragraph(
        std::string("The gate compared ") + count_text(texts.size(), built_in ? "built-in text" : "text") +
        ". 1 - cosine says how far two vectors of one text point apart: 0 is the same way, and 1 unrelated.");
    page.heading("Every text")
        .chart(Histogram{"1 - cosine, and how many texts have it",
                         comparison.errors,
                         {{"limit of the mean", limits.max_error}, {"limit of the worst", limits.max_worst_error}}});
    page.heading("The worst texts").table(worst_texts()).heading("All figures").table(figures());
    return {.verdict = comparison.verdict,
            .json = json(),
            .summary = std::string("1 - cosine ") + comparison.mean_error.digits(3) + ", recall " +
                       comparison.recall.places(4),
            .table = plain_text(figures()),
            .page = page};
  }
};

GateResult run_embeddings(const Settings& settings, const GateOutput& /*output*/) {
  const VectorLimits limits = read_vector_limits(settings);
  const bool tests_peer = settings.has(kPeerVectors);
  for (const Flag& flag : {kTestedMode, kReference}) {
    if (tests_peer && settings.has(flag))
      throw Error("--vectors are compared with the lossless path of -m, so they cannot go with " + flag.name());
  }
  std::vector<SourceText> texts = read_all_texts(settings);
  ConfiguredModel loaded(settings, Encoders::kAllowed,
                         tests_peer || settings.has(kReference) ? Mode::kLossless : Mode::kW8a8);
  nf_context_options options = embedder_options(settings, loaded);
  std::optional<LoadedModel> other;
  if (settings.has(kReference)) {
    other.emplace(settings.required(kReference), loaded.model_options());
    check(other->handle().weights_status, other->files().paths()[0]);
    options.capacity = Framer(other->handle(), options.capacity).max_tokens();  // both must cut a text alike
  }
  std::optional<EmbeddedSide> candidate;
  if (!tests_peer) candidate.emplace(loaded.model(), options, settings, texts);
  if (candidate) options.capacity = candidate->embedder().max_tokens();
  options.mode = NF_LOSSLESS;
  EmbeddedSide reference(other ? other->handle() : loaded.model(), options, settings, texts);
  if (candidate && candidate->dimensions() != reference.dimensions()) {
    throw Error(std::string("the reference's vectors have ") + std::to_string(reference.dimensions()) +
                " dimensions, and the model's " + std::to_string(candidate->dimensions()));
  }

  const UnitVectors tested =
      candidate ? candidate->run("candidate", texts)
                : read_peer_vectors(settings.required(kPeerVectors), texts.size(), reference.dimensions());
  VectorReport report{.limits = limits,
                      .texts = texts,
                      .built_in = kEmbeddedTexts.count_given(settings) == 0,
                      .comparison = {reference.run("reference", texts), tested, limits},
                      .candidate = candidate ? kModeNames[static_cast<size_t>(loaded.mode())] : "peer",
                      .reference = other ? "another file" : "lossless",
                      .dimensions = reference.dimensions()};
  JsonWriter timings;
  timings.begin_object().member("reference_tps", reference.timing().tokens_per_second().places(2));
  if (candidate) {
    timings.member("candidate_tps", candidate->timing().tokens_per_second().places(2));
    report.eight_bit_products = candidate->embedder().eight_bit_products();
    const std::string untested = why_untested(loaded, candidate->embedder(), other ? &*other : nullptr);
    Verdict& verdict = report.comparison.verdict;
    if (!untested.empty() && verdict.outcome == Verdict::kPass) verdict = {Verdict::kSkip, {untested}};
  }
  timings.member("kernel", reference.embedder().options().kernels->name).member("threads", loaded.threads());
  GateResult result = report.result();
  result.timings = timings.end_object().text();
  return result;
}

}  // namespace

const Gate& embeddings_gate() {
  static const Gate kGate = [] {
    std::vector<FlagGroup> groups = embed_flags(kTestedMode);
    groups[1].title = "Texts (by default 32 built-in ones)";
    groups.insert(
        groups.end() - 1,
        {"Gate", {kReference, kPeerVectors, kMaxError, kMaxWorstError, kMinRecall, kNeighbours, kMinTexts, kOut}});
    return Gate{.name = "gate embeddings", .groups = groups, .run = run_embeddings};
  }();
  return kGate;
}

}  // namespace nf
