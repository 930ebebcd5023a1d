// runtime/graph/layer_embedding.cpp: per-layer embeddings (PLE), and the scale with which such a layer ends.
//
//   input = (norm(projection of the token's embedding) + sqrt(size) * the token's row for this layer) / sqrt(2)
//   x += norm(down(activation(gate x) * input));  x *= scale
#include "fixedpoint/elementary.h"
#include "runtime/graph/feed_forward.h"
#include "runtime/model/key_reader.h"

namespace nf {
namespace {

using enum Slot::Has;

constexpr uint32_t kMaxBlockValues = 256;

struct Tensors {
  Weights gate, down, post_norm, scale;
};

Tensors& tensors_of(const Layer& layer) { return *static_cast<Tensors*>(layer.epilogue_tensors); }

// [token][size], in Q24.
struct Scratch {
  Scratch(const Config& config, Buffers& buffers)
      : input(buffers.take(config.layer_embedding_size)), gate(buffers.take(config.layer_embedding_size)) {}

  Vectors input, gate;
};

// Decodes the blocks that hold some values of a row, and returns the first of those values.
int64_t* decode_part(const Matrix& matrix, uint32_t row, uint32_t first, uint32_t count, int64_t* scratch) {
  const TypeInfo type = type_info(matrix.type);
  const uint32_t skipped = first % type.block_values;
  decode_weights(matrix.type, matrix.row(row) + type.bytes(first - skipped),
                 {scratch, round_up(skipped + count, type.block_values)});
  return scratch + skipped;
}

void make_input(Pass& pass, Vectors input) {
  const Model& model = pass.model();
  const uint32_t size = input.width;
  const uint32_t first = pass.layer() * size;
  const Weights projection{model.layer_projection.weight.slice(first, size), {}};
  pass.project(Stage::kEmbedding, pass.embedded,
               {.weights = projection, .out = input, .step = Step::kLayerProjection, .lossless = true});

  const Kernels& kernels = pass.kernels();
  const Norm norm = pass.decode_norm(model.layer_projection_norm);
  // The model divides the projection by sqrt(width), which matters only to the norm's epsilon.
  const Dyadic epsilon = model.config.epsilon * Dyadic{model.config.width, 0};
  const Dyadic root_of_size = to_factor(exp2(log2({size, 0}) / 2));
  const Dyadic root_of_half = rsqrt({2, 0});
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    int64_t* row = decode_part(model.layer_embedding.weight, static_cast<uint32_t>(pass.row(token).id), first, size,
                               reinterpret_cast<int64_t*>(worker.scratch));
    kernels.normalise(input[token], norm.weight, epsilon, false, input[token], size);
    if ((kernels.magnitudes(input[token], size) | kernels.magnitudes(row, size)) >> kActivationBits != 0)
      return worker.fail(token, Step::kLayerInput);
    kernels.scale(row, root_of_size, size);
    kernels.add(input[token], row, size);
    pass.scale(input[token], root_of_half, size);
    pass.check(worker, Step::kLayerInput, input, token);
  });
}

void add_embedding(Pass& pass, const Layer& layer) {
  const Tensors& w = tensors_of(layer);
  Arena memory = pass.branch_memory();
  Buffers buffers(memory, pass.options().batch);
  const Scratch s(pass.config(), buffers);

  make_input(pass, s.input);
  const Projection gate{w.gate, s.gate, Step::kLayerGate};
  const Curve curve = curve_of(layer.spec);
  pass.project_then(Stage::kFfnUp, pass.residual, {&gate, 1}, [&](uint32_t token, RowRange rows, Pass::Worker&) {
    pass.kernels().activate(curve, s.gate[token] + rows.first, rows.count);
  });
  multiply_with_extra_bits(pass, s.gate, s.input, Step::kLayerActivation);
  pass.project(Stage::kFfnDown, s.gate, {w.down, pass.branch, Step::kLayerDown});
  pass.add_branch(w.post_norm, Step::kLayerDownNorm, Step::kLayerResidual);
}

void run(Pass& pass, const Layer& layer) {
  if (pass.config().layer_embedding_size != 0) add_embedding(pass, layer);
  const Matrix& stored = tensors_of(layer).scale.weight;
  if (!stored) return;
  int64_t scale = 0;
  pass.decode(stored, {0, 1}, &scale);
  pass.for_tokens([&](uint32_t token, Pass::Worker& worker) {
    pass.multiply(pass.residual[token], scale, pass.residual.width);
    pass.check(worker, Step::kLayerOutput, pass.residual, token);
  });
}

void plan(const Config& config, const LayerSpec& /*spec*/, PassNeeds& needs) {
  needs.norm_values = needs.input_width = Scratch(config, needs.buffers).gate.width;
  needs.scratch_bytes = (uint64_t{config.layer_embedding_size} + 2 * uint64_t{kMaxBlockValues}) * sizeof(int64_t);
}

void list_tensors(const Config& config, const Layer& layer, SlotVisitor visit) {
  Tensors& w = tensors_of(layer);
  const uint32_t size = config.layer_embedding_size;
  const int has = size != 0 ? kWeight : kNothing;
  const Slot table[] = {
      {"inp_gate", &w.gate, size, config.width, has},
      {"proj", &w.down, config.width, size, has},
      {"post_norm", &w.post_norm, config.width, 1, has},
      {"layer_output_scale", &w.scale, 1, 1, kMaybeWeight},
  };
  visit_slots(table, visit);
}

void read_keys(KeyReader& keys, Config& config) {
  config.layer.epilogue = &kLayerEmbedding;
  config.layer_embedding_size = keys.size_or_zero("embedding_length_per_layer_input", kMaxColumns / config.layers);
}

}  // namespace

constinit const Branch kLayerEmbedding{read_keys, sizeof(Tensors), list_tensors, plan, run};

}  // namespace nf
