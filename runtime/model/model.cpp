// runtime/model/model.cpp: gives each tensor of the file its place in the model, and checks it.
#include "runtime/model/model.h"

#include "fixedpoint/round.h"

namespace nf {
namespace {

constexpr Text kEmbeddingName = "token_embd.weight";
constexpr Text kHeadName = "output.weight";
constexpr uint32_t kMinApproximateRows = 4096;  // a smaller head is quick enough as it is

// "blk.<layer>.<stem>.weight", and its relatives.
struct Name {
  uint32_t layer = Model::kOutsideLayers;
  Text stem;
  bool is_bias;
  bool is_bare;  // it has neither ending

  explicit Name(Text name) : is_bias(name.ends_with(".bias")), is_bare(!is_bias && !name.ends_with(".weight")) {
    stem = name.first(name.size() - (is_bare ? 0 : is_bias ? 5 : 7));
    if (!stem.starts_with("blk.")) return;
    uint32_t number = 0;
    size_t end = 4;
    for (; end < min<size_t>(stem.size(), 8) && stem[end] >= '0' && stem[end] <= '9'; ++end) {
      number = number * 10 + static_cast<uint32_t>(stem[end] - '0');
    }
    if (end == 4 || !stem.from(end).starts_with(".")) return;
    layer = number;
    stem = stem.from(end + 1);
  }
};

Status check_type(const gguf::Tensor& tensor) {
  const TypeInfo type = type_info(tensor.type);
  if (type.runs()) return {};
  return {.code = Code::kUnsupported,
          .what = "tensor {name} has type {a} ({detail}), which is not supported: use a file in another quantisation",
          .name = tensor.name,
          .detail = type.name,
          .a = static_cast<uint32_t>(tensor.type)};
}

// Reads every scale and float, a few slices at a time. `row_bounds` may be empty.
Status find_bound(Matrix& matrix, Span<uint32_t> row_bounds, const Executor& executor) {
  constexpr uint32_t kSlices = 16;
  const uint32_t slice_bytes = executor.parallel_for != nullptr ? 1 << 18 : 1 << 13;
  const uint32_t slice_rows = max<uint32_t>(slice_bytes / matrix.row_bytes, 1);
  const uint32_t step = row_bounds.empty() ? slice_rows : 1;
  for (uint32_t first = 0; first < matrix.rows; first += kSlices * slice_rows) {
    uint64_t bounds[kSlices]{};
    NF_TRY(executor.for_each(min(divide_up(matrix.rows - first, slice_rows), kSlices), [&](uint32_t slice, uint32_t) {
      const uint32_t end = min(first + (slice + 1) * slice_rows, matrix.rows);
      uint64_t largest = 0;
      for (uint32_t row = first + slice * slice_rows; row < end; row += step) {
        const uint64_t bound =
            weight_bound(matrix.type, {matrix.row(row), size_t{min(step, end - row)} * matrix.row_bytes});
        if (!row_bounds.empty())
          row_bounds[row] = static_cast<uint32_t>(bound);  // a wider one rules out the approximate head
        largest = max(largest, bound);
      }
      bounds[slice] = largest;
    }));
    for (const uint64_t bound : bounds) matrix.bound = max(matrix.bound, bound);
  }
  return {};
}

// A stack is read as one matrix.
Status read_matrix(const gguf::Tensor& tensor, uint32_t stacked, uint32_t each, uint32_t columns, Matrix& matrix) {
  const TypeInfo type = type_info(tensor.type);
  const uint32_t rows = stacked * each;
  if (tensor.values() != uint64_t{rows} * columns ||
      (tensor.shape[0] != columns && (columns != 1 || tensor.shape[0] != each)) ||
      (tensor.shape[2] != 1 && tensor.shape[2] != stacked) || tensor.shape[3] != 1) {
    const char* what = columns == 1 ? "tensor {name} has the wrong shape: the metadata calls for {a} values"
                                    : "tensor {name} has the wrong shape: the metadata calls for {a} rows of {b}";
    return {.code = Code::kMalformed, .what = what, .name = tensor.name, .a = rows, .b = columns};
  }
  if (columns == 1 && type.quantised()) {
    return {Code::kUnsupported, "tensor {name} is a vector in {detail}; vectors must be F32, F16 or BF16", tensor.name,
            type.name};
  }
  matrix = {tensor.data.data(), tensor.type, rows, columns, static_cast<uint32_t>(type.bytes(columns))};
  return {};
}

// A fused tensor fills several slots, with its rows in their order.
Status place(const gguf::Tensor& tensor, Model& model, const Executor& executor) {
  const Name name(tensor.name);
  if (name.layer >= model.config.layers && name.layer < model.config.stored_layers) return {};
  Slot slots[3]{};
  size_t count = 0;
  uint32_t rows = 0;
  const int wanted = name.is_bias ? Slot::kBias | Slot::kMaybeBias : Slot::kWeight | Slot::kMaybeWeight;
  model.for_slots(name.layer, [&](const Slot& slot) {
    const bool named = name.stem == slot.name || (slot.fused != nullptr && name.stem == slot.fused);
    if (!named || (slot.has & wanted) == 0 || name.is_bare != ((slot.has & Slot::kBareName) != 0)) return;
    slots[count++] = slot;
    rows += slot.rows;
  });
  if (count == 0) {
    return {Code::kUnsupported, "tensor {name} has no place in this {detail} model, so the result could be wrong",
            tensor.name, model.config.architecture->name};
  }

  Matrix whole;
  NF_TRY(read_matrix(tensor, slots[0].stacked, rows, name.is_bias ? 1 : slots[0].columns, whole));
  NF_TRY(find_bound(
      whole, tensor.name == (model.tied_head ? kEmbeddingName : kHeadName) ? model.head_bounds : Span<uint32_t>{},
      executor));
  const bool unbounded = (slots[0].has & Slot::kUnbounded) != 0 && whole.type == TensorType::kF32;
  if (bit_width(whole.bound) > kWeightBits && !unbounded) {
    return {Code::kMalformed, "tensor {name} holds an infinity, a NaN or a weight of 2^28 or more", tensor.name};
  }
  uint32_t first = 0;
  for (const Slot& slot : Span(slots, count)) {
    Matrix& matrix = name.is_bias ? slot.weights->bias : slot.weights->weight;
    if (matrix) return {Code::kMalformed, "tensor {name} repeats an earlier one", tensor.name};
    matrix = whole.slice(first, slot.rows);
    slot.weights->stacked = slot.stacked;
    slot.weights->pitch = rows;
    first += slot.rows;
  }
  if (name.layer != Model::kOutsideLayers && type_info(whole.type).quantised()) ++model.quantised_matrices;
  return {};
}

Status check_complete(const Model& model, uint32_t layer) {
  Status status;
  model.for_slots(layer, [&](const Slot& slot) {
    const bool no_weight = (slot.has & Slot::kWeight) != 0 && !slot.weights->weight;
    const bool no_bias = (slot.has & Slot::kBias) != 0 && !slot.weights->bias;
    if (!status.ok() || (!no_weight && !no_bias)) return;
    const char* what = layer == Model::kOutsideLayers ? "tensor {name}{detail} is missing"
                                                      : "tensor blk.{layer}.{name}{detail} is missing";
    const char* ending = (slot.has & Slot::kBareName) != 0 ? "" : no_weight ? ".weight" : ".bias";
    status = {Code::kMalformed, what, slot.name, ending, static_cast<int32_t>(layer)};
  });
  return status;
}

int norm_tensors(const Config& config) {
  return Slot::kWeight | (config.architecture->layer_norms ? Slot::kBias : Slot::kNothing);
}

// Some sizes have no key. One that is too large counts as 1, so that the tensor is refused for its shape.
void read_text_sizes(Span<const gguf::File> parts, Config& config) {
  for (const gguf::File& part : parts) {
    for (const gguf::Tensor& tensor : part.tensors()) {
      const auto rows = [&tensor](uint32_t limit) {
        return tensor.shape[1] <= limit ? static_cast<uint32_t>(tensor.shape[1]) : 1;
      };
      if (config.has(kTokenTypes) && tensor.name == "token_types.weight")
        config.token_types = static_cast<uint8_t>(rows(UINT8_MAX));
      if (config.has(kRankingHead) && tensor.name == "cls.output.weight")
        config.labels = static_cast<uint8_t>(rows(min<uint32_t>(config.width, UINT8_MAX)));
      if (config.has(kDenseLayers) && tensor.name == "dense_2.weight") config.dense_size = rows(kMaxColumns);
    }
  }
}

}  // namespace

void Model::list_text_tensors(SlotVisitor visit) {
  using enum Slot::Has;
  TextTensors& own = *text_tensors;
  const uint32_t width = config.width;
  const Slot table[] = {
      {"token_types", &own.token_types, config.token_types, width, config.token_types != 0 ? kWeight : kNothing},
      {"token_embd_norm", &own.embedding_norm, width, 1, config.has(kNormedSums) ? norm_tensors(config) : kNothing},
      {"cls", &own.pooler, width, width,
       config.labels != 0 && config.is_encoder() ? kMaybeWeight | kMaybeBias : kNothing},
      {"cls.output", &own.classifier, config.labels, width, config.labels != 0 ? kLinear : kNothing},
      {"dense_2", &own.dense_up, config.dense_size, width, config.dense_size != 0 ? kLinear : kNothing},
      {"dense_3", &own.dense_down, width, config.dense_size, config.dense_size != 0 ? kLinear : kNothing},
  };
  visit_slots(table, visit);
}

void Model::list_outer_tensors(SlotVisitor visit) {
  using enum Slot::Has;
  const bool learned = config.architecture->positions == Positions::kLearned;
  const uint32_t pairs = config.layer.rope_size / 2;
  const int divisors = learned || config.has(kLongRope) ? kNothing : kMaybeWeight;
  const Slot table[] = {
      {"token_embd", &embedding, config.vocabulary, config.width, kWeight},
      {"position_embd", &position_embedding, config.context_length, config.width, learned ? kWeight : kNothing},
      {"rope_freqs", &rope_divisors, pairs, 1, config.has(kWindowHeads) ? kWeight | kUnbounded : divisors},
      {config.has(kRenamedOutputNorm) ? "token_embd_norm" : "output_norm", &output_norm, config.width, 1,
       config.has(kNormedSums) ? kNothing : norm_tensors(config)},
      {"output", &head, config.vocabulary, config.width,
       kMaybeWeight | (config.has(kKeyedScales) ? kNothing : kMaybeBias)},
  };
  visit_slots(table, visit);
  if (kPoolingBuilt && text_tensors != nullptr) list_text_tensors(visit);
  if (config.has(kLongRope)) {
    const int has = config.long_rope || config.short_rope_limit != 0 ? kWeight : kMaybeWeight;
    visit({"rope_factors_short", config.long_rope ? &unused_divisors : &rope_divisors, pairs, 1, has});
    visit({"rope_factors_long", config.long_rope ? &rope_divisors : &unused_divisors, pairs, 1, has});
  }
  if (config.has(kLayerEmbeddings) && config.layer_embedding_size != 0) {
    const uint32_t all_layers = config.layers * config.layer_embedding_size;
    visit({"per_layer_token_embd", &layer_embedding, config.vocabulary, all_layers, kWeight});
    visit({"per_layer_model_proj", &layer_projection, all_layers, config.width, kWeight});
    visit({"per_layer_proj_norm", &layer_projection_norm, config.layer_embedding_size, 1, kWeight});
  }
}

void Model::list_tensors(uint32_t layer, SlotVisitor visit) {
  if (layer == kOutsideLayers) list_outer_tensors(visit);
  if (layer >= layers.size()) return;
  Layer& own = layers[layer];
  const int norm = norm_tensors(config);
  const int post_norm = own.spec.post_norms ? Slot::kWeight : Slot::kNothing;
  const bool sums = config.has(kNormedSums);
  const char* const ffn_norm = config.has(kRenamedFfnNorm) ? "post_attention_norm" : "ffn_norm";
  const Slot table[] = {
      {sums ? "attn_output_norm" : "attn_norm", &own.mixer_norm, config.width, 1, norm},
      {"post_attention_norm", &own.mixer_post_norm, config.width, 1, post_norm},
      {sums ? "layer_output_norm" : ffn_norm, &own.ffn_norm, config.width, 1, norm},
      {"post_ffw_norm", &own.ffn_post_norm, config.width, 1, post_norm},
  };
  visit_slots(table, visit);
  own.spec.mixer->branch.list_tensors(config, own, visit);
  own.spec.feed_forward->list_tensors(config, own, visit);
  if (config.has(kLayerEmbeddings)) own.spec.epilogue->list_tensors(config, own, visit);
}

Status Model::plan(Span<const gguf::File> parts, Arena& arena, Poll poll, bool long_rope) {
  *this = {};
  NF_TRY(gguf::check_parts(parts));
  uint64_t vocabulary = 0;
  bool quantised_head = false;
  Status types;
  for (const gguf::File& part : parts) {
    for (const gguf::Tensor& tensor : part.tensors()) {
      NF_TRY(poll.check());
      if (types.ok()) types = check_type(tensor);
      if (tensor.name == kEmbeddingName) vocabulary = tensor.shape[1];
      if (tensor.name == kHeadName) tied_head = false;
      if (tensor.name == (tied_head ? kEmbeddingName : kHeadName)) quantised_head = type_info(tensor.type).quantised();
    }
  }
  NF_TRY(config.read(parts[0], static_cast<uint32_t>(vocabulary), poll, long_rope));
  NF_TRY(types);
  if (vocabulary == 0)
    return {Code::kMalformed, "tensor {name} is missing: the file holds no whole model", kEmbeddingName};
  if (vocabulary > Config::kMaxVocabulary) {
    return {.code = Code::kUnsupported,
            .what = "the model has {a} tokens, and the limit is {b}",
            .a = vocabulary,
            .b = Config::kMaxVocabulary};
  }
  if (config.has(kTokenTypes) || config.has(kRankingHead) || config.has(kDenseLayers)) {
    read_text_sizes(parts, config);
    text_tensors = arena.take<TextTensors>(1).data();
  }
  const bool approximate =
      kHasVectorKernels && quantised_head && vocabulary >= kMinApproximateRows && !config.is_encoder();
  head_bounds = arena.take<uint32_t>(approximate ? vocabulary : 0);
  plan_layers(arena);
  for (size_t rope = 0; rope < Config::kRopes; ++rope) ropes[rope].plan(config.ropes[rope], arena);
  if (!arena.fits()) layers = {};  // so that `load` refuses
  return {};
}

void Model::plan_layers(Arena& arena) {
  layers = arena.take<Layer>(config.layers);
  uint32_t cache_heads = 0;
  uint64_t state_bytes = 0;
  for (uint32_t index = 0; index < config.layers; ++index) {
    Layer layer;
    layer.spec = config.describe(index);
    const Mixer& mixer = *layer.spec.mixer;
    const uint64_t derived_bytes = mixer.derived_bytes != nullptr ? mixer.derived_bytes(layer.spec) : 0;
    layer.mixer_tensors = arena.take<uint8_t>(mixer.branch.tensor_bytes + derived_bytes).data();
    layer.ffn_tensors = arena.take<uint8_t>(layer.spec.feed_forward->tensor_bytes).data();
    if (config.has(kLayerEmbeddings))
      layer.epilogue_tensors = arena.take<uint8_t>(layer.spec.epilogue->tensor_bytes).data();
    layer.first_cache_head = cache_heads;
    if (config.has(kSharedCache) && layer.spec.cache_layer != LayerSpec::kOwnCache && arena.fits())
      layer.first_cache_head = layers[layer.spec.cache_layer].first_cache_head;
    layer.state_offset = static_cast<size_t>(state_bytes);
    state_bytes += live_state_bytes(layer.spec);
    for_cache_heads(layer.spec, [&](const KvHead& /*head*/) { ++cache_heads; });
    if (arena.fits()) layers[index] = layer;
  }
}

Status Model::load(Span<const gguf::File> parts, const Executor& executor) {
  if (layers.empty()) return {Code::kBadArgument, "the model was not planned in an arena of its size"};
  for (Layer& layer : layers) {
    layer.mixer_norm = layer.mixer_post_norm = layer.ffn_norm = layer.ffn_post_norm = {};
    fill(static_cast<uint8_t*>(layer.mixer_tensors), layer.spec.mixer->branch.tensor_bytes, 0);
    fill(static_cast<uint8_t*>(layer.ffn_tensors), layer.spec.feed_forward->tensor_bytes, 0);
    if (config.has(kLayerEmbeddings))
      fill(static_cast<uint8_t*>(layer.epilogue_tensors), layer.spec.epilogue->tensor_bytes, 0);
  }
  if (kPoolingBuilt && text_tensors != nullptr) *text_tensors = {};
  list_outer_tensors([](const Slot& slot) { *slot.weights = {}; });
  quantised_matrices = 0;
  for (const gguf::File& part : parts) {
    for (const gguf::Tensor& tensor : part.tensors()) NF_TRY(place(tensor, *this, executor));
  }
  NF_TRY(check_complete(*this, Model::kOutsideLayers));
  for (uint32_t layer = 0; layer < config.layers; ++layer) NF_TRY(check_complete(*this, layer));
  for (uint32_t index = 0; index < config.layers; ++index) {
    const auto derive = layers[index].spec.mixer->derive;
    Status status = derive != nullptr ? derive(layers[index], executor) : Status{};
    if (status.code == Code::kUnsupported) status.layer = static_cast<int32_t>(index);
    NF_TRY(status);
  }
  if (tied_head) head.weight = embedding.weight;
  NF_TRY(ropes[Config::kFullRope].load(config.ropes[Config::kFullRope], rope_divisors.weight, executor.poll));
  const Matrix window_divisors = config.has(kWindowHeads) ? Matrix{} : rope_divisors.weight;
  return ropes[Config::kWindowRope].load(config.ropes[Config::kWindowRope], window_divisors, executor.poll);
}

}  // namespace nf
