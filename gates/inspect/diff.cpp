// gates/inspect/diff.cpp: runs the sides in lockstep, and chooses the tolerance.
#include "gates/inspect/diff.h"

#include <algorithm>

#include "gates/inspect/lengths.h"

namespace nf {
namespace {

constexpr Site kLogits{-1, Step::kLogits};

// What each kind of rounding may do to one step. docs/inside.md has the errors that real models show.
constexpr Statistic kFloat32Rounding = Statistic::ratio(1, 10000);
constexpr Statistic k16BitRounding = Statistic::ratio(1, 50);
constexpr Statistic k8BitRounding = Statistic::ratio(1, 10);
constexpr Statistic kCoarseRounding = Statistic::ratio(1, 2);

Statistic rounding_of(int bits) {
  return bits >= 18 ? kFloat32Rounding : bits >= 10 ? k16BitRounding : bits >= 6 ? k8BitRounding : kCoarseRounding;
}

Statistic rounding_of(TensorType type) {
  const TypeInfo info = type_info(type);
  if (!info.quantised()) return type == TensorType::kF32 ? Statistic{} : k16BitRounding;
  return info.block_bytes >= info.block_values ? k8BitRounding : kCoarseRounding;
}

std::map<std::string_view, TensorType> types_of(Span<const gguf::File> model) {
  std::map<std::string_view, TensorType> types;
  for (const gguf::File& part : model) {
    for (const gguf::Tensor& tensor : part.tensors()) types[view(tensor.name)] = tensor.type;
  }
  return types;
}

class Comparison {
 public:
  Comparison(const Runner& tested, Span<const Token> tokens, const DiffOptions& options)
      : tokens_(tokens), options_(options), free_(tested, tokens), isolated_(tested, tokens) {}

  // reference_of(frame) gives the reference's frame for the same positions.
  void run(const std::function<const StepFrame&(const StepFrame&)>& reference_of) {
    while (!free_.done() && !stop_) {
      const StepFrame& frame = free_.run(free_.next_end());
      const StepFrame& reference = reference_of(frame);
      compare(frame, reference, total_);
      compare(isolated_.run(frame.end, &reference), reference, own_);
      watch(free_, "");
      watch(isolated_, "from the reference's inputs, ");
      if (options_.progress) options_.progress(frame.end, tokens_.size());
    }
    for (const auto& [site, tally] : total_) result_.steps[site].total = tally.worst();
    for (const auto& [site, tally] : own_) result_.steps[site].own = tally.worst();
  }

  // Runs against a live reference, and shows each of its frames to `also`. Returns its count of 8-bit products.
  uint64_t run_against(const Runner& runner, const std::function<void(const StepFrame&)>& also = {}) {
    Recorder reference(runner, tokens_);
    std::set<Site> one_sided;
    run([&](const StepFrame& tested) -> const StepFrame& {
      const StepFrame& frame = reference.run(tested.end);
      watch(reference, "in the reference, ");
      if (stop_ || free_.overflow()) return frame;
      for (const StepFrame* side : {&tested, &frame}) {
        for (const auto& [site, rows] : side->rows) {
          if (tested.rows.contains(site) != frame.rows.contains(site)) one_sided.insert(site);
        }
      }
      if (also) also(frame);
      return frame;
    });
    for (const Site site : one_sided) result_.unmatched.push_back(site.name());
    return reference.eight_bit_products();
  }

  // Ends the run after this frame.
  void stop(Site site, std::string reason) {
    if (!stop_ || site < stop_->first) stop_ = {site, std::move(reason)};
  }
  bool stopped() const { return stop_.has_value(); }
  uint64_t eight_bit_products() const { return free_.eight_bit_products(); }

  // The 75th percentile of the steps' own errors.
  Statistic upper_quartile_error() const {
    std::vector<Statistic> errors;
    for (const auto& [site, step] : result_.steps) errors.push_back(step.own.relative);
    std::sort(errors.begin(), errors.end());
    return errors.empty() ? Statistic{} : errors[errors.size() * 3 / 4];
  }

  Diff conclude(Statistic rounding) {
    result_.tolerance = options_.tolerance.value_or(rounding);
    const auto is_wrong = [this](const auto& step) { return result_.tolerance < step.second.own.relative; };
    const auto wrong = std::find_if(result_.steps.begin(), result_.steps.end(), is_wrong);
    if (wrong != result_.steps.end()) stop(wrong->first, explain(wrong->first, wrong->second.own));
    if (stop_) {
      result_.first_wrong = stop_->first;
      result_.verdict.fail("the first wrong step is " + stop_->first.name() + ": " + stop_->second);
    } else if (result_.steps.empty()) {
      result_.verdict = {Verdict::kSkip, {"no step of the model has a reference"}};
    } else if (result_.steps.rbegin()->first.step == Step::kEmbedding) {
      result_.verdict = {Verdict::kSkip, {"only the embedding has a reference, so no layer was compared"}};
    } else if (tokens_.size() < 2) {
      result_.verdict = {Verdict::kSkip, {"one token tests neither rotation nor attention: give at least two"}};
    } else {
      result_.verdict = {Verdict::kPass, {}};
    }
    return std::move(result_);
  }

 private:
  void watch(const Recorder& recorder, const char* side) {
    if (recorder.overflow()) stop(recorder.overflow()->site, side + recorder.overflow()->message);
  }

  static void compare(const StepFrame& frame, const StepFrame& reference, std::map<Site, ErrorTally>& tallies) {
    for (const auto& [site, rows] : frame.rows) {
      for (uint32_t position = frame.begin; position < frame.end; ++position) {
        const Row& row = rows[position - frame.begin];
        const Span<const int64_t> expected = reference.find(site, position);
        if (row.empty() || expected.empty()) continue;
        if (row.size() != expected.size()) {
          throw Error("the models have different shapes: " + site.name() + " has " + std::to_string(row.size()) +
                      " values, and " + std::to_string(expected.size()) + " in the reference");
        }
        tallies[site].add(position, row, expected);
      }
    }
  }

  std::string explain(Site site, const StepError& error) const {
    // Enough digits to tell the two values apart.
    const int digits =
        3 + (bit_width(magnitude(error.value)) - bit_width(magnitude(error.value - error.reference))) / 3;
    const auto real = [&](int64_t raw) -> std::string {
      if (magnitude(raw) >> site.range_bits() != 0) return "a NaN, an infinity or a value out of range";
      return to_digits(raw, site.fraction_bits(), max(digits, 6)).c_str();
    };
    return std::string("its own error is ") + error.relative.digits(3) + ", above " + result_.tolerance.digits(3) +
           "; at position " + std::to_string(error.position) + ", value " + std::to_string(error.index) + " is " +
           real(error.value) + ", and the reference has " + real(error.reference);
  }

  Span<const Token> tokens_;
  const DiffOptions& options_;
  Recorder free_;
  Recorder isolated_;
  std::map<Site, ErrorTally> total_, own_;
  Diff result_;
  std::optional<std::pair<Site, std::string>> stop_;
};

// Runs a frame's positions with no observer, as an ordinary run does.
class Unobserved {
 public:
  Unobserved(const Runner& runner, Span<const Token> tokens)
      : runner_(runner), tokens_(tokens), sequence_(runner.model, runner.options) {}

  // The first position found whose logits are not the frame's.
  std::optional<uint32_t> differs(const StepFrame& plain) {
    if (!top_logits_match(plain)) return plain.end - 1;
    const size_t width = runner_.model.config.vocabulary;
    logits_.resize((plain.end - plain.begin) * width);
    check(sequence_.rewind(plain.begin));
    advance(sequence_, tokens_.first(plain.end), runner_.split, logits_);
    for (uint32_t position = plain.begin; position < plain.end; ++position) {
      const Span<const int64_t> row = plain.find(kLogits, position);
      if (!std::equal(row.begin(), row.end(), &logits_[(position - plain.begin) * width])) return position;
    }
    return {};
  }

 private:
  // Checks the path that needs only the last top logits: the last layer skips work, and the head may approximate the
  // other logits.
  bool top_logits_match(const StepFrame& plain) {
    const Span<const int64_t> exact = plain.find(kLogits, plain.end - 1);
    Row top(min<size_t>(exact.size(), 40));
    std::partial_sort_copy(exact.begin(), exact.end(), top.begin(), top.end(), std::greater{});
    Span<const int32_t> row;
    advance(sequence_, tokens_.first(plain.end), runner_.split, {});
    check(sequence_.top_logits(static_cast<uint32_t>(top.size()), row));
    return std::equal(exact.begin(), exact.end(), row.begin(),
                      [threshold = top.back()](int64_t a, int64_t b) { return a == b || max(a, b) < threshold; });
  }

  const Runner& runner_;
  Span<const Token> tokens_;
  OwnedSequence sequence_;
  std::vector<int32_t> logits_;
};

}  // namespace

void ErrorTally::add(uint32_t position, Span<const int64_t> row, Span<const int64_t> reference) {
  // A row whose RMS is below 2^-10 is mostly the rounding of the format, so it counts as that large.
  constexpr int kMinSquareBits = 2 * (kFractionBits - 10);
  Wide squares;
  size_t worst = 0;
  uint64_t widest = 0;
  for (size_t i = 0; i < row.size(); ++i) {
    const uint64_t gap = magnitude(row[i] - reference[i]);
    squares += multiply_unsigned(gap, gap);
    if (gap > widest) worst = i, widest = gap;
  }
  const Wide whole = max(sum_of_squares(reference), Wide{row.size(), 0} << kMinSquareBits);
  samples_.push_back({squares, whole, {{}, position, worst, row[worst], reference[worst]}});
}

StepError ErrorTally::worst() const {
  std::vector<Wide> lengths;
  lengths.reserve(samples_.size());
  for (const Sample& sample : samples_) lengths.push_back(sample.reference);
  std::sort(lengths.begin(), lengths.end());
  StepError result;
  for (const Sample& sample : samples_) {
    const Statistic error =
        Statistic::of(root_of_ratio(sample.gap, max(sample.reference, lengths[lengths.size() / 2])));
    if (result.relative < error) (result = sample.where).relative = error;
  }
  return result;
}

Statistic weight_rounding(Span<const gguf::File> model, Span<const gguf::File> other) {
  const auto other_types = types_of(other);
  Statistic largest;
  for (const auto& [name, type] : types_of(model)) {
    const auto found = other_types.find(name);
    if (found == other_types.end() || found->second == type) continue;
    largest = std::max({largest, rounding_of(type), rounding_of(found->second)});
  }
  return largest;
}

// Checkpoints come in BF16, so a file in that type has rounded nothing.
Statistic weight_rounding(Span<const gguf::File> model) {
  Statistic largest;
  for (const auto& [name, type] : types_of(model)) {
    if (type != TensorType::kBF16) largest = max(largest, rounding_of(type));
  }
  return largest;
}

Diff diff_runs(const Runner& tested, const Runner& reference, Span<const Token> tokens, const DiffOptions& options) {
  Comparison comparison(tested, tokens, options);
  const uint64_t products = comparison.run_against(reference) + comparison.eight_bit_products();
  const bool same_mode = tested.options.mode == reference.options.mode;
  Diff result = comparison.conclude(max(options.weight_rounding, same_mode ? Statistic{} : k8BitRounding));
  if (!same_mode && products == 0 && result.verdict.outcome == Verdict::kPass) {
    const Runner& fast = tested.options.mode != Mode::kLossless ? tested : reference;
    result.verdict = {Verdict::kSkip,
                      {"no 8-bit product ran: " + why_no_products(OwnedSequence(fast.model, fast.options))}};
  }
  return result;
}

Diff diff_dumps(const Runner& tested, DumpReader& dumps, Span<const Token> tokens, const DiffOptions& options) {
  dumps.check_tokens(tokens);
  Comparison comparison(tested, tokens, options);
  comparison.run([&](const StepFrame& frame) -> const StepFrame& { return dumps.read(frame, tokens.size()); });
  const bool whole = !comparison.stopped();
  Statistic rounding;
  if (const std::optional<int> bits = dumps.precision()) {
    // If most steps agree closely, the other engine evidently has the same weights and precision, so the tolerance need
    // not allow for different ones.
    const bool alike = comparison.upper_quartile_error() < kFloat32Rounding / 10;
    const Statistic stored = rounding_of(*bits);
    const Statistic mode = comparison.eight_bit_products() != 0 ? k8BitRounding : Statistic{};
    rounding = alike ? stored : std::max({stored, mode, options.weight_rounding});
  }
  Diff result = comparison.conclude(rounding);
  if (whole) result.unmatched = dumps.unused();
  return result;
}

Diff diff_plain(const Runner& tested, Span<const Token> tokens, const DiffOptions& options) {
  const Runner plain{
      tested.model, {.mode = tested.options.mode, .capacity = tested.options.capacity, .batch = 1}, tested.split};
  Comparison comparison(tested, tokens, options);
  Unobserved unobserved(tested, tokens);
  comparison.run_against(plain, [&](const StepFrame& frame) {
    if (const std::optional<uint32_t> position = unobserved.differs(frame)) {
      comparison.stop(kLogits, "a run that is not observed differs at position " + std::to_string(*position));
    }
  });
  return comparison.conclude({});
}

}  // namespace nf
