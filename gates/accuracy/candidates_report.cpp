// gates/accuracy/candidates_report.cpp: one verdict from the candidates' own, and a page that sets size against loss.
#include "gates/accuracy/candidates_report.h"

#include <algorithm>

#include "gates/report/about.h"
#include "gates/report/report_folder.h"

namespace nf {
namespace {

// Its page names only its own file among the models.
GateOutput output_of_candidate(const Json& entry, const GateOutput& whole) {
  if (!is_inner_folder(entry["folder"].string())) entry["folder"].fail("is not a plain name");
  if (!whole.has_folder()) return {};
  GateOutput output{.folder = whole.path(std::string(entry["folder"].string())), .about = whole.about};
  std::erase_if(output.about,
                [](const auto& pair) { return pair[0] == "model" || pair[0] == "hf-repo" || pair[0] == "pick"; });
  output.about.insert(
      output.about.begin(),
      {"model", file_name(std::string(entry["file"].string())) + " (" + printable(entry["type"].string()) + ", " +
                    size_text(static_cast<uint64_t>(entry["bytes"].integer())) + ")"});
  prepare_report(output);
  return output;
}

}  // namespace

CandidatesReport::Candidate::Candidate(const Json& entry, const GateOutput& whole)
    : path(entry["file"].string()),
      type(printable(entry["type"].string())),
      bytes(static_cast<uint64_t>(entry["bytes"].integer())),
      folder(entry["folder"].string()),
      output(output_of_candidate(entry, whole)),
      report(entry["job"], output) {}

CandidatesReport::CandidatesReport(const Json& job, const GateOutput& output) : job_(job) {
  for (const Json entry : job["candidates"]) candidates_.emplace_back(entry, output);
  if (candidates_.empty()) job["candidates"].fail("is empty");
}

void CandidatesReport::add(const Json& records) {
  if (records.size() != candidates_.size()) records.fail("should have a record for each candidate");
  size_t index = 0;
  for (const Json record : records) candidates_[index++].report.add(record);
}

GateResult CandidatesReport::finish() {
  for (Candidate& candidate : candidates_) {
    const GateResult own = candidate.report.finish();
    save_report(candidate.output, own);
    candidate.verdict = own.verdict;
  }
  return {verdict(), json(), summary(), plain_text(table()) + "\n" + summary() + "\n", page()};
}

// Of equal sizes, the lower KL comes first.
std::vector<const CandidatesReport::Candidate*> CandidatesReport::by_size() const {
  std::vector<const Candidate*> order;
  for (const Candidate& candidate : candidates_) order.push_back(&candidate);
  std::ranges::stable_sort(order, [](const Candidate* a, const Candidate* b) {
    return a->bytes != b->bytes ? a->bytes < b->bytes : a->report.total().mean_kl() < b->report.total().mean_kl();
  });
  return order;
}

const CandidatesReport::Candidate* CandidatesReport::pick() const {
  for (const Candidate* candidate : by_size()) {
    if (job_["pick"].found() && candidate->verdict.outcome == Verdict::kPass) return candidate;
  }
  return nullptr;
}

Verdict CandidatesReport::verdict() const {
  Verdict whole{Verdict::kPass, {}};
  if (pick() != nullptr) return whole;
  for (const Candidate& candidate : candidates_) {
    if (candidate.verdict.outcome == Verdict::kPass) continue;
    if (whole.outcome != Verdict::kFail) whole.outcome = candidate.verdict.outcome;
    whole.reasons.push_back(file_name(candidate.path) + ": " + candidate.verdict.reasons[0]);
  }
  return whole;
}

Table CandidatesReport::table() const {
  Table rows{{"verdict", "type", "size", "mean KL", "99th percentile", "top-1", "perplexity ratio", "file"}};
  for (const Candidate* candidate : by_size()) {
    const Loss& loss = candidate->report.total();
    rows.push_back({candidate->verdict.name(), candidate->type, size_text(candidate->bytes),
                    loss.mean_kl().digits(3).c_str(), loss.percentile(990).digits(3).c_str(),
                    loss.share(loss.same_top1).places(4).c_str(), to_digits(loss.ratio(), 5).c_str(),
                    file_name(candidate->path)});
  }
  const DistributionLimits& limits = candidates_[0].report.limits();
  rows.push_back({"limit", "", "", limits.max_kl.digits(6).c_str(), limits.max_kl_p99.digits(6).c_str(),
                  limits.min_top1.digits(6).c_str(), limits.max_ratio.digits(6).c_str(), ""});
  return rows;
}

std::string CandidatesReport::summary() const {
  const auto passed =
      std::ranges::count(candidates_, Verdict::kPass, [](const Candidate& one) { return one.verdict.outcome; });
  std::string text = std::to_string(passed) + " of " + std::to_string(candidates_.size()) + " files pass";
  if (const Candidate* picked = pick())
    text.append(", and the smallest of those is ")
        .append(file_name(picked->path))
        .append(" (" + picked->type + ", " + size_text(picked->bytes) + ")");
  return text;
}

std::string CandidatesReport::json() const {
  const Verdict whole = verdict();
  JsonWriter out;
  out.begin_object().member("verdict", whole.name()).key("reasons").array(whole.reasons).key("pick");
  pick() != nullptr ? out.value(pick()->path) : out.null();
  const Json first = job_["candidates"].at(0)["job"];
  for (const char* key : {"mode", "reference", "arithmetic_version", "tokens_sha256", "windows_sha256", "limits"})
    out.key(key).raw(to_text(first[key]));
  out.key("candidates").begin_array();
  for (const Candidate& candidate : candidates_) {
    out.begin_object().member("file", candidate.path).member("verdict", candidate.verdict.name());
    out.key("reasons").array(candidate.verdict.reasons).member("type", candidate.type).member("bytes", candidate.bytes);
    out.member("sha256", candidate.report.job()["model"]["sha256"].string()).member("folder", candidate.folder);
    candidate.report.total().write(out);
    out.end_object();
  }
  return out.end_array().end_object().text();
}

Page CandidatesReport::page() const {
  SizeChart chart{"Each file's size, and its mean KL. Lower is closer to the reference.",
                  {},
                  {"limit", candidates_[0].report.limits().max_kl}};
  std::vector<std::string> links;
  Table failures{{"file", "why it does not pass"}};
  for (const Candidate* candidate : by_size()) {
    const bool passed = candidate->verdict.outcome == Verdict::kPass;
    chart.files.push_back({candidate->type, candidate->bytes, candidate->report.total().mean_kl(), passed});
    links.push_back(candidate->folder + "/report.html");
    if (!passed) failures.push_back({file_name(candidate->path), candidate->verdict.joined_reasons()});
  }
  Page result(pick() != nullptr ? "Ship " + file_name(pick()->path) : "Files against a reference file", verdict());
  result.paragraph(summary() + ".").chart(chart).explain_kl().table(table(), links);
  if (failures.size() > 1) result.heading("What failed").table(failures);
  return result;
}

}  // namespace nf
