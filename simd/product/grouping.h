// simd/product/grouping.h: for stacked matrices, such as MoE experts, sorts a product's results by the matrix that
// makes them, so that each matrix is read once.
#pragma once

#include "fixedpoint/arena.h"

namespace nf {

// The results that one matrix makes.
struct Group {
  uint32_t matrix;
  uint32_t count;
  uint32_t* results;  // [count] indexes; null means 0, 1, 2...

  uint32_t result(uint32_t i) const { return results != nullptr ? results[i] : i; }
};

class Grouping {
 public:
  void plan(uint32_t max_matrices, uint64_t max_results, Arena& arena) {
    groups_ = arena.take<Group>(max_matrices);
    results_ = arena.take<uint32_t>(max_results);
  }

  // Result i is made by matrix choices[i] or, with null choices, by matrix i % matrices. Unused matrices get no group.
  Span<const Group> sort(uint32_t matrices, uint32_t results, const uint32_t* choices) {
    const auto group_of = [&](uint32_t i) -> Group& { return groups_[choices != nullptr ? choices[i] : i % matrices]; };
    for (uint32_t matrix = 0; matrix < matrices; ++matrix) groups_[matrix] = {matrix, 0, nullptr};
    for (uint32_t i = 0; i < results; ++i) ++group_of(i).count;
    uint32_t* next = results_.data();
    for (Group& group : groups_.first(matrices)) {
      group.results = next;
      next += group.count;
      group.count = 0;
    }
    for (uint32_t i = 0; i < results; ++i) {
      Group& group = group_of(i);
      group.results[group.count++] = i;
    }
    size_t busy = 0;
    for (const Group& group : groups_.first(matrices)) {
      if (group.count != 0) groups_[busy++] = group;
    }
    return groups_.first(busy);
  }

 private:
  Span<Group> groups_;
  Span<uint32_t> results_;
};

}  // namespace nf
