// simd/attention/kv_head.h: the cached keys and values of one attention head.
#pragma once

#include "fixedpoint/arena.h"
#include "fixedpoint/ieee.h"
#include "simd/product/matrix.h"

namespace nf {

// Firmware that runs no model with two-part keys or latent heads (see below) may define NF_WITHOUT_TWO_PART_KEYS, to
// leave out their code. CMake does so from NOFLOAT_ARCHITECTURES.
#ifdef NF_WITHOUT_TWO_PART_KEYS
inline constexpr bool kHasTwoPartKeys = false;
#else
inline constexpr bool kHasTwoPartKeys = true;
#endif

// The enumerators index the kernel tables.
enum class CacheCodes : uint8_t { k16Bit, k32Bit };

// One KV head of one layer. Each position's key, and its value, is stored as integer codes and a shift: code << shift
// is in Q24. Codes are packed in 4-byte words, of one 32-bit code or of two 16-bit ones that a dot product takes
// together. The layout is the same for every instruction set.
//
// A latent head, as in MLA, caches one vector that is both its key and its value.
struct KvHead {
  static constexpr uint32_t kTile = 16;  // positions whose keys are interleaved, so that a vector loads a word of each
  static constexpr uint32_t kPadding = 32;  // kernels read this many positions or dimensions at a time
  static constexpr uint32_t kMaxSize = 1024;

  void* keys = nullptr;             // [position / kTile][word of dimensions][position % kTile]
  void* values = nullptr;           // [word of positions][dimension]
  uint8_t* key_shifts = nullptr;    // [position]
  uint8_t* value_shifts = nullptr;  // [position]
  uint32_t key_size = 0;
  uint32_t value_size = 0;  // 0 for keys alone
  bool latent = false;      // the keys are the values too, so `values` holds nothing

  NF_INLINE bool is_latent() const { return kHasTwoPartKeys && latent; }
  NF_INLINE uint32_t stored_value_size() const { return is_latent() ? 0 : value_size; }
  void borrow_keys(const KvHead& other) {
    keys = other.keys;
    key_shifts = other.key_shifts;
    key_size = other.key_size;
  }

  // Where a code is, in an array of Code.
  template <class Code>
  NF_INLINE size_t key_at(uint32_t position, uint32_t dimension) const {
    constexpr uint32_t kPerWord = 4 / sizeof(Code);
    const size_t word = size_t{position / kTile} * divide_up(key_size, kPerWord) + dimension / kPerWord;
    return (word * kTile + position % kTile) * kPerWord + dimension % kPerWord;
  }
  template <class Code>
  NF_INLINE size_t value_at(uint32_t position, uint32_t dimension) const {
    constexpr uint32_t kPerWord = 4 / sizeof(Code);
    return (size_t{position / kPerWord} * value_size + dimension) * kPerWord + position % kPerWord;
  }

  // Takes room for a head of this one's sizes.
  void plan(CacheCodes codes, uint32_t capacity, Arena& arena) {
    const uint32_t per_word = codes == CacheCodes::k16Bit ? 2 : 1;
    const uint64_t positions = round_up<uint64_t>(capacity, kPadding);
    keys = arena.take<uint32_t>(positions * divide_up(key_size, per_word)).data();
    values = arena.take<uint32_t>(positions / per_word * stored_value_size() + kPadding).data();
    key_shifts = arena.take<uint8_t>(positions + kPadding).data();
    value_shifts = arena.take<uint8_t>(positions + kPadding).data();
  }
  // From a head of the same sizes. It may overwrite later positions of the last tile too.
  void copy_prefix(const KvHead& from, CacheCodes codes, uint32_t positions) const {
    const uint32_t per_word = codes == CacheCodes::k16Bit ? 2 : 1;
    __builtin_memcpy(keys, from.keys, size_t{round_up(positions, kTile)} * divide_up(key_size, per_word) * 4);
    __builtin_memcpy(values, from.values, size_t{divide_up(positions, per_word)} * stored_value_size() * 4);
    copy(from.key_shifts, positions, key_shifts);
    copy(from.value_shifts, positions, value_shifts);
  }
  static KvHead plan(CacheCodes codes, uint32_t capacity, uint32_t key_size, uint32_t value_size, Arena& arena) {
    KvHead head{.key_size = key_size, .value_size = value_size};
    head.plan(codes, capacity, arena);
    return head;
  }
};

// What a softmax divides by: 2^top times `sum`, where `top` is the largest score, in base 2.
struct Denominator {
  Dyadic top;
  int64_t sum;  // in Q30
};

struct Query {
  const int64_t* vector;  // [key_size], Q24
  int64_t* out;           // [value_size], Q24
  uint32_t begin;         // it sees the positions from `begin` up to, but not including, `end`
  uint32_t end;
  const int64_t* second = nullptr;     // [second_keys->key_size], Q24; null without those
  int64_t* weights = nullptr;          // [end], Q24: the softmax, written only if this is not null
  Denominator* denominator = nullptr;  // likewise
};

// Queries that read one KV head in one pass: those of a GQA group, for one token or several.
struct Attention {
  static constexpr uint32_t kMaxQueries = kHasVectorKernels ? 16 : 1;

  const KvHead* head;
  const Query* queries;  // [count]
  uint32_t count;
  Dyadic scale;   // of the scores, times log2(e), with a mantissa from 2^30 to 2^31 - 1
  void* scratch;  // count * scratch_bytes_per_query, and perhaps second_scratch_bytes
  // Keys may be in two parts, such as the latent and the RoPE key of MLA. The second has shifts of its own, and a score
  // is the sum of the two dot products.
  const KvHead* second_keys = nullptr;

  // Scores, weights, codes and sums for each query.
  NF_INLINE static constexpr uint64_t scratch_bytes_per_query(CacheCodes codes, uint32_t positions, uint32_t size) {
    const uint64_t code = codes == CacheCodes::k16Bit ? 2 : 4;
    const uint64_t padded = round_up<uint64_t>(positions, KvHead::kPadding) + 2 * uint64_t{KvHead::kPadding};
    return padded * 3 * code + round_up<uint64_t>(size, KvHead::kPadding) * (8 + code);
  }
  // What two-part keys or a latent head need beside that: second scores, wider rows and transposed values.
  NF_INLINE static constexpr uint64_t second_scratch_bytes(uint32_t queries, uint32_t positions, uint32_t size) {
    return queries * (uint64_t{positions} + 5 * uint64_t{KvHead::kPadding}) * 8 +
           uint64_t{size + 1} * KvHead::kPadding * 4;
  }
};

}  // namespace nf
