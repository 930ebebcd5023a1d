// runtime/graph/convolution.cpp: convolves a pass's tokens, and keeps their inputs in a ring.
#include "runtime/graph/convolution.h"

#include "runtime/model/key_reader.h"

namespace nf {
namespace {

constexpr int kTapBits = kFractionBits + 12;  // so that the sum over every tap of an activation's product fits

// The inputs that a position at or after Past::settled can need, each at its position modulo the ring's size.
class Ring {
 public:
  Ring(const LayerSpec& spec, uint8_t* live) : spec_(spec), values_(reinterpret_cast<int64_t*>(live)) {}

  static uint32_t size(const LayerSpec& spec) { return spec.conv_taps - 1 + Past::kMaxUnsettled; }
  // The input `back` positions before this one. Those before the first position are zeros.
  Span<int64_t> at(uint32_t position, uint32_t back) const {
    return {values_ + size_t{(position + size(spec_) - back) % size(spec_)} * spec_.conv_channels, spec_.conv_channels};
  }

 private:
  const LayerSpec& spec_;
  int64_t* values_;
};

uint64_t input_bytes(const LayerSpec& spec) { return uint64_t{spec.conv_channels} * sizeof(int64_t); }
uint64_t live_bytes(const LayerSpec& spec) { return Ring::size(spec) * input_bytes(spec); }
uint64_t saved_bytes(const LayerSpec& spec) { return (spec.conv_taps - 1) * input_bytes(spec); }

void save(const LayerSpec& spec, const Kernels& /*kernels*/, uint8_t* live, uint32_t position, FunctionRef<Bytes> out) {
  for (uint32_t back = spec.conv_taps - 1; back != 0; --back)
    save_numbers<int64_t>(Ring(spec, live).at(position, back), out);
}

void load(const LayerSpec& spec, const uint8_t* saved, uint32_t position, uint8_t* live) {
  for (uint32_t back = spec.conv_taps - 1; back != 0; --back) {
    load_numbers<uint64_t>(saved, Ring(spec, live).at(position, back));
    if (saved != nullptr) saved += input_bytes(spec);
  }
}

bool in_range(const LayerSpec& spec, const uint8_t* saved) {
  uint64_t magnitudes = 0;
  for (uint64_t at = 0; at < saved_bytes(spec); at += sizeof(int64_t))
    magnitudes |= magnitude(static_cast<int64_t>(load_le<uint64_t>(saved + at)));
  return magnitudes >> kActivationBits == 0;
}

}  // namespace

constinit const Recurrence Convolution::kHistory{live_bytes, saved_bytes, save, load, in_range};

uint32_t Convolution::read_tap_count(KeyReader& keys, Text key) {
  const uint32_t taps = keys.size(key, kMaxTaps);
  if (taps < 2) keys.fail({Code::kUnsupported, "{name} must be 2 or more", key});
  return taps;
}

Status Convolution::read_taps(const Matrix& weights, int64_t* taps, Poll poll) {
  if (bit_width(weights.bound) > kTapBits)
    return {Code::kUnsupported, "the convolution of layer {layer} has a weight of 4096 or more"};
  for (uint32_t channel = 0; channel < weights.rows; ++channel) {
    if (channel % 256 == 0) NF_TRY(poll.check());
    int64_t own[kMaxTaps];
    decode_weights(weights.type, weights.row(channel), {own, weights.columns});
    for (size_t tap = 0; tap < weights.columns; ++tap) taps[tap * weights.rows + channel] = own[tap];
  }
  return {};
}

void Convolution::run(Pass& pass, const Layer& layer, const int64_t* taps, Vectors x, Vectors out, uint32_t head_size,
                      FunctionRef<uint32_t, RowRange, Pass::Worker&> then) {
  pass.mark_stage(Stage::kCache);
  const LayerSpec& spec = layer.spec;
  const uint32_t channels = spec.conv_channels;
  const uint32_t slice = kSlice / head_size * head_size;
  const auto same_sequence = [&](uint32_t a, uint32_t b) { return pass.row(a).past == pass.row(b).past; };
  const auto in_ring = [&](uint32_t token, uint32_t back) {
    return Ring(spec, pass.row(token).past->states + layer.state_offset).at(pass.row(token).position, back).data();
  };
  pass.for_tasks((channels + slice - 1) / slice, [&](uint32_t task, Pass::Worker& worker) {
    const uint32_t first = task * slice;
    const uint32_t count = min(slice, channels - first);
    for (uint32_t token = 0; token < pass.tokens(); ++token) {
      if (token + 1 < pass.tokens()) prefetch_part(x[token + 1] + first, count);
      int64_t* const sum = out[token] + first;
      for (uint32_t back = 0; back < spec.conv_taps; ++back) {
        const bool in_pass = back <= token && same_sequence(token - back, token);
        int64_t* const term = back == 0 ? sum : reinterpret_cast<int64_t*>(worker.scratch);
        copy<int64_t>((in_pass ? x[token - back] : in_ring(token, back)) + first, count, term);
        pass.kernels().multiply_each(term, taps + size_t{spec.conv_taps - 1 - back} * channels + first, kFractionBits,
                                     count);
        if (back != 0) pass.kernels().add(sum, term, count);
      }
      if (token + 1 < pass.tokens()) prefetch_part(out[token + 1] + first, count);
      if (pass.check(worker, Step::kConv, out, token, {first, count})) then(token, {first, count}, worker);
    }
    for (uint32_t token = 0; token < pass.tokens(); ++token) {
      const uint32_t successor = token + Ring::size(spec);  // which takes the same place
      if (successor >= pass.tokens() || !same_sequence(token, successor))
        copy<int64_t>(x[token] + first, count, in_ring(token, 0) + first);
    }
  });
}

}  // namespace nf
