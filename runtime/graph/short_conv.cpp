// runtime/graph/short_conv.cpp: LFM2's gated short convolution: out(C * convolution(B * X)), where (B; C; X) = in(x).
#include "runtime/graph/convolution.h"
#include "runtime/model/key_reader.h"

namespace nf {
namespace {

// The convolution's taps follow it.
struct Tensors {
  Weights input, conv, output;
};

Tensors& tensors_of(const Layer& layer) { return *static_cast<Tensors*>(layer.mixer_tensors); }
int64_t* taps_of(const Layer& layer) { return reinterpret_cast<int64_t*>(&tensors_of(layer) + 1); }

// In Q24.
struct Scratch {
  Scratch(const LayerSpec& spec, Buffers& buffers)
      : input(buffers.take(3 * spec.conv_channels)), mixed(buffers.take(spec.conv_channels)) {}

  Vectors input;  // [token][B, C, X]
  Vectors mixed;  // [token][channel]
};

void multiply(const Pass& pass, Pass::Worker& worker, Step step, Vectors x, Vectors factor, uint32_t token,
              RowRange range) {
  pass.kernels().multiply_each(x[token] + range.first, factor[token] + range.first, kFractionBits, range.count);
  pass.check(worker, step, x, token, range);
}

void run(Pass& pass, const Layer& layer) {
  const Tensors& w = tensors_of(layer);
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const Scratch s(layer.spec, buffers);
  const uint32_t channels = layer.spec.conv_channels;
  const Vectors b = s.input.part(0, channels);
  const Vectors c = s.input.part(channels, channels);
  const Vectors x = s.input.part(2 * channels, channels);

  pass.project(Stage::kQkv, pass.normed, {w.input, s.input, Step::kConvInput});
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    multiply(pass, worker, Step::kConvProduct, x, b, token, {0, channels});
  });
  Convolution::run(pass, layer, taps_of(layer), x, s.mixed, 1,
                   [&](uint32_t token, RowRange range, Pass::Worker& worker) {
                     multiply(pass, worker, Step::kGated, s.mixed, c, token, range);
                   });
  pass.drop_finished_tokens({&s.mixed, 1});
  pass.project(Stage::kAttentionOutput, s.mixed, {w.output, pass.branch, Step::kAttentionOutput});
}

void plan(const Config& /*config*/, const LayerSpec& spec, PassNeeds& needs) {
  needs.input_width = Scratch(spec, needs.buffers).mixed.width;
  needs.scratch_bytes = Convolution::kScratchBytes;
}

void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  Tensors& w = tensors_of(layer);
  const Slot table[] = {
      {"shortconv.in_proj", &w.input, 3 * config.width, config.width, Slot::kWeight},
      {"shortconv.conv", &w.conv, config.width, layer.spec.conv_taps, Slot::kWeight},
      {"shortconv.out_proj", &w.output, config.width, config.width, Slot::kWeight},
  };
  visit_slots(table, visit);
}

void read_keys(KeyReader& keys, Config& config) {
  config.layer.conv_channels = config.width;
  config.layer.conv_taps = Convolution::read_tap_count(keys, "shortconv.l_cache");
}

Status derive(const Layer& layer, const Executor& executor) {
  return Convolution::read_taps(tensors_of(layer).conv.weight, taps_of(layer), executor.poll);
}

}  // namespace

constinit const Mixer kShortConv{{read_keys, sizeof(Tensors), list_tensors, plan, run},
                                 nullptr,
                                 Convolution::tap_bytes,
                                 derive,
                                 &Convolution::kHistory};

}  // namespace nf
