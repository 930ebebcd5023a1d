// host/schema/regex.h: the regular expressions of `pattern`.
#pragma once

#include "host/schema/automaton.h"

namespace nf::schema {

// Validators disagree at the edges: Python's \d and \w take any script, and its $ takes a last newline. What we write
// must pass under every reading, and what we rule out must fail under every one.
enum class Reading : uint8_t { kNarrow, kWide };
constexpr Reading opposite(Reading reading) { return reading == Reading::kNarrow ? Reading::kWide : Reading::kNarrow; }

struct Regex {
  enum class Kind : uint8_t { kCharacter, kSequence, kEither, kRepeat, kBegin, kEnd, kAhead, kNotAhead };

  // In the syntax of ECMA-262. `keyword` is the place of any refusal.
  static Regex parse(std::string_view text, const Json& keyword);
  // The texts that hold a match anywhere.
  Automaton search(Reading reading, const Json& keyword, Budget& budget) const;

  Kind kind = Kind::kSequence;
  std::vector<Regex> parts{};
  Characters narrow{}, wide{};
  Count repeats{};
};

}  // namespace nf::schema
