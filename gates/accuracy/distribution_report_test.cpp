// gates/accuracy/distribution_report_test.cpp: the overall statistics, the verdict and the page, from records that are
// made up.
#include "gates/accuracy/distribution_report.h"

#include <doctest/doctest.h>

#include <algorithm>
#include <cmath>
#include <random>

namespace nf {
namespace {

struct PlantedRow {
  double kl = 0;
  double reference_nll = 1;
  double candidate_nll = 1;
  bool same_top = true;
};

std::string exact(double value) {
  char text[32];
  std::snprintf(text, sizeof text, "%.17g", value);
  return text;
}

JsonDocument report_of(const std::vector<PlantedRow>& rows) {
  JsonWriter job;
  DistributionLimits{}.write(job.begin_object().member("title", "t").key("limits"));
  JsonWriter json;
  json.begin_object().member("window", "0:1:1").member("offset", 0).member("tokens_sha256", "").member("lead", "");
  json.member("eight_bit_products", 0).key("rows").begin_array();
  for (const PlantedRow& row : rows) {
    json.begin_object().member("position", &row - rows.data()).member("text", "x").key("kl").raw(exact(row.kl));
    json.member("total_variation", 0).member("largest_difference", 0);
    for (const bool candidate : {false, true}) {
      json.key(candidate ? "candidate" : "reference").begin_object().member("top1", candidate && !row.same_top ? 1 : 0);
      json.member("top1_text", "y").member("sample", 0);
      json.key("nll").raw(exact(candidate ? row.candidate_nll : row.reference_nll)).end_object();
    }
    json.end_object();
  }
  const JsonDocument job_document(job.end_object().text(), "job");
  DistributionReport report(job_document.root());
  report.add(JsonDocument(json.end_array().end_object().text(), "window").root());
  const GateResult result = report.finish();
  for (const char* limit : {"at most 0.01", "at most 0.1", "at least 0.9", "at most 1.03"}) {
    CHECK((result.table.find(limit) == std::string::npos) == rows.empty());  // no rows, no figures
  }
  return {result.json, "report"};
}

void check_figure(const JsonDocument& report, const char* key, double expected) {
  INFO(std::string(key));
  CHECK(std::abs(std::stod(std::string(report.root()[key].number())) - expected) <= 1e-8 * expected);
}

TEST_CASE("the KLs 1 to 101 give the closed forms") {
  std::vector<PlantedRow> rows;
  for (int i = 1; i <= 101; ++i) rows.push_back({i * 37 % 101 + 1.0, std::log(4), std::log(6), i <= 91});
  const JsonDocument report = report_of(rows);
  check_figure(report, "mean_kl", 51);
  check_figure(report, "kl_standard_error", std::sqrt(102.0 / 12));
  check_figure(report, "kl_p50", 51);
  check_figure(report, "kl_p999", 100.9);
  check_figure(report, "kl_max", 101);
  check_figure(report, "top1", 91.0 / 101);
  check_figure(report, "reference_perplexity", 4);
  check_figure(report, "perplexity_ratio", 1.5);
  CHECK(report.root()["worst"].at(0)["position"].count() == 29);  // 30 * 37 is 100, modulo 101
}

TEST_CASE("overall statistics match double to 8 digits, from KLs of 1e-13 to 100") {
  std::mt19937 random(1);
  const auto uniform = [&random] { return std::ldexp(static_cast<double>(random()), -32); };
  for (const double scale : {1e-13, 1e-3, 100.0}) {
    std::vector<PlantedRow> rows(333);
    std::vector<double> kl;
    double mean = 0;
    double gain = 0;
    for (PlantedRow& row : rows) {
      row = {scale * std::exp(-6 * uniform()), 9 * uniform(), 8 * uniform()};
      mean += kl.emplace_back(row.kl) / 333;
      gain += (row.candidate_nll - row.reference_nll) / 333;
    }
    double squares = 0;
    for (const double value : kl) squares += (value - mean) * (value - mean);
    std::sort(kl.begin(), kl.end());
    const JsonDocument report = report_of(rows);
    check_figure(report, "mean_kl", mean);
    check_figure(report, "kl_standard_error", std::sqrt(squares / 332 / 333));
    check_figure(report, "kl_p99", kl[328] + 0.68 * (kl[329] - kl[328]));
    check_figure(report, "perplexity_ratio", std::exp(gain));
  }
}

TEST_CASE("each threshold fails the gate by itself") {
  const auto reason_with = [](size_t count, const PlantedRow& bad) {
    std::vector<PlantedRow> rows(100);
    std::fill_n(rows.begin(), count, bad);
    const JsonDocument report = report_of(rows);
    REQUIRE(report.root()["reasons"].size() <= 1);
    return std::string(report.root()["reasons"].at(0).string(report.root()["verdict"].string()));
  };
  CHECK(reason_with(100, {.kl = 0.02}) == "mean KL is 0.02, above 0.01");
  CHECK(reason_with(2, {.kl = 0.25}) == "99th-percentile KL is 0.25, above 0.1");
  CHECK(reason_with(11, {.same_top = false}) == "top-1 agreement is 0.89, below 0.9");
  CHECK(reason_with(10, {.same_top = false}) == "pass");
  CHECK(reason_with(5, {.candidate_nll = 2}) == "the perplexity ratio is 1.051, above 1.03");
  CHECK(reason_with(100, {.candidate_nll = 4000}).starts_with("the perplexity ratio"));
}

TEST_CASE("too few rows, or none, are not a pass") {
  for (const size_t count : {0U, 1U, 31U})
    CHECK(report_of(std::vector<PlantedRow>(count)).root()["verdict"].string() == "skip");
  CHECK(report_of(std::vector<PlantedRow>(32)).root()["verdict"].string() == "pass");
}

}  // namespace
}  // namespace nf
