// gates/inspect/recorder.cpp: gathers an observer's pieces into rows.
#include "gates/inspect/recorder.h"

#include <algorithm>

namespace nf {
namespace {

constexpr Site kLogits{-1, Step::kLogits};
constexpr size_t kFrameValues = size_t{4} << 20;
constexpr size_t kMinTokens = 8;  // enough for the kernels that take a batch

}  // namespace

JsonWriter& Site::write(JsonWriter& json) const {
  layer < 0 ? json.key("layer").null() : json.member("layer", layer);
  return json.member("step", step_name());
}

bool Selection::has(Site site) const {
  if (!steps.empty() && !steps.contains(site.step)) return false;
  return layers.empty() || (site.layer < 0 ? !steps.empty() : layers.contains(static_cast<uint32_t>(site.layer)));
}

void Selection::check_steps(const StepFrame& frame) const {
  std::set<Step> missing = steps;
  for (const auto& [site, list] : frame.rows) {
    if (has(site)) missing.erase(site.step);
  }
  if (missing.empty()) return;
  throw Error("this model has no step " + Site{-1, *missing.begin()}.name() +
              (layers.empty() ? "" : " in those layers"));
}

void StepFrame::reset(uint32_t new_begin, uint32_t new_end) {
  begin = new_begin;
  end = new_end;
  for (auto& [site, list] : rows) {
    list.resize(end - begin);
    for (Row& values : list) values.clear();
  }
}

Row& StepFrame::row(Site site, uint32_t position) {
  return rows.try_emplace(site, end - begin).first->second[position - begin];
}

Span<const int64_t> StepFrame::find(Site site, uint32_t position) const {
  const auto found = rows.find(site);
  return found == rows.end() ? Span<const int64_t>{} : found->second[position - begin];
}

OwnedSequence::OwnedSequence(const Model& model, const ContextOptions& options) {
  memory_ = allocate_and_plan([&](Arena& arena) -> Status {
    NF_TRY(own_forward_.plan(model, options, arena));
    plan(own_forward_, options.capacity, arena);
    return {};
  });
}

Recorder::Recorder(const Runner& runner, Span<const Token> tokens, Selection kept)
    : runner_(runner), tokens_(tokens), kept_(std::move(kept)), sequence_(runner.model, observed(runner.options)) {}

ContextOptions Recorder::observed(ContextOptions options) {
  const auto observe = [](void* user, const Observation& seen) {
    Recorder& self = *static_cast<Recorder*>(user);
    self.failure_.attempt([&] { self.record(seen); });
  };
  options.observer = {observe, this};
  return options;
}

uint32_t Recorder::next_end() const {
  if (frame_.end == 0) return 1;  // one token first, to measure a token's size
  size_t values = 1;
  for (const auto& [site, list] : frame_.rows) values += list.back().size();
  const size_t count = min<size_t>(max(kFrameValues / values, kMinTokens), sequence_.options().batch);
  return static_cast<uint32_t>(min(frame_.end + count, tokens_.size()));
}

const StepFrame& Recorder::run(uint32_t end, const StepFrame* inputs) {
  frame_.reset(frame_.end, end);
  inputs_ = inputs;
  for (const uint32_t stop : {std::clamp(runner_.split, frame_.begin, end), end}) {
    if (!overflow_ && sequence_.size() < stop) evaluate(stop);
  }
  return frame_;
}

// Logits are taken from `evaluate` instead, since the head also computes single logits for the digest, out of order.
void Recorder::record(const Observation& observation) {
  const auto& [step, layer, position, first, values] = observation;
  const Site site{layer, step};
  if (site == kLogits || position < frame_.begin) return;
  if (kept_.has(site)) {
    Row& row = frame_.row(site, position);
    row.resize(max(row.size(), first + values.size()));
    std::copy(values.begin(), values.end(), row.data() + first);
  }
  const Span<const int64_t> given = inputs_ != nullptr ? inputs_->find(site, position) : Span<const int64_t>{};
  if (given.size() < first + values.size()) return;
  for (size_t i = 0; i < values.size(); ++i) {
    if (magnitude(given[first + i]) >> site.range_bits() == 0) values[i] = given[first + i];
  }
}

void Recorder::evaluate(uint32_t end) {
  const uint32_t begin = sequence_.size();
  const size_t width = kept_.has(kLogits) ? runner_.model.config.vocabulary : 0;
  logits_.resize((end - begin) * width);
  const Status status = sequence_.evaluate(tokens_.slice(begin, end - begin), runner_.origin(begin), logits_);
  failure_.rethrow();
  for (uint32_t position = begin; position < end && width != 0; ++position) {
    const int32_t* logits = &logits_[(position - begin) * width];
    frame_.row(kLogits, position).assign(logits, logits + width);
  }
  if (status.code == Code::kOutOfRange) return stop_at(status);
  check(status);
}

void Recorder::stop_at(const Status& status) {
  const auto step = std::find(std::begin(kStepNames), std::end(kStepNames), view(status.name)) - std::begin(kStepNames);
  char message[sizeof nf_error::message];
  overflow_ = {{status.layer, static_cast<Step>(step)},
               static_cast<uint32_t>(status.a),
               std::string(view(describe(status, message)))};
  for (auto& [site, list] : frame_.rows) {
    const uint32_t whole = overflow_->position + (site < overflow_->site ? 1 : 0);
    for (uint32_t position = max(whole, frame_.begin); position < frame_.end; ++position) {
      list[position - frame_.begin].clear();
    }
  }
}

}  // namespace nf
