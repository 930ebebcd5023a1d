// firmware/soft_float_test.cpp: counts the instructions of 64 tokens, and of a plain float32 forward pass over them.
//
// The float pass is let off lightly: its sines are worked out beforehand, its exponential is a short polynomial, and it
// neither samples nor keeps a digest.
#include "fixedpoint/elementary.h"
#include "floats_model.h"
#include "runtime/handles.h"
#include "story_model.h"
#include "testing/board_clock.h"

namespace {

constexpr int kTokens = 64, kLayers = 5, kWidth = 64, kHidden = 172, kHead = 8, kKvWidth = 32, kVocabulary = 512;

uint8_t arenas[2][STORY_MODEL_ARENA_BYTES + FLOATS_MODEL_ARENA_BYTES];
uint8_t context_arena[STORY_CONTEXT_ARENA_BYTES];
nf_error error;
float keys[kLayers][kTokens][kKvWidth], values[kLayers][kTokens][kKvWidth];
float cosines[kTokens][kHead / 2], sines[kTokens][kHead / 2];
float x[kWidth], normed[kWidth], query[kWidth], branch[kWidth], gate[kHidden], up[kHidden], logits[kVocabulary];

const float* floats(const nf::Weights& weights) { return reinterpret_cast<const float*>(weights.weight.data); }

float exponential(float power) {
  if (power < -80 || power > 80) return power < 0 ? 0 : 1e34F;
  const int twos = static_cast<int>(power * 1.442695F + 127.5F);
  const float r = power - static_cast<float>(twos - 127) * 0.6931472F;
  return (1 + r * (1 + r * (0.5F + r * (0.1666667F + r * 0.0416667F)))) * nf::as<float>(twos << 23);
}

void multiply(const nf::Weights& weights, const float* in, float* out) {
  const float* weight = floats(weights);
  for (uint32_t row = 0; row < weights.weight.rows; ++row) {
    float sum = 0;
    for (uint32_t i = 0; i < weights.weight.columns; ++i) sum += *weight++ * in[i];
    out[row] = sum;
  }
}

void normalise(const nf::Weights& weights) {
  float squares = 0;
  for (const float value : x) squares += value * value;
  squares = squares / kWidth + 1e-5F;
  auto factor = nf::as<float>(0x5F400000 - nf::as<int>(squares) / 2);
  for (int step = 0; step < 3; ++step) factor *= 1.5F - 0.5F * squares * factor * factor;
  for (int i = 0; i < kWidth; ++i) normed[i] = x[i] * factor * floats(weights)[i];
}

void rotate(float* vector, int size, int position) {
  for (int i = 0; i < size; i += 2) {
    const float cosine = cosines[position][i % kHead / 2], sine = sines[position][i % kHead / 2], first = vector[i];
    vector[i] = first * cosine - vector[i + 1] * sine;
    vector[i + 1] = first * sine + vector[i + 1] * cosine;
  }
}

void attend(int layer, int position, int head) {
  const int own = head * kHead, shared = head / (kWidth / kKvWidth) * kHead;
  float scores[kTokens], top = -1e30F, total = 0;
  for (int t = 0; t <= position; ++t) {
    float sum = 0;
    for (int i = 0; i < kHead; ++i) sum += query[own + i] * keys[layer][t][shared + i];
    top = nf::max(top, scores[t] = sum * 0.3535534F);
  }
  for (int t = 0; t <= position; ++t) total += scores[t] = exponential(scores[t] - top);
  for (int i = 0; i < kHead; ++i) {
    float sum = 0;
    for (int t = 0; t <= position; ++t) sum += scores[t] * values[layer][t][shared + i];
    normed[own + i] = sum / total;
  }
}

struct Layer {
  nf::Weights attention_norm, query, key, value, attention_output, feed_forward_norm, gate, up, down;
};
Layer layers[kLayers];

void find_layers(const nf::Model& model) {
  for (uint32_t index = 0; index < kLayers; ++index) {
    const auto find = [&](const char* name) { return model.weights(index, name); };
    layers[index] = {find("attn_norm"), find("attn_q"),   find("attn_k"), find("attn_v"),  find("attn_output"),
                     find("ffn_norm"),  find("ffn_gate"), find("ffn_up"), find("ffn_down")};
  }
}

// Returns the likeliest next token.
nf_token forward(const nf::Model& model, nf_token token, int position) {
  nf::copy(floats(model.embedding) + token * kWidth, kWidth, x);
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
  normalise(model.output_norm);
  multiply(model.head, normed, logits);
  nf_token best = 0;
  for (nf_token i = 1; i < kVocabulary; ++i) best = logits[i] > logits[best] ? i : best;
  return best;
}

}  // namespace

int program() {
  nf_model* model = nullptr;
  nf_model* original = nullptr;
  nf_context* context = nullptr;
  const nf_context_options options = STORY_CONTEXT_OPTIONS(feed_watchdog, nullptr);
  require_ok(nf_model_open(story_file, STORY_FILE_BYTES, nullptr, arenas[0], sizeof arenas[0], &model, &error), &error);
  require_ok(nf_model_open(floats_file, FLOATS_FILE_BYTES, nullptr, arenas[1], sizeof arenas[1], &original, &error),
             &error);
  require_ok(nf_context_open(model, &options, context_arena, sizeof context_arena, &context, &error), &error);
  for (int position = 0; position < kTokens; ++position) {
    constexpr auto kUnit = static_cast<float>(1 << nf::kCurveBits);
    int64_t angles[2 * kHead];
    original->weights.ropes[0].angles(static_cast<uint32_t>(position), nf::Positions::kSplitHalves, angles);
    for (int i = 0; i < kHead / 2; ++i) {
      cosines[position][i] = static_cast<float>(angles[i]) / kUnit;
      sines[position][i] = static_cast<float>(-angles[kHead + i]) / kUnit;
    }
  }

  find_layers(original->weights);
  uint64_t with_integers = 0, with_floats = 0, agreed = 0;
  nf_token token = 1;
  for (int position = 0; position < kTokens; ++position) {
    const uint64_t start = instructions();
    const nf_token expected = forward(original->weights, token, position);
    const uint64_t middle = instructions();
    require_ok(nf_append(context, token, position == 0 ? NF_PROMPT : NF_GENERATED, &error), &error);
    require_ok(nf_sample(context, nullptr, &token, &error), &error);
    with_integers += instructions() - middle;
    with_floats += middle - start;
    agreed += token == expected ? 1 : 0;
  }
  print_figure("instructions a token, lossless", with_integers / kTokens);
  print_figure("instructions a token, soft float", with_floats / kTokens);
  print_figure("tokens that agree", agreed);
  require(agreed >= kTokens * 7 / 8, "the float pass computes the same model");
  require(with_integers != 0 && 5 * with_integers <= with_floats, "lossless needs at most a fifth of the instructions");
  return 0;
}
