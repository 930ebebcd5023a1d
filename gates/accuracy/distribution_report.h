// gates/accuracy/distribution_report.h: sums up the records of a distribution or peer gate, and judges them.
//
// It sees only JSON, whether that comes from a live run or from shards, so the two give the same bytes.
#pragma once

#include "gates/report/gate.h"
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
  // product. It is copied into the report, and must outlive this object.
  explicit DistributionReport(const Json& job, const GateOutput& output = {});

  // The windows come in order. With a folder, each row becomes a line of rows.jsonl.
  void add(const Json& window);

  const Json& job() const { return job_; }
  const DistributionLimits& limits() const { return limits_; }
  const Loss& total() const { return total_; }
  Verdict verdict() const;

  // What a gate has found besides the rows.
  struct Findings {
    std::vector<std::string> failures{};
    std::string members{};  // a JSON object, whose members join the report's
    Table table{};
  };
  GateResult finish(const Findings& findings);
  GateResult finish() { return finish({}); }

 private:
  // One side's top token, and the probability that the reference and the candidate each give it. Shards of 0.1 lack
  // those.
  struct Choice {
    std::string text;
    std::optional<Statistic> probabilities[2];
  };
  struct Position {
    Statistic kl;
    size_t window;
    uint32_t position;
    std::string before;
    std::string target;
    Choice choices[2];
  };
  struct Passage {
    Statistic kl;  // the mean
    std::string title;
    std::string lead;
    std::vector<Shaded> pieces;
  };

  std::string json(const Verdict& result, const Findings& findings) const;
  std::string table() const;
  Page page(const Verdict& result, const Findings& findings) const;
  Table figures() const;
  Table worst_choices() const;
  Table worst_positions(size_t count) const;
  Plot kl_by_position(const std::vector<Limit>& limits) const;

  Json job_;
  DistributionLimits limits_;
  std::optional<OutputFile> rows_file_;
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
