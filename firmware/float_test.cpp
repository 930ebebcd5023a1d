// firmware/float_test.cpp: counts the instructions of a token, and of a plain float32 forward pass with the same
// weights.
//
// The float pass is let off lightly: its sines are worked out beforehand, its exponential is a short polynomial, and it
// neither samples nor keeps a digest. The build gives the model's SHAPE, and the LIMITS of the two modes.
#include "fixedpoint/elementary.h"
#include "runtime/handles.h"
#include "story_model.h"
#include "testing/board_clock.h"

namespace {

constexpr int kShape[] = {SHAPE};
constexpr int kLayers = kShape[0], kWidth = kShape[1], kHidden = kShape[2], kHead = kShape[3], kKvWidth = kShape[4];
constexpr int kTokens = STORY_CONTEXT, kVocabulary = 512;
constexpr uint64_t kLimits[] = {LIMITS};  // in thousandths of the float pass's instructions

uint8_t model_arena[STORY_MODEL_ARENA_BYTES];
uint8_t context_arena[2 * STORY_CONTEXT_ARENA_BYTES];
nf_error error;
float all_weights[(2 * kVocabulary + 1 + kLayers * (2 + 2 * kWidth + 2 * kKvWidth + 3 * kHidden)) * kWidth];
float keys[kLayers][kTokens][kKvWidth], values[kLayers][kTokens][kKvWidth];
float cosines[kTokens][kHead / 2], sines[kTokens][kHead / 2];
float x[kWidth], normed[kWidth], query[kWidth], branch[kWidth], gate[kHidden], up[kHidden], logits[kVocabulary];

struct Floats {
  const float* data;  // [rows][columns]
  uint32_t rows, columns;
};

Floats to_floats(const nf::Weights& weights) {
  static float* next = all_weights;
  static int64_t exact[kHidden];
  const nf::Matrix& matrix = weights.weight;
  const Floats floats{next, matrix.rows, matrix.columns};
  for (uint32_t row = 0; row < matrix.rows; ++row) {
    board_feed_watchdog();
    nf::decode_weights(matrix.type, matrix.row(row), {exact, matrix.columns});
    for (const int64_t value : nf::Span(exact, matrix.columns))
      *next++ = static_cast<float>(static_cast<int32_t>(value)) / nf::kOne;
  }
  return floats;
}

float exponential(float power) {
  if (power < -80 || power > 80) return power < 0 ? 0 : 1e34F;
  const int twos = static_cast<int>(power * 1.442695F + 127.5F);
  const float r = power - static_cast<float>(twos - 127) * 0.6931472F;
  return (1 + r * (1 + r * (0.5F + r * (0.1666667F + r * 0.0416667F)))) * nf::as<float>(twos << 23);
}

void multiply(const Floats& weights, const float* in, float* out) {
  const float* weight = weights.data;
  for (uint32_t row = 0; row < weights.rows; ++row) {
    float sum = 0;
    for (uint32_t i = 0; i < weights.columns; ++i) sum += *weight++ * in[i];
    out[row] = sum;
  }
}

void normalise(const Floats& weights) {
  float squares = 0;
  for (const float value : x) squares += value * value;
  squares = squares / kWidth + 1e-5F;
  auto factor = nf::as<float>(0x5F400000 - nf::as<int>(squares) / 2);
  for (int step = 0; step < 3; ++step) factor *= 1.5F - 0.5F * squares * factor * factor;
  for (int i = 0; i < kWidth; ++i) normed[i] = x[i] * factor * weights.data[i];
}

void rotate(float* vector, int size, int position) {
  for (int i = 0; i < size; i += 2) {
    const float cosine = cosines[position][i % kHead / 2], sine = sines[position][i % kHead / 2], first = vector[i];
    vector[i] = first * cosine - vector[i + 1] * sine;
    vector[i + 1] = first * sine + vector[i + 1] * cosine;
  }
}

void attend(int layer, int position, int head) {
  constexpr float kScoreScale = kHead == 8 ? 0.3535534F : 0.1443376F;
  static_assert(kHead == 8 || kHead == 48);
  const int own = head * kHead, shared = head / (kWidth / kKvWidth) * kHead;
  float scores[kTokens], top = -1e30F, total = 0;
  for (int t = 0; t <= position; ++t) {
    float sum = 0;
    for (int i = 0; i < kHead; ++i) sum += query[own + i] * keys[layer][t][shared + i];
    top = nf::max(top, scores[t] = sum * kScoreScale);
  }
  for (int t = 0; t <= position; ++t) total += scores[t] = exponential(scores[t] - top);
  for (int i = 0; i < kHead; ++i) {
    float sum = 0;
    for (int t = 0; t <= position; ++t) sum += scores[t] * values[layer][t][shared + i];
    normed[own + i] = sum / total;
  }
}

struct Layer {
  Floats attention_norm, query, key, value, attention_output, feed_forward_norm, gate, up, down;
};
Layer layers[kLayers];
Floats embedding, output_norm, head_matrix;

void convert(const nf::Model& model) {
  embedding = to_floats(model.embedding);
  output_norm = to_floats(model.output_norm);
  head_matrix = to_floats(model.head);
  for (uint32_t index = 0; index < kLayers; ++index) {
    const auto find = [&](const char* name) { return to_floats(model.weights(index, name)); };
    layers[index] = {find("attn_norm"), find("attn_q"),   find("attn_k"), find("attn_v"),  find("attn_output"),
                     find("ffn_norm"),  find("ffn_gate"), find("ffn_up"), find("ffn_down")};
  }
  for (int position = 0; position < kTokens; ++position) {
    constexpr auto kUnit = static_cast<float>(1 << nf::kCurveBits);
    int64_t angles[2 * kHead];
    model.ropes[0].angles(static_cast<uint32_t>(position), nf::Positions::kSplitHalves, angles);
    for (int i = 0; i < kHead / 2; ++i) {
      cosines[position][i] = static_cast<float>(angles[i]) / kUnit;
      sines[position][i] = static_cast<float>(-angles[kHead + i]) / kUnit;
    }
  }
}

// Returns the likeliest next token.
nf_token forward(nf_token token, int position) {
  nf::copy(embedding.data + token * kWidth, kWidth, x);
  for (int index = 0; index < kLayers; ++index) {
    const Layer& layer = layers[index];
    normalise(layer.attention_norm);
    multiply(layer.query, normed, query);
    multiply(layer.key, normed, keys[index][position]);
    multiply(layer.value, normed, values[index][position]);
    rotate(query, kWidth, position);
    rotate(keys[index][position], kKvWidth, position);
    for (int head = 0; head < kWidth / kHead; ++head) attend(index, position, head);
    multiply(layer.attention_output, normed, branch);
    for (int i = 0; i < kWidth; ++i) x[i] += branch[i];
    normalise(layer.feed_forward_norm);
    multiply(layer.gate, normed, gate);
    multiply(layer.up, normed, up);
    for (int i = 0; i < kHidden; ++i) gate[i] = gate[i] / (1 + exponential(-gate[i])) * up[i];
    multiply(layer.down, gate, branch);
    for (int i = 0; i < kWidth; ++i) x[i] += branch[i];
  }
  normalise(output_norm);
  multiply(head_matrix, normed, logits);
  nf_token best = 0;
  for (nf_token i = 1; i < kVocabulary; ++i) best = logits[i] > logits[best] ? i : best;
  return best;
}

// Apart from `program`, so that no use of the FPU comes before it is turned on.
[[gnu::noinline]] void compare() {
  constexpr const char* kModes[] = {"lossless", "w8a8"};
  nf_model* model = nullptr;
  require_ok(nf_model_open(story_file, STORY_FILE_BYTES, nullptr, model_arena, sizeof model_arena, &model, &error),
             &error);
  convert(model->weights);
  nf_token tokens[kTokens + 1] = {1};
  uint64_t start = instructions();
  for (int position = 0; position < kTokens; ++position) {
    tokens[position + 1] = forward(tokens[position], position);
    instructions();  // the clock must be read often
    board_feed_watchdog();
  }
  const uint64_t with_floats = instructions() - start;
  print_figure("float32", with_floats / kTokens);

  for (int32_t mode = NF_LOSSLESS; mode <= NF_W8A8; ++mode) {
    nf_context_options options = STORY_CONTEXT_OPTIONS(feed_watchdog, nullptr);
    options.mode = mode;
    nf_context* context = nullptr;
    require_ok(nf_context_open(model, &options, context_arena, sizeof context_arena, &context, &error), &error);
    int agreed = 0;
    start = instructions();
    for (int position = 0; position < kTokens; ++position) {
      nf_token next = 0;
      require_ok(nf_append(context, tokens[position], position == 0 ? NF_PROMPT : NF_GENERATED, &error), &error);
      require_ok(nf_sample(context, nullptr, &next, &error), &error);
      agreed += next == tokens[position + 1] ? 1 : 0;
    }
    const uint64_t with_integers = instructions() - start;
    print_figure(kModes[mode], with_integers / kTokens);
    require(agreed >= kTokens * 7 / 8, "the float pass computes the same model");
    require(with_integers != 0 && 1000 * with_integers <= kLimits[mode] * with_floats, "the count is within its limit");
  }
}

}  // namespace

int program() {
#ifdef __ARM_FP
  REGISTER(0xE000ED88) = 15 << 20;  // CPACR: every other program leaves the FPU off
  asm volatile("dsb; isb" ::: "memory");
#endif
  print("instructions a token\n");
  compare();
  return 0;
}
