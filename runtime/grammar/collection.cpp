// runtime/grammar/collection.cpp: frees the automaton's pool of all but the states that are in use.
#include "runtime/grammar/automaton.h"

namespace nf::grammar {

// The chains of the buckets are rebuilt afterwards, so here they hold the list of states whose parents are unmarked.
void Automaton::mark_live(Span<Place> path) {
  for (State state = kFirstState; state < sets_end_; state += set(state).words()) set(state).mark = 0;
  State pending = kDead;
  const auto mark = [&](State state) {
    if (state == kDead || set(state).mark != 0) return;
    set(state).mark = 1;
    set(state).chain = pending;
    pending = state;
  };
  for (const Place& place : places_) mark(place.state);
  for (const Place& place : path) mark(place.state);
  while (pending != kDead) {
    Set& live = set(pending);
    pending = live.chain;
    for (const Item& item : live.items()) mark(item.parent);
  }
}

// States keep their order, so their items stay sorted.
void Automaton::collect(Span<Place> path) {
  mark_live(path);
  const auto forward = [this](State& state) { state = state != kDead ? set(state).mark : kDead; };
  State end = kFirstState;
  for (State state = kFirstState; state < sets_end_; state += set(state).words()) {
    if (set(state).mark == 0) continue;
    set(state).mark = end;
    end += set(state).words();
    for (Item& item : set(state).items()) forward(item.parent);
  }
  for (Place& place : places_) forward(place.state);
  for (Place& place : path) forward(place.state);

  fill(buckets_.data(), buckets_.size(), kDead);
  for (State state = kFirstState, words = 0; state < sets_end_; state += words) {
    words = set(state).words();
    const State moved = set(state).mark;
    if (moved == kDead) continue;
    copy(&pool_[state], words, &pool_[moved]);
    State& bucket = bucket_of(set(moved).items());
    set(moved).row = 0;
    set(moved).chain = bucket;
    bucket = moved;
  }
  work_ += end / 4;
  sets_end_ = end;
  rows_begin_ = static_cast<uint32_t>(pool_.size());
  ++collections_;
}

}  // namespace nf::grammar
