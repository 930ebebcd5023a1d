// runtime/embed/handle.h: what the C API's embedder holds.
#pragma once

#include "runtime/embed/embedder.h"
#include "runtime/handles.h"

struct nf_embedder {
  static constexpr uint32_t kOpen = 0x64626D65;

  // Checks the options, and fills in their defaults.
  nf::Status plan(const nf_model* opened, const nf_context_options& options, nf::Arena& arena);

  uint32_t tag = 0;
  bool busy = false;      // inside a call, and so perhaps inside its poll
  void* owner = nullptr;  // set by the hosted helper that made it
  const nf_model* model = nullptr;
  nf::Embedder embedder;
};
