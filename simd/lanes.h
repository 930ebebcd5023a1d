// simd/lanes.h: loads, stores, loops and reductions that work alike on an integer and on a vector of them.
#pragma once

#include "fixedpoint/one_lane.h"
#include "fixedpoint/wide.h"

namespace nf::simd {

// The compiler's own vector types, whose operators need no wrappers.
template <class T, size_t Size>
struct VectorOf {
  typedef T Type __attribute__((vector_size(Size)));  // NOLINT(modernize-use-using): an alias would drop the attribute
};

template <class V>
inline constexpr bool kIsVector = requires(V v) {
  v[0];
};

template <class V>
NF_INLINE constexpr auto first_lane(V v) {
  if constexpr (kIsVector<V>) {
    return v[0];
  } else {
    return v;
  }
}

template <class V>
using Lane = decltype(first_lane(V{}));
template <class V>
inline constexpr uint32_t kLanes = sizeof(V) / sizeof(Lane<V>);

template <class V>
NF_INLINE V load(const void* from) {
  V v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
NF_INLINE void store(void* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

// An integer of the pointer's own type is known to be aligned, which spares small cores a copy byte by byte.
template <class V>
requires(!kIsVector<V>) NF_INLINE V load(const V* from) { return *from; }

template <class V>
requires(!kIsVector<V>) NF_INLINE void store(V* to, V v) { *to = v; }

template <class V>
NF_INLINE V broadcast(Lane<V> x) {
  return V{} + x;
}

// 0, 1, 2, ...
template <class V>
NF_INLINE V lane_indexes() {
  constexpr Lane<V> kIndexes[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
  return load<V>(kIndexes);
}

// Combines all the lanes with `join`, such as Add.
template <class V, class Join>
NF_INLINE Lane<V> reduce(V v, Join join) {
  if constexpr (!kIsVector<V>) {
    return v;
  } else if constexpr (kLanes<V> == 2) {
    return join(v, __builtin_shufflevector(v, v, 1, 0))[0];
  } else if constexpr (kLanes<V> == 4 && sizeof(V) == 16) {
    v = join(v, __builtin_shufflevector(v, v, 2, 3, 0, 1));
    return join(v, __builtin_shufflevector(v, v, 1, 0, 3, 2))[0];
  } else if constexpr (kLanes<V> == 4) {
    return reduce(join(__builtin_shufflevector(v, v, 0, 1), __builtin_shufflevector(v, v, 2, 3)), join);
  } else if constexpr (kLanes<V> == 8) {
    return reduce(join(__builtin_shufflevector(v, v, 0, 1, 2, 3), __builtin_shufflevector(v, v, 4, 5, 6, 7)), join);
  } else {
    return reduce(join(__builtin_shufflevector(v, v, 0, 1, 2, 3, 4, 5, 6, 7),
                       __builtin_shufflevector(v, v, 8, 9, 10, 11, 12, 13, 14, 15)),
                  join);
  }
}

// Two vectors, interleaved within each 128 bits.
template <class V>
struct Zipped {
  V low, high;
};

struct Add {
  template <class V>
  NF_INLINE V operator()(V a, V b) const {
    return a + b;
  }
};
struct Or {
  template <class V>
  NF_INLINE V operator()(V a, V b) const {
    return a | b;
  }
};
struct Max {
  template <class V>
  NF_INLINE V operator()(V a, V b) const {
    return max(a, b);
  }
};

// The lanes of an instruction set that hold a T, and the same without a sign.
template <class Isa, class T>
struct LanesFor {
  using Signed = typename Isa::I32;
  using Unsigned = typename Isa::U32;
};
template <class Isa>
struct LanesFor<Isa, int64_t> {
  using Signed = typename Isa::I64;
  using Unsigned = typename Isa::U64;
};
template <class Isa, class T>
using Of = typename LanesFor<Isa, T>::Signed;

// A right shift that fills with zeros. AVX2 has no other for 64-bit lanes.
template <class Isa, class V, class Shift>
NF_INLINE V shift_in_zeros(V x, Shift shift) {
  using Unsigned = typename LanesFor<Isa, Lane<V>>::Unsigned;
  if constexpr (kIsVector<Shift>) {
    return as<V>(as<Unsigned>(x) >> as<Unsigned>(shift));
  } else {
    return as<V>(as<Unsigned>(x) >> shift);
  }
}

// Loads a vector of 32-bit lanes from 64-bit values: the low 32 bits of change(x).
template <class Isa, class Change>
NF_INLINE typename Isa::I32 load_narrowed(const int64_t* x, Change change) {
  using I64 = typename Isa::I64;
  if constexpr (kIsVector<I64>) {
    const I64 first = change(load<I64>(x));
    return Isa::narrow(first, change(load<I64>(x + kLanes<I64>)));
  } else {
    return static_cast<int32_t>(change(*x));
  }
}

// Calls body(isa, i) over n values of type T: with Isa for each whole vector, and with its Scalar for the rest.
template <class Isa, class T = int64_t, class Body>
NF_INLINE void for_lanes(size_t n, Body body) {
  constexpr size_t kStep = kLanes<Of<Isa, T>>;
  size_t i = 0;
  for (; i + kStep <= n; i += kStep) body(Isa{}, i);
  if constexpr (kStep > 1) {
    for (; i < n; ++i) body(typename Isa::Scalar{}, i);
  }
}

// Combines term(isa, x[i]) over n values with `join`. `start` is its identity.
template <class Isa, class T, class Join, class Term>
NF_INLINE T reduce_terms(const T* x, size_t n, T start, Join join, Term term) {
  using V = Of<Isa, T>;
  V lanes = broadcast<V>(start);
  size_t i = 0;
  if constexpr (kIsVector<V>) {
    // Four vectors at a time, so that no join waits for the one before.
    const auto at = [&](size_t k) NF_INLINE_LAMBDA { return term(Isa{}, load<V>(x + i + k * kLanes<V>)); };
    for (; i + 4 * kLanes<V> <= n; i += 4 * kLanes<V>)
      lanes = join(lanes, join(join(at(0), at(1)), join(at(2), at(3))));
  }
  for (; i + kLanes<V> <= n; i += kLanes<V>) lanes = join(lanes, term(Isa{}, load<V>(x + i)));
  T result = reduce(lanes, join);
  if constexpr (kIsVector<V>) {
    for (; i < n; ++i) result = join(result, term(typename Isa::Scalar{}, x[i]));
  }
  return result;
}

// base + bytes, hidden from the optimiser, which would otherwise keep a register for each address made from it.
template <class T>
NF_INLINE const T* opaque_offset(const T* base, size_t bytes) {
  const auto* address = reinterpret_cast<const uint8_t*>(base) + bytes;
  asm("" : "+r"(address));
  return reinterpret_cast<const T*>(address);
}

inline constexpr uint32_t kLineBytes = 64;

// Prefetches cache lines. The address is an integer because it may lie past the end of its array.
NF_INLINE void prefetch(uintptr_t address, uint32_t bytes) {
#pragma GCC unroll 16
  for (uint32_t line = 0; line < bytes; line += kLineBytes) {
    const auto* byte = reinterpret_cast<const uint8_t*>(address + line);  // NOLINT(performance-no-int-to-ptr)
#ifdef __wasm_simd128__
    // WebAssembly has no prefetch. A load that nothing waits for does as well, but traps past the end of memory.
    if ((address + line) >> 16 < __builtin_wasm_memory_size(0)) asm volatile("" : : "r"(*byte));
#else
    __builtin_prefetch(byte);
#endif
  }
}

// The first touch of a page waits for its address to be translated. So a pass over a file's weights calls this, at
// least once a page, with the address that it prefetches.
NF_INLINE void prefetch_later_page(uintptr_t address) {
  constexpr uintptr_t kPageBytes = 4096;
  prefetch((address + 4 * kPageBytes) / kPageBytes * kPageBytes, 1);
}

// For a pass over vectors that another core may have written, or that have left this core's cache.
NF_INLINE void prefetch_ahead(const int64_t* values, uint32_t count) {
  prefetch(reinterpret_cast<uintptr_t>(values) + 2048, count * sizeof(int64_t));
}

// A number that a generic lambda can use as a constant.
template <uint32_t N>
struct Constant {
  static constexpr uint32_t kValue = N;
};

// Cuts `count` items into runs of `Longest`, and a shorter one at the end. Calls body(Constant<length>, first) for
// each.
template <uint32_t Longest, class Body>
NF_INLINE void for_runs(uint32_t count, Body&& body, uint32_t first = 0) {
  for (; first + Longest <= count; first += Longest) body(Constant<Longest>{}, first);
  if constexpr (Longest > 1) {
    if (first < count) for_runs<Longest - 1>(count, body, first);
  }
}

}  // namespace nf::simd

// Small loops over registers must be unrolled, or the registers become arrays in memory.
#ifdef NF_SMALL_CODE
#define NF_UNROLL
#else
#define NF_UNROLL _Pragma("GCC unroll 256")
#endif
