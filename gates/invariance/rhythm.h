// gates/invariance/rhythm.h: a constraint on ids alone, so that the gate needs no tokenizer.
#pragma once

#include <vector>

#include "runtime/handles.h"

namespace nf::invariance {

// Of every five tokens, the first two are free among a third of the ids. The next two are forced. The last is one of
// two, and offers the first as forced, as text that a model may split in either of two ways does.
class Rhythm : public Constraint {
 public:
  explicit Rhythm(const nf_model& model) : vocabulary_(model.vocabulary()), mask_(divide_up(vocabulary_, 32U)) {
    static constexpr Kind kKind{follow, find_mask, nullptr, find_forced};
    tokenizer_ = &model.tokenizer;
    begin_at(kKind, {.state = 1});
  }

 private:
  static constexpr uint32_t kBar = 5;
  static constexpr uint32_t kFree = 2;

  uint32_t forced_at(uint32_t index) const { return index * 7 % vocabulary_; }
  bool has(uint32_t token) const {
    const uint32_t beat = size() % kBar;
    if (token == forced_at(size())) return true;
    return beat < kFree ? (token + size()) % 3 == 0 : beat == kBar - 1 && token == forced_at(size() + 1);
  }

  static Status follow(Constraint& self, Token token, grammar::Place& next) {
    next.state = static_cast<Rhythm&>(self).has(static_cast<uint32_t>(token)) ? 1 : 0;
    return {};
  }
  static Status find_mask(Constraint& constraint, Span<const uint32_t>& bits) {
    auto& self = static_cast<Rhythm&>(constraint);
    fill(self.mask_.data(), self.mask_.size(), 0);
    for (uint32_t token = 0; token < self.vocabulary_; ++token)
      self.mask_[token / 32] |= (self.has(token) ? 1U : 0U) << token % 32;
    bits = self.mask_;
    return {};
  }
  static size_t find_forced(Constraint& self, Span<Token> out) {
    uint32_t count = 0;
    for (; count < out.size() && (self.size() + count) % kBar >= kFree; ++count)
      out[count] = static_cast<Token>(static_cast<Rhythm&>(self).forced_at(self.size() + count));
    return count;
  }

  uint32_t vocabulary_;
  std::vector<uint32_t> mask_;
};

}  // namespace nf::invariance
