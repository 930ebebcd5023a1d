// gates/accuracy/distribution_report.cpp: the overall statistics, and their forms for JSON, the terminal and the page.
#include "gates/accuracy/distribution_report.h"

#include <algorithm>

#include "fixedpoint/elementary.h"

namespace nf {
namespace {

constexpr size_t kWorstPositions = 10;
constexpr size_t kTokensBefore = 8;
constexpr size_t kPassages = 8;
constexpr size_t kPlotPoints = 600;
constexpr std::pair<const char*, uint32_t> kPercentiles[] = {{"kl_p50", 500}, {"kl_p90", 900},  {"kl_p95", 950},
                                                             {"kl_p99", 990}, {"kl_p999", 999}, {"kl_max", 1000}};

std::string text(const Numeral& number) { return number.c_str(); }

std::optional<Statistic> if_given(const Json& value) {
  return value.found() ? std::optional(statistic_of(value)) : std::nullopt;
}

std::string percent(const std::optional<Statistic>& share) {
  return share ? text(Statistic::of(share->dyadic() * Dyadic{100, 0}).places(1)) + "%" : "";
}

Dyadic exp_saturating(Wide exponent) {
  constexpr int64_t kLimit = int64_t{700} << kLogBits;
  const Wide bounded = std::clamp(exponent >> (Statistic::kBits - kLogBits), Wide::of(-kLimit), Wide::of(kLimit));
  return exp(static_cast<int64_t>(bounded.low));
}

// Keeps the entries with the largest KL, in falling order. Of equal ones, the earlier comes first.
template <class Entry>
void keep_if_worst(std::vector<Entry>& worst, size_t max_count, Entry entry) {
  const auto place = std::find_if(worst.begin(), worst.end(), [&](const Entry& other) { return other.kl < entry.kl; });
  worst.insert(place, std::move(entry));
  if (worst.size() > max_count) worst.pop_back();
}

}  // namespace

DistributionLimits DistributionLimits::read(const Json& object) {
  return {statistic_of(object["max_kl"]), statistic_of(object["max_kl_p99"]), statistic_of(object["min_top1"]),
          statistic_of(object["max_ppl_ratio"]), object["min_rows"].count()};
}

void DistributionLimits::write(JsonWriter& json) const {
  json.begin_object().member("max_kl", max_kl.digits()).member("max_kl_p99", max_kl_p99.digits());
  json.member("min_top1", min_top1.digits()).member("max_ppl_ratio", max_ratio.digits());
  json.member("min_rows", min_rows).end_object();
}

void Loss::add(const Json& row_kl, const Json& from, const Json& to) {
  kl.push_back(statistic_of(row_kl));
  if (from["top1"].count() == to["top1"].count()) ++same_top1;
  if (from["sample"].count() == to["sample"].count()) ++same_sample;
  if (!from["nll"].found()) return;
  ++targets;
  nll[0] += statistic_of(from["nll"]);
  nll[1] += statistic_of(to["nll"]);
}

Statistic Loss::mean_kl() const {
  Statistic sum;
  for (const Statistic value : kl) sum += value;
  return sum / kl.size();
}

Statistic Loss::standard_error() const {
  const Statistic mean = mean_kl();
  Dyadic squares;
  for (const Statistic value : kl) {
    const Dyadic distance = Statistic{max(value, mean).raw - min(value, mean).raw}.dyadic();
    squares = squares + distance * distance;
  }
  if (squares.mantissa == 0) return {};
  const int64_t count = std::ssize(kl);
  return Statistic::of(exp2((log2(squares) - log2({count, 0}) - log2({count - 1, 0})) / 2));
}

Statistic Loss::percentile(uint32_t per_mille) const {
  if (kl.empty()) return {};
  const uint64_t place = uint64_t{per_mille} * (kl.size() - 1);
  std::vector<Statistic> values = kl;
  const auto below = values.begin() + static_cast<ptrdiff_t>(place / 1000);
  std::nth_element(values.begin(), below, values.end());
  if (place % 1000 == 0) return *below;
  const Dyadic gap = Statistic{std::min_element(below + 1, values.end())->raw - below->raw}.dyadic();
  return *below += Statistic::of(gap * Dyadic{static_cast<int64_t>(place % 1000), 0}) / 1000;
}

Dyadic Loss::perplexity(size_t side) const { return exp_saturating((nll[side] / targets).raw); }
Dyadic Loss::ratio() const { return exp_saturating((nll[1] / targets).raw - (nll[0] / targets).raw); }

void Loss::write(JsonWriter& json) const {
  json.member("rows", kl.size()).member("mean_kl", mean_kl().digits());
  json.member("kl_standard_error", standard_error().digits());
  for (const auto& [name, per_mille] : kPercentiles) json.member(name, percentile(per_mille).digits());
  json.member("top1", share(same_top1).digits()).member("sample_agreement", share(same_sample).digits());
  json.member("reference_nll", (nll[0] / targets).digits()).member("candidate_nll", (nll[1] / targets).digits());
  json.member("reference_perplexity", to_digits(perplexity(0), 9));
  json.member("candidate_perplexity", to_digits(perplexity(1), 9)).member("perplexity_ratio", to_digits(ratio(), 9));
}

DistributionReport::DistributionReport(const Json& job, const GateOutput& output)
    : job_(job), limits_(DistributionLimits::read(job["limits"])) {
  if (output.has_folder()) rows_file_.emplace(output.path("rows.jsonl"), IfExists::kFail);
}

void DistributionReport::add(const Json& window) {
  const std::string name = printable(window["window"].string());
  const std::string lead(window["lead"].string());
  Loss loss;
  std::vector<Shaded> pieces;
  for (const Json row : window["rows"]) {
    if (rows_file_) rows_file_->write(to_text(row) + "\n");
    const Json reference = row["reference"];
    const Json candidate = row["candidate"];
    for (Loss* const sum : {&loss, &total_}) sum->add(row["kl"], reference, candidate);
    if (row["lossless"].found()) {
      file_.add(row["file_kl"], reference, row["lossless"]);
      mode_.add(row["mode_kl"], row["lossless"], candidate);
    }
    variation_sum_ += statistic_of(row["total_variation"]);
    largest_difference_ = max(largest_difference_, statistic_of(row["largest_difference"]));
    const uint32_t position = row["position"].count();
    places_.push_back(window["offset"].count() + position);

    const Statistic kl = loss.kl.back();
    const std::string target(row["text"].string());
    std::string before = pieces.size() < kTokensBefore ? lead : "";
    for (size_t i = pieces.size() - min(pieces.size(), kTokensBefore); i < pieces.size(); ++i) before += pieces[i].text;
    keep_if_worst(worst_, kWorstPositions,
                  {kl,
                   window_summaries_.size(),
                   position,
                   before,
                   target,
                   {{std::string(reference["top1_text"].string()),
                     {if_given(reference["top1_probability"]), if_given(candidate["other_top1_probability"])}},
                    {std::string(candidate["top1_text"].string()),
                     {if_given(reference["other_top1_probability"]), if_given(candidate["top1_probability"])}}}});
    pieces.push_back({target, kl, "position " + std::to_string(position) + ", KL " + kl.digits(3)});
  }
  eight_bit_products_ += static_cast<uint64_t>(window["eight_bit_products"].integer());

  JsonWriter json;
  json.begin_object().member("window", name).member("tokens_sha256", window["tokens_sha256"].string());
  loss.write(json);
  window_summaries_.push_back(json.end_object().text());
  window_table_.push_back({name, text(loss.mean_kl().digits(3)), text(loss.percentile(1000).digits(3)),
                           text(loss.share(loss.same_top1).places(4)), text(to_digits(loss.ratio(), 6))});
  keep_if_worst(passages_, kPassages,
                {loss.mean_kl(), "Window " + name + ", mean KL " + loss.mean_kl().digits(3), lead, std::move(pieces)});
}

Verdict DistributionReport::verdict() const {
  Verdict verdict{Verdict::kPass, {}};
  if (!total_.kl.empty()) {
    verdict.at_most("mean KL", total_.mean_kl(), limits_.max_kl);
    verdict.at_most("99th-percentile KL", total_.percentile(990), limits_.max_kl_p99);
    verdict.at_least("top-1 agreement", total_.share(total_.same_top1), limits_.min_top1);
    verdict.at_most("the perplexity ratio", Statistic::of(total_.ratio()), limits_.max_ratio);
  }
  if (verdict.outcome == Verdict::kFail) return verdict;

  if (job_["idle_reason"].found() && eight_bit_products_ == 0) {
    return {Verdict::kSkip, {"no 8-bit product ran: " + printable(job_["idle_reason"].string())}};
  }
  if (total_.kl.size() < max(limits_.min_rows, 1U)) {
    return {Verdict::kSkip,
            {"too few rows: " + std::to_string(total_.kl.size()) + ", and --min-rows is " +
             std::to_string(limits_.min_rows)}};
  }
  return verdict;
}

std::string DistributionReport::json(const Verdict& result, const Findings& findings) const {
  JsonWriter json;
  json.begin_object().member("verdict", result.name()).key("reasons").array(result.reasons);
  const JsonDocument found(findings.members.empty() ? "{}" : findings.members, "findings");
  for (const Json member : found.root()) json.key(member.key()).raw(to_text(member));
  total_.write(json);
  json.member("mean_total_variation", (variation_sum_ / total_.kl.size()).digits());
  json.member("largest_difference", largest_difference_.digits()).member("eight_bit_products", eight_bit_products_);
  if (job_["reference"].found()) {
    (file_.kl.empty() ? total_ : file_).write(json.key("file_loss").begin_object());
    json.end_object().key("mode_loss");
    if (!mode_.kl.empty()) mode_.write(json.begin_object());
    mode_.kl.empty() ? json.null() : json.end_object();
  }
  for (const Json member : job_) {
    if (member.key() != "idle_reason") json.key(member.key()).raw(to_text(member));
  }
  json.key("worst").begin_array();
  for (const Position& place : worst_) {
    json.begin_object().member("window", place.window).member("position", place.position);
    json.member("kl", place.kl.digits()).member("before", place.before).member("target_text", place.target);
    for (const auto& [side, choice] :
         {std::pair<std::string, Choice>("reference", place.choices[0]), {"candidate", place.choices[1]}}) {
      json.member(side + "_text", choice.text).key(side + "_text_probabilities").begin_array();
      for (const auto& probability : choice.probabilities)
        probability ? json.value(probability->digits(6)) : json.null();
      json.end_array();
    }
    json.end_object();
  }
  json.end_array().key("windows").begin_array();
  for (const std::string& window : window_summaries_) json.raw(window);
  return json.end_array().end_object().text();
}

GateResult DistributionReport::finish(const Findings& findings) {
  Verdict result = verdict();
  if (!findings.failures.empty()) {
    if (result.outcome == Verdict::kSkip) result.reasons.clear();
    result.reasons.insert(result.reasons.begin(), findings.failures.begin(), findings.failures.end());
    result.outcome = Verdict::kFail;
  }
  if (rows_file_) rows_file_->commit();
  return {.verdict = result,
          .json = json(result, findings),
          .summary = std::string("mean KL ") + total_.mean_kl().digits(3) + ", top-1 " +
                     total_.share(total_.same_top1).places(4) + " over " + std::to_string(total_.kl.size()) + " rows",
          .table = table() + (findings.table.empty() ? "" : "\n") + plain_text(findings.table),
          .page = rows_file_ ? std::optional(page(result, findings)) : std::nullopt};
}

Table DistributionReport::figures() const {
  Table table{{""},
              {"mean KL"},
              {"  standard error"},
              {"median KL"},
              {"99th-percentile KL"},
              {"largest KL"},
              {"top-1 agreement"},
              {"sample agreement"},
              {"reference perplexity"},
              {"candidate perplexity"},
              {"perplexity ratio"},
              {"rows"}};
  const auto add_column = [&table](const std::vector<std::string>& cells) {
    for (size_t i = 0; i < table.size(); ++i) table[i].push_back(cells[i]);
  };
  const auto add_loss = [&](const char* name, const Loss& loss) {
    add_column({name, text(loss.mean_kl().digits(3)), text(loss.standard_error().digits(2)),
                text(loss.percentile(500).digits(3)), text(loss.percentile(990).digits(3)),
                text(loss.percentile(1000).digits(3)), text(loss.share(loss.same_top1).places(4)),
                text(loss.share(loss.same_sample).places(4)), text(to_digits(loss.perplexity(0), 6)),
                text(to_digits(loss.perplexity(1), 6)), text(to_digits(loss.ratio(), 6)),
                std::to_string(loss.kl.size())});
  };
  if (!file_.kl.empty()) {
    add_loss("file's loss", file_);
    add_loss("mode's loss", mode_);
  }
  add_loss(!file_.kl.empty() ? "together" : job_["reference"].found() ? "file's loss" : "measured", total_);
  const auto at_most = [](Statistic limit) { return std::string("at most ") + limit.digits(6); };
  add_column({"limit", at_most(limits_.max_kl), "", "", at_most(limits_.max_kl_p99), "",
              std::string("at least ") + limits_.min_top1.digits(6), "", "", "", at_most(limits_.max_ratio),
              "at least " + std::to_string(limits_.min_rows)});
  return table;
}

Table DistributionReport::worst_positions(size_t count) const {
  Table table{{"KL", "window", "position", "text so far: the reference's choice, and the candidate's"}};
  for (size_t i = 0; i < min(count, worst_.size()) && Statistic{} < worst_[i].kl; ++i) {
    const Position& place = worst_[i];
    table.push_back({text(place.kl.digits(3)), std::to_string(place.window), std::to_string(place.position),
                     json_string(place.before) + ": " + json_string(place.choices[0].text) + ", " +
                         json_string(place.choices[1].text)});
  }
  return table;
}

Table DistributionReport::worst_choices() const {
  Table table{{"KL", "choice", "reference", "candidate", "after"}};
  for (const Position& place : worst_) {
    if (place.kl == Statistic{}) break;
    for (size_t side = 0; side < (place.choices[0].text == place.choices[1].text ? 1 : 2); ++side) {
      const Choice& choice = place.choices[side];
      table.push_back({side == 0 ? text(place.kl.digits(3)) : "", json_string(choice.text),
                       percent(choice.probabilities[0]), percent(choice.probabilities[1]),
                       side == 0 ? json_string(place.before) : ""});
    }
  }
  return table;
}

std::string DistributionReport::table() const {
  constexpr size_t kMaxWindows = 8;
  std::string lines = printable(job_["title"].string()) + "\n";
  if (!total_.kl.empty()) lines.append("\n").append(plain_text(figures()));
  if (window_summaries_.size() > 1 && window_summaries_.size() <= kMaxWindows) {
    lines.append("\n").append(plain_text(window_table_));
  }
  if (const Table worst = worst_positions(3); worst.size() > 1) lines.append("\n").append(plain_text(worst));
  return lines;
}

// Neighbouring rows share a point when there are many.
Plot DistributionReport::kl_by_position(const std::vector<Limit>& limits) const {
  const size_t step = max<size_t>(divide_up(places_.size(), kPlotPoints), 1);
  Plot plot{"position in the text, of scored rows only", {}, {}, Plot::kLogarithmic, limits};
  for (size_t at = 0; at < places_.size(); at += step) plot.places.push_back(std::to_string(places_[at]));
  const auto add_series = [&](const std::string& name, const Loss& loss, bool largest) {
    Plot::Series& series = plot.series.emplace_back(Plot::Series{name, {}});
    for (size_t at = 0; at < loss.kl.size(); at += step) {
      Loss part;
      part.kl.assign(&loss.kl[at], &loss.kl[at] + min(step, loss.kl.size() - at));
      series.values.push_back(largest ? part.percentile(1000) : part.mean_kl());
    }
  };
  add_series(step == 1 ? "KL" : "mean KL of " + std::to_string(step) + " rows", total_, false);
  if (step > 1) add_series("largest", total_, true);
  if (!mode_.kl.empty()) add_series("the mode's loss", mode_, false);
  return plot;
}

Page DistributionReport::page(const Verdict& result, const Findings& findings) const {
  Page page(job_["title"].string(), result);
  page.explain_kl();
  if (!findings.table.empty()) page.table(findings.table);
  if (!total_.kl.empty()) {
    const std::vector<Limit> limits{{"limit of the mean", limits_.max_kl},
                                    {"limit of the 99th percentile", limits_.max_kl_p99}};
    page.heading("KL by position").chart(kl_by_position(limits));
    page.heading("Distribution of KL").chart(Histogram{"KL, and how many rows have it", total_.kl, limits});
    page.heading("Worst positions").paragraph("Each side's choice, and the probability that each side gives it.");
    page.table(worst_choices()).heading("All figures").table(figures());
    page.heading("Windows (offset:prefix:rows)").table(window_table_);
    page.heading("The worst windows, each token shaded by the KL of its prediction").shading_key();
    for (const Passage& passage : passages_) page.paragraph(passage.title).shaded(passage.lead, passage.pieces);
  }
  Table job{{"setting", "value"}};
  for (const Json member : job_) {
    if (member.key() != "idle_reason") job.push_back({std::string(member.key()), to_text(member)});
  }
  return page.heading("Hashes and other settings").table(job);
}

}  // namespace nf
