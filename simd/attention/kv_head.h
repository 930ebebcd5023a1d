// simd/attention/kv_head.h: the cached keys and values of one attention head.
#pragma once

#include "fixedpoint/arena.h"
#include "fixedpoint/ieee.h"
#include "simd/product/matrix.h"

namespace nf {

// Firmware that runs no model with two-part keys or latent heads (see below) may define NF_WITHOUT_TWO_PART_KEYS, to
// leave out their code. CMake does so from NOFLOAT_ARCHITECTURES.
#ifdef NF_WITHOUT_TWO_PART_KEYS
inline constexpr bool kTwoPartKeysBuilt = false;
#else
inline constexpr bool kTwoPartKeysBuilt = true;
#endif

// The enumerators index the kernel tables.
enum class CacheCodes : uint8_t { k16Bit, k32Bit };

// Each cached vector is its codes times 2^shift, in Q24. Codes sit in 4-byte cells, of one 32-bit code or two 16-bit
// ones that are multiplied and added together. The layout is the same for every instruction set.
struct KvHead {
  static constexpr uint32_t kTile = 16;     // keys lie side by side in tiles, so that a vector holds a cell of each
  static constexpr uint32_t kPadding = 32;  // kernels read this many positions or dimensions at a time
  static constexpr uint32_t kMaxSize = 1024;

  void* keys = nullptr;    // [position / kTile][cell of dimensions][position % kTile]
  void* values = nullptr;  // [cell of positions][dimension]
  uint8_t* key_shifts = nullptr;
  uint8_t* value_shifts = nullptr;
  uint32_t key_size = 0;
  uint32_t value_size = 0;  // 0 for keys alone
  bool latent = false;      // the keys are the values too, so `values` holds nothing

  NF_INLINE bool is_latent() const { return kTwoPartKeysBuilt && latent; }
  NF_INLINE uint32_t stored_value_size() const { return is_latent() ? 0 : value_size; }
  void borrow_keys(const KvHead& other) {
    keys = other.keys;
    key_shifts = other.key_shifts;
    key_size = other.key_size;
  }

  // Where a code is, in an array of Code.
  template <class Code>
  NF_INLINE size_t key_at(uint32_t position, uint32_t dimension) const {
    constexpr uint32_t kCell = 4 / sizeof(Code);
    const size_t cell = size_t{position / kTile} * divide_up(key_size, kCell) + dimension / kCell;
    return (cell * kTile + position % kTile) * kCell + dimension % kCell;
  }
  template <class Code>
  NF_INLINE size_t value_at(uint32_t position, uint32_t dimension) const {
    constexpr uint32_t kCell = 4 / sizeof(Code);
    return (size_t{position / kCell} * value_size + dimension) * kCell + position % kCell;
  }

  // Takes room for a head of this one's sizes.
  void plan(CacheCodes codes, uint32_t capacity, Arena& arena) {
    const uint32_t per_cell = codes == CacheCodes::k16Bit ? 2 : 1;
    const uint64_t positions = round_up<uint64_t>(capacity, kPadding);
    keys = arena.take<uint32_t>(positions * divide_up(key_size, per_cell)).data();
    values = arena.take<uint32_t>(positions / per_cell * stored_value_size() + kPadding).data();
    key_shifts = arena.take<uint8_t>(positions + kPadding).data();
    value_shifts = arena.take<uint8_t>(positions + kPadding).data();
  }
  static KvHead plan(CacheCodes codes, uint32_t capacity, uint32_t key_size, uint32_t value_size, Arena& arena) {
    KvHead head{.key_size = key_size, .value_size = value_size};
    head.plan(codes, capacity, arena);
    return head;
  }
};

struct Query {
  const int64_t* vector;  // [key_size]
  int64_t* out;           // [value_size]
  uint32_t begin;         // it sees the positions from `begin` up to, but not including, `end`
  uint32_t end;
  const int64_t* second = nullptr;  // for the second keys, if there are any
  int64_t* weights = nullptr;       // [end], in Q24; null unless an observer wants them
};

// Queries that share a head, and so each pass over its cache.
struct Attention {
  static constexpr uint32_t kMostQueries = kHasVectorKernels ? 16 : 1;

  const KvHead* head;
  const Query* queries;
  uint32_t count;
  Dyadic scale;  // of the scores, times log2(e), with a mantissa from 2^30 to 2^31 - 1
  void* scratch;
  // A key may have a second part, with shifts of its own. A score is the sum of the two dot products.
  const KvHead* second_keys = nullptr;

  // Scores, weights, codes and sums for each query.
  NF_INLINE static constexpr uint64_t scratch_bytes_per_query(CacheCodes codes, uint32_t positions, uint32_t size) {
    const uint64_t code = codes == CacheCodes::k16Bit ? 2 : 4;
    const uint64_t padded = round_up<uint64_t>(positions, KvHead::kPadding) + 2 * uint64_t{KvHead::kPadding};
    return padded * 3 * code + round_up<uint64_t>(size, KvHead::kPadding) * (8 + code);
  }
  // More, for each query's second scores and wider rows, and for a latent head's values.
  NF_INLINE static constexpr uint64_t second_scratch_bytes(uint32_t queries, uint32_t positions, uint32_t size) {
    return queries * (uint64_t{positions} + 5 * uint64_t{KvHead::kPadding}) * 8 +
           uint64_t{size + 1} * KvHead::kPadding * 4;
  }
};

}  // namespace nf
