// runtime/graph/delta_head.cpp: the layout of a head's state and log, and the steps on them.
#include "runtime/graph/delta_head.h"

#include "runtime/graph/convolution.h"
#include "simd/delta_rule.h"

namespace nf {
namespace {

// A live head is this, its codes, and then the key and value of each entry of the log.
struct alignas(Arena::kAlignment) Header {
  uint32_t position;  // the codes are the state before it
  int32_t shift;
  struct {
    int64_t decay;
    Dyadic beta;
  } log[Past::kMaxUnsettled];  // by position, modulo its size
};

uint64_t code_bytes(uint32_t size) { return round_up(DeltaHead::scratch_bytes(size), Arena::kAlignment); }
Header& header_of(uint8_t* live) { return *reinterpret_cast<Header*>(live); }
Span<int32_t> codes_of(uint8_t* live, uint32_t size) {
  return {reinterpret_cast<int32_t*>(live + sizeof(Header)), size_t{size} * size};
}
int64_t* logged_vectors(uint8_t* live, uint32_t size, uint32_t position) {
  return reinterpret_cast<int64_t*>(live + sizeof(Header) + code_bytes(size)) +
         size_t{position % Past::kMaxUnsettled} * 2 * size;
}

}  // namespace

uint64_t DeltaHead::live_bytes(uint32_t size) {
  const uint64_t log_bytes = uint64_t{Past::kMaxUnsettled} * 2 * size * sizeof(int64_t);
  return sizeof(Header) + code_bytes(size) + round_up(log_bytes, Arena::kAlignment);
}

bool DeltaHead::in_range(uint32_t size, const uint8_t* saved) {
  constexpr uint32_t kLargest = uint32_t{1} << DeltaStep::kCodeBits;
  uint32_t outside = load_le<uint32_t>(saved) > uint32_t{DeltaStep::kMaxShift} ? 1 : 0;
  for (size_t at = sizeof(int32_t); at < saved_bytes(size); at += sizeof(int32_t))
    outside |= load_le<uint32_t>(saved + at) + kLargest > 2 * kLargest ? 1U : 0U;
  return outside == 0;
}

void DeltaHead::load(uint32_t size, const uint8_t* saved, uint32_t position, uint8_t* live) {
  header_of(live).position = position;
  load_numbers<uint32_t>(saved, Span(&header_of(live).shift, 1));
  load_numbers<uint32_t>(saved != nullptr ? saved + sizeof(int32_t) : nullptr, codes_of(live, size));
}

void DeltaHead::save(const Kernels& kernels, uint32_t size, uint8_t* live, uint32_t position, FunctionRef<Bytes> out) {
  const DeltaHead settled(kernels, size, live, position, position, nullptr);
  save_numbers<int32_t>({&header_of(live).shift, 1}, out);
  save_numbers<int32_t>(codes_of(live, settled.size_), out);
}

DeltaHead::DeltaHead(const Kernels& kernels, uint32_t size, uint8_t* live, uint32_t position, uint32_t settled,
                     uint8_t* scratch)
    : kernels_(kernels),
      size_(size),
      live_(live),
      settled_(settled),
      scratch_(reinterpret_cast<int32_t*>(scratch)),
      position_(header_of(live).position),
      codes_(codes_of(live, size).data()),
      shift_(header_of(live).shift) {
  for (uint32_t logged = position_; logged < position; ++logged) {  // each was in range when it first ran
    const auto& [decay, beta] = header_of(live).log[logged % Past::kMaxUnsettled];
    const int64_t* key = logged_vectors(live, size, logged);
    int64_t unused[DeltaStep::kMaxSize];
    step({key, key + size, decay, beta}, key, unused);
  }
}

bool DeltaHead::advance(const Input& input, const int64_t* query, int64_t* out) {
  const uint32_t position = position_;
  if (!step(input, query, out)) return false;
  if (position < settled_) return true;
  header_of(live_).log[position % Past::kMaxUnsettled] = {input.decay, input.beta};
  int64_t* vectors = logged_vectors(live_, size_, position);
  copy(input.key, size_, vectors);
  copy(input.value, size_, vectors + size_);
  return true;
}

bool DeltaHead::step(const Input& input, const int64_t* query, int64_t* out) {
  const bool settles = position_ < settled_;
  int32_t* const to = settles ? codes_of(live_, size_).data() : scratch_;
  const auto kernel = kernels_.delta_step != nullptr ? kernels_.delta_step : simd::DeltaRule<Scalar>::step;
  const int shift = kernel({size_, codes_, to, shift_, input.key, input.value, input.decay, input.beta, query, out});
  if (shift > DeltaStep::kMaxShift) return false;
  codes_ = to;
  shift_ = shift;
  ++position_;
  if (settles) header_of(live_).position = position_, header_of(live_).shift = shift;
  return true;
}

}  // namespace nf
