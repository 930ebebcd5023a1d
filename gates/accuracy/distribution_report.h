// gates/accuracy/distribution_report.h: sums up the records of a distribution or peer gate, and judges them.
//
// It sees only JSON, whether that comes from a live run or from shards, so the two give the same bytes.
#pragma once

#include "gates/report/page.h"
#include "host/json/json.h"
#include "host/json/json_writer.h"
#include "host/os/files.h"

namespace nf {

// docs/gates.md has the measurements behind the defaults.
struct DistributionLimits {
  Statistic max_kl = Statistic::ratio(1, 100);
  Statistic max_kl_p99 = Statistic::ratio(1, 10);
  Statistic min_top1 = Statistic::ratio(9, 10);
  Statistic max_ratio = Statistic::ratio(103, 100);
  uint32_t min_rows = 32;

  static DistributionLimits read(const Json& object);
  void write(JsonWriter& json) const;
};

// How far one side is from another, over some rows.
struct Loss {
  std::vector<Statistic> kl;
  uint64_t same_top1 = 0;
  uint64_t same_sample = 0;
  uint64_t targets = 0;
  Statistic nll[2];  // sums, for the two sides

  void add(const Json& row_kl, const Json& from, const Json& to);
  Statistic mean_kl() const;
  Statistic standard_error() const;
  Statistic percentile(uint32_t per_mille) const;  // interpolated, as in NumPy and llama-perplexity
  Statistic share(uint64_t count) const { return Statistic::ratio(static_cast<int64_t>(count), kl.size()); }
  Dyadic perplexity(size_t side) const;  // these two stop at e^±700
  Dyadic ratio() const;
  void write(JsonWriter& json) const;
};

class DistributionReport {
 public:
  // The job has "limits" and a "title"; "mode" if one is under test, with "idle_reason" for when it makes no 8-bit
  // product; and "same_file" if both sides are one. It is copied into the report, and must outlive this object.
  explicit DistributionReport(const Json& job) : job_(job), limits_(DistributionLimits::read(job["limits"])) {}

  // The windows come in order. Each row is copied to `rows_file`, if there is one, as a line.
  void add(const Json& window, OutputFile* rows_file);

  Verdict verdict() const;
  std::string json() const;
  std::string summary() const;
  std::string table() const;
  std::string page() const;

 private:
  struct Position {
    Statistic kl;
    size_t window;
    uint32_t position;
    std::string before;
    std::string target;
    std::string reference_top;
    std::string candidate_top;
  };
  struct Passage {
    Statistic kl;  // the mean
    std::string title;
    std::string lead;
    std::vector<Shaded> pieces;
  };

  Table figures() const;
  Table worst_positions(size_t count) const;
  Plot kl_by_position() const;

  Json job_;
  DistributionLimits limits_;
  Loss total_;
  Loss file_;  // these two only with both another file and a fast mode
  Loss mode_;
  Statistic variation_sum_;
  Statistic largest_difference_;
  uint64_t eight_bit_products_ = 0;
  std::vector<uint32_t> places_;  // of each row, in the text
  std::vector<std::string> window_summaries_;
  Table window_table_{{"window", "mean KL", "largest KL", "top-1", "perplexity ratio"}};
  std::vector<Position> worst_;
  std::vector<Passage> passages_;  // the worst windows
};

}  // namespace nf
