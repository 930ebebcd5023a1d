// runtime/graph/delta_head.cpp: the layout of a head's state and log, and the steps on them.
#include "runtime/graph/delta_head.h"

#include "runtime/graph/convolution.h"
#include "simd/delta_rule.h"

namespace nf {
namespace {

// A live head is this, its codes, and then the key and change of each entry of the log.
struct alignas(Arena::kAlignment) Header {
  uint32_t position;  // the codes are the state before it
  int32_t shift;
  DeltaHead::Update log[Past::kMaxUnsettled];  // by position, modulo its size
};

Header& header_of(uint8_t* live) { return *reinterpret_cast<Header*>(live); }
int64_t* codes_of(uint8_t* live) { return reinterpret_cast<int64_t*>(live + sizeof(Header)); }
int64_t* logged_vectors(uint8_t* live, size_t size, uint32_t position) {
  return codes_of(live) + size * size / 2 + size_t{position % Past::kMaxUnsettled} * 2 * size;
}

}  // namespace

uint64_t DeltaHead::live_bytes(uint32_t size) {
  return sizeof(Header) + scratch_bytes(size) + uint64_t{Past::kMaxUnsettled} * 2 * size * sizeof(int64_t);
}

bool DeltaHead::in_range(uint32_t size, const uint8_t* saved) {
  constexpr uint32_t kLargest = uint32_t{1} << kCodeBits;
  uint32_t outside = load_le<uint32_t>(saved) > uint32_t{kMaxShift} ? 1 : 0;
  for (size_t at = sizeof(int32_t); at < saved_bytes(size); at += sizeof(int32_t))
    outside |= load_le<uint32_t>(saved + at) + kLargest > 2 * kLargest ? 1U : 0U;
  return outside == 0;
}

void DeltaHead::load(uint32_t size, const uint8_t* saved, uint32_t position, uint8_t* live) {
  header_of(live).position = position;
  load_numbers<uint32_t>(saved, Span(&header_of(live).shift, 1));
  if (saved == nullptr) return fill(codes_of(live), size_t{size} * size / 2, 0);
  const auto code = [&](size_t row, size_t column) -> uint64_t {
    return load_le<uint32_t>(saved + (1 + row * size + column) * sizeof(int32_t));
  };
  for (size_t row = 0; row < size; row += 2) {
    for (size_t j = 0; j < size; ++j)
      codes_of(live)[DeltaStep::word_of(size, row, j)] = static_cast<int64_t>(code(row, j) | code(row + 1, j) << 32);
  }
}

void DeltaHead::save(const Kernels& kernels, uint32_t size, uint8_t* live, uint32_t position, FunctionRef<Bytes> out) {
  DeltaHead(kernels, size, live, position, nullptr).replay(position, nullptr);
  save_numbers<int32_t>({&header_of(live).shift, 1}, out);
  for (size_t row = 0; row < size; ++row) {
    int32_t codes[DeltaStep::kMaxSize];
    for (size_t j = 0; j < size; ++j)
      codes[j] = static_cast<int32_t>(codes_of(live)[DeltaStep::word_of(size, row, j)] >> row % 2 * 32);
    save_numbers<int32_t>({codes, size}, out);
  }
}

DeltaHead::DeltaHead(const Kernels& kernels, uint32_t size, uint8_t* live, uint32_t settled, uint8_t* scratch)
    : kernels_(kernels),
      size_(size),
      live_(live),
      settled_(settled),
      scratch_(reinterpret_cast<int64_t*>(scratch)),
      position_(header_of(live).position),
      codes_(codes_of(live)),
      shift_(header_of(live).shift) {}

void DeltaHead::start(uint32_t position, const int64_t* key) {
  if (position_ < position) return replay(position, key);
  // A step that changes nothing, since `recalled_` starts as zeros.
  run_kernel({size_, codes_, codes_of(live_), 1, 0, key, recalled_, {key, key}, {recalled_, recalled_}});
}

void DeltaHead::replay(uint32_t position, const int64_t* next_key) {
  while (position_ < position) {
    const int64_t* key = logged_vectors(live_, size_, position_);
    const int64_t* probe = next_key != nullptr ? next_key : key;
    apply(header_of(live_).log[position_ % Past::kMaxUnsettled], key, key + size_, probe, recalled_, probe);
  }
}

bool DeltaHead::advance(const Input& input, int64_t* out) {
  int64_t* const change = out;
  const Update update = find_update(input, change);
  if (update.shift > kMaxShift) return false;
  if (position_ >= settled_) {
    header_of(live_).log[position_ % Past::kMaxUnsettled] = update;
    int64_t* vectors = logged_vectors(live_, size_, position_);
    copy(input.key, size_, vectors);
    copy<int64_t>(change, size_, vectors + size_);
  }
  apply(update, input.key, change, input.query, out, input.next_key);
  return true;
}

DeltaHead::Update DeltaHead::find_update(const Input& input, int64_t* change) const {
  constexpr int kChangeBits = 32;  // of fraction
  constexpr int kToState = kStateBits - kChangeBits;
  constexpr int kFactorBits = 31;

  // change = value - decay * S^T key
  copy<int64_t>(recalled_, size_, change);
  kernels_.scale(change, {input.decay, shift_ - kToState - kKeyBits - kDecayBits}, size_);
  for (size_t j = 0; j < size_; ++j) change[j] = (input.value[j] << (kChangeBits - kFractionBits)) - change[j];

  // Both terms of a new code go to one unit, the finest in which their factors fit 31 bits. The change takes beta on
  // its way there, so that a small beta costs it no bits.
  const int old_unit = shift_ - kDecayBits;
  const int change_unit = kToState - kKeyBits;
  const int change_bits = bit_width(kernels_.magnitudes(change, size_)) + kFactorBits + input.beta.exponent;
  const int unit = max(old_unit, change_unit + change_bits - kCodeBits);
  const int64_t decay = round_scale(input.decay, old_unit - unit);
  kernels_.scale(change, {input.beta.mantissa, input.beta.exponent + change_unit - unit}, size_);

  const uint64_t bound = (static_cast<uint64_t>(decay) << bit_width(magnitudes_)) +
                         (uint64_t{2} << (kKeyBits + bit_width(kernels_.magnitudes(change, size_))));
  const int dropped = max(max(bit_width(bound) - kCodeBits, -unit), 0);
  return {static_cast<int32_t>(decay), dropped, unit + dropped};
}

void DeltaHead::apply(Update update, const int64_t* key, const int64_t* change, const int64_t* query, int64_t* out,
                      const int64_t* next_key) {
  const bool settles = position_ < settled_;
  int64_t* const to = settles ? codes_of(live_) : scratch_;
  run_kernel({size_, codes_, to, update.decay, update.dropped, key, change, {query, next_key}, {out, recalled_}});
  codes_ = to;
  shift_ = update.shift;
  ++position_;
  if (settles) header_of(live_).position = position_, header_of(live_).shift = shift_;
}

void DeltaHead::run_kernel(const DeltaStep& step) {
  magnitudes_ = (kernels_.delta_step != nullptr ? kernels_.delta_step : simd::DeltaRule<Scalar>::step)(step);
}

}  // namespace nf
