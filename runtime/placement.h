// runtime/placement.h: measures a handle of the C API, and places it in the caller's arena.
#pragma once

#include "runtime/handles.h"

namespace nf {

// A handle at the start of its arena. The core has no <new>, so the placement form is its own.
template <class Handle>
struct Placed : Handle {
  static void* operator new(size_t /*size*/, void* place) { return place; }
  static void operator delete(void* /*object*/, void* /*place*/) {}
};

// With every constructor in one body, the stores of zero merge into one memset. That saves firmware a kilobyte.
template <class Handle>
[[gnu::noinline, gnu::flatten]] Handle* construct(void* place) {
  return new (place) Placed<Handle>();
}

template <class Body>
nf_code call(nf_error* error, Body body) {
  return report(body(), error);
}

// These two run plan(handle, arena), to measure and to carve.
template <class Handle, class Plan>
[[gnu::noinline]] Status measure(size_t* size, Plan plan) {
  NF_TRY(require(size != nullptr, "arena_size"));
  alignas(Handle) uint8_t place[sizeof(Handle)];
  Arena arena;
  arena.take<Handle>(1);
  NF_TRY(plan(*construct<Handle>(place), arena));
  *size = static_cast<size_t>(arena.needed());
  if (*size == arena.needed()) return {};
  return {.code = Code::kUnsupported,
          .what = "the arena needs {a} bytes, which is more than this machine can address",
          .a = arena.needed()};
}

template <class Handle, class Plan>
Status carve(void* memory, size_t size, Handle*& handle, Plan plan) {
  NF_TRY(require(memory != nullptr || size == 0, "arena"));
  Arena arena(memory, size);
  const Span<Placed<Handle>> place = arena.take<Placed<Handle>>(1);
  if (place.empty()) {
    size_t needed = 0;
    NF_TRY(measure<Handle>(&needed, plan));
    Status too_small = arena.check();
    too_small.a = needed;
    return too_small;
  }
  handle = construct<Handle>(place.data());
  NF_TRY(plan(*handle, arena));
  return arena.check();
}

}  // namespace nf
