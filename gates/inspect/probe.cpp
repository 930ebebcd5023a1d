// gates/inspect/probe.cpp: finds the vectors that each layer caches, and judges them.
#include "gates/inspect/probe.h"

#include <algorithm>

namespace nf {
namespace {

std::vector<uint32_t> probed_positions(Span<const Token> tokens, const Selection& selection) {
  std::set<Token> seen;
  std::vector<uint32_t> all;
  for (uint32_t position = selection.positions.empty() ? 1 : 0; position < tokens.size(); ++position) {
    if (selection.has(position) && seen.insert(tokens[position]).second) all.push_back(position);
  }
  std::vector<uint32_t> sample(min(all.size(), ProbeOptions::kMaxPositions));
  for (size_t i = 0; i < sample.size(); ++i)
    sample[i] = all[static_cast<size_t>(uint64_t{i} * all.size() / sample.size())];
  return sample;
}

class Judge {
 public:
  Judge(const Model& model, const std::map<Site, VectorList>& recorded, Statistic limit)
      : model_(model), recorded_(recorded), limit_(limit) {}

  void add_layer(int32_t layer, std::vector<Probed>& out) const {
    const auto has = [&](Step step) { return recorded_.contains({layer, step}); };
    if (!has(Step::kFeedForwardResidual)) return;
    if (has(Step::kLatentNorm)) {
      out.push_back(judge({layer, Step::kLatentNorm}, "latent"));
      out.push_back(judge_keys({layer, Step::kKeyRotation}, "rotated key", keys_after_latent(layer)));
    } else if (has(Step::kKey)) {  // a recurrent layer has none, and nor has one that reads another's
      const Step key = has(Step::kKeyRotation) ? Step::kKeyRotation : has(Step::kKeyNorm) ? Step::kKeyNorm : Step::kKey;
      out.push_back(judge_keys({layer, key}, "keys", unbiased_keys(layer)));
      out.push_back(judge({layer, has(Step::kValueNorm) ? Step::kValueNorm : Step::kValue}, "values"));
    }
    out.push_back(measure({layer, Step::kFeedForwardResidual}, "residual"));
  }

 private:
  Probed measure(Site site, const char* kind) const {
    const VectorList& vectors = recorded_.at(site);
    return {site, kind, Cosines(vectors), Cosines(centred(vectors)), lengths_of(vectors)};
  }

  Probed judge(Site site, const char* kind, std::optional<Statistic> unbiased = {}) const {
    Probed probed = measure(site, kind);
    probed.unbiased = unbiased;
    if (limit_ < min(probed.cosines.mean, unbiased.value_or(probed.cosines.mean))) {
      probed.collapse = std::string("the mean cosine is ") + probed.cosines.mean.places(4);
    } else if (limit_ < probed.centred.mean_magnitude) {
      probed.collapse = "positions differ along one line at most";
    }
    return probed;
  }

  // A shared key bias raises the cosine harmlessly, since it shifts every score alike. RoPE makes even equal keys
  // differ, so it can hide a collapse. So the bare projection is judged too.
  Probed judge_keys(Site site, const char* kind, const VectorList& projected) const {
    Probed probed = judge(site, kind, Cosines(projected).mean);
    if (probed.collapse.empty() && limit_ < Cosines(centred(projected)).mean_magnitude) {
      probed.collapse = "before rotation, positions differ along one line at most";
    }
    return probed;
  }

  VectorList unbiased_keys(int32_t layer) const {
    VectorList keys = recorded_.at({layer, Step::kKey});
    const Matrix bias = model_.weights(static_cast<uint32_t>(layer), "attn_k").bias;
    Row values(keys[0].size());
    if (bias) decode_weights(bias.type, bias.data, values);
    for (Row& key : keys) std::transform(key.begin(), key.end(), values.begin(), key.begin(), std::minus{});
    return keys;
  }

  VectorList keys_after_latent(int32_t layer) const {
    VectorList keys = recorded_.at({layer, Step::kLatent});
    const uint32_t latent = model_.layers[static_cast<size_t>(layer)].spec.kv_rank;
    for (Row& key : keys) key.erase(key.begin(), key.begin() + static_cast<ptrdiff_t>(latent));
    return keys;
  }

  const Model& model_;
  const std::map<Site, VectorList>& recorded_;
  Statistic limit_;
};

Verdict verdict_of(const std::vector<Probed>& vectors) {
  const auto collapsed = [](const Probed& probed) { return !probed.collapse.empty(); };
  const auto first = std::find_if(vectors.begin(), vectors.end(), collapsed);
  if (first == vectors.end()) return {Verdict::kPass, {}};
  const auto others = std::count_if(first + 1, vectors.end(), collapsed);
  return {Verdict::kFail,
          {"the cache has collapsed in the " + std::string(first->kind) + " of layer " + first->site.layer_name() +
           (others == 0 ? "" : ", and " + std::to_string(others) + " more after it") + ": " + first->collapse}};
}

}  // namespace

Probe probe(const Runner& runner, Span<const Token> tokens, const ProbeOptions& options) {
  Probe result{probed_positions(tokens, options.selection), {}, {}};
  if (result.positions.size() < ProbeOptions::kMinPositions) {
    const std::string fewest = std::to_string(ProbeOptions::kMinPositions);
    const std::string found = std::to_string(result.positions.size());
    result.verdict.reasons.push_back("it takes " + fewest + " positions with different tokens, and there are " + found);
    return result;
  }
  const uint32_t end = result.positions.back() + 1;
  Recorder recorder(runner, tokens.first(end),
                    {options.selection.layers,
                     {Step::kKey, Step::kKeyNorm, Step::kKeyRotation, Step::kValue, Step::kValueNorm, Step::kLatent,
                      Step::kLatentNorm, Step::kFeedForwardResidual}});
  std::map<Site, VectorList> recorded;
  while (!recorder.done()) {
    const StepFrame& frame = recorder.run(recorder.next_end());
    for (const uint32_t position : result.positions) {
      if (position < frame.begin || position >= frame.end) continue;
      for (const auto& [site, rows] : frame.rows) recorded[site].push_back(rows[position - frame.begin]);
    }
    if (options.progress) options.progress(frame.end, end);
  }
  if (recorder.overflow()) {
    result.verdict.fail(recorder.overflow()->message);
    return result;
  }
  const Judge judge(runner.model, recorded, options.max_cosine);
  for (uint32_t layer = 0; layer < runner.model.config.layers; ++layer) {
    judge.add_layer(static_cast<int32_t>(layer), result.vectors);
  }
  result.verdict = verdict_of(result.vectors);
  return result;
}

}  // namespace nf
