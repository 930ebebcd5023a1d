// runtime/grammar/automaton.cpp: works out each state's row and targets when they are first needed.
#include "runtime/grammar/automaton.h"

namespace nf::grammar {

uint32_t Row::interval_of(uint32_t code) {
  if (code < 0x80) return interval_of_ascii[code];
  uint32_t interval = 0;
  for (uint32_t count = interval_count; count > 1; count -= count / 2) {
    if (starts()[interval + count / 2] <= code) interval += count / 2;
  }
  return interval;
}

// An unambiguous grammar has about one item for each alternative at most. The rest is for ambiguity.
void Automaton::plan(const Rules& counted, uint32_t memory, Arena& arena) {
  const uint32_t spare = max(memory / 128, 16);
  const uint64_t items = uint64_t{counted.alternative_count()} + spare;
  const uint64_t bytes = min<uint64_t>(memory + uint64_t{128} * counted.alternative_count(), 1U << 31);
  buckets_ = arena.take<State>(uint64_t{1} << (bit_width(bytes / 256) - 1));
  items_.room = arena.take<Item>(items);
  calls_.room = arena.take<Call>(items);
  terminals_.room = arena.take<Item>(items);
  edges_.room = arena.take<uint32_t>(2 * (uint64_t{counted.range_count()} + spare));
  pool_ = arena.take<uint32_t>(bytes / 4);
}

Status Automaton::open(const Rules& rules, Span<Place> places, Place& start) {
  rules_ = &rules;
  places_ = places;
  collect({});
  gather({kDead, Rules::kAcceptNode, 0});
  gather({intern(), rules.node_count() - 1, 0});
  start = {intern()};
  return find_ending({&start, 1}) ? Status{} : failure();
}

Status Automaton::failure() const {
  if (fault_ == Fault::kTooMuchWork)
    return {.code = Code::kUnsupported, .what = "the grammar takes more than {a} steps for one token", .a = kMaxWork};
  return {Code::kUnsupported, "the reply nests too deeply, or can be read in too many ways, for the grammar's memory"};
}

void Automaton::spend(bool fitted) {
  if (!fitted) raise(Fault::kTooManyItems);
  if (++work_ > kMaxWork) raise(Fault::kTooMuchWork);
}

// At the end of its rule, an item stands for those of its parent.
void Automaton::gather(Item item) {
  if (faulted()) return;
  if (item.node != kEnd) return spend(items_.append(item));
  for (const Item resumed : set(item.parent).items()) spend(items_.append(resumed));
}

State& Automaton::bucket_of(Span<const Item> items) {
  constexpr uint32_t kOdd = 0x9E3779B1;
  uint32_t hash = 0;
  for (const Item& item : items) hash = (((hash + item.parent) * kOdd + item.node) * kOdd + item.count) * kOdd;
  return buckets_[(hash ^ hash >> 16) & (buckets_.size() - 1)];
}

// Returns the state of the gathered items, and leaves none.
State Automaton::intern() {
  Span<Item> items = items_.values();
  items_.size = 0;
  if (faulted() || items.empty()) return kDead;
  heap_sort(items);
  size_t kept = 1;
  for (const Item item : items.from(1)) {
    // Once a repeat has run often enough, it can do all that it could with a higher count.
    const Item& last = items[kept - 1];
    const bool is_covered = item.parent == last.parent && item.node == last.node &&
                            (item.count == last.count || last.count >= rules_->node(item.node).low);
    if (!is_covered) items[kept++] = item;
  }
  items = items.first(kept);

  State& bucket = bucket_of(items);
  for (State state = bucket; state != kDead; state = set(state).chain) {
    spend(true);
    if (set(state).size == kept && __builtin_memcmp(set(state).items().data(), items.data(), kept * sizeof(Item)) == 0)
      return state;
  }
  const Set made{static_cast<uint32_t>(kept), bucket, 0, 0};
  if (made.words() > rows_begin_ - sets_end_) return raise(Fault::kPoolFull), kDead;
  bucket = sets_end_;
  sets_end_ += made.words();
  set(bucket) = made;
  copy(items.data(), kept, set(bucket).items().data());
  return bucket;
}

// Notes what the item reads or calls. Returns whether it may also pass on to the next node.
bool Automaton::visit(Item item) {
  const Node& node = rules_->node(item.node);
  if (node.kind == Node::kAccept) {
    accepts_ = true;
  } else if (node.kind != Node::kCall) {
    spend(terminals_.append(item));
  } else {
    spend(item.count == node.high || calls_.push({rules_->rule(node.rule).rank, item}));
  }
  return node.kind == Node::kCall && item.count >= node.low;
}

// Visits the state's items, and those that they reach by passing calls and by ending rules. Equal ones leave the heap
// one after another.
void Automaton::close_items(State state) {
  for (const Item item : set(state).items()) spend(items_.push(item));
  for (Item last{kDead, kEnd, 0}; items_.size != 0 && !faulted();) {
    const Item item = items_.pop();
    if (item == last) continue;
    last = item;
    if (item.node == kEnd) {
      for (const Item resumed : set(item.parent).items()) spend(items_.push(resumed));
    } else if (visit(item)) {
      spend(items_.push({item.parent, rules_->node(item.node).next, 0}));
    }
  }
}

// Enters each rule that is called, after all that could call it. One that ends at once is ignored, since its callers
// have passed it.
void Automaton::close_calls() {
  while (calls_.size != 0 && !faulted()) {
    const Call first = calls_.room[0];
    while (calls_.size != 0 && calls_.room[0].rank == first.rank) {
      const Item caller = calls_.pop().item;
      const Node& call = rules_->node(caller.node);
      const uint32_t done = caller.count + 1;
      gather(done == call.high
                 ? Item{caller.parent, call.next, 0}
                 : Item{caller.parent, caller.node, call.high == kUnbounded ? min(done, call.low) : done});
    }
    const State parent = intern();
    const Rule& rule = rules_->rule(rules_->node(first.item.node).rule);
    for (uint32_t each = rule.alternatives; each != kEnd; each = rules_->alternative(each).sibling) {
      uint32_t node = rules_->alternative(each).first;
      while (node != kEnd && visit({parent, node, 0})) node = rules_->node(node).next;
    }
  }
}

Row* Automaton::store_row() {
  bool has_tokens = false;
  uint32_t seen[4]{};  // single ASCII characters, which the literals of a long list repeat
  for (const Item terminal : terminals_.values()) {
    const Node& node = rules_->node(terminal.node);
    has_tokens = has_tokens || node.kind != Node::kCharacters;
    if (node.kind != Node::kCharacters || faulted()) continue;
    for (const Range range : rules_->ranges(node)) {
      const bool is_single = range.first == range.last && range.last < 0x80;
      if (is_single && has_bit(seen, range.first)) continue;
      if (is_single) set_bit(seen, range.first);
      spend(edges_.append(range.first << 1 | 1) && (range.last == kLastCode || edges_.append((range.last + 1) << 1)));
    }
  }
  if (faulted()) return nullptr;
  const Span<uint32_t> edges = edges_.values();
  heap_sort(edges);
  uint32_t intervals = 1;
  for (size_t i = 0; i < edges.size(); ++i) intervals += edges[i] >> 1 != (i == 0 ? 0 : edges[i - 1] >> 1) ? 1U : 0U;
  const uint64_t words = (sizeof(Row) + uint64_t{terminals_.size} * sizeof(Item)) / 4 + 2 * intervals;
  if (words > rows_begin_ - sets_end_) return raise(Fault::kPoolFull), nullptr;
  rows_begin_ -= static_cast<uint32_t>(words);

  Row& made = row_at(rows_begin_);
  made = {intervals, static_cast<uint32_t>(terminals_.size), accepts_, has_tokens, {}};
  copy(terminals_.room.data(), terminals_.size, made.terminals().data());
  made.starts()[0] = 0;
  made.targets()[0] = kDead;
  uint32_t interval = 0;
  uint32_t open_ranges = 0;
  for (const uint32_t edge : edges) {
    if (edge >> 1 != made.starts()[interval]) made.starts()[++interval] = edge >> 1;
    open_ranges = (edge & 1) != 0 ? open_ranges + 1 : open_ranges - 1;
    made.targets()[interval] = open_ranges != 0 ? kAlive : kDead;
  }
  for (interval = 0; interval < intervals && made.starts()[interval] < 0x80; ++interval) {
    const Range codes = made.codes_of(interval);
    fill(made.interval_of_ascii + codes.first, min(codes.last, 0x7F) + 1 - codes.first, static_cast<uint8_t>(interval));
  }
  return &made;
}

Row* Automaton::row_of(State state) {
  if (faulted()) return nullptr;
  if (set(state).row != 0) return &row_at(set(state).row);
  calls_.size = terminals_.size = edges_.size = 0;
  accepts_ = false;
  close_items(state);
  close_calls();
  items_.size = 0;
  Row* const made = faulted() ? nullptr : store_row();
  if (made != nullptr) set(state).row = rows_begin_;
  return made;
}

State Automaton::target(Row& from, uint32_t interval) {
  if (from.targets()[interval] != kAlive) return from.targets()[interval];
  const uint32_t code = from.starts()[interval];
  for (const Item terminal : from.terminals()) {
    const Node& node = rules_->node(terminal.node);
    spend(true);
    if (node.kind == Node::kCharacters && covers(rules_->ranges(node), {code, code}))
      gather({terminal.parent, node.next, 0});
  }
  const State found = intern();
  if (!faulted()) from.targets()[interval] = found;
  return found;
}

// Runs the body, and once more after a collection if the pool was full. A pool that stays half full would be collected
// again and again, so that is a failure.
template <class Body>
bool Automaton::with_room(Span<Place> path, Body body) {
  body();
  if (fault_ != Fault::kPoolFull) return !faulted();
  collect(path);
  if (sets_end_ > pool_.size() / 2) return false;
  fault_ = Fault::kNone;
  body();
  return !faulted();
}

Row* Automaton::row(Span<Place> path) {
  Row* found = nullptr;
  return with_room(path, [&] { found = row_of(path.back().state); }) ? found : nullptr;
}

bool Automaton::forget_far_counts(Span<Place> path, uint32_t horizon) {
  return with_room(path, [&] {
    for (Item item : set(path.back().state).items()) {
      const Node& node = rules_->node(item.node);
      if (item.count > node.low && node.high - item.count > horizon) item.count = node.low;
      gather(item);
    }
    const State found = intern();
    if (!faulted()) path.back().state = found;
  });
}

bool Automaton::find_ending(Span<Place> path) {
  path.back().ending = Ending::kNotYet;
  if (path.back().within != 0) return true;
  const Row* const found = row(path);
  if (found != nullptr && found->accepts)
    path.back().ending = found->terminal_count != 0 ? Ending::kMay : Ending::kMust;
  return found != nullptr;
}

bool Automaton::read_byte(Span<Place> path, uint8_t byte, bool exact, Place& next) {
  Prefix prefix(path.back().within);
  const Range codes = prefix.add(byte);
  next = {kDead, prefix.packed()};
  return codes.empty() || with_room(path, [&] {
           Row* const from = row_of(path.back().state);
           if (from == nullptr) return;
           const uint32_t interval = from->interval_of(codes.first);
           if (prefix.empty()) {
             next.state = exact ? target(*from, interval) : from->targets()[interval];
           } else if (from->targets()[interval] != kDead || from->codes_of(interval).last < codes.last) {
             next.state = path.back().state;  // of two neighbouring intervals, at least one is alive
           }
         });
}

bool Automaton::read_token(Span<Place> path, Token token, bool fits_negation) {
  const auto id = static_cast<uint32_t>(token);
  return with_room(path, [&] {
    Row* const from = row_of(path[0].state);
    if (from == nullptr || !from->has_tokens) return;
    for (const Item terminal : from->terminals()) {
      const Node& node = rules_->node(terminal.node);
      if (node.kind == Node::kCharacters) continue;
      const bool is_named = covers(rules_->ranges(node), {id, id});
      if (node.kind == Node::kTokens ? is_named : fits_negation && !is_named) gather({terminal.parent, node.next, 0});
    }
    if (path.back().state != kDead) gather({path.back().state, kEnd, 0});
    const State joined = intern();
    if (!faulted()) path.back().state = joined;
  });
}

// A breadth-first search over the states that the alphabet leads to. A state's mark is its index in the queue.
struct Automaton::Run {
  List<State> queue;
  size_t level_end = 0;
  bool lives = false;  // these two are of the level in hand
  bool dies = false;
  bool loops = false;  // so some states are reached at more than one length
};

void Automaton::extend_run(State state, Span<const Range> alphabet, Run& run) {
  Row* const from = row_of(state);
  if (from == nullptr) return;
  for (const Range range : alphabet) {
    for (uint32_t i = from->interval_of(range.first); i < from->interval_count && from->starts()[i] <= range.last;
         ++i) {
      (from->targets()[i] == kDead ? run.dies : run.lives) = true;
      if (run.dies) continue;
      const State next = target(*from, i);
      if (faulted()) return;
      uint32_t& mark = set(next).mark;
      if (mark < run.queue.size && run.queue.room[mark] == next) {
        run.loops = run.loops || mark < run.level_end;
      } else {
        mark = static_cast<uint32_t>(run.queue.size);
        spend(run.queue.append(next));
      }
    }
  }
}

bool Automaton::find_free_run(Span<Place> path, Span<const Range> alphabet, uint32_t horizon, Span<State> queue,
                              uint32_t& length) {
  Run run;
  const bool finished = with_room(path, [&] {
    run = {{queue}};
    run.queue.append(path.back().state);
    set(path.back().state).mark = 0;
    size_t at = 0;
    for (length = 0; length < horizon && at < run.queue.size && !faulted(); ++length) {
      run.level_end = run.queue.size;
      run.lives = false;
      for (; at < run.level_end && !(run.lives && run.dies); ++at) extend_run(queue[at], alphabet, run);
      if (run.dies) return;
    }
    length = horizon;
  });
  fault_ = Fault::kNone;  // the caller goes the long way, which reports any limit that matters
  return finished && !(run.dies && (run.lives || run.loops));
}

}  // namespace nf::grammar
