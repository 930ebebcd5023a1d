// tokenizer/pre_tokenizer.h: the pre-tokenizers ("rules"), which split text into pieces for byte-level BPE.
#pragma once

#include "tokenizer/pacer.h"

namespace nf::tokenizer {

// One regex split. Returns the size of the first piece of a text that is not empty. It has no lookbehind.
using Pass = size_t (*)(Text text, Pacer& pacer);

struct Rule {
  static constexpr size_t kMaxPasses = 6;

  Text names{};                // its values of tokenizer.ggml.pre, comma-separated
  Pass passes[kMaxPasses]{};   // each cuts the pieces of the one before
  bool ignore_merges = false;  // a piece that is a token is taken whole
  bool adds_bos = false;       // these two are defaults, which a file may override
  bool has_bos = true;
};

// Null for a name that is unknown, or left out of this build.
const Rule* find_rule(Text name);
// For a file without tokenizer.ggml.pre: a well-known vocabulary's rule, by its merges' count and size; or empty.
Text rule_name_for(uint32_t merge_count, size_t merge_bytes);

class Splitter {
 public:
  Splitter(const Rule& rule, Text text, Pacer& pacer) : rule_(rule), pacer_(pacer), rests_{text} {}

  // The next piece, or an empty one at the end. If the pacer is cancelled, the pieces mean nothing.
  NF_INLINE Text next() {
    for (; rests_[depth_].empty(); --depth_) {
      if (depth_ == 0) return {};
    }
    for (;; ++depth_) {
      Text& rest = rests_[depth_];
      const Text piece = rest.first(rule_.passes[depth_](rest, pacer_));
      rest = rest.from(piece.size());
      if (piece.size() <= 1 || depth_ + 1 == Rule::kMaxPasses || rule_.passes[depth_ + 1] == nullptr) return piece;
      rests_[depth_ + 1] = piece;
    }
  }

 private:
  const Rule& rule_;
  Pacer& pacer_;
  Text rests_[Rule::kMaxPasses];  // what each pass has yet to cut
  size_t depth_ = 0;
};

}  // namespace nf::tokenizer
