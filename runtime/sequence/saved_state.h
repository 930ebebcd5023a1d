// runtime/sequence/saved_state.h: a context as bytes that are the same on every machine. docs/saved-state.md has the
// format.
#pragma once

#include "runtime/sequence/sequence.h"

namespace nf {

// What ties a state to its model: the checksum of every byte of every part.
Status fingerprint_of(Span<const gguf::File> parts, const Executor& executor, uint64_t& fingerprint);

class SavedState {
 public:
  static constexpr uint32_t kFormatVersion = 1;

  SavedState(Sequence& sequence, uint64_t fingerprint) : sequence_(sequence), fingerprint_(fingerprint) {}

  // Of the context as it is now.
  static uint64_t size(const Sequence& sequence) { return size(sequence, sequence.size()); }
  // `out` has exactly that size.
  Status save(Span<uint8_t> out) const;
  // Replaces the sequence with the state's, or with its first `most_tokens`. A failure changes nothing.
  Status restore(Bytes state, uint32_t most_tokens) const;

 private:
  static uint64_t size(const Sequence& sequence, uint32_t tokens);
  Status check_header(Bytes state) const;

  Sequence& sequence_;
  uint64_t fingerprint_;
};

}  // namespace nf
