// gates/inspect/diff_report.cpp: lists the steps, and plots the worst of each layer.
#include "gates/inspect/diff_report.h"

#include <algorithm>

namespace nf {
namespace {

Table table_of(const Diff& diff, const Selection& shown) {
  Table rows{{"layer", "step", "error", "own error", "position", ""}};
  for (const auto& [site, errors] : diff.steps) {
    if (!shown.has(site)) continue;
    const StepError& own = errors.own;
    rows.push_back({site.layer_name(), site.step_name(), errors.total.relative.digits(3).c_str(),
                    own.relative.digits(3).c_str(), own.relative == Statistic{} ? "-" : std::to_string(own.position),
                    site == diff.first_wrong        ? "first wrong step"
                    : diff.tolerance < own.relative ? "wrong"
                                                    : ""});
  }
  return rows;
}

std::string unmatched_line(const Diff& diff) {
  constexpr size_t kMaxNames = 8;
  std::string line = "not compared, since only one side has them: ";
  for (size_t i = 0; i < min(diff.unmatched.size(), kMaxNames); ++i) {
    line.append(i == 0 ? "" : ", ").append(printable(diff.unmatched[i]));
  }
  const size_t more = diff.unmatched.size() - min(diff.unmatched.size(), kMaxNames);
  return more == 0 ? line : line + " and " + std::to_string(more) + " more";
}

Plot plot_of(const Diff& diff) {
  Plot plot{"layer", {}, {{"largest error", {}}, {"largest own error", {}}}};
  plot.limits = {{"tolerance", diff.tolerance}};
  for (const auto& [site, errors] : diff.steps) {
    const std::string place = site.layer >= 0                 ? site.layer_name()
                              : site.step == Step::kEmbedding ? "embedding"
                                                              : "head";
    if (plot.places.empty() || plot.places.back() != place) {
      plot.places.push_back(place);
      for (Plot::Series& series : plot.series) series.values.emplace_back();
    }
    const Statistic values[] = {errors.total.relative, errors.own.relative};
    for (size_t i = 0; i < std::size(values); ++i) {
      plot.series[i].values.back() = max(plot.series[i].values.back(), values[i]);
    }
  }
  return plot;
}

}  // namespace

std::string DiffReport::summary() const {
  const std::string compared = std::to_string(diff.steps.size()) + " steps of " + std::to_string(tokens.size()) +
                               " tokens, with a tolerance of " + diff.tolerance.digits(3);
  const auto worst = std::max_element(diff.steps.begin(), diff.steps.end(), [](const auto& a, const auto& b) {
    return a.second.own.relative < b.second.own.relative;
  });
  if (worst == diff.steps.end() || worst->second.own.relative == Statistic{}) return compared + "; none differs";
  return compared + "; the largest own error is " + worst->second.own.relative.digits(3) + ", at " +
         worst->first.name();
}

std::string DiffReport::text() const {
  return plain_text(table_of(diff, shown)) + "\n" + sides + "\n" + summary() + "\n" +
         (diff.unmatched.empty() ? "" : unmatched_line(diff) + "\n");
}

std::string DiffReport::json() const {
  JsonWriter json;
  json.begin_object().member("verdict", diff.verdict.name()).key("reasons").array(diff.verdict.reasons);
  json.key("first_wrong_step");
  diff.first_wrong ? diff.first_wrong->write(json.begin_object()).end_object() : json.null();
  json.member("tolerance", diff.tolerance.digits()).member("compared", sides);
  json.member("arithmetic_version", kArithmeticVersion).key("ids").array(tokens);
  json.key("not_compared").array(diff.unmatched).key("steps").begin_array();
  for (const auto& [site, errors] : diff.steps) {
    if (!shown.has(site)) continue;
    const StepError& own = errors.own;
    site.write(json.begin_object()).member("error", errors.total.relative.digits());
    json.member("own_error", own.relative.digits());
    if (own.relative != Statistic{}) {
      json.member("position", own.position).member("index", own.index);
      json.member("value", to_digits(own.value, site.fraction_bits(), 40));
      json.member("reference", to_digits(own.reference, site.fraction_bits(), 40));
    }
    json.end_object();
  }
  return json.end_array().end_object().text();
}

Page DiffReport::page() const {
  Page page("Differences by step", diff.verdict);
  page.paragraph(sides + ": " + summary());
  if (!diff.unmatched.empty()) page.paragraph(unmatched_line(diff));
  if (!diff.steps.empty())
    page.heading("By layer").chart(plot_of(diff)).heading("Steps").table(with_verdicts(table_of(diff, shown)));
  return page;
}

}  // namespace nf
