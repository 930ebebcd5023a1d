// host/text/suggestion.cpp: finds the nearest name by edit distance.
#include "host/text/suggestion.h"

#include <algorithm>
#include <numeric>

#include "host/text/utf8.h"

namespace nf {
namespace {

// Insertions, deletions, replacements and swaps of neighbours.
size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::vector<size_t>> cost(a.size() + 1, std::vector<size_t>(b.size() + 1));
  std::iota(cost[0].begin(), cost[0].end(), size_t{0});
  for (size_t i = 1; i <= a.size(); ++i) {
    cost[i][0] = i;
    for (size_t j = 1; j <= b.size(); ++j) {
      cost[i][j] =
          std::min({cost[i - 1][j] + 1, cost[i][j - 1] + 1, cost[i - 1][j - 1] + (a[i - 1] != b[j - 1] ? 1 : 0)});
      if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
        cost[i][j] = std::min(cost[i][j], cost[i - 2][j - 2] + 1);
    }
  }
  return cost[a.size()][b.size()];
}

std::string bare(std::string_view name) {
  return lower_case(name.substr(std::min(name.find_first_not_of('-'), name.size()), 40));
}

}  // namespace

std::string suggestion(std::string_view word, const std::vector<std::string_view>& names) {
  const std::string typed = bare(word);
  std::string best;
  size_t best_distance = typed.size() / 3 + 1;
  for (const std::string_view name : names) {
    const std::string known = bare(name);
    const bool abbreviates =
        std::min(typed.size(), known.size()) >= 3 && (known.starts_with(typed) || typed.starts_with(known));
    const size_t distance = std::min(edit_distance(typed, known), abbreviates ? size_t{1} : SIZE_MAX);
    if (distance >= best_distance || name.empty()) continue;
    best_distance = distance;
    best = "; did you mean " + std::string(name) + "?";
  }
  return best;
}

}  // namespace nf
