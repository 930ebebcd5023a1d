// simd/kernel_check.cpp: calls each kernel of a set on fixed inputs, and hashes what comes out.
#include "simd/kernel_check.h"

#include "simd/attention/text_attention.h"

namespace nf {
namespace {

// Runs on construction. Two sets that give the same bits have the same hash.
class Trial {
 public:
  explicit Trial(const Kernels& kernels) : kernels_(kernels) {
    for (int64_t& value : x_) value = static_cast<int64_t>(random()) >> 37;
    multiply(TensorType::kF32, Precision::kLossless, false);
    attend(CacheCodes::k16Bit);
    attend(CacheCodes::k32Bit);
    attend_text();
    loop_over_elements();
    for (int64_t& value : x_) value &= -8192;  // now approximate inputs lose nothing
    multiply(TensorType::kQ8_0, Precision::kApproximate, false);
    x_[5] *= 1000;  // now it is an outlier, or needs two limbs
    multiply(TensorType::kF32, Precision::kLossless, true);
    multiply(TensorType::kQ8_0, Precision::kLossless, false);
    multiply(TensorType::kQ8_0, Precision::kEightBit, false);
  }

  uint64_t hash() const { return hash_; }

 private:
  static constexpr uint32_t kRows = 32;  // the largest row_tile
  static constexpr uint32_t kTokens = 3;
  static constexpr uint32_t kRagged = 19;  // the most lanes in a vector, and a few values more

  uint64_t random() { return state_ = state_ * 6364136223846793005U + 1; }
  void note(uint64_t value) { hash_ = (hash_ + value + (hash_ >> 32)) * 0x9E3779B97F4A7C15U; }
  void note_out(size_t count) {
    for (const int64_t value : Span(out_, count)) note(as<uint64_t>(value));
  }
  // A set that needs more room than the trial has cannot be checked, so it fails.
  bool fits(const Arena& arena) {
    note(arena.fits() ? 0 : reinterpret_cast<uintptr_t>(&kernels_));
    return arena.fits();
  }

  // Rows of F32 weights, or of one Q8_0 block. Each float is from 2^-7 to 2^-3 in magnitude.
  void draw_weights(TensorType type, Span<uint8_t> bytes) {
    for (uint8_t& byte : bytes) byte = static_cast<uint8_t>(random() >> 56);
    const bool floats = type == TensorType::kF32;
    for (size_t top = floats ? 3 : 1; top < bytes.size(); top += type_info(type).block_bytes) {
      bytes[top] = static_cast<uint8_t>(floats ? (bytes[top] & 0x81) | 0x3C : (bytes[top] & 0x8F) | 0x20);
    }
  }

  // With one token, two and a batch.
  void multiply(TensorType type, Precision precision, bool two_limbs) {
    Arena arena(memory_, sizeof memory_);
    const Extent extent{kTokens, max(type_info(type).block_values, kBlockValues / 2)};
    const auto row_bytes = static_cast<uint32_t>(type_info(type).bytes(extent.width));
    const Span<uint8_t> weights = arena.take<uint8_t>(uint64_t{kRows} * row_bytes);
    draw_weights(type, weights);
    const Matrix matrix{weights.data(), type, kRows, extent.width, row_bytes, weight_bound(type, weights)};
    const Form form = kernels_.form_for(matrix, precision);
    Operands inputs;
    inputs.plan(two_limbs && form == Form::kInt32 ? Form::kInt32Limbs : form, {&extent, 1}, arena);
    inputs.width = inputs.stride = extent.width;
    const Span<int32_t> scratch =
        arena.take<int32_t>(max(prepare_scratch(extent.width), kernels_.panel_bytes(extent.width, kTokens) / 4));
    if (!fits(arena)) return;

    if (form == Form::kQ24) inputs.blocks = x_;
    for (uint32_t token = 0; token < kTokens && form != Form::kQ24; ++token) {
      kernels_.prepare(inputs, token, x_ + size_t{token} * extent.width, scratch.data());
    }
    for (uint32_t tokens = 1; tokens <= kTokens; ++tokens) {
      kernels_.multiply({matrix, &inputs, tokens, kFractionBits, out_, kRows, scratch.data()});
      note_out(size_t{tokens} * kRows);
    }
  }

  void attend(CacheCodes codes) {
    constexpr uint32_t kSize = 12, kQueries = 2;
    Arena arena(memory_, sizeof memory_);
    const KvHead head = KvHead::plan(codes, kRagged, kSize, kSize, arena);
    const Span<uint8_t> scratch =
        arena.take<uint8_t>(kQueries * Attention::scratch_bytes_per_query(codes, kRagged, kSize));
    if (!fits(arena)) return;
    const auto index = static_cast<size_t>(codes);
    for (uint32_t position = 0; position < kRagged; ++position) {
      kernels_.store[index](head, position, x_ + position, x_ + kRagged + position);
    }
    const Query queries[kQueries] = {{x_ + 40, out_, 0, kRagged}, {x_ + 50, out_ + kSize, 3, kRagged - 1}};
    kernels_.attend[index]({&head, queries, kQueries, {1 << 30, -34}, scratch.data()});
    note_out(size_t{kQueries} * kSize);
  }

  // The portable set leaves these loops to their callers.
  template <class Function>
  static Function or_scalar(Function own, Function scalar) {
    return own != nullptr ? own : scalar;
  }

  void attend_text() {
    constexpr uint32_t kSize = 12, kQueries = 2;
    static_assert(TextHead::scratch_bytes(kRagged, kSize) <= sizeof memory_);
    const auto rows = [](int64_t* first, size_t stride) { return HeadRows{first, stride, kSize}; };
    or_scalar(kernels_.attend_text, simd::TextAttention<Scalar>::attend)({rows(x_ + 40, 10),
                                                                          rows(out_, kSize),
                                                                          rows(x_, 1),
                                                                          rows(x_ + kRagged, 1),
                                                                          0,
                                                                          kQueries,
                                                                          kRagged,
                                                                          kRagged,
                                                                          {1 << 30, -34},
                                                                          memory_});
    note_out(size_t{kQueries} * kSize);
  }

  // Each result is the input of the next.
  void loop_over_elements() {
    const auto noted = [this] { note_out(kRagged); };
    draw_weights(TensorType::kF32, {memory_, size_t{4} * kRagged});
    kernels_.decode_floats(memory_, out_, kRagged), noted();
    kernels_.add(out_, x_, kRagged), noted();
    kernels_.multiply_each(out_, x_ + 1, kFractionBits, kRagged), noted();
    kernels_.rotate(out_, x_ + 2, x_ + 3, x_ + 4, kRagged), noted();
    kernels_.scale(out_, {INT32_MAX / 3, -28}, kRagged), noted();
    kernels_.normalise(out_, x_ + 5, {1, -20}, true, out_, kRagged), noted();
    kernels_.activate(tail_of(Activation::kSilu), out_, kRagged), noted();
    note(kernels_.magnitudes(out_, kRagged));
    note(or_scalar(kernels_.add_bias, simd::Elementwise<Scalar>::add_bias)(out_, 0, 1, x_ + 6, kRagged)), noted();
    or_scalar(kernels_.coarse_gelu, simd::Elementwise<Scalar>::coarse_gelu)(out_, kRagged), noted();
    int32_t logits[kRagged];
    kernels_.narrow(out_, logits, kRagged);
    for (const int32_t logit : logits) note(as<uint32_t>(logit));
    const int32_t largest = kernels_.largest(logits, kRagged);
    note(as<uint32_t>(largest));
    note(kernels_.find(logits, largest, kRagged));
  }

  const Kernels& kernels_;
  uint64_t state_ = 1;
  uint64_t hash_ = 0;
  int64_t x_[kTokens * kBlockValues];
  int64_t out_[kTokens * kRows]{};
  alignas(Arena::kAlignment) uint8_t memory_[10752]{};
};

// Not inlined, so that only one trial is on the stack at a time.
[[gnu::noinline]] uint64_t hash_of_trial(const Kernels& kernels) { return Trial(kernels).hash(); }

}  // namespace

const Kernels& first_correct_kernels(Span<const Kernels* const> sets, CpuFeatures cpu) {
  for (const Kernels* kernels : sets) {
    if (kernels == &kPortableKernels) break;
    if (runs_on(*kernels, cpu) && hash_of_trial(*kernels) == hash_of_trial(kPortableKernels)) return *kernels;
  }
  return kPortableKernels;
}

}  // namespace nf
