// runtime/sequence/saved_state.h: a context as bytes that are the same on every machine. docs/saved-state.md has the
// format.
#pragma once

#include "runtime/sequence/sequence.h"

namespace nf {

// What ties a state to its model: the checksum of every byte of every part, and of the choice of long RoPE factors.
Status fingerprint_of(Span<const gguf::File> parts, const Config& config, const Executor& executor,
                      uint64_t& fingerprint);

class SavedState {
 public:
  static constexpr uint32_t kFormatVersion = 2;  // the latest; a state that format 1 can hold is written in that
  static constexpr size_t kPieceBytes = size_t{1} << 16;

  SavedState(Sequence& sequence, uint64_t fingerprint) : sequence_(sequence), fingerprint_(fingerprint) {}

  // Of the context as it is now.
  static uint64_t size(const Sequence& sequence);
  // `out` has exactly that size.
  Status save(Span<uint8_t> out) const;
  // The same bytes, a buffer at a time. Its size is a multiple of kPieceBytes.
  Status save(Span<uint8_t> buffer, FunctionRef<Bytes> out) const;
  // Replaces the sequence with the state's, or with its first `most_tokens`. A failure changes nothing.
  Status restore(Bytes state, uint32_t most_tokens) const;

 private:
  class Layout;
  class Writer;

  Status complete_memory(uint32_t cached) const;
  Status write(Writer& writer) const;
  Status check_header(Bytes state) const;
  Status check_values(Bytes state, const Layout& layout, uint32_t tokens) const;
  void load_memory(Bytes state, const Layout& layout, uint32_t cached) const;

  Sequence& sequence_;
  uint64_t fingerprint_;
};

}  // namespace nf
