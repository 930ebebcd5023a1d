// host/schema/rules.h: a grammar that is being built, and its GBNF.
#pragma once

#include "host/schema/automaton.h"

namespace nf::schema {

// GBNF for exactly this text, and for one of these characters.
std::string literal(std::u32string_view text);
inline std::string literal(std::string_view utf8) { return literal(word_of(utf8)); }
std::string character_class(const Characters& characters);
// Adds to a sequence. Literals that meet become one.
void append_gbnf(std::string_view gbnf, std::string& out);

class Rules {
 public:
  enum class Id : uint32_t { kNone = UINT32_MAX };
  // A rule, perhaps repeated, or else GBNF that names no rule and has no `|` outside parentheses.
  struct Term {
    Term(Id id, Count count = {1, 1}) : rule(id), repeats(count) {}
    Term(std::string gbnf) : text(std::move(gbnf)) {}
    Term(const char* gbnf) : text(gbnf) {}

    Id rule = Id::kNone;
    Count repeats{1, 1};
    std::string text{};
  };
  using Terms = std::vector<Term>;
  using Spelling = std::function<std::string(const Characters&)>;

  explicit Rules(Budget& budget) : budget_(budget) {}

  // A rule matches nothing until it has an option. `kind` starts its name.
  Id add(const char* kind);
  Id add(const char* kind, Terms only_option);
  void add_option(Id rule, Terms terms);
  // A text of the automaton's, and then `end`.
  Id add(const char* kind, const Automaton& automaton, const Spelling& spell, const std::string& end);

  // Has the matcher keep JSON objects from repeating a key.
  void ask_for_distinct_keys() { distinct_keys_ = true; }
  bool asks_for_distinct_keys() const { return distinct_keys_; }

  // For each rule, whether any text matches it.
  std::vector<bool> find_productive() const;
  // Leaves out each option that no text can finish. Empty if `root` has none left.
  std::string text(Id root) const;

 private:
  struct Rule {
    const char* kind;
    std::vector<Terms> options{};
  };

  Budget& budget_;
  std::vector<Rule> rules_;
  bool distinct_keys_ = false;
};

}  // namespace nf::schema
