// host/schema/automaton.h: sets of texts, as deterministic automata over code points.
#pragma once

#include <functional>
#include <optional>
#include <utility>
#include <vector>

#include "host/schema/refusal.h"

namespace nf::schema {

using Word = std::u32string;
Word word_of(std::string_view utf8);  // which must be valid

constexpr char32_t kLastCode = 0x10FFFF;
using Characters = std::vector<std::pair<char32_t, char32_t>>;  // inclusive ranges, in order and apart

// Of characters, items or repeats.
struct Count {
  static constexpr uint32_t kUnbounded = UINT32_MAX;
  uint32_t min = 0, max = kUnbounded;

  bool holds(uint64_t count) const { return count >= min && count <= max; }
  bool operator==(const Count&) const = default;
};

// State 0 is the start, and every state leads to one that accepts. So the empty set has no states.
class Automaton {
 public:
  struct Edge {
    char32_t low, high;
    uint32_t to;
  };
  struct State {
    std::vector<Edge> edges{};  // in order of their characters
    bool accepts = false;
  };
  enum class Operation : uint8_t { kAnd, kOr, kAndNot };

  // Builds the states that `start` leads to, each known by a name of the caller's. `visit` links a state's edges, in
  // order, and returns whether it accepts.
  using Name = std::u32string;
  using Link = std::function<void(char32_t low, char32_t high, const Name& to)>;
  static Automaton explore(const Name& start, const std::function<bool(const Name&, const Link&)>& visit,
                           Budget& budget);
  static Automaton any_text();
  static Automaton of_words(std::vector<Word> words, Budget& budget);
  static Automaton without(const Word& part, Budget& budget);  // every text that does not hold it

  Automaton combined(Operation operation, const Automaton& other, Budget& budget) const;
  // Counting takes states, so a large `length.max` may be lowered.
  Automaton with_length(Count length, Budget& budget) const;

  const std::vector<State>& states() const { return states_; }
  bool empty() const { return states_.empty(); }
  bool accepts(const Word& word) const;
  // Up to `most` of its words, shortest first.
  std::vector<Word> first_words(size_t most, Budget& budget) const;
  Word shortest_word() const;  // it must not be empty

 private:
  void drop_dead_ends();
  void merge_equal_states();
  void keep(const std::vector<uint32_t>& stand_ins);

  std::vector<State> states_;
};

}  // namespace nf::schema
