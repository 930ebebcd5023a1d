// runtime/grammar/automaton.h: a grammar's deterministic automaton, built as far as it is used.
#pragma once

#include "runtime/grammar/constraint.h"
#include "runtime/grammar/heap.h"
#include "runtime/grammar/rules.h"

namespace nf::grammar {

// A state is a set of items, and is stored once however it is reached. An item's parent is a state too: the items that
// go on when its rule ends. So all the callers of a rule at one point share one parse of it, and ambiguity costs a
// polynomial, never an exponential. A call at the end of a rule takes over its caller's parent, and so needs no depth.
using State = uint32_t;  // its offset in the pool; a parent's is lower than its children's
inline constexpr State kDead = 0;
inline constexpr State kAlive = 1;  // a target that exists, and has not been worked out

struct Item {
  State parent;
  uint32_t node;
  uint32_t count;  // of a call: the runs that are done

  friend bool operator==(const Item&, const Item&) = default;
  // From the largest down, an item comes before all that it leads to without reading.
  friend bool operator<(const Item& a, const Item& b) {
    return a.parent != b.parent ? a.parent < b.parent : (a.node != b.node ? a.node > b.node : a.count < b.count);
  }
};

// What a state can read next. The code points are cut into intervals, each of which leads to one target.
struct Row {
  uint32_t interval_count;
  uint32_t terminal_count;
  bool accepts;
  bool has_tokens;
  uint8_t interval_of_ascii[128];

  // These follow it in the pool.
  Span<State> targets() { return {reinterpret_cast<State*>(this + 1), interval_count}; }
  Span<uint32_t> starts() { return {targets().end(), interval_count}; }
  Span<Item> terminals() { return {reinterpret_cast<Item*>(starts().end()), terminal_count}; }

  uint32_t interval_of(uint32_t code);
  Range codes_of(uint32_t interval) {
    return {starts()[interval], interval + 1 < interval_count ? starts()[interval + 1] - 1 : kLastCode};
  }
};

// States and rows fill a pool. When it is full, the states that the reply's places and the caller's `path` need are
// moved together, and all else is forgotten. A place's `within` is its packed Prefix.
class Automaton {
 public:
  static constexpr uint32_t kMaxWork = 1 << 26;  // items handled for one token or mask

  void plan(const Rules& counted, uint32_t memory, Arena& arena);
  // After a plan that fitted. Sets `start`. The rules and the places must not move.
  Status open(const Rules& rules, Span<Place> places, Place& start);

  // Begins a call. One that fails returns false or null, and then `failure` says why.
  void begin() { work_ = 0, fault_ = Fault::kNone; }
  Status failure() const;
  // Counts work that the caller does.
  bool charge(uint32_t work) { return work_ += work, spend(true), !faulted(); }
  // Changes when states have moved.
  uint32_t collections() const { return collections_; }

  // These start from the last place of `path`, and update the path if states move.
  // Unless `exact`, the state of `next` may be kAlive. `next` is not on the path.
  bool read_byte(Span<Place> path, uint8_t byte, bool exact, Place& next);
  // Adds what the token terminals make of this token, at the first place, to the state of the last.
  bool read_token(Span<Place> path, Token token, bool fits_negation);
  Row* row(Span<Place> path);
  // Makes the last place forget each count that cannot matter within `horizon` bytes.
  bool forget_far_counts(Span<Place> path, uint32_t horizon);
  // Sets the `ending` of the last place.
  bool find_ending(Span<Place> path);

  // The common case of read_byte. If it is not that case, `known` is false and this returns kAlive.
  State known_target(Place from, uint8_t byte, bool& known) {
    const uint32_t offset = set(from.state).row;
    known = byte < 0x80 && from.within == 0 && offset != 0;
    if (!known) return kAlive;
    Row& found = row_at(offset);
    return found.targets()[found.interval_of_ascii[byte]];
  }

  // If the text can go on with any n characters of the alphabet and with no n + 1 of them, sets `length`
  // to n. If it can go on with any `horizon` of them, sets it to that. Otherwise, or if that is costly to know, false.
  bool find_free_run(Span<Place> path, Span<const Range> alphabet, uint32_t horizon, Span<State> queue,
                     uint32_t& length);

 private:
  enum class Fault : uint8_t { kNone, kPoolFull, kTooManyItems, kTooMuchWork };
  struct Set {
    uint32_t size;
    State chain;    // the next in its bucket
    uint32_t row;   // its offset, or 0
    uint32_t mark;  // scratch

    Span<Item> items() { return {reinterpret_cast<Item*>(this + 1), size}; }
    uint32_t words() const { return static_cast<uint32_t>((sizeof(Set) + size * sizeof(Item)) / 4); }
  };
  struct Call {
    uint32_t rank;
    Item item;
    friend bool operator<(const Call& a, const Call& b) { return a.rank < b.rank; }
  };
  struct Run;
  static constexpr State kFirstState = 2;

  Set& set(State state) const { return *reinterpret_cast<Set*>(&pool_[state]); }
  Row& row_at(uint32_t offset) const { return *reinterpret_cast<Row*>(&pool_[offset]); }
  bool faulted() const { return fault_ != Fault::kNone; }
  void raise(Fault fault) { fault_ = faulted() ? fault_ : fault; }
  void spend(bool fitted);

  // None of these moves a state. After a fault they return kDead or null.
  void gather(Item item);
  State intern();
  State& bucket_of(Span<const Item> items);
  bool visit(Item item);
  void close_items(State state);
  void close_calls();
  Row* store_row();
  Row* row_of(State state);
  State target(Row& from, uint32_t interval);
  void extend_run(State state, Span<const Range> alphabet, Run& run);

  template <class Body>
  bool with_room(Span<Place> path, Body body);
  void mark_live(Span<Place> path);
  void collect(Span<Place> path);

  const Rules* rules_ = nullptr;
  Span<Place> places_;
  Span<uint32_t> pool_;  // sets from the bottom up, and rows from the top down
  uint32_t sets_end_ = kFirstState;
  uint32_t rows_begin_ = 0;
  Span<State> buckets_;
  List<Item> items_;  // a heap of items to visit, or the set that is being gathered
  List<Call> calls_;  // a heap
  List<Item> terminals_;
  List<uint32_t> edges_;  // of the terminals' ranges: code << 1 | whether one starts there
  bool accepts_ = false;
  Fault fault_ = Fault::kNone;
  uint32_t work_ = 0;
  uint32_t collections_ = 0;
};

}  // namespace nf::grammar
